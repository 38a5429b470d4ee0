"""Chains of random ops."""

from __future__ import annotations

import random
from typing import Any, NamedTuple

from fuzz.programs import layouts, structured
from fuzz.programs.draft import Draft, volume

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
}


class Payload(NamedTuple):
    text: str  # of a function @f
    arguments: list[Any]
    longest: int  # the greatest size of any dimension


def random_payload(rng: random.Random, *, is_large: bool) -> Payload:
    draft = Draft(rng, is_large=is_large)
    x = draft.input(
        draft.dims(rng.choice([1, 2, 2, 2, 3, 3, 4]), [draft.dim()][: not is_large]), draft.element()
    )
    for _ in range(rng.choice([1, 1, 2, 2, 3, 4])):
        source = x if draft.chance(0.9) else rng.choice(draft.tensors)
        x = rng.choices(list(_WRITERS), list(_WRITERS.values()))[0](draft, source)
        if volume(x.dims) > 2 * draft.most_points or len(x.dims) > 5:
            break
    computed = [tensor for tensor in draft.tensors if tensor is not x and not tensor.name.startswith("%arg")]
    results = [x, *(tensor for tensor in computed if draft.chance(0.15))]
    longest = max((dim.size for tensor in draft.tensors for dim in tensor.dims), default=1)
    return Payload(draft.text(results), draft.arguments, longest)
