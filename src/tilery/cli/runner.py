"""`tilery runner`: compiles a module and calls its entry point, as mlir-runner does."""

from __future__ import annotations

import argparse
import math
import os
import re
from collections.abc import Sequence
from typing import Any

from tilery import runtime
from tilery.arrays.functions import defined_functions, written_type
from tilery.cli import flags
from tilery.cli.files import check_writable, write_atomically
from tilery.dialects.builtin import Module
from tilery.dialects.reader import collector_paused, read_module
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.ir import F32, I32, I64, INDEX, Error, Type, suggestion
from tilery.passes.context import Warner
from tilery.runtime.libraries import THIS_PROCESS
from tilery.syntax.sources import read_source
from tilery.version import __version__

_RESULTS: dict[str, list[tuple[Type, ...]]] = {
    "f32": [(F32,)],
    "i32": [(I32,)],
    "i64": [(I64,), (INDEX,)],
    "void": [()],
}
_BUILT_IN_LIBRARY = re.compile(
    r"(lib)?mlir_(c_runner|runner|float16)_utils(\..*|%shlibext)?|%mlir_(c_)?runner_utils"
)


def main(argv: Sequence[str]) -> int:
    settings = _parser().parse_args(argv)
    if settings.host_supports_jit:
        print("true")
        return 0
    libraries = [path for listed in settings.shared_libs for path in listed.split(",") if path]
    own = [
        flags.library(path) for path in libraries if not _BUILT_IN_LIBRARY.fullmatch(os.path.basename(path))
    ]
    options = Options.for_host(
        settings.threads,
        schedule=False,
        strict=not settings.reassociate,
        unchecked=settings.unchecked,
        libraries=(*own, THIS_PROCESS),
    )
    with collector_paused():
        module = read_module(read_source(settings.file))
        _check_entry(module, settings.entry, settings.entry_point_result)
        generated = compiler.lower(module, options, Warner())
    if settings.entry in generated.refused:
        raise generated.refused[settings.entry]
    optimize = settings.level != 0
    if settings.dump_object_file:
        path = settings.object_filename or f"{settings.file}.o"
        check_writable(path, [settings.file])
        write_atomically(
            path, runtime.compile_object(generated.native.llvm, options.target, optimize=optimize)
        )
    result = compiler.load(generated, options, optimize=optimize)[settings.entry]()
    if result is not None:
        print(_result_text(result))
    return 0


def _parser() -> argparse.ArgumentParser:
    description = "Compile a module and call its entry point. As in mlir-runner, a flag has one dash or two."
    parser = argparse.ArgumentParser("tilery-runner", description=description, allow_abbrev=False)

    def flag(name: str, summary: str, **details: Any) -> None:
        parser.add_argument(f"-{name}", f"--{name}", help=summary, **details)

    parser.add_argument("file", nargs="?", default="-", help="the MLIR file (default: standard input)")
    flag("e", "the function to call (default: main)", dest="entry", default="main", metavar="NAME")
    flag("entry-point-result", "the type of its result, which is printed", choices=_RESULTS, default="f32")
    flag("shared-libs", "libraries for external functions", action="append", default=[], metavar="FILE,...")
    for level in range(4):
        summary = "optimize, which is the default" if level else "leave out LLVM's optimizations"
        flag(f"O{level}", summary, dest="level", action="store_const", const=level)
    flag("dump-object-file", "write the machine code to a file too", action="store_true")
    flag("object-filename", "that file (default: the input's name and .o)", metavar="FILE")
    flag("host-supports-jit", "print 'true', and stop", action="store_true")
    flag("threads", "use at most N threads", type=flags.positive, metavar="N")
    flag("reassociate", "reorder sums and fuse multiply-adds, as `tilery run` does", action="store_true")
    flag("unchecked", "leave out the checks on accesses to memrefs", action="store_true")
    flag("version", "show the version", action="version", version=f"tilery {__version__}")
    return parser


def _check_entry(module: Module, name: str, result: str) -> None:
    functions = defined_functions(module)
    if name not in functions:
        raise Error(f"the entry point @{name} is not in the file{suggestion(name, functions)}")
    function = functions[name]
    type = written_type(function)
    if type.inputs:
        raise Error(f"the entry point @{name} takes arguments; `tilery run` can pass them", function.loc)
    if type.results not in _RESULTS[result]:
        fitting = [kind for kind, allowed in _RESULTS.items() if type.results in allowed]
        advice = f"pass -entry-point-result={fitting[0]}" if fitting else "`tilery run` can show its results"
        raise Error(
            f"the entry point @{name} has type {type}, but the result is to be {result}; {advice}",
            function.loc,
        )


def _result_text(result: Any) -> str:
    if result.dtype.kind != "f":
        return str(result)
    return f"{result:e}".upper() if math.isinf(result) else f"{result:e}"
