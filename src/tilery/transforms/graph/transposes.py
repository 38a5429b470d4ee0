"""Makes an op write its result in the order into which the program then transposes it."""

from __future__ import annotations

from tilery.analysis.graph_roles import free_ops, is_free, only_moves_data
from tilery.dialects import linalg, tensor
from tilery.ir import Operation
from tilery.ir.remarks import Missed, remark, retract_remarks
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_of_type
from tilery.transforms.structured.loop_order import generic_like


def write_transposed(root: Operation) -> None:
    retract_remarks(Missed.TRANSPOSING)
    for op in free_ops(root):
        if not _permutes(op) or (producer := op.inputs[0].defined_by(linalg.StructuredOp)) is None:
            continue
        reason = _obstacle(op, producer)
        if reason is None:
            _absorb(Rewriter(), op, producer)
        elif op.input_maps[0] != op.init_maps[0]:  # a plain copy has its producer's layout anyway
            remark(op, Missed.TRANSPOSING, reason, producer)


def _permutes(op: linalg.StructuredOp) -> bool:
    is_copy = only_moves_data(op) and len(op.operands) == 2 and op.yielded[0] is op.body.block.args[0]
    return is_copy and len(op.inputs) == 1 and all(map.is_permutation for map in op.indexing_maps)


def _obstacle(transpose: linalg.StructuredOp, producer: linalg.StructuredOp) -> str | None:
    read, written = transpose.indexing_maps
    if read.results[-1:] != written.results[-1:]:
        return "the last dimension moves, so its stores would no longer be whole vectors"
    if not is_free(producer):
        return "it has been scheduled already"
    if len(producer.results) > 1 or not transpose.inputs[0].has_one_use:
        return "its results have other uses"
    if not isinstance(producer.inits[0].op, linalg.Fill | tensor.Empty):
        return "its init has the old layout"
    return None


def _absorb(rewriter: Rewriter, transpose: linalg.StructuredOp, producer: linalg.StructuredOp) -> None:
    read, written = transpose.indexing_maps
    order = [read.results.index(expr) for expr in written.results]
    here, type = rewriter.before(producer), transpose.inputs[0].type
    sizes = tensor.sizes(here, producer.inits[0])
    dest = empty_of_type(here, [sizes[d] for d in order], type.with_shape(type.shape[d] for d in order))
    if fill := producer.inits[0].defined_by(linalg.Fill):
        dest = linalg.fill(here, fill.inputs[0], dest).result
    map = producer.init_maps[0].with_results(producer.init_maps[0].results[d] for d in order)
    new = generic_like(here, producer, [*producer.inputs, dest], [*producer.input_maps, map])
    rewriter.replace(transpose, tensor.cast(here, new.result, transpose.results[0].type))
    rewriter.erase(producer)
