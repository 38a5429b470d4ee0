"""Makes an op write its result in the order into which the program then transposes it."""

from __future__ import annotations

from tilery.analysis.graph_roles import free_ops, is_free, only_moves_data
from tilery.dialects import linalg, tensor
from tilery.ir import Operation
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_of_type
from tilery.transforms.structured.loop_order import generic_like


def write_transposed(root: Operation) -> None:
    """Only where rows stay rows, so that the producer's stores stay whole vectors."""
    rewriter = Rewriter()
    for op in free_ops(root):
        if not only_moves_data(op) or len(op.operands) != 2 or op.yielded[0] is not op.body.block.args[0]:
            continue
        (read, written), source = op.indexing_maps, op.inputs[0]
        producer = source.defined_by(linalg.StructuredOp)
        if not (read.is_permutation and written.is_permutation and read.results[-1:] == written.results[-1:]):
            continue
        if producer is None or not is_free(producer) or len(producer.results) > 1 or not source.has_one_use:
            continue
        fill = producer.inits[0].defined_by(linalg.Fill)
        if not (fill or producer.inits[0].defined_by(tensor.Empty)):
            continue
        order, here = [read.results.index(expr) for expr in written.results], rewriter.before(producer)
        sizes = tensor.sizes(here, producer.inits[0])
        dest = empty_of_type(
            here, [sizes[d] for d in order], source.type.with_shape(source.type.shape[d] for d in order)
        )
        dest = linalg.fill(here, fill.inputs[0], dest).result if fill else dest
        map = producer.init_maps[0].with_results(producer.init_maps[0].results[d] for d in order)
        new = generic_like(here, producer, [*producer.inputs, dest], [*producer.input_maps, map])
        rewriter.replace(op, tensor.cast(here, new.result, op.results[0].type))
        rewriter.erase(producer)
