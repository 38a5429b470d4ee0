"""Loops, branches and checks. The functions that they take are called once, to build a region."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tilery import ir
from tilery.dialects import arith, cf, scf, tensor
from tilery.frontends.tensors.dtypes import BOOL, I64
from tilery.frontends.tensors.emission import Emitter, carried_type
from tilery.frontends.tensors.nodes import Array, Opaque, Region, Scope, building
from tilery.frontends.tensors.reductions import reduce_all
from tilery.frontends.tensors.sizes import Size
from tilery.frontends.tensors.tensor import Spec, Tensor, opaque, parameters, spec_of
from tilery.ir import Block, Error, Value
from tilery.rewrite import Rewriter

Body = Callable[..., Sequence[Tensor]]


def require(condition: Tensor, message: str) -> None:
    """Faults unless every element is true."""
    holds = reduce_all(condition) if condition.rank else condition.cast(BOOL)

    def build(emitter: Emitter) -> list[Value]:
        emitter.rewriter.insert(cf.Assert(emitter.scalar(holds), message))
        return []

    opaque("require", [holds], [], build, has_effects=True)


def _trace(function: Body, specs: Iterable[Spec]) -> Region:
    with building(Scope()) as scope:
        given = parameters(specs)
        return Region(given, scope, list(function(*given)))


def _with_regions(
    operation: str,
    operands: Sequence[Tensor],
    results: Iterable[Spec],
    build: Callable[[Emitter], Sequence[Value]],
    *regions: Region,
) -> list[Tensor]:
    nodes = (node for region in regions for node in region.scope.nodes)
    has_effects = any(isinstance(node, Opaque) and node.has_effects for node in nodes)
    return opaque(operation, operands, results, build, regions=regions, has_effects=has_effects)


def _check_alike(first: Sequence[Array], second: Sequence[Array], what: str) -> None:
    if [(x.rank, x.dtype) for x in first] != [(x.rank, x.dtype) for x in second]:
        raise Error(f"{what} must have the same ranks and dtypes, but are {list(first)} and {list(second)}")


def _as_types(rewriter: Rewriter, values: Sequence[Value], types: Iterable[ir.Type]) -> list[Value]:
    return [tensor.cast(rewriter, value, type) for value, type in zip(values, types)]


def loop(count: Size, carried: Sequence[Tensor], body: Body) -> list[Tensor]:
    """`carried = body(i, *carried)`, `count` times. `i` is an int64 of rank 0. Shapes must not change."""
    region = _trace(body, [((), I64), *map(spec_of, carried)])
    _check_alike(carried, region.results, "what a loop starts from and what its body gives")

    def build(emitter: Emitter) -> Sequence[Value]:
        def step(rewriter: Rewriter, index: Value, values: list[Value]) -> list[Value]:
            counter = rewriter.value(arith.IndexCast(index, result=ir.I64))
            results = emitter.region(region, rewriter, [counter, *values])
            return _as_types(rewriter, results, ir.types_of(values))

        return scf.loop(emitter.rewriter, (0, emitter.size(count), 1), [*map(emitter.carried, carried)], step)

    return _with_regions("loop", carried, map(spec_of, carried), build, region)


def loop_while(
    carried: Sequence[Tensor], goes_on: Callable[..., Tensor], body: Body, specs: Sequence[Spec] | None = None
) -> list[Tensor]:
    """`carried = body(*carried)` while `goes_on(*carried)`. In `specs`, a size of None may change."""
    specs = specs or [spec_of(each) for each in carried]
    test, step = _trace(lambda *given: [goes_on(*given).cast(BOOL)], specs), _trace(body, specs)
    _check_alike(carried, step.results, "what a loop starts from and what its body gives")

    def build(emitter: Emitter) -> Sequence[Value]:
        types = [carried_type(each) for each in step.parameters]
        inits = _as_types(emitter.rewriter, [emitter.carried(each) for each in carried], types)
        before, after = Block(types), Block(types)
        op = emitter.rewriter.insert(scf.While(inits, before, after, outputs=types))
        testing, stepping = emitter.rewriter.at_end(before), emitter.rewriter.at_end(after)
        testing.insert(scf.Condition(emitter.region(test, testing, before.args)[0], before.args))
        stepping.insert(scf.Yield(_as_types(stepping, emitter.region(step, stepping, after.args), types)))
        return op.results

    return _with_regions("while", carried, specs, build, test, step)


def branch(condition: Tensor, if_true: Body, if_false: Body) -> list[Tensor]:
    """The condition has rank 0. Where the two sides' sizes differ, the result's is a new unknown."""
    first, second = _trace(if_true, []), _trace(if_false, [])
    _check_alike(first.results, second.results, "the results of the two sides of a branch")
    is_true = condition.cast(BOOL)
    specs = [
        ([m if m == n else None for m, n in zip(a.shape, b.shape)], a.dtype)
        for a, b in zip(first.results, second.results)
    ]

    def build(emitter: Emitter) -> Sequence[Value]:
        types = [carried_type(each) for each in results]

        def side(region: Region) -> Callable[[Rewriter], list[Value]]:
            return lambda rewriter: _as_types(rewriter, emitter.region(region, rewriter, []), types)

        return scf.branch(emitter.rewriter, emitter.scalar(is_true), types, side(first), side(second))

    results = _with_regions("branch", [is_true], specs, build, first, second)
    return results
