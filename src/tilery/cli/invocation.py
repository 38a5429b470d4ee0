"""What `run` and `bench` share: which function to call, how to compile it, and its arguments."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tilery import api
from tilery.arrays.arguments import numpy_dtype
from tilery.arrays.functions import defined_functions, signature_of
from tilery.arrays.random import random_arguments
from tilery.cli.usage import UsageError
from tilery.dialects import func
from tilery.dialects.builtin import Module
from tilery.ir import Error
from tilery.syntax.sources import read_source

if TYPE_CHECKING:
    from tilery.pipeline import Options

_RANDOM_SIZES = (50, 150)


class Invocation(NamedTuple):
    module: Module
    function: func.Func
    arguments: list[Any]
    is_random: bool


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, but got '{text}'")
    return int(text)


def add_compile_options(parser: argparse.ArgumentParser, *, no_auto: bool = True) -> None:
    parser.add_argument("file", help="the MLIR file, or - for standard input")
    schedules = parser.add_mutually_exclusive_group()
    schedules.add_argument("--schedule", metavar="FILE", help="apply this schedule, not the one in the file")
    schedules.add_argument("--no-schedule", action="store_true", help="ignore the schedule in the file")
    if no_auto:
        parser.add_argument(
            "--no-auto", action="store_true", help="lower what the schedule leaves as it stands"
        )
    parser.add_argument("--threads", type=positive, metavar="N", help="use at most N threads")
    parser.add_argument("--strict", action="store_true", help="keep the order of floating-point arithmetic")


def add_call_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--entry", metavar="NAME", help="the function to call (default: main, or the only one)"
    )
    parser.add_argument(
        "--input",
        metavar="FILE",
        action="extend",
        nargs="+",
        default=[],
        help="arguments, in order: .npy files, .npz files or numbers (default: seeded random values)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the seed of the random arguments")


def prepare(options: argparse.Namespace) -> Invocation:
    return call_in(api.parse(read_source(options.file)), options)


def call_in(module: Module, options: argparse.Namespace) -> Invocation:
    function = _entry(module, options.entry)
    if options.input or not function.function_type.inputs:
        return Invocation(module, function, _read_arguments(options.input, function), False)
    return Invocation(
        module, function, random_arguments(function, abs(options.seed), sizes=_RANDOM_SIZES), True
    )


def schedule_of(options: argparse.Namespace) -> Module | bool:
    return api.parse(read_source(options.schedule)) if options.schedule else not options.no_schedule


def settings(options: argparse.Namespace) -> Options:
    """For a command that drives the pipeline itself."""
    from tilery import pipeline, runtime

    cpus = runtime.available_cpus()
    threads = min(options.threads or cpus, cpus)
    return pipeline.Options(runtime.host_target(), threads, schedule_of(options), strict=options.strict)


def compiled(call: Invocation, options: argparse.Namespace) -> Callable[..., Any]:
    program = api.compile(
        call.module, schedule_of(options), not options.no_auto, options.threads, options.strict
    )
    return program[call.function.sym_name]


def _entry(module: Module, name: str | None) -> func.Func:
    functions = defined_functions(module)
    listed = ", ".join(f"@{each}" for each in functions)
    if not functions:
        raise Error("the file defines no function to call", module.loc)
    if name is not None:
        if name.removeprefix("@") not in functions:
            raise Error(f"the file has no function @{name.removeprefix('@')}; it has {listed}")
        return functions[name.removeprefix("@")]
    candidates = [function for function in functions.values() if function.is_public] or list(
        functions.values()
    )
    if "main" not in functions and len(candidates) > 1:
        raise UsageError(f"say with --entry which function to call: {listed}")
    return functions.get("main", candidates[0])


def _read_arguments(inputs: Sequence[str], function: func.Func) -> list[Any]:
    arguments = [value for text in inputs for value in _read_input(text)]
    for i, (value, parameter) in enumerate(zip(arguments, signature_of(function).parameters)):
        # NumPy saves a bfloat16 as two plain bytes.
        if parameter.dtype == "bfloat16" and getattr(value, "dtype", None) == np.dtype("V2"):
            arguments[i] = value.view(numpy_dtype("bfloat16"))
    return arguments


def _read_input(text: str) -> list[Any]:
    if text in ("true", "false"):
        return [text == "true"]
    for number in (int, float):
        try:
            return [number(text)]
        except ValueError:
            continue
    try:
        loaded = np.load(text, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return [loaded]
        with loaded:
            return [loaded[name] for name in _argument_names(loaded.files)]
    except OSError as error:
        raise Error(f"can't read {text}: {error.strerror or error}") from None
    except MemoryError:
        raise Error(f"can't read {text}: its header describes more data than fits in memory") from None
    except Exception:  # damage surfaces from NumPy, zipfile, zlib or the header's parser, each in its own way
        raise Error(f"can't read {text}: it is not a whole .npy or .npz file of numbers") from None


def _argument_names(names: Sequence[str]) -> Sequence[str]:
    """arg0, arg1... if the archive has those (it may hold expected results too); otherwise all, as saved."""
    numbered = [name for name in names if name.startswith("arg") and name[3:].isdecimal()]
    return sorted(numbered, key=lambda name: int(name[3:])) or names
