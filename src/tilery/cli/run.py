"""`tilery run`: compiles a function, calls it, and shows or saves its results."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery import api
from tilery.arrays.dtypes import is_float
from tilery.arrays.functions import written_type
from tilery.cli import flags, invocation
from tilery.cli.array_files import archive_file, array_file
from tilery.cli.files import check_writable, is_same_file, write_together
from tilery.cli.usage import UsageError
from tilery.ir import Type, is_memref, plural
from tilery.timing import duration_text

_MOST_SHOWN = 8


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tilery run", description="Compile a function and run it.")
    flags.add_compile_options(parser)
    flags.add_call_options(parser)
    parser.add_argument(
        "--output",
        "-o",
        metavar="FILE",
        action="append",
        default=[],
        help="an .npz for all results, or an .npy for each",
    )
    parser.add_argument("--interpret", action="store_true", help="use the reference interpreter")
    options = flags.parse(parser, argv)

    call = invocation.prepare(options)
    type, name = written_type(call.function), call.function.sym_name
    updated = [i for i, argument in enumerate(type.inputs) if is_memref(argument)]
    # A function without results answers through its memref arguments.
    _check_outputs(options.output, len(type.results) or len(updated))
    for path in options.output:
        check_writable(path, sources=flags.files_read(options))
    started = time.perf_counter()
    function = api.interpret(call.module)[name] if options.interpret else invocation.compiled(call, options)
    ready = time.perf_counter()
    returned = function(*call.arguments)
    finished = time.perf_counter()

    results = [returned] if len(type.results) == 1 else list(returned or ())
    _save(options.output, results or [call.arguments[i] for i in updated])
    for i, (result, result_type) in enumerate(zip(results, type.results)):
        print(f"result {i}: {_summary(result, result_type)}")
    for i in updated:
        print(f"argument {i}: {_summary(call.arguments[i], type.inputs[i])}")
    if type.inputs or type.results:  # otherwise the output is the program's own, as under mlir-runner
        inputs = " on random inputs" if call.is_random else ""
        how = "interpreted" if options.interpret else f"compiled in {duration_text(ready - started)}"
        print(f"@{name} ran{inputs} in {duration_text(finished - ready)} ({how})")
    sys.stdout.flush()
    return 0


def _check_outputs(paths: Sequence[str], count: int) -> None:
    if len(paths) == 1 and paths[0].endswith(".npz"):
        return
    for i, path in enumerate(paths):
        if any(is_same_file(path, earlier) for earlier in paths[:i]):
            raise UsageError(f"--output names {path} for two results")
        if not path.endswith(".npy"):
            raise UsageError(f"--output takes one .npz file, or an .npy file for each result, but got {path}")
    if paths and len(paths) != count:
        counts = f"{plural(count, 'result')} but {plural(len(paths), '.npy file')}"
        raise UsageError(f"there are {counts}; give one for each, or one .npz file for all")


def _save(paths: Sequence[str], results: Sequence[Any]) -> None:
    if paths and paths[0].endswith(".npz"):
        write_together({paths[0]: archive_file({f"out{i}": result for i, result in enumerate(results)})})
    else:
        write_together({path: array_file(result) for path, result in zip(paths, results)})


def _summary(value: Any, type: Type) -> str:
    array = np.asarray(value)
    shown = str(type.with_shape(array.shape) if type.rank or not type.has_rank else type)
    numbers = array.astype(np.float64) if is_float(array.dtype) else array

    def text(number: Any) -> str:
        return f"{number:.6g}" if is_float(array.dtype) else str(int(number))

    if not array.ndim:
        return f"{shown} = {text(numbers[()])}"
    if array.size <= _MOST_SHOWN:
        return f"{shown} = [{', '.join(map(text, numbers.flat))}]"
    with np.errstate(all="ignore"):
        return f"{shown}, min {text(numbers.min())}, mean {numbers.mean():.6g}, max {text(numbers.max())}"
