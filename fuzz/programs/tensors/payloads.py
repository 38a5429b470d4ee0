"""Chains of random ops, and the verdict on them."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Any

import numpy as np

import tilery
from fuzz.programs.cases import Case, Failure, Payload, is_steps_own_check, random_registers
from fuzz.programs.fences import fenced
from fuzz.programs.steps import KINDS
from fuzz.programs.tensors import layouts, special, structured
from fuzz.programs.tensors.draft import Draft
from fuzz.programs.text import volume
from tilery.interpreter.comparison import Outcome, Reference, observe
from tilery.ir import Error

_LARGE_SHARE = 0.04
_WRITERS = {
    structured.generic: 12,
    structured.contraction: 7,
    structured.pointwise: 3,
    structured.reduce: 2,
    structured.softmax: 2,
    structured.windowed: 2,
    structured.transpose: 1.5,
    structured.broadcast: 1,
    structured.argmax: 1,
    layouts.pack: 1.5,
    layouts.unpack: 1.5,
    layouts.pad: 1.5,
    layouts.extract_slice: 1,
    layouts.insert_slice: 1,
    layouts.concat: 0.4,
    layouts.collapse: 0.6,
    layouts.expand: 0.6,
    layouts.cast: 0.4,
    special.attention: 0.4,
    special.branch: 0.3,
    special.call: 0.3,
}
_ON_REQUEST = (
    special.matmul_with_functions,
    special.byte_product,
    special.scratch_buffer,
    special.sibling_products,
    special.small_filters,
    special.two_alike,
)
_BY_NAME = {writer.__name__: writer for writer in (*_WRITERS, *_ON_REQUEST)}


@dataclass
class Chain(Payload):
    def check(self, case: Case) -> str | None:
        reference = Reference(tilery.parse(self.text), "f", self.arguments)
        try:
            difference = _difference(case.compiled(), reference)
        except Error as error:
            if not is_steps_own_check(case, error):
                raise
            return _confirmed(case, reference, error)
        if difference is not None:
            is_scheduled_right = not case.steps or reference.difference_in(case.scheduled()) is None
            raise Failure(f"{'compiled' if is_scheduled_right else 'scheduled'}: {difference}")
        return None


def _confirmed(case: Case, reference: Reference, error: Error) -> str:
    try:
        reference.interpret(case.scheduled())
    except Error:
        return error.message
    raise Failure(f"only in compiled code: {error.message}")


def _difference(function: Any, reference: Reference) -> str | None:
    def run(at_end: bool) -> Outcome:
        return observe(lambda *args: function(*(fenced(a, at_end=at_end) for a in args)), reference.args)

    first, second = run(True), run(False)
    if any(np.asarray(first[part] != second[part])[first[part] == first[part]].any() for part in first):
        return "two runs differ"
    return reference.difference(first)


def random_chain(rng: random.Random, *, is_large: bool = False, writers: str = "") -> Chain:
    """`writers` names those of its ops, which are random otherwise."""
    draft = Draft(rng, is_large=is_large)
    x = draft.input(
        draft.dims(rng.choice([1, 2, 2, 2, 3, 3, 4]), [draft.dim()][: not is_large]), draft.element()
    )
    named = [_BY_NAME[name] for name in writers.split()]
    for writer in named or [draft.weighted(_WRITERS) for _ in range(rng.choice([1, 1, 2, 2, 3, 4]))]:
        source = x if draft.chance(0.9) else rng.choice(draft.tensors)
        x = writer(draft, source)
        if volume(x.dims) > 2 * draft.most_points or len(x.dims) > 5:
            break
    computed = [tensor for tensor in draft.tensors if tensor is not x and not tensor.name.startswith("%arg")]
    results = [x, *(tensor for tensor in computed if not named and draft.chance(0.15))]
    dims = [dim for tensor in draft.tensors for dim in tensor.dims]
    features = {"large": is_large, "dynamic sizes": any(dim.is_dynamic for dim in dims)}
    longest = max((dim.size for dim in dims), default=1)
    return Chain(draft.text(results), draft.arguments, longest, {name for name in features if features[name]})


def start_case(rng: random.Random) -> Case:
    is_large = rng.random() < _LARGE_SHARE
    length = rng.choice([0, 0, 0, 1, 2] if is_large else [0, 0, 1, 2, 2, 3, 3, 4, 5, 7])
    auto_share = 0.4 if length and not is_large else 0.9
    return case_for(random_chain(rng, is_large=is_large), rng, length, auto_share)


def case_for(payload: Payload, rng: random.Random, steps_to_try: int, auto_share: float) -> Case:
    return Case(
        payload,
        step_kinds=KINDS,
        steps_to_try=steps_to_try,
        auto=rng.random() < auto_share,
        strict=rng.random() < 0.15,
        threads=rng.choice([1, 2, 2, 8]),
        registers=random_registers(rng),
        reprinted=rng.random() < 0.12,
    )
