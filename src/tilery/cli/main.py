"""Finds the subcommand, and turns what it raises into a message and an exit status."""

from __future__ import annotations

import atexit
import errno
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from tilery.cli.streams import stand_in_for_closed_streams
from tilery.cli.usage import UsageError
from tilery.ir import Error, suggestion
from tilery.syntax import limits
from tilery.version import __version__

COMMANDS = {
    "opt": "Read, transform and print MLIR, with mlir-opt's flags",
    "run": "Compile a function and run it",
    "runner": "Run a module's entry point, with mlir-runner's flags",
    "bench": "Time a compiled function",
    "check": "Find the first step of a schedule that changes a result",
    "explain": "Show the loops, copies and schedule that a file compiles to",
    "tune": "Search for a faster schedule than the automatic one",
    "build": "Write an object file or a shared library, with a C header",
}
"""Each is the module of that name in this package, with `main(argv) -> int`."""

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None and sys.argv[1:2] == ["opt"]:
        gc.disable()  # the process ends with the command, so collecting the IR would only take time
        atexit.register(gc.freeze)
    stand_in_for_closed_streams()
    try:
        status = _report_errors(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        cause = "standard output is closed" if error.errno == errno.EBADF else error
        print(f"error: {cause}", file=sys.stderr)
        return 1


def opt_main() -> int:
    """`tilery-opt`."""
    sys.argv.insert(1, "opt")
    return main()


def runner_main() -> int:
    """`tilery-runner`."""
    sys.argv.insert(1, "runner")
    return main()


def _report_errors(argv: list[str]) -> int:
    try:
        return _dispatch(argv)
    except Error as error:
        print(error.diagnostic, file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
        return 1
    except SystemExit as exit:  # from argparse
        return exit.code if isinstance(exit.code, int) else 1


@limits.deep_nesting
def _dispatch(argv: list[str]) -> int:
    if not argv:
        print(_usage(), file=sys.stderr)
        return 2
    command, *arguments = argv
    if command in COMMANDS:
        return int(import_module(f"{__package__}.{command}").main(arguments))
    if command in ("-h", "--help", "help"):
        print(_usage())
    elif command == "--version":
        print(f"tilery {__version__}")
    else:
        hint = suggestion(command, COMMANDS) or f"; the commands are {', '.join(COMMANDS)}"
        raise UsageError(f"there is no command '{command}'{hint}")
    return 0


def _usage() -> str:
    commands = "".join(f"  {name:8}{summary}\n" for name, summary in COMMANDS.items())
    return f"usage: tilery COMMAND [OPTIONS] FILE\n\n{commands}\n`tilery COMMAND --help` lists its options."
