"""The flags that several commands share, and what they ask of the compiler."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilery import api
from tilery.dialects.builtin import Module
from tilery.syntax.sources import read_source

if TYPE_CHECKING:
    from tilery.driver.options import Options


_NEGATIVE_NUMBER = re.compile(r"-(\.?\d.*|inf|infinity|nan)", re.IGNORECASE)


def parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    """argparse takes -1e-3 and -inf for flags. After --input, a space in front hides their dash."""
    words, in_inputs = [], False
    for word in argv:
        is_negative = bool(_NEGATIVE_NUMBER.fullmatch(word))
        if word.startswith("-") and word != "-" and not is_negative:
            in_inputs = len(word) > len("--") and "--input".startswith(word)
        words.append(f" {word}" if in_inputs and is_negative else word)
    options = parser.parse_args(words)
    if files_read(options).count("-") > 1:
        parser.error("standard input can stand for only one file")
    return options


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, but got '{text}'")
    return int(text)


def file_name(text: str) -> str:
    """An unset shell variable must not pass for a flag that was left out."""
    if not text:
        raise argparse.ArgumentTypeError("expected the name of a file, but got an empty one")
    return text


def add_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="the MLIR or ONNX file, or - for standard input")


def add_compile_options(
    parser: argparse.ArgumentParser, *, no_auto: bool = True, schedule: str = "--schedule"
) -> None:
    """`schedule` is the flag that names a schedule's file."""
    add_file(parser)
    schedules = parser.add_mutually_exclusive_group()
    schedules.add_argument(
        schedule,
        dest="schedule",
        type=file_name,
        metavar="FILE",
        help="apply this schedule, not the one in the file",
    )
    schedules.add_argument("--no-schedule", action="store_true", help="ignore the schedule in the file")
    if no_auto:
        parser.add_argument(
            "--no-auto", action="store_true", help="lower what the schedule leaves as it stands"
        )
    parser.add_argument("--threads", type=positive, metavar="N", help="use at most N threads")
    parser.add_argument("--strict", action="store_true", help="keep the order of floating-point arithmetic")
    parser.add_argument(
        "--unchecked", action="store_true", help="leave out the checks on accesses to memrefs"
    )
    add_libraries(parser)


def add_libraries(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--library",
        dest="libraries",
        type=library,
        action="append",
        default=[],
        metavar="FILE",
        help="look for external functions in this shared library",
    )


def library(text: str) -> str:
    """A bare name is a file of the working folder if there is one, and otherwise the system's to find."""
    return os.path.abspath(text) if os.path.exists(file_name(text)) else text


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
        help="the arguments: .npy files and numbers in order, .npz files by name (default: random values)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the seed of the random arguments")


def files_read(options: argparse.Namespace) -> list[str]:
    return [
        path for path in (options.file, options.schedule, *(getattr(options, "input", None) or ())) if path
    ]


def schedule_of(options: argparse.Namespace) -> Module | bool:
    return api.parse(read_source(options.schedule)) if options.schedule else not options.no_schedule


def settings(options: argparse.Namespace) -> Options:
    """For a command that drives the pipeline itself."""
    from tilery.driver.options import Options

    return Options.for_host(
        options.threads,
        schedule=schedule_of(options),
        strict=options.strict,
        unchecked=options.unchecked,
        libraries=tuple(options.libraries),
    )
