"""Which family of programs a seed belongs to."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection
from itertools import count, islice

from fuzz.programs import each_step
from fuzz.programs.cases import Case
from fuzz.programs.memrefs import payloads as memrefs
from fuzz.programs.sums import payloads as sums
from fuzz.programs.tensors import payloads as tensors

FAMILIES: dict[str, Callable[[random.Random], Case]] = {
    "tensors": tensors.start_case,
    "memrefs": memrefs.start_case,
    "sums": sums.start_case,
    "steps": each_step.start_case,
}
_TURNS = ("tensors", "memrefs", "sums", "memrefs", "tensors", "memrefs", "sums", "steps", "steps")


def family_of(seed: int) -> str:
    return _TURNS[seed % len(_TURNS)]


def seeds_of(families: Collection[str], first: int, how_many: int) -> list[int]:
    return list(islice((seed for seed in count(first) if family_of(seed) in families), how_many))


def start_case(seed: int) -> tuple[Case, random.Random]:
    """A case without steps so far, and the generator to draw them from."""
    rng = random.Random(seed)
    return FAMILIES[family_of(seed)](rng), rng
