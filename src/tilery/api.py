"""What users call. Heavy imports wait until they are needed, so that `tilery opt` starts quickly."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from tilery.dialects.builtin import Module
from tilery.dialects.reader import read_module
from tilery.ir import Error, Source, verify
from tilery.portable import PortableFunction, PortableWriter, Recipe, StoredSource
from tilery.support.progress import showing_progress, stage
from tilery.syntax import limits
from tilery.syntax.sources import decode_source, read_source, text_source
from tilery.version import __version__

if TYPE_CHECKING:
    from tilery.arrays.program import Program
    from tilery.driver.machine_code import MachineCode
    from tilery.driver.options import Options
    from tilery.driver.saved_files import Reader


@runtime_checkable
class ModuleBuilder(Protocol):
    def to_module(self) -> Module:
        """A new, verified module."""


SourceLike = str | os.PathLike[str] | Module | ModuleBuilder | Source

IMPORTERS: dict[str, str] = {}
"""For a file's ending or a class's full name, the module whose `builder_for(source)` gives a ModuleBuilder.

Front ends lie above this module, so the package fills the table in.
"""


def _imported(source: Any) -> Any:
    """Only a package that is loaded can have made the source, so none is imported to find out."""
    for kind, front_end in IMPORTERS.items():
        package, _, name = kind.rpartition(".")
        if package:
            is_of_kind = isinstance(source, getattr(sys.modules.get(package), name, ()))
        else:
            is_of_kind = isinstance(source, str | os.PathLike) and _names_a_file(source, kind)
        if is_of_kind:
            return import_module(front_end).builder_for(source)
    return source


def _names_a_file(source: str | os.PathLike[str], ending: str) -> bool:
    """MLIR text can end in that way only in a comment."""
    name = os.fsdecode(source)
    is_text = isinstance(source, str) and ("\n" in name or name.lstrip().startswith("//") or " // " in name)
    return name.lower().endswith(ending) and not is_text


def read_file(name: str) -> Module:
    """The program in a file that a command line names. "-" is standard input."""
    source = _imported(name)
    return parse(read_source(name) if source is name else source)


@limits.deep_nesting
def parse(source: SourceLike) -> Module:
    """Reads and verifies MLIR text, or the file at a `pathlib.Path`. A Module is verified and returned."""
    source = _imported(source)
    if isinstance(source, ModuleBuilder):
        return source.to_module()
    if isinstance(source, Module):
        verify(source)
        return source
    return read_module(_as_source(source))


@limits.deep_nesting
def run_passes(source: SourceLike, *passes: str) -> Module:
    """A new module: the source after passes such as "cse" or "func.func(canonicalize{top-down=false})"."""
    from tilery.passes.runner import Pipeline, parse_items, run_pipeline

    if not all(isinstance(text, str) for text in passes):
        raise Error(f"expected each pass to be a str, but got {passes!r}")
    items = [item for text in passes for item in parse_items(text)]
    # As for --pass-pipeline, a lone builtin.module(...) means the top module.
    if len(items) == 1 and isinstance(items[0], Pipeline) and items[0].anchor == Module.name:
        items = list(items[0].items)
    module = parse(source).clone() if isinstance(source, Module) else parse(source)
    run_pipeline(module, Pipeline("any", items))
    return module


def _as_source(source: object) -> Source:
    if isinstance(source, os.PathLike):
        source = read_source(source)
    if isinstance(source, Source):
        if source.text.startswith("\udc89TILERY\n"):  # saved_files.MAGIC, as text
            raise Error(f"{source.name} is a saved program, which `tilery.load` opens")
        return source
    if isinstance(source, bytes):
        return decode_source("<bytes>", source)
    if not isinstance(source, str):
        raise Error(f"expected MLIR text, a pathlib.Path or a Module, but got {type(source).__name__}")
    if source.endswith(".mlir") and "\n" not in source and "//" not in source:
        raise Error(f"a str is read as MLIR text; to read a file, pass pathlib.Path({source!r})")
    return text_source("<string>", source)


def _snapshot(source: SourceLike) -> Source | Module:
    """The source as it is now, in a form that nobody else can change."""
    source = _imported(source)
    if isinstance(source, ModuleBuilder):
        return source.to_module()
    return parse(source).clone() if isinstance(source, Module) else _as_source(source)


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
    limit = _thread_limit(threads)
    given = [source] if schedule is None or isinstance(schedule, bool) else [source, schedule]
    with showing_progress():
        stage("reading")
        flags = {
            "schedule": schedule is not False,
            "auto": bool(auto),
            "strict": bool(strict),
            "unchecked": bool(unchecked),
            "libraries": library_paths(libraries),
        }
        return _compiled(Recipe(_compiled, list(map(_snapshot, given)), threads=limit, **flags))


def library_paths(libraries: Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    """A bare name in a str is the system's to find. Other paths must outlast a change of folder."""
    paths = list(libraries) if isinstance(libraries, Iterable) and not isinstance(libraries, str) else None
    if paths is None or not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in paths):
        raise Error(f"expected libraries to be a list of paths, but got {libraries!r}")
    return tuple(
        path if isinstance(path, str) and os.sep not in path else os.path.abspath(path) for path in paths
    )


def _thread_limit(threads: int | None) -> int:
    """0 stands for none."""
    is_count = hasattr(threads, "__index__") and not isinstance(threads, bool)
    if threads is not None and not (is_count and threads >= 1):
        raise Error(f"expected threads to be a positive integer or None, but got {threads!r}")
    return int(threads or 0)


def _unpacked(recipe: Recipe) -> list[Source | Module]:
    return [each.unpacked() if isinstance(each, StoredSource) else each for each in recipe.sources]


@limits.deep_nesting
@showing_progress()
def _compiled(recipe: Recipe) -> Program:
    from tilery.driver import compiler
    from tilery.driver.options import Options

    options = Options.for_host(**recipe.options)
    return _linked(
        recipe, compiler.assemble(compiler.lower_sources(_unpacked(recipe), options), options), options
    )


def _linked(recipe: Recipe, code: MachineCode, options: Options, file: Reader | None = None) -> Program:
    """`file` is where the code's constants lie, if not in memory of their own."""
    from tilery.arrays.program import Program

    functions = code.link(options.threads, options.libraries, partial(PortableFunction, recipe))
    if file is not None and code.native.constants:
        for name, function in functions.items():
            functions[name] = PortableFunction(recipe, name, partial(file.guarded_call, function))
    return Program(functions, PortableWriter(recipe, partial(_save, recipe, code)))


def _save(recipe: Recipe, code: MachineCode, path: str) -> None:
    from tilery.driver.saved_files import Writer

    file = Writer()
    stored = recipe.stored_sources()  # first, since it checks that a loaded file is as it was
    machine_code = code.to_json(file)
    sources = [each.with_parts(file.section) for each in stored]
    file.write(
        path, {"release": __version__, "sources": sources, "options": recipe.options, "code": machine_code}
    )


def load(
    path: str | os.PathLike[str],
    threads: int | None = None,
    libraries: Iterable[str | os.PathLike[str]] | None = None,
) -> Program:
    """The program that `program.save` wrote. Its machine code will run: load only files that you trust.

    On another processor or release it compiles the stored program again. `threads` and `libraries` replace
    those that it was compiled with.
    """
    from tilery.arrays.program import file_name
    from tilery.driver.saved_files import Reader

    changes: dict[str, object] = {} if threads is None else {"threads": _thread_limit(threads)}
    if libraries is not None:
        changes["libraries"] = library_paths(libraries)
    file = Reader(file_name(path))
    with file.checking():  # these take as long
        from tilery.driver.machine_code import MachineCode
        from tilery.driver.options import Options
    try:
        header = file.header()
        sources = [StoredSource(*each).with_parts(file.section) for each in header["sources"]]
        recipe = Recipe(_compiled, list(sources), **(header["options"] | changes))
        options = Options.for_host(**recipe.options)
        code = MachineCode.from_json(header["code"], file, options.threads)
    except (LookupError, TypeError, ValueError):
        raise file.damage("its header doesn't describe a program") from None
    recipe.check_file = file.check_unchanged
    return _compiled(recipe) if code is None else _linked(recipe, code, options, file)


@limits.deep_nesting
def interpret(source: SourceLike) -> Program:
    """The reference: runs the payload as it is written, and ignores any schedule in it."""
    return _interpreted(Recipe(_interpreted, [_snapshot(source)]))


def _interpreted(recipe: Recipe) -> Program:
    from tilery import interpreter
    from tilery.arrays.program import Program
    from tilery.driver.pipeline import interpretable

    (source,) = _unpacked(recipe)
    program = interpreter.load(interpretable(source if isinstance(source, Module) else read_module(source)))
    return Program({name: PortableFunction(recipe, name, program[name]) for name in program})
