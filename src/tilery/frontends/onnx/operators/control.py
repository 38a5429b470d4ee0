"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import as_scalar, with_shape
from tilery.frontends.onnx.contents import element_of
from tilery.frontends.onnx.operands import scalar, size
from tilery.frontends.onnx.table import Subgraph, Value, lowers
from tilery.frontends.tensors import Tensor
from tilery.frontends.tensors.nodes import Scope, building
from tilery.frontends.tensors.tensor import parameters
from tilery.ir import Error

_MOST_UNROLLED = 1024  # iterations of a loop that carries a sequence

Step = Callable[..., list[Tensor]]
"""From the iteration's number and the carried values: whether to go on, the new values, and the items."""


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    if not all(isinstance(each, Tensor) for each in values):
        raise Error("a sequence can only pass through it if its conditions and its count are constant")
    return list(values)


@lowers("If")
def branch(condition: Tensor, then_branch: Subgraph, else_branch: Subgraph) -> list[Any]:
    if (known := element_of(condition)) is not None:
        return then_branch() if known else else_branch()
    return t.branch(scalar(condition), lambda: _tensors(then_branch()), lambda: _tensors(else_branch()))


class _Shapes(NamedTuple):
    """What stays the same in every iteration. A size that may change is None."""

    carried: list[t.Spec]
    items: list[t.Spec]
    never_stops: bool

    @property
    def are_fixed(self) -> bool:
        return all(None not in shape for shape, _ in (*self.carried, *self.items))


def _shared(first: t.Spec, second: Tensor) -> t.Spec:
    if (len(first[0]), first[1]) != (second.rank, second.dtype):
        raise Error(f"a value of type {first[1]} and rank {len(first[0])} becomes {second} in its body")
    return [m if m == n else None for m, n in zip(first[0], second.shape)], first[1]


def _shapes_in(step: Step, carried: Sequence[Tensor]) -> _Shapes:
    """Builds the body on trial. Sizes that it computes itself get new symbols each time."""

    def trial(specs: list[t.Spec]) -> list[Tensor]:
        with building(Scope()):
            return step(*parameters([((), t.I64), *specs]))

    specs = [t.spec_of(each) for each in carried]
    earlier: list[Tensor] | None = None
    while True:
        goes_on, *results = trial(specs)
        widened = [_shared(*pair) for pair in zip(specs, results)]
        items = results[len(carried) :]
        is_stable = all(list(old[0]) == list(new[0]) for old, new in zip(specs, widened))
        if is_stable and (earlier is not None or not items):
            shapes = [_shared(t.spec_of(old), new) for old, new in zip(earlier or (), items)]
            return _Shapes(widened, shapes, element_of(goes_on) is True)
        specs, earlier = widened, items if is_stable else None


def _with_item(stack: Tensor, item: Tensor, i: Tensor) -> Tensor:
    return t.insert_slice(
        stack, t.expand_dims(item, 0), [t.as_size(i, may_be_negative=False), *[0] * item.rank]
    )


def _with_room_for(stack: Tensor, item: Tensor, i: Tensor) -> Tensor:
    """Doubles a stack that is full. The first item decides the sizes that weren't known."""

    def grown() -> list[Tensor]:
        larger = t.full([2 * stack.shape[0] + 1, *item.shape], 0, item.dtype)
        return t.branch(
            t.equal(i, 0), lambda: [larger], lambda: [t.insert_slice(larger, stack, [0] * stack.rank)]
        )

    for old, new in zip(stack.shape[1:], item.shape):
        if old != new:
            t.require(t.equal(i, 0) | t.equal(as_scalar(old), new), "a scan output changes its shape")
    return t.branch(i < stack.shape[0], lambda: [stack], grown)[0]


def _iterate(count: Tensor | None, condition: Tensor, carried: Sequence[Tensor], step: Step) -> list[Tensor]:
    """The last carried values, and then the items of all iterations, stacked."""
    shapes, n = _shapes_in(step, carried), len(carried)
    if count is not None and shapes.are_fixed and shapes.never_stops and element_of(condition) is True:
        trips = size(t.maximum(count, 0), may_be_negative=False)

        def counted(i: Tensor, *state: Tensor) -> list[Tensor]:
            _, *results = step(i, *state[:n])
            return [*results[:n], *(_with_item(*pair, i) for pair in zip(state[n:], results[n:]))]

        stacks = [t.full([trips, *(each or 0 for each in shape)], 0, dtype) for shape, dtype in shapes.items]
        return t.loop(trips, [*carried, *stacks], counted)

    def goes_on(i: Tensor, condition: Tensor, *_: Tensor) -> Tensor:
        return condition if count is None else condition & (i < count)

    def open_ended(i: Tensor, _: Tensor, *state: Tensor) -> list[Tensor]:
        condition, *results = step(i, *state[:n])
        stacks = [_with_item(_with_room_for(*pair, i), pair[1], i) for pair in zip(state[n:], results[n:])]
        return [i + 1, condition, *results[:n], *stacks]

    stacks = [t.full([0, *(each or 0 for each in shape)], 0, dtype) for shape, dtype in shapes.items]
    specs: list[t.Spec] = [((), t.I64), ((), t.BOOL), *shapes.carried]
    specs += [([None, *shape], dtype) for shape, dtype in shapes.items]
    done, _, *state = t.loop_while([as_scalar(0), condition, *carried, *stacks], goes_on, open_ended, specs)
    return [*state[:n], *(t.narrow(each, 0, 0, t.as_size(done, may_be_negative=False)) for each in state[n:])]


@lowers("Loop", takes=(tuple,))
def loop(
    count: Tensor | None = None, condition: Tensor | None = None, *carried: Value, body: Subgraph
) -> list[Any]:
    count = None if count is None else scalar(count)
    first = scalar(True, t.BOOL) if condition is None else scalar(condition)
    true = t.full(() if condition is None else condition.shape, True, t.BOOL)
    if not all(isinstance(each, Tensor) for each in carried):
        return _unrolled(count, first, list(carried), lambda i, *values: body(i, true, *values))

    def step(i: Tensor, *values: Tensor) -> list[Tensor]:
        goes_on, *results = _tensors(body(as_scalar(t.as_size(i, may_be_negative=False)), true, *values))
        return [scalar(goes_on), *results]

    return _iterate(count, first, _tensors(carried), step)


def _unrolled(count: Tensor | None, goes_on: Tensor, values: list[Any], body: Subgraph) -> list[Any]:
    """Sequences exist only while the model is imported."""
    trips = None if count is None else element_of(count)
    items: list[list[Tensor]] = []
    for i in range(_MOST_UNROLLED + 1):
        if element_of(goes_on) is False or (isinstance(trips, int) and i >= trips):
            return [*values, *(t.stack(each, 0) for each in zip(*items))]
        if element_of(goes_on) is None or not (count is None or isinstance(trips, int)):
            break
        goes_on, *results = body(as_scalar(i), *values)
        items.append(_tensors(results[len(values) :]))
        values = results[: len(values)]
    raise Error(f"a loop that carries a sequence must have a constant count, of at most {_MOST_UNROLLED}")


@lowers("Scan")
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    opset: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    if opset < 9:
        raise Error("its form before opset 9, with a batch, is not supported")
    n = len(inputs) - num_scan_inputs
    axes, backwards = (each or [0] * num_scan_inputs for each in (scan_input_axes, scan_input_directions))
    count = inputs[n].shape[axes[0]]
    sequences = [
        with_shape(x, t.replaced(x.shape, axis, count), "the scanned inputs differ in length")
        for x, axis in zip(inputs[n:], axes, strict=True)
    ]

    def step(i: Tensor, *values: Tensor) -> list[Tensor]:
        at = t.as_size(i, may_be_negative=False)
        places = [count - 1 - at if is_backward else at for is_backward in backwards]
        current = [t.select(*each) for each in zip(sequences, axes, places, strict=True)]
        return [scalar(True, t.BOOL), *_tensors(body(*values, *current))]

    results = _iterate(as_scalar(count), scalar(True, t.BOOL), inputs[:n], step)
    axes, backwards = (each or [0] * len(results[n:]) for each in (scan_output_axes, scan_output_directions))
    stacks = zip(results[n:], axes, backwards, strict=True)
    return [*results[:n], *(t.move_axis(t.flip(x, [0]) if back else x, 0, axis) for x, axis, back in stacks)]
