"""Do functions compute the same after canonicalization, after their schedule, and compiled?"""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial

import tilery
from conformance import oracle
from conformance.corpus import Chunk
from conformance.figures import PASSED, Figure, Verdict
from conformance.workers import Crash, run_each
from tilery.arrays.functions import defined_functions
from tilery.arrays.printing import is_helper
from tilery.arrays.random import random_arguments
from tilery.dialects.builtin import Module
from tilery.dialects.func import Call, Func
from tilery.dialects.transform import FunctionRewrite
from tilery.interpreter import AssertionFailed, Options, OutOfSteps, Unsupported
from tilery.interpreter.comparison import Reference, observe
from tilery.ir import Error, verify
from tilery.rewrite import canonicalize
from tilery.schedule import apply_schedule, remove_schedule
from tilery.transforms.cleanup.cse import eliminate_common_subexpressions

_MOST_ELEMENTS = 2**22
_SIZES = ((2, 6), (8, 8), (16, 40))  # the ranges tried for dynamic sizes, until the function runs

Verdicts = dict[str, Verdict]


def measure_functions(
    chunks: Sequence[Chunk], compiled: Sequence[Chunk], steps: int, seed: int
) -> list[Figure]:
    """`compiled` are the chunks, among the others, that are compiled too."""
    canonical = Figure("functions unchanged by --canonicalize --cse", 1)
    native = Figure("functions that agree with compiled code", 1)
    for figure, job, some in ((canonical, _canonicalized, chunks), (native, _compiled, compiled)):
        for chunk, verdicts in zip(some, run_each(partial(job, steps=steps, seed=seed), some)):
            for name, verdict in [("", verdicts)] if isinstance(verdicts, Crash) else verdicts.items():
                figure.add(f"{chunk.name} {name}".strip(), verdict)
    return [canonical, native]


def measure_schedules(chunks: Sequence[Chunk], kind: str, steps: int, seed: int) -> list[Figure]:
    applied = Figure(f"{kind} schedules that apply and that MLIR then accepts", 0.95)
    unchanged = Figure(f"functions unchanged by {kind} schedules, interpreted and compiled", 1)
    chunks = [chunk for chunk in chunks if chunk.schedule == kind]
    answers = run_each(partial(_scheduled, steps=steps, seed=seed), chunks)
    texts = ["" if isinstance(answer, Crash | Verdict) else answer[0] for answer in answers]
    for chunk, answer, text, form in zip(chunks, answers, texts, oracle.generic_forms(texts)):
        if isinstance(answer, Crash | Verdict):
            applied.add(chunk.name, answer)
            continue
        applied.add(
            chunk.name, PASSED if form else Verdict("failed", f"MLIR refuses: {oracle.complaint(text)}")
        )
        for name, verdict in answer[1].items():
            unchanged.add(f"{chunk.name} {name}", verdict)
    return [applied, unchanged]


def _canonicalized(chunk: Chunk, steps: int, seed: int) -> Verdicts:
    @cache
    def changed() -> Module:
        module = chunk.read()
        canonicalize(module)
        eliminate_common_subexpressions(module)
        verify(module)
        return module

    return judge(chunk, steps, seed, lambda reference: reference.difference_in(changed()))


def _compiled(chunk: Chunk, steps: int, seed: int) -> Verdicts:
    program = cache(lambda: tilery.compile(chunk.read(), schedule=False))
    return judge(chunk, steps, seed, lambda r: r.difference(observe(program()[r.name], r.args)))


def _scheduled(chunk: Chunk, steps: int, seed: int) -> Verdict | tuple[str, Verdicts]:
    try:
        module = chunk.read()
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            apply_schedule(module)
        verify(module)
    except Error as error:
        return Verdict("failed", "; ".join(each.message for each in (error.diagnostic, *error.notes)))
    text = str(module)
    reordered = {step.function_name.path[-1] for step in module.walk(FunctionRewrite)}
    remove_schedule(module)
    program = cache(lambda: tilery.compile(module, auto=False))

    def difference(reference: Reference) -> str | None:
        if reference.name in reordered:
            raise Unsupported("the schedule asks for another signature, so only its callers can be compared")
        interpreted = reference.difference_in(module)
        return interpreted or reference.difference(observe(program()[reference.name], reference.args), module)

    # A schedule may add checks that only some sizes pass, or vectors that only some machines have.
    return text, judge(chunk, steps, seed, difference, excused=(AssertionFailed, Unsupported))


def judge(
    chunk: Chunk,
    steps: int,
    seed: int,
    difference: Callable[[Reference], str | None],
    excused: tuple[type[Error], ...] = (),
    *,
    only_public: bool = False,
) -> Verdicts:
    try:
        module = chunk.read()
    except Error:
        return {}  # the round trips count this
    verdicts = {}
    for name, function in defined_functions(module).items():
        if only_public and not function.is_public:
            continue
        try:
            reference = _reference(module, function, steps, seed)
        except Error as error:
            verdicts[f"@{name}"] = Verdict("skipped", error.message)
            continue
        try:
            found = difference(reference)
            verdicts[f"@{name}"] = PASSED if found is None else Verdict("failed", found)
        except Error as error:
            verdicts[f"@{name}"] = Verdict(
                "skipped" if isinstance(error, (OutOfSteps, *excused)) else "failed", error.message
            )
    return verdicts


def _reference(module: Module, function: Func, steps: int, seed: int) -> Reference:
    types = function.function_type.inputs
    if sum(math.prod(max(size, 1) for size in type.shape) for type in types) > _MOST_ELEMENTS:
        raise Error("the arguments are too large")
    for callee in (call.function for call in function.walk(Call)):
        if callee.is_external and not is_helper(callee.sym_name, callee.function_type):
            raise Error("it calls an external function")

    def attempt(sizes: tuple[int, int]) -> Reference:
        arguments = random_arguments(function, seed, sizes=sizes)
        return Reference(module, function.sym_name, arguments, Options(max_steps=steps))

    if not any(type.num_dynamic for type in types):
        return attempt(_SIZES[0])
    for sizes in _SIZES[:-1]:
        try:
            return attempt(sizes)
        except (OutOfSteps, Unsupported):
            raise
        except Error:
            continue
    return attempt(_SIZES[-1])
