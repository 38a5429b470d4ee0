"""What users call. Heavy imports wait until they are needed, so that `tilery opt` starts quickly."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tilery.dialects.builtin import Module
from tilery.dialects.reader import collector_paused, read_module
from tilery.ir import Error, Source, verify
from tilery.syntax.sources import decode_source, read_source, text_source

if TYPE_CHECKING:
    from tilery.arrays.program import Program

SourceLike = str | os.PathLike[str] | Module | Source


def parse(source: SourceLike) -> Module:
    """Reads and verifies MLIR text, or the file at a `pathlib.Path`. A Module is verified and returned."""
    if isinstance(source, Module):
        verify(source)
        return source
    return read_module(_as_source(source))


def _as_source(source: object) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, os.PathLike):
        return read_source(source)
    if isinstance(source, bytes):
        return decode_source("<bytes>", source)
    if not isinstance(source, str):
        raise Error(f"expected MLIR text, a pathlib.Path or a Module, but got {type(source).__name__}")
    if source.endswith(".mlir") and "\n" not in source and "//" not in source:
        raise Error(f"a str is read as MLIR text; to read a file, pass pathlib.Path({source!r})")
    return text_source("<string>", source)


def _own_module(source: SourceLike) -> Module:
    """A module that nobody else holds."""
    module = parse(source)
    return module.clone() if module is source else module


def compile(
    source: SourceLike,
    schedule: SourceLike | bool | None = None,
    auto: bool = True,
    threads: int | None = None,
    strict: bool = False,
) -> Program:
    """Compiles the module's functions to machine code for this processor.

    `schedule` replaces the schedule in the source, and False ignores that one. With `auto`, Tilery schedules
    whatever is left. `threads` limits the threads, and `strict` keeps the order of floating-point arithmetic.
    """
    from dataclasses import replace

    from tilery import pipeline, program_cache, runtime

    is_count = hasattr(threads, "__index__") and not isinstance(threads, bool)
    if threads is not None and not (is_count and threads >= 1):
        raise Error(f"expected threads to be a positive integer or None, but got {threads!r}")
    count = min(int(threads or runtime.available_cpus()), runtime.available_cpus())
    options = pipeline.Options(runtime.host_target(), count, schedule is not False, bool(auto), bool(strict))
    given = [source] if schedule is None or isinstance(schedule, bool) else [source, schedule]
    inputs = [each if isinstance(each, Module) else _as_source(each) for each in given]
    texts = [each for each in inputs if isinstance(each, Source)]
    key = program_cache.key_for(texts, options) if len(texts) == len(inputs) else None
    generated = program_cache.restore(key, texts) if key else None
    if generated is None:
        with collector_paused():
            payload, *separate = modules = list(map(_own_module, inputs))
            is_repeatable = key and all(map(program_cache.is_repeatable, modules))
            generated = pipeline.lower(
                payload, replace(options, schedule=separate[0]) if separate else options
            )
        if key and is_repeatable:
            program_cache.store(key, generated, texts)
    return pipeline.load(generated, runtime.compile_object(generated.native.llvm, options.target), options)


def interpret(source: SourceLike) -> Program:
    """The reference: runs the payload as it is written, and ignores any schedule in it."""
    from tilery import interpreter

    return interpreter.load(_own_module(source))
