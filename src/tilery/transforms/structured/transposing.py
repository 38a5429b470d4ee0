"""Changes the order in which a tensor between two structured ops lies in memory."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap, invert_permutation, is_permutation
from tilery.dialects import arith, linalg, tensor
from tilery.ir import Operation, Type, Value, plural
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_of_type, transposed
from tilery.transforms.structured.loop_order import generalize
from tilery.transforms.sums.widening import resized


def transpose_result(
    rewriter: Rewriter, op: linalg.StructuredOp, permutation: Sequence[int]
) -> linalg.Generic:
    """Dimension i of the new result is dimension `permutation[i]` of the old one.

    Structured ops read it as it lies. Any other user gets a copy in the old order.
    """
    if not op.on_tensors or len(op.results) != 1:
        raise op.refusal("the op must be on tensors, and have one result")
    _check_permutation(op, op.result, permutation)
    op = _as_generic(rewriter, op)
    here, old, result = rewriter.before(op), op.inits[0], op.result
    init = _empty(here, old, permutation, old.type.element)
    if fill := old.defined_by(linalg.Fill):
        init = linalg.fill(here, fill.value, init).result
    elif not old.defined_by(tensor.Empty):
        init = transposed(here, old, permutation, init).result
    for user in dict.fromkeys(user for user, position in result.uses if _reads_as_input(user, position)):
        assert isinstance(user, linalg.StructuredOp)
        _as_generic(rewriter, user)
    others = [(user, i) for user, i in result.uses if not _reads_as_input(user, i)]
    readers = [use for use in result.uses if use not in others]
    _read_permuted(rewriter, op, len(op.inputs), init, permutation)
    result.type = init.type
    for user, position in readers:
        assert isinstance(user, linalg.Generic)
        _read_permuted(rewriter, user, position, result, permutation)
    if others:
        after = rewriter.after(op)
        restored = transposed(after, result, invert_permutation(permutation)).result
        for user, position in others:
            rewriter.set_operand(user, position, tensor.cast(after, restored, old.type))
    rewriter.erase_if_dead(old.op)
    return op


def copy_input(
    rewriter: Rewriter, op: linalg.StructuredOp, position: int, permutation: Sequence[int]
) -> tuple[linalg.Generic, linalg.Generic]:
    """Returns the op and the one that makes the copy, which takes over a widening of the elements."""
    if position >= len(op.inputs) or not op.on_tensors or not linalg.is_array(op.inputs[position]):
        raise op.refusal(f"the op has no input #{position} that is a tensor")
    _check_permutation(op, op.inputs[position], permutation)
    op = _as_generic(rewriter, op)
    here, source, argument = rewriter.before(op), op.inputs[position], op.body.block.args[position]
    widening = widening_of(argument)
    type, rank = widening.result.type if widening else argument.type, len(permutation)
    maps = [AffineMap.projection(rank, invert_permutation(permutation)), AffineMap.identity(rank)]

    def body(inside: Rewriter, elements: list[Value]) -> list[Value]:
        return [resized(inside, elements[0], type)]

    init = _empty(here, source, permutation, type)
    copy = linalg.generic(here, [source], [init], maps, [linalg.PARALLEL] * rank, body)
    if widening:
        argument.type = type
        rewriter.replace(widening, argument)
    _read_permuted(rewriter, op, position, copy.result, permutation)
    return op, copy


def widening_of(argument: Value) -> arith.ExtF | None:
    users = list(argument.users)
    return users[0] if len(users) == 1 and isinstance(users[0], arith.ExtF) else None


def _check_permutation(op: Operation, value: Value, permutation: Sequence[int]) -> None:
    if not is_permutation(permutation, value.type.rank):
        dimensions = plural(value.type.rank, "dimension")
        raise op.refusal(f"{value.type} has {dimensions}, which {list(permutation)} doesn't permute")


def _reads_as_input(user: Operation, position: int) -> bool:
    return isinstance(user, linalg.StructuredOp) and position < len(user.inputs)


def _as_generic(rewriter: Rewriter, op: linalg.StructuredOp) -> linalg.Generic:
    """It keeps the attributes by which a schedule finds it."""
    attrs = op.extra_attrs
    generic = generalize(rewriter, op)
    generic.attrs |= attrs
    return generic


def _empty(rewriter: Rewriter, model: Value, permutation: Sequence[int], element: Type) -> Value:
    type = model.type.with_shape([model.type.shape[d] for d in permutation]).with_element(element)
    return empty_of_type(rewriter, [tensor.dim(rewriter, model, d) for d in permutation], type)


def _read_permuted(
    rewriter: Rewriter, op: linalg.Generic, position: int, value: Value, permutation: Sequence[int]
) -> None:
    maps = list(op.indexing_maps)
    maps[position] = maps[position].with_results([maps[position].results[d] for d in permutation])
    op.indexing_maps = tuple(maps)
    rewriter.set_operand(op, position, value)
