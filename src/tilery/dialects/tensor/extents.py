"""The sizes of tensors and memrefs, in terms of what they were made from."""

from __future__ import annotations

from tilery.dialects import arith, memref, scf
from tilery.dialects.interfaces import DestinationStyle, ReifiesSizes
from tilery.dialects.shaped import DimLike, ExpandLike, Reassociating, Sized
from tilery.dialects.slices import Slice, TakesSlice
from tilery.dialects.tensor.shapes import Bitcast, Cast, Dim
from tilery.ir import DYNAMIC, Index, Operation, Trait, Value, as_static, is_tensor
from tilery.rewrite import Rewriter

# A query looks only so far, which keeps the queries about a long chain of ops from taking quadratic time.
_MOST_STEPS = 200
_MOST_DEPTH = 6

_SAME_SHAPE = (Cast, Bitcast, memref.Cast, memref.AssumeAlignment, memref.MemorySpaceCast)
_SAME_SHAPE_NAMES = ("bufferization.to_tensor", "bufferization.to_buffer", "bufferization.clone")


def _keeps_shape(loop: scf.For, position: int) -> bool:
    """Whether each iteration yields a value of the shape that it was given."""
    argument = loop.iter_args[position]
    value: Value | None = loop.yielded[position]
    for _ in range(_MOST_STEPS):
        if value is None or value is argument or value.block is not loop.body.block:
            break
        value = None if value.op is None else same_shaped_operand(value)
    return value is argument or value is loop.inits[position]


def same_shaped_operand(value: Value) -> Value | None:
    """A ranked operand of the value's owner that has the value's sizes."""
    owner, found = value.owner, None
    if isinstance(owner, scf.For | scf.Forall):
        position = value.index if value.op is owner else value.index - owner.rank
        if isinstance(owner, scf.Forall) or _keeps_shape(owner, position):
            found = owner.inits[position]
    elif value.op is not None:
        found = _same_shaped_input(value.op, value.index)
    return found if found is not None and found.type.has_rank else None


def _same_shaped_input(op: Operation, result: int) -> Value | None:
    if isinstance(op, DestinationStyle):
        return op.inits[result]
    if isinstance(op, _SAME_SHAPE) or op.name in _SAME_SHAPE_NAMES:
        return op.operands[0]
    if op.traits & Trait.ELEMENTWISE and is_tensor(op.operands[0].type):
        return op.operands[0]
    return None


def size_origin(value: Value, position: int) -> Value:
    """The earliest value whose size in that dimension is this one's, or the first whose type tells it."""
    for _ in range(_MOST_STEPS):
        earlier = same_shaped_operand(value) if value.type.shape[position] == DYNAMIC else None
        if earlier is None:
            break
        value = earlier
    return value


def _size(rewriter: Rewriter, value: Value, position: int, depth: int) -> Index:
    value = size_origin(value, position)
    if value.type.shape[position] != DYNAMIC:
        return value.type.shape[position]
    if isinstance(value.op, ReifiesSizes) and depth < _MOST_DEPTH:
        size = value.op.result_size(rewriter, position, lambda v, i: _size(rewriter, v, i, depth + 1))
        return as_static(size)
    kind = Dim if is_tensor(value.type) else memref.Dim
    return rewriter.value(kind(value, arith.constant(rewriter, position)))


def dim(rewriter: Rewriter, value: Value, position: int) -> Index:
    """The size of one dimension of a ranked tensor or memref, taken from its producers where they tell."""
    return _size(rewriter, value, position, 0)


def sizes(rewriter: Rewriter, value: Value) -> list[Index]:
    return [dim(rewriter, value, position) for position in range(value.type.rank)]


class KnownSizes:
    """Like `dim`, but looks back any distance, and computes each size once, just after its value is made."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._known: dict[tuple[Value, int], Index] = {}
        self._waiting: list[tuple[Value, int]] = []

    def of(self, value: Value, position: int) -> Index:
        self._look_up(value, position)
        while self._waiting:
            key, count = self._waiting[-1], len(self._waiting)
            self._known.setdefault(key, 0)  # so that a cycle, which a graph region may have, ends
            size = self._from_operands(*key)
            if len(self._waiting) == count:
                self._known[self._waiting.pop()] = size
        return self._look_up(value, position)

    def _look_up(self, value: Value, position: int) -> Index:
        """A size that isn't known yet is put on the list, and 0 stands in for it."""
        if value.type.shape[position] != DYNAMIC:
            return value.type.shape[position]
        if (value, position) not in self._known:
            self._waiting.append((value, position))
        return self._known.get((value, position), 0)

    def _from_operands(self, value: Value, position: int) -> Index:
        if (earlier := same_shaped_operand(value)) is not None:
            return self._look_up(earlier, position)
        here = self._rewriter.after_value(value)
        if isinstance(value.op, ReifiesSizes):
            return as_static(value.op.result_size(here, position, self._look_up))
        return dim(here, value, position)


def _size_key(value: Value, position: int) -> Index | tuple[Value, int]:
    """The size if the IR holds it already, or else the value and the dimension that it comes from."""
    value = size_origin(value, position)
    if value.type.shape[position] != DYNAMIC:
        return value.type.shape[position]
    if isinstance(value.op, Sized):
        return as_static(value.op.mixed_sizes[position])
    if isinstance(value.op, TakesSlice):
        return as_static(value.op.mixed_sizes[value.op.kept_dims[position]])
    return value, position


def _resolved(size: Index | tuple[Value, int]) -> Index | tuple[Value, int]:
    for _ in range(_MOST_DEPTH):
        asked = size.op if isinstance(size, Value) else None
        if not isinstance(asked, DimLike) or asked.position is None:
            break
        size = _size_key(asked.source, asked.position)
    return size


def has_size(value: Value, position: int, size: Index) -> bool:
    """Whether the producers show that a dimension has this size."""
    return _resolved(_size_key(value, position)) == _resolved(as_static(size))


def covers_whole(op: Slice) -> bool:
    """Whether the slice has every element of the whole, in their order."""
    if not op.has_unit_strides or any(as_static(offset) != 0 for offset in op.mixed_offsets):
        return False
    return all(has_size(op.whole, i, size) for i, size in enumerate(op.mixed_sizes))


def undoes(second: Reassociating, first: Reassociating) -> bool:
    """Whether a reshape of the other's result has the shape of the other's source."""
    shape, groups = second.result.type.shape, second.reassociation
    if type(second) is type(first) or groups != first.reassociation or len(shape) != first.src.type.rank:
        return False
    if not isinstance(second, ExpandLike):
        return True
    sizes = [[shape[i] for i in group] for group in groups]
    is_decided = all(each.count(DYNAMIC) + each.count(0) <= 1 for each in sizes)
    if is_decided and shape == first.src.type.shape:
        return True
    return all(has_size(first.src, i, size) for i, size in enumerate(second.mixed_output_shape))
