"""One case: a payload, a schedule and options drawn from a seed, and the verdict on them."""

from __future__ import annotations

import gc
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tilery
from fuzz.programs.steps import ANY, Kind, random_step
from tilery import runtime
from tilery.dialects.builtin import Module
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.ir import Error, Refusal, verify
from tilery.schedule import apply_schedule
from tilery.target.processor import AVX2, AVX512, NEON, Target

_MOST_OPS = 400  # a schedule that has made this many takes no further step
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
    header = f"transform.named_sequence @__transform_main(%root: {ANY})"
    body = "\n\n".join([*steps, "transform.yield"])
    return f"module attributes {{transform.with_named_sequence}} {{\n{header} {{\n{body}\n}}\n}}\n"


def random_registers(rng: random.Random) -> str | None:
    return rng.choice([None, None, None, *_SHAPES])


def add_steps(case: Case, rng: random.Random) -> None:
    """Keeps the steps that apply. If one fails in any other way than by refusing, it is kept too."""
    if not case.steps_to_try:
        return
    module = tilery.parse(case.payload.text)
    for number in range(case.steps_to_try):
        kind, step = random_step(rng, module, case.payload.longest, f"s{number}", case.step_kinds)
        case.steps.append(step)
        try:
            apply_schedule(module, tilery.parse(_schedule([step])))
        except Refusal:
            case.steps.pop()
            case.refused.append(kind)
        except Error as error:
            if not (kind.endswith("patterns") and "undo each other" in error.message):
                raise
            case.steps.pop()  # some sets are each other's inverses
            case.refused.append(kind)
            return
        else:
            case.applied.append(kind)
        verify(module)
        if sum(1 for _ in module.walk()) > _MOST_OPS:
            return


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
