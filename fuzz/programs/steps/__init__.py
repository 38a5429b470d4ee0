"""Random steps of a schedule, each drawn to suit the IR that the steps before it have left."""

from __future__ import annotations

import random
from collections.abc import Sequence

from fuzz.programs.steps import buffers, functions, layout, loops, rewrites, tiling, vectors
from fuzz.programs.steps.kinds import KINDS, Kind, kinds_named
from fuzz.programs.steps.scene import ANY, Scene
from tilery.ir import Operation

__all__ = [
    "ANY",
    "KINDS",
    "Kind",
    "buffers",
    "functions",
    "kinds_named",
    "layout",
    "loops",
    "random_step",
    "rewrites",
    "tiling",
    "vectors",
]

_UNDONE_SHARE = 0.05
_REFUSAL = f"transform.match.operation_empty %root : {ANY}"


def random_step(
    rng: random.Random, root: Operation, longest: int, kinds: Sequence[Kind]
) -> tuple[str, str] | None:
    """The kind of step and its text, if any of the kinds has a target. It finds the root by itself."""
    scene, left = Scene(rng, root, longest), list(kinds)
    while left:
        (kind,) = rng.choices(left, [kind.weight for kind in left])
        if targets := [op for op in scene.ops if kind.suits(op)]:
            kind.write(scene, rng.choice(targets))
            return kind.name, _as_one_step(rng, "\n".join(scene.lines))
        left.remove(kind)
    return None


def _as_one_step(rng: random.Random, lines: str) -> str:
    """Now and then it is applied, undone, and applied again."""
    start = f"{{\n^bb0(%root: {ANY}):\n{lines}\n"
    if rng.random() < _UNDONE_SHARE and "at %root" not in lines:
        return f"transform.alternatives {start}{_REFUSAL}\n}}, {start}}}"
    return f"transform.sequence failures(propagate) {start}}}"
