"""The table from TOSA's operators to calls of the tensor builder, and what its rows share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from tilery import ir
from tilery.arrays import dtypes
from tilery.dialects import tosa
from tilery.frontends import tensors as t
from tilery.frontends.tensors import DType, Size, Tensor
from tilery.frontends.tensors.nodes import Literal, View
from tilery.frontends.tensors.tensor import opaque
from tilery.ir import DYNAMIC, Value

Rule = Callable[..., Tensor | Sequence[Tensor]]
"""Takes the op and a tensor for each operand but the `!tosa.shape`s."""

R = TypeVar("R", bound=Rule)

RULES: dict[type, Rule] = {}


def lowers(*op_classes: type[tosa.Operator]) -> Callable[[R], R]:
    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(op_classes, rule))
        return rule

    return register


def dtype_of(value: Value) -> DType:
    """An i4 or an i48 is held in the next wider dtype."""
    dtype = dtypes.dtype_of(value.type.element)
    t.element_type(dtype)
    return dtype


def is_zero(x: Tensor) -> bool:
    node = x.node.source.node if isinstance(x.node, View) else x.node
    return isinstance(node, Literal) and node.number == 0


def only_element(x: Tensor) -> Tensor:
    """Of a zero point or the like, as a tensor of rank 0."""
    return t.reshape(with_sizes(x, [1]), [])


def with_sizes(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """The same tensor, under other names for its sizes. If they differ at run time, that is a fault."""
    if tuple(shape) == x.shape:
        return x
    for axis, (own, wanted) in enumerate(zip(x.shape, shape)):
        if isinstance(own + wanted, int) and own != wanted:
            raise ir.Error(f"expected the size {wanted} along axis {axis}, but got {own}")
        if own != wanted:
            are_equal = t.equal(t.as_tensor(own, t.I64), wanted)
            t.require(
                are_equal, f"an operand or result of a TOSA operator has the wrong size along axis {axis}"
            )
    return stored(x, shape)


def stored(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Its readers don't look through it to how it was made."""
    return opaque("stored", [x], [(shape, x.dtype)], lambda emitter: [emitter.tensor(x)])[0]


def with_known_sizes(x: Tensor, value: Value) -> Tensor:
    """With those that the value's type states."""
    stated = tosa.sizes_of(value, x.rank)
    return with_sizes(x, [own if size == DYNAMIC else size for own, size in zip(x.shape, stated)])


def stretched_together(*operands: Tensor) -> list[Tensor]:
    """In TOSA a size of 1 stretches even if only run time knows it. The builder stretches only a constant."""
    shape = [_common_size([x.shape[axis] for x in operands]) for axis in range(operands[0].rank)]
    return [_stretched(x, [1 if own == 1 else size for own, size in zip(x.shape, shape)]) for x in operands]


def _common_size(sizes: Sequence[Size]) -> Size:
    first, *others = dict.fromkeys(size for size in sizes if size != 1) or [1]
    if not others or (constants := [size for size in (first, *others) if isinstance(size, int)]):
        return constants[0] if others else first
    common = t.as_tensor(first, t.I64)
    for size in others:
        common = t.where(t.equal(common, 1), size, common)
    return t.as_size(common)


def _stretched(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """It is copied only if it does stretch."""
    doubtful = {axis: t.as_tensor(own, t.I64) for axis, own in enumerate(x.shape) if own != shape[axis]}
    if not doubtful:
        return x
    fits = t.as_tensor(True, t.BOOL)
    for axis, own in doubtful.items():
        is_whole = t.equal(own, shape[axis])
        t.require(
            is_whole | t.equal(own, 1), f"the operands of a TOSA operator don't broadcast along axis {axis}"
        )
        fits = fits & is_whole

    def copy() -> list[Tensor]:
        positions = [t.iota(shape, axis) for axis in range(x.rank)]
        for axis, own in doubtful.items():
            positions[axis] = t.minimum(positions[axis], own - 1)
        return [t.gather(x, positions)]

    return stored(t.branch(fits, lambda: [x], copy)[0], shape)
