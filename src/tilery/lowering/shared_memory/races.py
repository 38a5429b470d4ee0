"""Runs a parallel loop of the program in order, unless its iterations are known not to collide."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations, combinations_with_replacement, product

from tilery.analysis.aliasing.assumptions import MAY_RACE, RACE_FREE
from tilery.analysis.aliasing.collisions import never_collide
from tilery.analysis.aliasing.footprints import Footprint, Footprints, Untraceable, insertions
from tilery.analysis.aliasing.memory import may_share
from tilery.analysis.aliasing.requirements import Requirement
from tilery.analysis.aliasing.views import base_of, is_one_to_one
from tilery.dialects import affine, arith, memref, scf
from tilery.ir import UNIT, Index, Operation, Value, is_pure
from tilery.rewrite import Rewriter
from tilery.transforms.builders.conditions import choose_version
from tilery.transforms.builders.overlap_tests import test_all
from tilery.transforms.loops.convert import to_nested_fors
from tilery.transforms.loops.from_affine import lower_affine_control

_PARALLEL_LOOPS = (scf.Forall, scf.Parallel, affine.Parallel)
_WHOLE_VIEWS = (
    memref.GetGlobal,
    memref.ExpandShape,
    memref.CollapseShape,
    memref.ReinterpretCast,
    memref.View,
)
_MOST_PROOFS = 1000  # for one loop, whose pairs of accesses grow with the square of its body


def note_parallel_loops(module: Operation) -> None:
    """Without this, all parallel loops are taken to be a schedule's, whose iterations never collide."""
    if any(isinstance(op, _PARALLEL_LOOPS) for op in module.walk()):
        module.attrs[MAY_RACE] = UNIT


def order_racing_loops(module: Operation) -> None:
    """A loop that reduces values is left alone, since it runs on one thread anyway."""

    def chosen() -> list[Operation]:
        return [op for op in module.walk() if isinstance(op, _PARALLEL_LOOPS) and RACE_FREE not in op.attrs]

    if module.attrs.pop(MAY_RACE, None) is None:
        return
    for loop in chosen():
        if loop.parent is not None:
            lower_affine_control(loop)
    footprints, threaded = Footprints(), set[Operation]()
    for loop in chosen():
        if not (isinstance(loop, scf.Forall) or (isinstance(loop, scf.Parallel) and not loop.results)):
            continue
        # Within a loop that has the threads, there is nothing to gain from a test.
        if _order(loop, footprints, may_test=threaded.isdisjoint(loop.ancestors())):
            threaded.add(loop)
            loop.attrs[RACE_FREE] = UNIT


def _order(loop: scf.Forall | scf.Parallel, footprints: Footprints, *, may_test: bool) -> bool:
    """Returns whether the loop may still run in parallel."""
    _hoist_whole_views(loop)
    independence = _Independence(loop)
    try:
        is_possible = independence.of_slices() and independence.of_memrefs(footprints.of(loop))
    except Untraceable:
        is_possible = False
    if is_possible and not (independence.requirements or independence.conditions):
        return True
    if not (is_possible and may_test):
        _run_in_order(loop)
        return False
    rewriter = Rewriter().before(loop)
    tests = [arith.compare(rewriter, "sle", *pair) for pair in independence.conditions]
    condition = arith.all_of(rewriter, [*tests, test_all(rewriter, loop, independence.requirements)])
    assert condition is not None
    copy = loop.clone()
    choose_version(rewriter, condition, loop, (loop, copy))
    for nested in copy.walk(post_order=True):
        if isinstance(nested, scf.Forall | scf.Parallel):
            _run_in_order(nested)
    return True


def _run_in_order(loop: scf.Forall | scf.Parallel) -> None:
    rewriter = Rewriter()
    if isinstance(loop, scf.Forall):
        _read_the_inits(rewriter, loop)
    to_nested_fors(rewriter, loop)


def hide_other_insertions(rewriter: Rewriter, loop: scf.Forall) -> None:
    """Before a step makes the loop sequential, which would show each iteration what earlier ones inserted."""
    if RACE_FREE in loop.attrs or not any(MAY_RACE in outer.attrs for outer in loop.ancestors()):
        return
    independence = _Independence(loop)
    with suppress(Untraceable):
        if independence.of_slices() and not independence.conditions:
            return
    _read_the_inits(rewriter, loop)


def _read_the_inits(rewriter: Rewriter, loop: scf.Forall) -> None:
    """An iteration reads the shared outputs as they were before the loop."""
    for init, shared in zip(loop.outputs, loop.iter_args):
        for user, position in shared.uses:
            if user.parent_op is not loop.in_parallel or position != 1:
                rewriter.set_operand(user, position, init)


class _Independence:
    """Gathers what run time must find, for the iterations of a loop not to collide."""

    def __init__(self, loop: scf.Loop) -> None:
        self._loop, self._proofs = loop, 0
        self.requirements: dict[Requirement, None] = {}
        self.conditions: dict[tuple[Index, Index], None] = {}

    def of_slices(self) -> bool:
        return all(map(self._within, self._by_base(insertions(self._loop)).values()))

    def of_memrefs(self, footprints: Sequence[Footprint]) -> bool:
        by_base = self._by_base(footprints)
        written = {base for base, some in by_base.items() if any(each.writes for each in some)}
        for base, some in by_base.items():
            if base in written:
                if base.is_defined_inside(self._loop) or not self._within(some):
                    return False
                if not is_one_to_one(base) and base.type.has_rank:
                    self.requirements[Requirement((base,))] = None
        for pair in combinations(by_base, 2):
            first, second = pair if pair[0] in written else reversed(pair)
            if first in written and may_share(first, second):
                if second.is_defined_inside(self._loop):
                    return False
                or_same = self._could_be_one(by_base[first], by_base[second])
                self.requirements[Requirement((first, second), or_same)] = None
        return True

    def _by_base(self, footprints: Sequence[Footprint]) -> dict[Value, list[Footprint]]:
        groups: dict[Value, list[Footprint]] = {}
        for each in footprints:
            groups.setdefault(base_of(each.memory, self._loop), []).append(each)
        return groups

    def _within(self, footprints: Sequence[Footprint]) -> bool:
        return all(self._miss(*pair) for pair in combinations_with_replacement(footprints, 2))

    def _could_be_one(self, firsts: Sequence[Footprint], seconds: Sequence[Footprint]) -> bool:
        """An address that a reinterpret_cast makes counts from a start that two equal views needn't share."""
        if any(isinstance(op, memref.ReinterpretCast) for op in self._loop.walk()):
            return False
        return all(self._miss(*pair) for pair in product(firsts, seconds))

    def _miss(self, first: Footprint, second: Footprint) -> bool:
        if not (first.writes or second.writes) or (first.update and first.update == second.update):
            return True
        self._proofs += 1
        conditions = never_collide(self._loop, first, second) if self._proofs <= _MOST_PROOFS else None
        self.conditions.update(dict.fromkeys(conditions or ()))
        return conditions is not None


def _hoist_whole_views(loop: scf.Loop) -> None:
    """Outside the loop, a view that is the same in each iteration can be tested, and needn't be followed."""
    for op in loop.walk():
        is_movable = isinstance(op, _WHOLE_VIEWS) and is_pure(op)
        if is_movable and not any(value.is_defined_inside(loop) for value in op.operands):
            Rewriter().before(loop).insert(op)
