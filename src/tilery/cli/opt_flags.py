"""The command line of `tilery opt`. As in mlir-opt, a flag has one dash or two, and passes run in order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilery.cli.usage import UsageError
from tilery.ir import Error, suggestion
from tilery.passes import PASSES
from tilery.passes.runner import PassCall, Pipeline, parse_pass, parse_pipeline, successor


class Flag(NamedTuple):
    summary: str
    value: str = ""  # what to call the value, if it takes one
    default: str | None = "true"  # the value if none is given; None if it needs one


_PASS_LIST = "PASS,..."
FLAGS = {
    "o": Flag("Write to this file, only if all goes well", "FILE", None),
    "pass-pipeline": Flag("Run 'builtin.module(pass{option=1}, func.func(pass))'", "PIPELINE", None),
    "split-input-file": Flag("Treat each part between '// -----' lines as a file", "MARKER", "// -----"),
    "output-split-marker": Flag("Join the parts of the output with this line", "MARKER", None),
    "verify-diagnostics": Flag(
        "Compare diagnostics with the expected-* comments", "all|only-expected", "all"
    ),
    "verify-each": Flag("Verify after each pass; on unless set to false"),
    "allow-unregistered-dialect": Flag("Pass on the ops of other dialects, in generic form"),
    "mlir-print-op-generic": Flag("Print the generic form"),
    "mlir-print-local-scope": Flag("Print maps and sets in place, not as aliases"),
    "mlir-print-debuginfo": Flag("Print locations"),
    "mlir-print-skip-regions": Flag("Print {...} for each region"),
    "mlir-elide-elementsattrs-if-larger": Flag(
        "Leave out the data of constants with more elements", "N", None
    ),
    "mlir-elide-resource-strings-if-larger": Flag("Leave out resources with more characters", "N", None),
    "mlir-print-elementsattrs-with-hex-if-larger": Flag(
        "Print longer constants in hex; -1 for none", "N", None
    ),
    "mlir-print-ir-before-all": Flag("Print the IR to standard error before each pass"),
    "mlir-print-ir-before": Flag("Print it before these passes", _PASS_LIST, None),
    "mlir-print-ir-after-all": Flag("Print it after each pass"),
    "mlir-print-ir-after": Flag("Print it after these passes", _PASS_LIST, None),
    "mlir-print-ir-after-change": Flag("Print it only after passes that change it"),
    "mlir-print-ir-after-failure": Flag("Print it only after a pass that fails"),
    "mlir-print-ir-module-scope": Flag("Print the whole module, whatever op the pass runs on"),
    "dump-pass-pipeline": Flag("Print the pipeline to standard error"),
    "remarks-filter-missed": Flag("Say why the passes that match leave an op as it is", "REGEX", None),
    "mlir-disable-diagnostic-notes": Flag("Leave the notes out of diagnostics"),
    "mlir-diagnostic-verbosity-level": Flag("Show only so much", "errors|warnings|remarks", None),
    "mlir-timing": Flag("Report the time of each stage to standard error"),
    "mlir-disable-threading": Flag("Accepted; passes always run on one thread"),
    "show-dialects": Flag("List the dialects"),
    "list-passes": Flag("List the passes"),
    "version": Flag("Show the version"),
    "help": Flag("Show this text"),
}
_SHORT = {"h": "help", "p": "pass-pipeline"}
_BOOLEANS = {"true": "true", "1": "true", "false": "false", "0": "false"}


class Settings(NamedTuple):
    input: str
    flags: dict[str, str]
    pipeline: Pipeline

    def has(self, flag: str) -> bool:
        return self.flags.get(flag, "false") != "false"

    def number(self, flag: str) -> int | None:
        return int(self.flags[flag]) if flag in self.flags else None


def parse_flags(argv: Sequence[str]) -> Settings:
    try:
        return _parse(iter(argv))
    except Error as error:
        raise UsageError(error.message) from None


def _parse(arguments: Iterator[str]) -> Settings:
    inputs: list[str] = []
    flags: dict[str, str] = {}
    passes: list[PassCall] = []
    for argument in arguments:
        spelled, equals, value = argument.partition("=")
        name = spelled.removeprefix("-").removeprefix("-")
        name = _SHORT.get(name, name)
        if argument == "--":
            inputs += arguments
        elif argument == "-" or not argument.startswith("-"):
            inputs.append(argument)
        elif name in FLAGS:
            value = _value(name, value if equals else FLAGS[name].default or next(arguments, ""))
            if name in flags and FLAGS[name].value == _PASS_LIST:
                value = f"{flags[name]},{value}"
            elif name in flags and FLAGS[name].default is None:
                raise Error(f"{spelled} may be given only once")
            flags[name] = value
        elif PASSES.get(name) is not None:
            passes.append(parse_pass(name, value))
        else:
            hint = successor(name) or suggestion(name, (*FLAGS, *PASSES.everything()), "--", cutoff=0.7)
            raise Error(f"there is no flag '{spelled}'{hint or '; --help lists the flags'}")
    if len(inputs) > 1:
        raise Error(f"expected one input file, but got {', '.join(inputs)}")
    if passes and "pass-pipeline" in flags:
        raise Error("--pass-pipeline can't be combined with flags that name passes")
    pipeline = parse_pipeline(flags["pass-pipeline"]) if "pass-pipeline" in flags else Pipeline("any", passes)
    return Settings(inputs[0] if inputs else "-", flags, pipeline)


def _value(name: str, text: str) -> str:
    kind = FLAGS[name].value or "true|false"
    value = _BOOLEANS.get(text.lower(), text) if not FLAGS[name].value else text
    if not value or ("|" in kind and value not in kind.split("|")):
        raise Error(f"{_spelling(name)} needs a value: {kind}")
    if kind == "N" and not re.fullmatch(r"-1|[0-9]{1,18}" if "hex" in name else r"[0-9]{1,18}", value):
        raise Error(f"{_spelling(name)} needs a count, not '{value}'")
    if kind == _PASS_LIST:
        for each in value.split(","):
            parse_pass(each)
    if kind == "REGEX":
        try:
            re.compile(value)
        except re.error as error:
            raise Error(f"{_spelling(name)} has a faulty regular expression: {error}") from None
    return value


def _spelling(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name}"


def help_text() -> str:
    lines = [
        "usage: tilery opt [FLAGS] [PASSES] [FILE]",
        "",
        "With no FILE, or '-', it reads standard input.",
        "",
    ]
    for name, flag in FLAGS.items():
        value = ""
        if flag.value:
            value = f" {flag.value}" if flag.default is None else f"[={flag.value}]"
        lines.append(f"  {_spelling(name) + value:47}{flag.summary}")
    lines += ["", "Passes run in the order given, and take options as --pass='option=1 other=2':", ""]
    for name, definition in sorted(PASSES.everything().items()):
        lines.append(f"  --{name:44} {definition.summary}")
        lines += [
            f"      {key}={'|'.join(option.choices) or option.type}{',...' if option.is_list else ''}"
            for key, option in definition.options.items()
        ]
    return "\n".join(lines)
