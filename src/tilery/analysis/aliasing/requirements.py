"""What must hold of memrefs' addresses for an op's iterations to run in any order, short of a proof."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

from tilery.affine import Expr, dim
from tilery.analysis.aliasing.memory import may_share
from tilery.analysis.aliasing.overlaps import Access, ComputingOp, accesses_of
from tilery.analysis.aliasing.views import is_one_to_one, layout_source, memory_of, one_to_one_source
from tilery.dialects import linalg
from tilery.ir import Value, is_memref


@dataclass(frozen=True)
class Requirement:
    """Of one memref, that its elements have distinct addresses. Of two, that they are apart."""

    memrefs: tuple[Value, ...]
    or_same: bool = False
    axes: tuple[int, ...] = ()  # if given, the second memref is compared with its axes in this order

    def of_wholes(self) -> Requirement:
        """One that implies this one, of the memrefs that these are views of."""
        if len(self.memrefs) == 1:
            return Requirement((one_to_one_source(self.memrefs[0]),))
        wholes = tuple(map(layout_source, self.memrefs))
        return self if wholes == self.memrefs else Requirement(wholes)


def _distinct_addresses(*values: Value) -> list[Requirement]:
    return [Requirement((value,)) for value in values if not is_one_to_one(value)]


def requirements_of(op: ComputingOp, *, allow_same: bool = True) -> dict[Requirement, str]:
    """Those that `find_overlap` leaves open, each with the words for its failure."""
    found: dict[Requirement, str] = {}
    if not any(is_memref(value.type) for value in op.operands):
        return found
    accesses = accesses_of(op)
    # Elements that share an address get the same value from a fill, in any order.
    for access in accesses:
        if access.writes and not isinstance(op, linalg.Fill) and not is_one_to_one(access.memory):
            found[Requirement((access.memory,))] = f"elements of {access.name} may share an address"
    for pair in combinations(accesses, 2):
        written, other = pair if pair[0].writes else reversed(pair)
        if not written.writes or not may_share(written.memory, other.memory):
            continue
        if written.memory is other.memory:
            needed = []
        elif memory_of(written.memory) == memory_of(other.memory):
            # They have been compared by their indices, which stand for addresses only in such a layout.
            needed = _distinct_addresses(layout_source(written.memory), layout_source(other.memory))
        else:
            needed = [_apart(op, written, other, allow_same=allow_same)]
        for each in needed:
            found.setdefault(each, f"{written.name} may overlap {other.name} at other positions")
    return found


def _apart(op: ComputingOp, written: Access, other: Access, *, allow_same: bool) -> Requirement:
    """One view may be both, if each iteration has an element of it to itself."""
    memrefs = (written.memory, other.memory)
    sizes = op.output.type.shape if isinstance(op, linalg.Softmax) else op.static_loop_sizes
    own_loops = (size == 1 or dim(loop) in written.subscripts for loop, size in enumerate(sizes))
    if not allow_same or not all(own_loops) or None in (*written.subscripts, *other.subscripts):
        return Requirement(memrefs)
    mine: list[Expr | None] = list(written.subscripts)
    theirs: list[Expr | None] = list(other.subscripts)
    if mine == theirs:
        return Requirement(memrefs, or_same=True)
    if len(mine) == len(theirs) == len(set(mine)) and set(mine) == set(theirs):
        return Requirement(memrefs, or_same=True, axes=tuple(map(theirs.index, mine)))
    return Requirement(memrefs)
