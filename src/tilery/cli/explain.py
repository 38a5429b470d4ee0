"""`tilery explain`: shows what a file compiles to."""

from __future__ import annotations

import argparse
import runpy
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tilery import api
from tilery.cli import flags, invocation
from tilery.cli.files import check_writable, write_atomically
from tilery.driver import compiler
from tilery.ir import Error
from tilery.passes.context import Warner
from tilery.support.progress import showing_progress, stage
from tilery.syntax.sources import read_source
from tilery.timing import silenced
from tilery.tools.report.explanation import Explanation
from tilery.tools.report.page import Timings, as_page
from tilery.tools.report.peaks import measure_peaks
from tilery.tools.report.probes import measure_kernels
from tilery.tools.report.profile import measured_rows, profile_lines
from tilery.tools.report.programs import explain_calls
from tilery.tools.report.terminal import as_text, printable

_SECONDS = 0.5  # for timing the kernels, and twice as much for the machine's peaks
_MOST_ARGUMENTS = 6  # that are described
_SCRIPT_TAKES = dict.fromkeys(["profile", "output"])


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "tilery explain",
        description="Show what a file, or the models and functions of a Python script, compile to.",
    )
    flags.add_compile_options(parser, no_auto=False, schedule="--apply")
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument(
        "--schedule",
        dest="print_schedule",
        action="store_true",
        help="print just the whole schedule: the file's own, and then the automatic one",
    )
    forms.add_argument("--html", metavar="OUT", help="write a page with each step's effect, and timings")
    forms.add_argument("--profile", action="store_true", help="run it, and print the time of each kernel")
    parser.add_argument("--output", "-o", metavar="FILE", help="write the text or the schedule to FILE")
    parser.add_argument("--no-run", action="store_true", help="leave the timings out of the page")
    flags.add_call_options(parser)
    options = flags.parse(parser, argv)
    if options.html is not None and options.output is not None:
        parser.error("--html names its own file, so it doesn't go with --output")
    if options.html is None and options.no_run:
        parser.error("--no-run is for the timings of --html")
    if options.html is None and not options.profile and (options.entry or options.input):
        parser.error("--entry and --input are for the timings of --html and --profile")
    is_script = options.file.endswith(".py")
    if is_script and vars(options) | _SCRIPT_TAKES != vars(parser.parse_args([options.file])) | _SCRIPT_TAKES:
        parser.error("a Python script sets its own options, so it goes only with --profile and --output")
    output = next(path for path in (options.html, options.output, "-") if path is not None)
    check_writable(output, sources=flags.files_read(options))

    with showing_progress(), silenced():
        if is_script:
            text = explain_calls(partial(_run_script, options.file), profile=options.profile)
        else:
            text = _report(options)
    write_atomically(output, text)
    return 0


def _run_script(path: str) -> None:
    """As `python PATH` would. What the script raises is its own, and keeps its traceback."""
    read_source(path)  # for its errors
    arguments, sys.argv = sys.argv, [path]
    sys.path.insert(0, str(Path(path).resolve().parent))
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise
    except Exception as error:
        raise Error(f"the script failed:\n{''.join(traceback.format_exception(error)).rstrip()}") from None
    finally:
        sys.argv = arguments
        del sys.path[0]


def _report(options: argparse.Namespace) -> str:
    module, settings = api.read_file(options.file), flags.settings(options)
    settings = replace(settings, threads=options.threads or settings.threads)  # perhaps for a larger machine
    if options.print_schedule:
        return str(compiler.whole_schedule(module, settings, watcher=Warner()))
    explanation = Explanation(module, settings, with_steps=options.html is not None)
    if options.profile:
        call = invocation.call_in(module, options)
        return printable(
            profile_lines(list(measured_rows(explanation, call.function.sym_name, call.arguments)))
        )
    if options.html is None:
        return as_text(explanation)
    timings: Timings | str = "--no-run was given"
    try:
        if not options.no_run:
            timings = _timings(explanation, options)
    except Error as error:
        if options.entry or options.input:  # then the user asked for this very call
            raise
        timings = error.message
    stage("writing the page")
    return as_page("<stdin>" if options.file == "-" else options.file, explanation, timings)


def _timings(explanation: Explanation, options: argparse.Namespace) -> Timings:
    call = invocation.call_in(explanation.module, options)
    entry, settings = call.function.sym_name, explanation.options
    kernels = measure_kernels(call.module, settings, entry, call.arguments, _SECONDS)
    shapes = ["x".join(map(str, np.shape(each))) or "a scalar" for each in call.arguments]
    if len(shapes) > _MOST_ARGUMENTS:
        shapes = [*shapes[:_MOST_ARGUMENTS], "..."]
    origin = "random" if call.is_random else "the given"
    arguments = f"{origin} arguments ({', '.join(shapes)})" if shapes else "no arguments"
    stage("measuring the machine")
    return Timings(entry, arguments, kernels, measure_peaks(settings.threads, 2 * _SECONDS))
