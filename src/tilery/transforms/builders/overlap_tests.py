"""What must hold of memrefs' addresses for an op's iterations to run in any order, short of a proof."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import combinations

from tilery.affine import AffineMap, Expr, dim
from tilery.analysis.aliasing import (
    are_distinct,
    is_one_to_one,
    layout_source,
    memory_of,
    one_to_one_source,
    root_of,
)
from tilery.analysis.overlaps import Access, accesses_of
from tilery.dialects import affine, arith, linalg, memref, scf
from tilery.dialects.memref import layouts
from tilery.dialects.tilery.addresses import Apart, OneToOne
from tilery.ir import I1, Operation, Value, is_memref
from tilery.rewrite import Rewriter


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

    def test(self, rewriter: Rewriter, op: Operation) -> Value:
        """Whether it holds. The rewriter inserts before `op`, in which the memrefs are used."""
        values = []
        for value in self.memrefs:
            if not value.is_defined_inside(op):
                values.append(value)
            elif isinstance(value.op, memref.GetGlobal):
                values.append(rewriter.clone(value.op).result)
            else:
                return arith.constant(rewriter, 0, I1)
        if len(values) == 1:
            return rewriter.value(OneToOne(values[0]))
        first, second = values
        if self.axes:
            order = AffineMap.projection(len(self.axes), self.axes)
            type = layouts.transposed_type(second.type, self.axes)
            second = rewriter.value(memref.Transpose(second, order, result=type))
        return rewriter.value(Apart(first, second, or_same=self.or_same))


def test_all(rewriter: Rewriter, op: Operation, requirements: Collection[Requirement]) -> Value:
    """For tiles in a loop, a test of the whole memrefs before the loop usually settles it."""
    loop = None
    wholes = {each.of_wholes(): None for each in requirements}
    for outer in (each for each in op.ancestors() if isinstance(each, scf.Loop | affine.For)):
        if not any(value.is_defined_inside(outer) for each in wholes for value in each.memrefs):
            loop = outer
    if loop is None or wholes.keys() == set(requirements):
        return _conjunction(rewriter, op, requirements)
    (holds,) = scf.branch(
        rewriter,
        _conjunction(rewriter.before(loop), loop, wholes),
        [I1],
        lambda arm: [arith.constant(arm, 1, I1)],
        lambda arm: [_conjunction(arm, op, requirements)],
    )
    return holds


def _conjunction(rewriter: Rewriter, op: Operation, requirements: Iterable[Requirement]) -> Value:
    condition = arith.all_of(rewriter, [each.test(rewriter, op) for each in requirements])
    return condition or arith.constant(rewriter, 1, I1)


def may_share(written: Value, other: Value) -> bool:
    """Whether memory that is written may be that of another memref. A constant is never written."""
    root = root_of(other)
    is_constant = isinstance(root.op, memref.GetGlobal) and root.op.definition.constant
    return not is_constant and not are_distinct(root_of(written), root)


def distinct_addresses(*values: Value) -> list[Requirement]:
    return [Requirement((value,)) for value in values if not is_one_to_one(value)]


def requirements_of(
    op: linalg.StructuredOp | linalg.Softmax, *, allow_same: bool = True
) -> dict[Requirement, str]:
    """Those that `find_overlap` leaves open, each with the words for its failure."""
    found: dict[Requirement, str] = {}
    accesses = accesses_of(op) if any(is_memref(value.type) for value in op.operands) else []
    # Elements that share an address get the same value from a fill, in any order.
    for access in [] if isinstance(op, linalg.Fill) else accesses:
        for each in distinct_addresses(access.memory) if access.writes else ():
            found[each] = f"elements of {access.name} may share an address"
    for pair in combinations(accesses, 2):
        written, other = pair if pair[0].writes else reversed(pair)
        if not written.writes or not may_share(written.memory, other.memory):
            continue
        if written.memory is other.memory:
            needed = []
        elif memory_of(written.memory) == memory_of(other.memory):
            # They have been compared by their indices, which stand for addresses only in such a layout.
            needed = distinct_addresses(layout_source(written.memory), layout_source(other.memory))
        else:
            needed = [_apart(op, written, other, allow_same=allow_same)]
        for each in needed:
            found.setdefault(each, f"{written.name} may overlap {other.name} at other positions")
    return found


def _apart(
    op: linalg.StructuredOp | linalg.Softmax, written: Access, other: Access, *, allow_same: bool
) -> Requirement:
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
