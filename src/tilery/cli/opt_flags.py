"""The command line of `tilery opt`. As in mlir-opt, a flag has one dash or two, and passes run in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilery.cli.usage import UsageError
from tilery.ir import Error, suggestion
from tilery.passes import PASSES
from tilery.passes.runner import PassCall, Pipeline, parse_pass, parse_pipeline


class Flag(NamedTuple):
    summary: str
    value: str = ""  # what to call the value, if it takes one
    default: str | None = "true"  # the value if none is given; None if it needs one


FLAGS = {
    "o": Flag("Write to this file, only if all goes well", "FILE", None),
    "pass-pipeline": Flag("Run 'builtin.module(pass{option=1}, func.func(pass))'", "PIPELINE", None),
    "split-input-file": Flag("Treat each part between '// -----' lines as a file", "MARKER", "// -----"),
    "verify-diagnostics": Flag(
        "Compare diagnostics with the expected-* comments", "all|only-expected", "all"
    ),
    "verify-each": Flag("Verify after each pass; on unless set to false"),
    "allow-unregistered-dialect": Flag("Pass on the ops of other dialects, in generic form"),
    "mlir-print-op-generic": Flag("Print the generic form"),
    "mlir-print-local-scope": Flag("Print maps and sets in place, not as aliases"),
    "mlir-print-debuginfo": Flag("Print locations"),
    "mlir-print-ir-after-all": Flag("Print the IR to standard error after each pass"),
    "mlir-print-ir-after": Flag("Print it after these passes", "PASS,...", None),
    "mlir-timing": Flag("Report the time of each stage to standard error"),
    "mlir-disable-threading": Flag("Accepted; passes always run on one thread"),
    "show-dialects": Flag("List the dialects"),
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
            if name in flags and FLAGS[name].default is None:
                raise Error(f"{spelled} may be given only once")
            flags[name] = _value(name, value if equals else FLAGS[name].default or next(arguments, ""))
        elif PASSES.get(name) is not None:
            passes.append(parse_pass(name, value))
        else:
            hint = suggestion(name, (*FLAGS, *PASSES.everything()), "--") or "; --help lists the flags"
            raise Error(f"there is no flag '{spelled}'{hint}")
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
        lines.append(f"  {_spelling(name) + value:42}{flag.summary}")
    lines += ["", "Passes run in the order given, and take options as --pass='option=1 other=2':", ""]
    for name, definition in sorted(PASSES.everything().items()):
        lines.append(f"  --{name:39} {definition.summary}")
        lines += [f"      {option}" for option in definition.options]
    return "\n".join(lines)
