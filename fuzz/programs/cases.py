"""One case: a payload, a schedule and options drawn from a seed, and the verdict on them."""

from __future__ import annotations

import gc
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import tilery
from fuzz.programs.steps import ANY, Kind, random_step
from tilery import runtime
from tilery.dialects.builtin import Module
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.ir import Error, Refusal
from tilery.schedule import apply_schedule
from tilery.target.processor import AVX2, AVX512, NEON, Target

_MOST_OPS = 400  # a schedule that has made this many takes no further step
_MOST_DRAWS = 300  # of payloads, for one to which the steps that are aimed at apply
_SHAPES = {"avx2": AVX2, "avx512": AVX512, "neon": NEON}


class Failure(Exception):
    """A fault in Tilery."""


@dataclass
class Payload(ABC):
    text: str  # of a function @f
    arguments: list[Any]
    longest: int  # the greatest size of any dimension
    features: set[str]

    @abstractmethod
    def check(self, case: Case) -> str | None:
        """Raises a Failure, or returns the reason if the schedule was rightly refused at run time."""

    def simplifications(self) -> Iterator[Payload]:
        """Payloads that each lack one part of this one."""
        return iter(())


class Aim(NamedTuple):
    """The steps that a case must start with, and a source of other payloads to try them on."""

    kinds: Sequence[Kind]
    draw: Callable[[random.Random], Payload]


@dataclass
class Case:
    payload: Payload
    step_kinds: Sequence[Kind]
    steps_to_try: int
    auto: bool
    strict: bool
    threads: int
    registers: str | None  # schedules for another processor's registers, though the code runs on this one
    optimize: bool = True  # with LLVM's passes, which take most of a case's time
    reprinted: bool = False  # compiles what `tilery opt` prints after the schedule
    aim: Aim | None = None
    steps: list[str] = field(default_factory=list)
    applied: list[str] = field(default_factory=list)  # the kinds of those steps
    refused: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[str]:
        options = {"automatic schedule": self.auto, "user's schedule": self.steps, "strict": self.strict}
        chosen = (name for name, is_on in options.items() if is_on)
        return sorted({*self.payload.features, *chosen, f"threads: {self.threads}"})

    @property
    def text(self) -> str:
        options = (
            f"// auto={self.auto} strict={self.strict} threads={self.threads} registers={self.registers}"
        )
        schedule = _schedule(self.steps) if self.steps else ""
        return f"{options} reprinted={self.reprinted}\n{self.payload.text}{schedule}"

    @property
    def target(self) -> Target:
        host = runtime.host_target()
        if self.registers is None:
            return host
        return replace(_SHAPES[self.registers], triple=host.triple, cpu=host.cpu, features=host.features)

    def scheduled(self) -> Module:
        module = tilery.parse(self.payload.text)
        apply_schedule(module, tilery.parse(_schedule(self.steps)))
        return module

    def compiled(self) -> Callable[..., Any]:
        options = Options(self.target, self.threads, auto=self.auto, strict=self.strict)
        text = str(self.scheduled()) if self.reprinted and self.steps else self.text
        generated = compiler.lower(tilery.parse(text), options)
        return compiler.load(generated, options, optimize=self.optimize)["f"]


def _schedule(steps: list[str]) -> str:
    header = f"transform.named_sequence @__transform_main(%payload: {ANY})"
    body = "\n\n".join([*steps, "transform.yield"])
    return f"module attributes {{transform.with_named_sequence}} {{\n{header} {{\n{body}\n}}\n}}\n"


def random_registers(rng: random.Random) -> str | None:
    return rng.choice([None, None, None, *_SHAPES])


def add_steps(case: Case, rng: random.Random) -> None:
    """Keeps the steps that apply. If one fails in any other way than by refusing, it is kept too."""
    if case.aim is None and not case.steps_to_try:
        return
    module = tilery.parse(case.payload.text) if case.aim is None else _after_aimed_steps(case, case.aim, rng)
    for _ in range(case.steps_to_try):
        if sum(1 for _ in module.walk()) > _MOST_OPS:
            return
        if not _add_step(case, module, rng, case.step_kinds):
            module = case.scheduled()  # a step that is refused late may have changed it


def _after_aimed_steps(case: Case, aim: Aim, rng: random.Random) -> Module:
    for _ in range(_MOST_DRAWS):
        module = tilery.parse(case.payload.text)
        if all(_add_step(case, module, rng, [kind]) for kind in aim.kinds):
            return module
        case.payload, case.steps, case.applied = aim.draw(rng), [], []
    raise Failure(f"'{aim.kinds[-1].name}' applies to none of {_MOST_DRAWS} programs")


def _add_step(case: Case, module: Module, rng: random.Random, kinds: Sequence[Kind]) -> bool:
    """Whether it applied."""
    if (drawn := random_step(rng, module, case.payload.longest, kinds)) is None:
        return False
    kind, step = drawn
    case.steps.append(step)
    try:
        apply_schedule(module, tilery.parse(_schedule([step])))
    except Error as error:
        are_inverses = kind.endswith("patterns") and "undo each other" in error.message
        if not (isinstance(error, Refusal) or are_inverses):
            raise
        case.steps.pop()
        case.refused.append(kind)
        return False
    case.applied.append(kind)
    return True


def is_steps_own_check(case: Case, error: Error) -> bool:
    """The payloads assert nothing, so this is a step's check of a size that it couldn't know."""
    return bool(case.steps) and error.message.startswith("assertion failed")


def judge(case: Case) -> str | None:
    """Raises a Failure, or returns the reason if the schedule was refused after all."""
    blocks = runtime.live_blocks()
    try:
        reason = case.payload.check(case)
    except Refusal as refusal:
        if not case.steps:
            raise
        return refusal.message
    if runtime.live_blocks() > blocks:
        gc.collect()
    if runtime.live_blocks() > blocks:
        raise Failure("memory leaks")
    return reason
