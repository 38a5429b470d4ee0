"""Computes at compile time the ops that depend on constants alone."""

from __future__ import annotations

import math

from tilery import ir
from tilery.analysis.graph_roles import free_ops, only_moves_data
from tilery.dialects import arith, builtin, cf, func, linalg, tensor
from tilery.dialects.shaped import Reassociating
from tilery.ir import (
    Block,
    DenseElements,
    DenseResource,
    Error,
    Operation,
    Refusal,
    Value,
    captured_values,
    types_of,
)
from tilery.ir.attributes import storage_bytes
from tilery.ir.remarks import Missed, remark, retract_remarks
from tilery.rewrite import Rewriter
from tilery.transforms.sums.policy import SERIAL_FLOATS, require_accurate_sums, wants_accurate_sums
from tilery.transforms.sums.widening import widen_accumulators

_SMALL = 2**18  # iterations of an op, and bytes of its results, that are always worth folding
_LONGEST_SUBGRAPH = 64  # ops; the search for one starts afresh at each op
_STEPS_PER_OP, _ITERATIONS_PER_STEP = 500, 64  # the interpreter's budget, which a scalar loop soon exceeds
_VIEWS = (tensor.Empty, tensor.ExtractSlice, tensor.Cast, Reassociating)


def fold_constant_subgraphs(root: Operation) -> None:
    """Transposes and broadcasts stay, since their readers take them into their maps for nothing.

    So does an op whose results would outgrow the constants that they come from, and one that fails: it fails
    when the program runs.
    """
    rewriter = Rewriter()
    retract_remarks(Missed.FOLDING)
    for op in free_ops(root):
        if op.parent is None or only_moves_data(op):
            continue
        try:
            if subgraph := _constant_subgraph(op):
                _fold(rewriter, op, subgraph)
        except Refusal as refusal:
            remark(op, Missed.FOLDING, refusal.message)


def _fold(rewriter: Rewriter, op: linalg.StructuredOp, subgraph: list[Operation]) -> None:
    if reason := _why_not_foldable(op) or _why_too_large(op, subgraph):
        raise op.refusal(reason)
    if values := _evaluate(subgraph):
        sources = [value.op for value in (*op.operands, *captured_values(op))]
        rewriter.replace(op, [rewriter.before(op).value(arith.Constant(value)) for value in values])
        rewriter.erase_if_dead(*sources)


def reshape_resources(root: Operation) -> None:
    """A reshaped blob is the same blob under another type."""
    for op in root.walk(Reassociating):
        blob, type = op.src.constant, op.result.type
        if isinstance(blob, DenseResource) and type.is_static and type.num_elements == blob.type.num_elements:
            Rewriter().replace(op, arith.Constant(DenseResource(blob.resource, type)))


def _why_not_foldable(op: linalg.StructuredOp) -> str | None:
    if not all(value.type.is_static for value in op.operands if linalg.is_array(value)):
        return "its sizes are dynamic"
    for element in (result.type.element for result in op.results):
        if element is not ir.I1 and element.bits not in (8, 16, 32, 64):
            return f"elements of {element} are not folded"
    if not all(isinstance(nested, cf.Assert) or ir.is_effect_free(nested) for nested in op.body.block):
        return "its body has effects"
    return None


def _constant_subgraph(op: linalg.StructuredOp) -> list[Operation] | None:
    """The constants and the views of them that the op needs, each after its operands, and then the op.

    None if it needs anything else.
    """
    done: dict[Operation, None] = {}
    stack: list[Operation] = [op]
    while stack:
        needed = (*stack[-1].operands, *captured_values(stack[-1]))
        value = next((value for value in needed if value.op not in done), None)
        if value is None:
            done[stack.pop()] = None
        elif value.op is None or not _is_constant_or_view(value.op):
            return None
        elif len(stack) + len(done) >= _LONGEST_SUBGRAPH:
            raise op.refusal(f"its operands come through more than {_LONGEST_SUBGRAPH} ops")
        else:
            stack.append(value.op)
    return list(done)


def _is_constant_or_view(op: Operation) -> bool:
    if isinstance(op, linalg.StructuredOp):
        return only_moves_data(op) and not _why_not_foldable(op)
    return isinstance(op, (arith.Constant, *_VIEWS))


def _bytes(value: Value) -> int:
    if isinstance(value.constant, DenseElements):
        return len(value.constant.data)
    return storage_bytes(value.type.element) * value.type.num_elements if linalg.is_array(value) else 0


def _iterations(subgraph: list[Operation]) -> list[int]:
    return [math.prod(op.static_loop_sizes) for op in subgraph if isinstance(op, linalg.StructuredOp)]


def _why_too_large(op: linalg.StructuredOp, subgraph: list[Operation]) -> str | None:
    limit = max(_SMALL, sum(_bytes(each.result) for each in subgraph if isinstance(each, arith.Constant)))
    if sum(map(_bytes, op.results)) > limit:
        return "its results would be larger than the constants that they come from"
    if max(_iterations(subgraph)) > limit:
        return "it would take too long to compute while compiling"
    return None


def _evaluate(subgraph: list[Operation]) -> list[DenseElements]:
    from tilery import interpreter

    types, body = types_of(subgraph[-1].results), Block()
    mapping: dict[Value, Value] = {}
    inside = Rewriter().at_end(body)
    copies = [inside.clone(op, mapping) for op in subgraph]
    inside.insert(func.Return(copies[-1].results))
    module = builtin.Module(body=Block())
    module.body.block.insert(func.Func("fold", ir.FunctionType((), types), body=body))
    if is_accurate := wants_accurate_sums(subgraph[-1]):
        require_accurate_sums(module)
        widen_accumulators(inside, copies[-1], SERIAL_FLOATS, ir.F64)
    steps = _STEPS_PER_OP * len(subgraph) + sum(_iterations(subgraph)) // _ITERATIONS_PER_STEP
    options = interpreter.Options(max_steps=steps, pairwise_sums=is_accurate)
    try:
        arrays = interpreter.load(module, options)["fold"]()
    except Error as error:
        raise subgraph[-1].refusal(f"computing it while compiling failed: {error.message}") from error
    if len(types) == 1:
        arrays = [arrays]
    return [DenseElements(array.tobytes(), type) for array, type in zip(arrays, types)]
