"""One long reduction between optional elementwise ops, and the verdict on its accuracy."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzz.programs.cases import Case, Failure, Payload, is_steps_own_check, random_registers
from fuzz.programs.fences import fenced
from fuzz.programs.steps import kinds_named
from fuzz.programs.sums import reductions
from fuzz.programs.sums.bounds import Bound
from fuzz.programs.sums.draft import Draft
from tilery.ir import Error

_WRITERS = {
    reductions.plain_sum: 9,
    reductions.contraction: 7,
    reductions.convolution: 1.5,
    reductions.product: 1,
    reductions.sum_of_squares: 1,
    reductions.softmax: 0.7,
    reductions.scan: 1.5,
}
_STEPS_ON_MEMREFS = """tile_using_for tile_parallel_loops tile_using_forall vectorize split interchange
generalize apply_cse"""
_TILED_REDUCTIONS = "tile_reduction_using_for tile_reduction_using_forall"
_STEPS_ON_TENSORS = f"{_STEPS_ON_MEMREFS} split_reduction {_TILED_REDUCTIONS} fuse fuse_into_containing_op"
_STEP_WEIGHTS = {"tile_parallel_loops": 10, "split_reduction": 15, "vectorize": 12}
# These may cut a reduced loop into tiles, which the user has then asked to have added in order.
_ORDERING_STEPS = {"tile_using_for", *_TILED_REDUCTIONS.split(), "fuse", "vectorize"}


@dataclass
class Reduction(Payload):
    bounds: list[Bound]  # the result must meet one
    output: int | None  # the argument that it is written to, if it isn't returned

    def check(self, case: Case) -> str | None:
        function = case.compiled()
        try:
            first, second = (self._result(function, at_end=at_end) for at_end in (True, False))
        except Error as error:
            if not is_steps_own_check(case, error):
                raise
            return error.message
        if first.tobytes() != second.tobytes():
            raise Failure("two runs differ")
        bounds = self.bounds
        if _ORDERING_STEPS & set(case.applied):
            bounds = [bound._replace(room=bound.room + bound.drift) for bound in bounds]
        excess, description = min(_worst_error(first, bound) for bound in bounds)
        if excess > 1:
            raise Failure(f"inaccurate: {description}")
        return None

    def _result(self, function: Callable[..., Any], *, at_end: bool) -> Any:
        on_memrefs = self.output is not None
        arguments = [fenced(each, at_end=at_end, writable=on_memrefs) for each in self.arguments]
        returned = function(*arguments)
        return np.asarray(returned if self.output is None else arguments[self.output])


def _worst_error(result: Any, bound: Bound) -> tuple[float, str]:
    """As a multiple of what is allowed, and in words."""
    exact, got = np.ravel(bound.exact), result.astype(np.float64).ravel()
    excess = np.nan_to_num(abs(got - exact) / np.ravel(bound.room), nan=np.inf, posinf=np.inf)
    worst = np.argmax(excess)
    words = f"{got[worst]:.17g} for {float(exact[worst]):.17g}, {excess[worst]:.3g} times the error allowed"
    return float(excess[worst]), words


def start_case(rng: random.Random) -> Case:
    (writer,) = rng.choices(list(_WRITERS), list(_WRITERS.values()))
    is_scan = writer is reductions.scan
    draft = Draft(rng, on_memrefs=not is_scan and rng.random() < 0.25)
    draft.features.add(f"op: {writer.__name__.replace('_', ' ')}")
    total, bounds = writer(draft)
    if draft.chance(0.25):
        total, bounds = draft.consumed(total, bounds)
    text = draft.text([] if draft.on_memrefs else [total])
    output = int(total.name.removeprefix("%arg")) if draft.on_memrefs else None
    # A schedule sees a scan only as other ops, and each tile of a softmax sums a whole row.
    takes_steps = writer not in (reductions.scan, reductions.softmax)
    steps_to_try = rng.choice([0, 0, 0, 0, 1, 1, 2, 3]) if takes_steps else 0
    kinds = kinds_named(_STEPS_ON_MEMREFS if draft.on_memrefs else _STEPS_ON_TENSORS)
    return Case(
        Reduction(text, draft.arguments, draft.longest, draft.features, bounds, output),
        step_kinds=[kind._replace(weight=_STEP_WEIGHTS.get(kind.name, kind.weight)) for kind in kinds],
        steps_to_try=steps_to_try,
        auto=rng.random() < (0.5 if steps_to_try else 0.75),
        strict=False,
        threads=rng.choice([1, 2, 3, 8]),
        registers=random_registers(rng),
    )
