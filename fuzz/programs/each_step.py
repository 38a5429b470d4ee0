"""Programs that are drawn until one kind of step applies to them, so that rare steps get their share."""

from __future__ import annotations

import random
from dataclasses import replace
from functools import partial

from fuzz.programs.cases import Aim, Case
from fuzz.programs.steps import KINDS, Kind, kinds_named
from fuzz.programs.tensors import payloads as tensors


def start_case(rng: random.Random, kind: Kind | None = None) -> Case:
    kind = kind or rng.choice(KINDS)
    aim = Aim([*kinds_named(kind.after), kind], partial(tensors.random_chain, writers=kind.ops))
    case = tensors.case_for(aim.draw(rng), rng, steps_to_try=rng.choice([0, 0, 1, 2]), auto_share=0.3)
    return replace(case, aim=aim)
