"""One case: a payload, a schedule and options drawn from a seed, and the verdict on them."""

from __future__ import annotations

import gc
import random
from dataclasses import dataclass, field, replace

import numpy as np

import tilery
from fuzz.programs.fences import fenced
from fuzz.programs.payloads import Payload, random_payload
from fuzz.programs.steps import ANY, random_step
from tilery import pipeline, runtime
from tilery.codegen.target import AVX2, AVX512, NEON, Target
from tilery.dialects.builtin import Module
from tilery.interpreter.comparison import Outcome, Reference, observe
from tilery.ir import Error, Refusal, verify
from tilery.schedule import apply_schedule

_LARGE_SHARE = 0.04
_MOST_OPS = 400  # a schedule that has made this many takes no further step
_SHAPES = {"avx2": AVX2, "avx512": AVX512, "neon": NEON}


class Failure(Exception):
    """A fault in Tilery."""


@dataclass
class Case:
    payload: Payload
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


def _schedule(steps: list[str]) -> str:
    header = f"transform.named_sequence @__transform_main(%root: {ANY})"
    body = "\n\n".join([*steps, "transform.yield"])
    return f"module attributes {{transform.with_named_sequence}} {{\n{header} {{\n{body}\n}}\n}}\n"


def start_case(rng: random.Random) -> tuple[Case, int]:
    """A case without steps so far, and how many to try."""
    is_large = rng.random() < _LARGE_SHARE
    length = rng.choice([0, 0, 0, 1, 2] if is_large else [0, 0, 1, 2, 2, 3, 3, 4, 5, 7])
    auto = rng.random() < (0.4 if length and not is_large else 0.9)
    registers = rng.choice([None, None, None, *_SHAPES])
    payload = random_payload(rng, is_large=is_large)
    return Case(
        payload, auto, rng.random() < 0.15, rng.choice([1, 2, 2, 8]), registers, reprinted=rng.random() < 0.12
    ), length


def add_steps(case: Case, rng: random.Random, count: int) -> None:
    """Keeps the steps that apply. If one fails in any other way than by refusing, it is kept too."""
    module = tilery.parse(case.payload.text)
    for number in range(count):
        kind, step = random_step(rng, module, case.payload.longest, f"s{number}")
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


def judge(case: Case) -> str | None:
    """Raises a Failure, or returns the reason if the schedule was refused after all."""
    reference = Reference(tilery.parse(case.payload.text), "f", case.payload.arguments)
    blocks = runtime.live_blocks()
    try:
        difference = _compare(case, reference)
    except Refusal as refusal:
        if not case.steps:
            raise
        return refusal.message
    except Error as error:
        # The payloads assert nothing: this is a step's own check of a size that it couldn't know.
        if not (case.steps and error.message.startswith("assertion failed")):
            raise
        return _confirmed(case, reference, error)
    if difference is not None:
        is_scheduled_right = not case.steps or reference.difference_in(_scheduled(case)) is None
        raise Failure(f"{'compiled' if is_scheduled_right else 'scheduled'}: {difference}")
    if runtime.live_blocks() > blocks:
        gc.collect()
    if runtime.live_blocks() > blocks:
        raise Failure("memory leaks")
    return None


def _scheduled(case: Case) -> Module:
    module = tilery.parse(case.payload.text)
    apply_schedule(module, tilery.parse(_schedule(case.steps)))
    return module


def _confirmed(case: Case, reference: Reference, error: Error) -> str:
    try:
        reference.interpret(_scheduled(case))
    except Error:
        return error.message
    raise Failure(f"only in compiled code: {error.message}")


def _compare(case: Case, reference: Reference) -> str | None:
    options = pipeline.Options(case.target, case.threads, auto=case.auto, strict=case.strict)
    text = str(_scheduled(case)) if case.reprinted and case.steps else case.text
    generated = pipeline.lower(tilery.parse(text), options)
    function = pipeline.load(generated, options, optimize=case.optimize)["f"]

    def run(at_end: bool) -> Outcome:
        return observe(lambda *args: function(*(fenced(a, at_end=at_end) for a in args)), reference.args)

    first, second = run(True), run(False)
    if any(np.asarray(first[part] != second[part])[first[part] == first[part]].any() for part in first):
        return "two runs differ"
    return reference.difference(first)
