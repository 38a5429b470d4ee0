"""`tilery check`: finds the first step of a schedule that changes a result."""

from __future__ import annotations

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from tilery import api
from tilery.arrays.functions import defined_functions
from tilery.cli import flags, invocation
from tilery.cli.array_files import archive_file, archive_keys
from tilery.cli.files import check_writable, write_atomically
from tilery.syntax.sources import read_source
from tilery.tools.checking import check


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tilery check", description=(__doc__ or "").partition(": ")[2])
    flags.add_file(parser)
    parser.add_argument(
        "--schedule",
        type=flags.file_name,
        metavar="FILE",
        help="check this schedule, not the one in the file",
    )
    parser.add_argument("--entry", metavar="NAME", help="the function to check (default: every public one)")
    parser.add_argument(
        "--input",
        metavar="FILE",
        action="extend",
        nargs="+",
        help="use these arguments, as `tilery run` does",
    )
    parser.add_argument("--trials", type=flags.positive, metavar="N", help="sets of seeded inputs to try")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the seed of the first set")
    parser.add_argument("--save", metavar="FILE", help="where failing inputs go (default: NAME.failing.npz)")
    parser.add_argument("--no-compile", action="store_true", help="only interpret")
    flags.add_libraries(parser)
    options = flags.parse(parser, argv)
    if options.save is not None:
        check_writable(options.save, sources=flags.files_read(options))

    if options.input:
        call = invocation.prepare(options)
        module, entry, inputs = call.module, call.function.sym_name, call.arguments
    else:
        module = api.read_file(options.file)
        entry = options.entry
        inputs = None
    report = check(
        module,
        read_source(options.schedule) if options.schedule else None,
        entry=entry and entry.removeprefix("@"),
        inputs=inputs,
        trials=options.trials,
        seed=abs(options.seed),
        compiled=not options.no_compile,
        libraries=options.libraries,
    )
    if report.failure is None:
        print(report)
        return 0
    print(report, file=sys.stderr)
    if report.failure.inputs and (options.save or not options.input):
        path = options.save or f"{'stdin' if options.file == '-' else Path(options.file).stem}.failing.npz"
        check_writable(path, sources=flags.files_read(options))
        keys = archive_keys(defined_functions(module)[report.failure.function])
        write_atomically(path, archive_file(dict(zip(keys, report.failure.inputs))))
        again = shlex.join(["--entry", report.failure.function, "--input", path])
        print(f"note: the inputs are saved; to use them, run or check with {again}", file=sys.stderr)
    return 1
