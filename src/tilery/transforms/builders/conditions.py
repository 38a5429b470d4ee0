"""Conditions that run time must test where they can't be proved. None stands for one that is proved."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tilery.dialects import affine, arith, bounds, cf, scf, tensor
from tilery.dialects.slices import Slice
from tilery.ir import I1, Index, Location, Operation, Value, types_of
from tilery.rewrite import Rewriter

Branch = Callable[[Rewriter], Sequence[Value]]


def ordered(rewriter: Rewriter, pairs: Iterable[tuple[Index, Index]]) -> Value | None:
    """Whether `a <= b` for each pair."""
    tests = [arith.compare(rewriter, "sle", *pair) for pair in pairs if not bounds.prove_le(*pair)]
    return arith.all_of(rewriter, tests)


def spans_fit(rewriter: Rewriter, whole: Value, spans: Iterable[tuple[int, Index, Index]]) -> Value | None:
    """Whether each (dimension, start, length) lies within that dimension of a tensor or memref."""
    pairs: list[tuple[Index, Index]] = []
    for d, start, length in spans:
        pairs += [(0, start), (start, affine.sub(rewriter, tensor.dim(rewriter, whole, d), length))]
    return ordered(rewriter, pairs)


def implies(rewriter: Rewriter, premise: Value | None, condition: Value | None) -> Value | None:
    if premise is None or condition is None:
        return condition
    return rewriter.value(arith.Select(premise, condition, arith.constant(rewriter, 1, I1)))


def require(
    rewriter: Rewriter, condition: Value | None, message: str, location: Location | None = None
) -> None:
    if condition is not None:
        rewriter.insert(cf.Assert(condition, message)).loc = location or rewriter.loc


def require_inside(rewriter: Rewriter, op: Slice) -> None:
    """Keeps the check that a slice of unit strides makes, for code that is about to do without the slice.

    An empty slice is never out of bounds.
    """
    sizes, message = op.mixed_sizes, f"the slice of {op.name} is out of bounds"
    require(rewriter, ordered(rewriter, [(0, size) for size in sizes]), message, op.loc)
    if inside := spans_fit(rewriter, op.whole, zip(range(len(sizes)), op.mixed_offsets, sizes)):
        has_elements = ordered(rewriter, [(1, size) for size in sizes])
        require(rewriter, implies(rewriter, has_elements, inside), message, op.loc)


def guarded(
    rewriter: Rewriter, condition: Value | None, build: Branch, otherwise: Sequence[Value]
) -> Sequence[Value]:
    """What `build` gives where the condition holds, and `otherwise` where it doesn't."""
    if condition is None:
        return build(rewriter)
    if not otherwise:
        return scf.branch(rewriter, condition, (), build)
    return scf.branch(rewriter, condition, types_of(otherwise), build, lambda _: otherwise)


def choose_version(
    rewriter: Rewriter, condition: Value, op: Operation, versions: Sequence[Operation]
) -> None:
    """Puts `op` and a copy of it in the arms of an scf.if, in the order of `versions`."""
    branch = scf.If.build(rewriter, condition, types_of(op.results), with_else=True)
    for old, new in zip(op.results, branch.results):
        rewriter.replace_uses(old, new)
    for version, region in zip(versions, branch.regions, strict=True):
        rewriter.before(region.block.terminator).insert(version)
        region.block.terminator.set_operands(version.results)


def has_iterations(rewriter: Rewriter, loop: scf.For) -> Value:
    return arith.compare(rewriter, "ult" if loop.unsigned_cmp else "slt", loop.lower_bound, loop.upper_bound)
