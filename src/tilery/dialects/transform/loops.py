"""Steps on loops, conditionals and affine ops."""

from __future__ import annotations

from tilery.dialects.transform.base import (
    FUNCTIONAL,
    POSITIVE,
    TYPED_TARGET,
    Consumed,
    Consuming,
    Replacing,
    Updating,
    flag,
)
from tilery.dialects.transform.types import OPS, ops_named
from tilery.ir import Attr, Operands, Result, Results
from tilery.syntax import kinds


class LoopCoalesce(Replacing, name="transform.loop.coalesce"):
    """Merges a perfect nest of loops into one loop."""


class ForallToFor(Consuming, name="transform.loop.forall_to_for"):
    """Turns an scf.forall into a nest of scf.for."""

    transformed = Results(OPS)


class ForallToParallel(Consuming, name="transform.loop.forall_to_parallel"):
    """Turns an scf.forall into an scf.parallel."""

    transformed = Results(OPS)


class ParallelForToNestedFor(Consuming, name="transform.loop.parallel_for_to_nested_fors"):
    """Turns an scf.parallel into a nest of scf.for."""

    transformed = Results(OPS)


class LoopFuseSibling(Replacing, name="transform.loop.fuse_sibling"):
    """Merges two independent loops that have the same bounds."""

    source = Consumed(OPS)
    format = "$target `into` $source" + FUNCTIONAL


class HoistLoopInvariantSubsets(Updating, name="transform.loop.hoist_loop_invariant_subsets"):
    """Moves out of a loop the extraction and insertion of a slice that no iteration changes."""


class LoopOutline(Consuming, name="transform.loop.outline"):
    """Moves a loop into a function of its own."""

    func_name = Attr(kinds.STRING)
    function = Result(OPS)
    call = Result(OPS)


class LoopPeel(Consuming, name="transform.loop.peel"):
    """Splits the first iteration, or the last partial one, off a loop."""

    target = Consumed(ops_named("scf.for"))
    peel_front = Attr(kinds.BOOL, False)
    fail_if_already_divisible = Attr(kinds.BOOL, False)
    peeled_loop = Result(OPS)
    remainder_loop = Result(OPS)


class LoopPipeline(Replacing, name="transform.loop.pipeline"):
    """Makes each iteration of a loop issue the reads that a later one needs."""

    target = Consumed(ops_named("scf.for"))
    iteration_interval = Attr(kinds.I64, 1)
    read_latency = Attr(kinds.I64, 10)


class LoopPromoteIfOneIteration(Consuming, name="transform.loop.promote_if_one_iteration"):
    """Replaces a loop that runs once by its body."""

    format = "$target" + TYPED_TARGET


class LoopUnroll(Consuming, name="transform.loop.unroll"):
    """Repeats the body of a loop."""

    factor = Attr(POSITIVE)
    format = "$target" + TYPED_TARGET


class LoopUnrollAndJam(Consuming, name="transform.loop.unroll_and_jam"):
    """Unrolls a loop and merges the copies of its inner loops."""

    factor = Attr(POSITIVE)
    format = "$target" + TYPED_TARGET


class TakeAssumedBranch(Updating, name="transform.scf.take_assumed_branch"):
    """Replaces an scf.if by one of its branches."""

    take_else_branch = flag()
    format = "$target (`take_else_branch` $take_else_branch^)?" + FUNCTIONAL


class SimplifyBoundedAffineOps(Consuming, name="transform.affine.simplify_bounded_affine_ops"):
    """Simplifies affine.min and affine.max, given bounds on some values."""

    bounded_values = Operands(OPS)
    lower_bounds = Attr(kinds.I64_ARRAY)
    upper_bounds = Attr(kinds.I64_ARRAY)
    format = (
        """$target `with` `[` ($bounded_values^ `:` type($bounded_values))? `]`
        `within` $lower_bounds `and` $upper_bounds"""
        + TYPED_TARGET
    )

    def verify(self) -> None:
        if not len(self.bounded_values) == len(self.lower_bounds) == len(self.upper_bounds):
            raise self.error("needs one lower and one upper bound for each bounded value")


class SimplifyMinMaxAffineOps(Consuming, name="transform.affine.simplify_min_max_affine_ops"):
    """Simplifies affine.min and affine.max with the bounds that can be proved."""

    format = "$target" + TYPED_TARGET
