"""Computes at compile time the ops that depend on constants alone."""

from __future__ import annotations

import math

from tilery import ir
from tilery.analysis.graph_roles import free_ops, only_moves_data
from tilery.dialects import arith, builtin, cf, func, linalg, tensor
from tilery.dialects.shaped import Reassociating
from tilery.ir import Block, DenseElements, DenseResource, Error, Operation, Value, captured_values, types_of
from tilery.ir.attributes import storage_bytes
from tilery.rewrite import Rewriter
from tilery.transforms.sums.policy import SERIAL_FLOATS, require_accurate_sums, wants_accurate_sums
from tilery.transforms.sums.widening import widen_accumulators

_SMALL = 2**18  # iterations of an op, and bytes of its results, that are always worth folding
_LONGEST_RECIPE = 64
_STEPS_PER_OP, _ITERATIONS_PER_STEP = 500, 64  # the interpreter's budget, which a scalar loop soon exceeds
_VIEWS = (tensor.Empty, tensor.ExtractSlice, tensor.Cast, Reassociating)


def fold_constant_subgraphs(root: Operation) -> None:
    """Transposes and broadcasts stay, since their readers take them into their maps for nothing.

    So does an op whose results would outgrow the constants that they come from, and one that fails: it fails
    when the program runs.
    """
    rewriter = Rewriter()
    for op in free_ops(root):
        if op.parent is None or only_moves_data(op) or not _is_foldable(op):
            continue
        recipe = _recipe(op)
        values = _evaluate(recipe) if recipe and _is_worth_it(op, recipe) else None
        if values:
            sources = [value.op for value in (*op.operands, *captured_values(op))]
            rewriter.replace(op, [rewriter.before(op).value(arith.Constant(value)) for value in values])
            rewriter.erase_if_dead(*sources)


def reshape_resources(root: Operation) -> None:
    """A reshaped blob is the same blob under another type."""
    for op in root.walk(Reassociating):
        blob, type = op.src.constant, op.result.type
        if isinstance(blob, DenseResource) and type.is_static and type.num_elements == blob.type.num_elements:
            Rewriter().replace(op, arith.Constant(DenseResource(blob.resource, type)))


def _is_foldable(op: linalg.StructuredOp) -> bool:
    elements = [result.type.element for result in op.results]
    return (
        all(value.type.is_static for value in op.operands if linalg.is_array(value))
        and all(each is ir.I1 or each.bits in (8, 16, 32, 64) for each in elements)
        and all(isinstance(nested, cf.Assert) or ir.is_effect_free(nested) for nested in op.body.block)
    )


def _recipe(op: linalg.StructuredOp) -> list[Operation] | None:
    """The constants and the views of them that the op needs, each after its operands, and then the op."""
    done: dict[Operation, None] = {}
    stack: list[Operation] = [op]
    while stack:
        needed: list[Value] = [*stack[-1].operands, *captured_values(stack[-1])]
        producer = next((value.op or op for value in needed if value.op not in done), None)
        if producer is None:
            done[stack.pop()] = None
        elif producer is not op and len(stack) + len(done) < _LONGEST_RECIPE and _is_ingredient(producer):
            stack.append(producer)
        else:
            return None
    return list(done)


def _is_ingredient(op: Operation) -> bool:
    if isinstance(op, linalg.StructuredOp):
        return only_moves_data(op) and _is_foldable(op)
    return isinstance(op, (arith.Constant, *_VIEWS))


def _bytes(value: Value) -> int:
    if isinstance(value.constant, DenseElements):
        return len(value.constant.data)
    return storage_bytes(value.type.element) * value.type.num_elements if linalg.is_array(value) else 0


def _iterations(recipe: list[Operation]) -> list[int]:
    return [math.prod(op.static_loop_sizes) for op in recipe if isinstance(op, linalg.StructuredOp)]


def _is_worth_it(op: linalg.StructuredOp, recipe: list[Operation]) -> bool:
    limit = max(_SMALL, sum(_bytes(each.result) for each in recipe if isinstance(each, arith.Constant)))
    return max(*_iterations(recipe), sum(map(_bytes, op.results))) <= limit


def _evaluate(recipe: list[Operation]) -> list[DenseElements] | None:
    from tilery import interpreter

    types, body, mapping = types_of(recipe[-1].results), Block(), dict[Value, Value]()
    inside = Rewriter().at_end(body)
    copies = [inside.clone(op, mapping) for op in recipe]
    inside.insert(func.Return(copies[-1].results))
    module = builtin.Module(body=Block())
    module.body.block.insert(func.Func("fold", ir.FunctionType((), types), body=body))
    if is_accurate := wants_accurate_sums(recipe[-1]):
        require_accurate_sums(module)
        widen_accumulators(inside, copies[-1], SERIAL_FLOATS, ir.F64)
    steps = _STEPS_PER_OP * len(recipe) + sum(_iterations(recipe)) // _ITERATIONS_PER_STEP
    options = interpreter.Options(max_steps=steps, pairwise_sums=is_accurate)
    try:
        arrays = interpreter.load(module, options)["fold"]()
    except Error:
        return None
    return [
        DenseElements(a.tobytes(), type) for a, type in zip(arrays if len(types) > 1 else [arrays], types)
    ]
