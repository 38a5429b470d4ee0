"""The call that a command line asks for: which function, and with what arguments."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

from tilery import api
from tilery.arrays.functions import defined_functions
from tilery.arrays.random import random_arguments
from tilery.cli.array_files import read_arguments
from tilery.cli.flags import schedule_of
from tilery.cli.usage import UsageError
from tilery.dialects import func
from tilery.dialects.builtin import Module
from tilery.ir import Error

_RANDOM_SIZES = (50, 150)


class Invocation(NamedTuple):
    module: Module
    function: func.Func
    arguments: list[Any]
    is_random: bool


def prepare(options: argparse.Namespace) -> Invocation:
    return call_in(api.read_file(options.file), options)


def call_in(module: Module, options: argparse.Namespace) -> Invocation:
    function = _entry(module, options.entry)
    if options.input or not function.function_type.inputs:
        return Invocation(module, function, read_arguments(options.input, function), False)
    return Invocation(
        module, function, random_arguments(function, abs(options.seed), sizes=_RANDOM_SIZES), True
    )


def compiled(call: Invocation, options: argparse.Namespace) -> Callable[..., Any]:
    program = api.compile(
        call.module,
        schedule_of(options),
        not options.no_auto,
        options.threads,
        options.strict,
        options.unchecked,
        options.libraries,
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
    public = [function for function in functions.values() if function.is_public]
    candidates = public or list(functions.values())
    if "main" not in functions and len(candidates) > 1:
        raise UsageError(f"say with --entry which function to call: {listed}")
    return functions.get("main", candidates[0])
