"""What users call. Heavy imports wait until they are needed, so that `tilery opt` starts quickly."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from tilery.dialects.builtin import Module
from tilery.dialects.reader import collector_paused, read_module
from tilery.ir import Error, Source, verify
from tilery.portable import PortableFunction, Recipe
from tilery.support.progress import showing_progress, stage
from tilery.syntax import limits
from tilery.syntax.sources import decode_source, read_source, text_source

if TYPE_CHECKING:
    from tilery.arrays.program import Program


@runtime_checkable
class ModuleBuilder(Protocol):
    def to_module(self) -> Module:
        """A new, verified module."""


SourceLike = str | os.PathLike[str] | Module | ModuleBuilder | Source


@limits.deep_nesting
def parse(source: SourceLike) -> Module:
    """Reads and verifies MLIR text, or the file at a `pathlib.Path`. A Module is verified and returned."""
    if isinstance(source, ModuleBuilder):
        return source.to_module()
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


def _snapshot(source: SourceLike) -> Source | Module:
    """The source as it is now, in a form that nobody else can change."""
    if isinstance(source, ModuleBuilder):
        return source.to_module()
    return parse(source).clone() if isinstance(source, Module) else _as_source(source)


def _own_module(source: Source | Module) -> Module:
    return source.clone() if isinstance(source, Module) else read_module(source)


@limits.deep_nesting
def compile(
    source: SourceLike,
    schedule: SourceLike | bool | None = None,
    auto: bool = True,
    threads: int | None = None,
    strict: bool = False,
    unchecked: bool = False,
    libraries: Iterable[str | os.PathLike[str]] = (),
) -> Program:
    """Compiles the module's functions to machine code for this processor.

    `schedule` replaces the schedule in the source, and False ignores that one. With `auto`, Tilery schedules
    whatever is left. `threads` limits the threads, and `strict` keeps the order of floating-point arithmetic.
    `unchecked` leaves out the checks that keep accesses to memrefs within their memory. External functions
    are looked up in the shared `libraries`, in order.
    """
    is_count = hasattr(threads, "__index__") and not isinstance(threads, bool)
    if threads is not None and not (is_count and threads >= 1):
        raise Error(f"expected threads to be a positive integer or None, but got {threads!r}")
    given = [source] if schedule is None or isinstance(schedule, bool) else [source, schedule]
    with showing_progress():
        stage("reading")
        flags = {
            "schedule": schedule is not False,
            "auto": bool(auto),
            "strict": bool(strict),
            "unchecked": bool(unchecked),
            "libraries": _library_paths(libraries),
        }
        return _compiled(Recipe(_compiled, list(map(_snapshot, given)), threads=int(threads or 0), **flags))


def _library_paths(libraries: Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    """A bare name in a str is the system's to find. Other paths must outlast a change of folder."""
    paths = list(libraries) if isinstance(libraries, Iterable) and not isinstance(libraries, str) else None
    if paths is None or not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in paths):
        raise Error(f"expected libraries to be a list of paths, but got {libraries!r}")
    return tuple(
        path if isinstance(path, str) and os.sep not in path else os.path.abspath(path) for path in paths
    )


@limits.deep_nesting
@showing_progress()
def _compiled(recipe: Recipe) -> Program:
    from dataclasses import replace

    from tilery.driver import compiler, program_cache
    from tilery.driver.options import Options
    from tilery.passes.context import Warner

    options = Options.for_host(**recipe.options)
    texts = [each for each in recipe.sources if isinstance(each, Source)]
    is_cacheable = len(texts) == len(recipe.sources) and not options.libraries
    key = program_cache.key_for(texts, options) if is_cacheable else None
    generated = program_cache.restore(key, texts) if key else None
    if generated is None:
        with collector_paused():
            stage("parsing")
            payload, *separate = modules = list(map(_own_module, recipe.sources))
            is_repeatable = key and all(map(program_cache.is_repeatable, modules))
            scheduled = replace(options, schedule=separate[0]) if separate else options
            generated = compiler.lower(payload, scheduled, warner := Warner())
        if key and is_repeatable and not warner.has_warned:
            program_cache.store(key, generated, texts)
    return compiler.load(generated, options, partial(PortableFunction, recipe))


@limits.deep_nesting
def interpret(source: SourceLike) -> Program:
    """The reference: runs the payload as it is written, and ignores any schedule in it."""
    return _interpreted(Recipe(_interpreted, [_snapshot(source)]))


def _interpreted(recipe: Recipe) -> Program:
    from tilery import interpreter
    from tilery.arrays.program import Program

    (source,) = recipe.sources
    program = interpreter.load(source if isinstance(source, Module) else read_module(source))
    return Program({name: PortableFunction(recipe, name, program[name]) for name in program})
