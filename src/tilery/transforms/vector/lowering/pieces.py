"""Takes vectors apart along their leading dimensions, and puts them together again."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tilery.dialects import arith, ub, vector
from tilery.dialects.vector import Extent, Position, part_type, positions
from tilery.ir import Operation, Type, Value, VectorType
from tilery.rewrite import Rewriter

MOST_PIECES = 16384


def check_unrolling(op: Operation, dims: Sequence[Extent]) -> None:
    """A pattern calls this before it changes anything. It doesn't apply along a scalable dimension."""
    if any(scalable for _, scalable in dims):
        raise op.refusal("a scalable dimension can't be unrolled")
    if (count := math.prod(size for size, _ in dims)) > MOST_PIECES:
        raise op.error(f"would be unrolled into {count} pieces, but {MOST_PIECES} is the most: tile it first")


def part(rewriter: Rewriter, value: Value, position: Sequence[int]) -> Value:
    """As `vector.extract`, but the value may be a scalar already."""
    is_whole = not position and value.type is part_type(value.type, 0)
    return value if is_whole else vector.extract(rewriter, value, position)


def inserted_parts(value: Value, depth: int) -> dict[Position, Value]:
    """The pieces that `assemble` made the value of, in one walk along its insertions."""
    found: dict[Position, Value] = {}
    while (insert := value.defined_by(vector.Insert)) and len(at := insert.static_position) == depth:
        if min(at, default=-1) < 0 or insert.value_to_store.type is not part_type(value.type, depth):
            break
        found.setdefault(at, insert.value_to_store)
        value = insert.dest
    return found


def assemble(
    rewriter: Rewriter, type: Type, depth: int, piece: Callable[[Position], Value], *, on_zeros: bool = False
) -> Value:
    """The value that has `piece(position)` at each position in its first `depth` dimensions.

    The pieces overwrite poison or zeros, whichever MLIR's pattern for the op starts from.
    """
    if not depth:
        return vector.broadcast(rewriter, piece(()), type)
    whole = arith.constant(rewriter, 0, type) if on_zeros else rewriter.value(ub.Poison(result=type))
    for position in positions(type.shape[:depth]):
        whole = rewriter.value(vector.Insert(piece(position), whole, (), position))
    return whole


def replace_with_assembled(rewriter: Rewriter, op: Operation, whole: Value, depth: int) -> None:
    """Replaces an op of one result. What extracts a piece of it becomes that piece."""
    pieces = inserted_parts(whole, depth)
    for user in list(op.results[0].users):
        piece = pieces.get(user.static_position) if isinstance(user, vector.Extract) else None
        if piece is not None and piece.type is user.results[0].type:
            rewriter.replace(user, piece)
    rewriter.replace(op, whole)


def replace_in_pieces(
    rewriter: Rewriter,
    op: Operation,
    depth: int,
    piece: Callable[[Position], Value],
    *,
    on_zeros: bool = False,
) -> None:
    """Replaces an op of one result with what `assemble` builds."""
    check_unrolling(op, vector.extents(op.result.type)[:depth])
    whole = assemble(rewriter, op.result.type, depth, piece, on_zeros=on_zeros)
    replace_with_assembled(rewriter, op, whole, depth)


def without_dims(type: Type, dropped: Sequence[int]) -> VectorType:
    return vector.vector_of((e for d, e in enumerate(vector.extents(type)) if d not in dropped), type.element)


def unit_dims(type: Type) -> list[int]:
    return [d for d, extent in enumerate(vector.extents(type)) if extent == (1, False)]


class Sliced:
    """A value over some dimensions of an iteration space, cut along the `outer` ones.

    The dimensions that remain in a slice are in the order of `inner`. Each slice is extracted once.
    """

    def __init__(
        self,
        rewriter: Rewriter,
        value: Value,
        dims: Sequence[int],
        outer: Sequence[int],
        inner: Sequence[int],
    ) -> None:
        self.rewriter, self.slices = rewriter, dict[Position, Value]()
        self.cuts = [i for i, d in enumerate(outer) if d in dims]
        self.dims = [d for d in inner if d in dims]
        self.value = vector.transpose(rewriter, value, [dims.index(d) for d in (*outer, *inner) if d in dims])

    def at(self, point: Position) -> Value:
        """`point` has an index for each of the outer dimensions."""
        position = tuple(point[i] for i in self.cuts)
        if position not in self.slices:
            self.slices[position] = part(self.rewriter, self.value, position)
        return self.slices[position]
