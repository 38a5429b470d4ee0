"""`tilery build`: writes an object file or a shared library, and its C header."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tilery import api, runtime
from tilery.cli import flags
from tilery.cli.files import FilePath, check_writable, is_same_file, write_together
from tilery.cli.usage import UsageError
from tilery.driver.options import Options
from tilery.ir import Error
from tilery.tools import standalone
from tilery.tools.standalone.interface import BANNER

_KINDS = {".o": "object", ".so": "shared", ".ll": "llvm", ".s": "asm"}


def main(argv: Sequence[str]) -> int:
    options = flags.parse(_parser(), argv)
    output = Path(options.output)
    kind = options.emit or _KINDS.get(Path(re.sub(r"(?<=\.so)(\.\d+)+$", "", output.name)).suffix)
    is_binary = kind in ("object", "shared")
    if kind is None or (is_binary and options.output == "-"):
        raise UsageError("say what to build: -o NAME.o, -o libNAME.so, --emit llvm or --emit asm")
    stem = Path(options.file if options.output == "-" else output).name.partition(".")[0]
    stem = (stem.removeprefix("lib") if kind == "shared" else stem).strip("-") or "kernel"
    prefix = options.prefix or re.sub(r"^(?=[\d_])", "k", standalone.c_name(stem))
    header = options.header or (output.parent / f"{stem}.h" if is_binary else None)
    _check_destinations(options.output, header, [*flags.files_read(options), *options.libraries])
    try:
        target = standalone.target_named(options.cpu)
    except Error as error:
        raise UsageError(error.message) from None

    module = api.read_file(options.file)
    threads = options.threads or runtime.available_cpus()
    settings = Options(
        target,
        threads,
        flags.schedule_of(options),
        not options.no_auto,
        options.strict,
        options.unchecked,
        tuple(options.libraries),
    )
    library = standalone.build_library(module, settings, prefix)
    data: str | bytes
    if is_binary:
        code = runtime.compile_object(library.llvm, target)
        data = standalone.link_shared(code, output.name, options.libraries) if kind == "shared" else code
    else:
        data = library.llvm if kind == "llvm" else runtime.assembly(library.llvm, target)
    contents: dict[FilePath, str | bytes] = {options.output: data}
    if header:
        contents[header] = library.header
    write_together(contents)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tilery build", description="Compile a file's public functions for C.")
    flags.add_compile_options(parser)
    parser.add_argument("--output", "-o", default="-", metavar="FILE", help="NAME.o, or libNAME.so")
    parser.add_argument("--emit", choices=_KINDS.values(), help="what to write (default: by FILE's ending)")
    parser.add_argument(
        "--cpu", default="native", help="the processor, such as x86-64-v3 (default: this one)"
    )
    parser.add_argument("--header", metavar="FILE", help="where the header goes (default: NAME.h beside it)")
    parser.add_argument("--prefix", type=_identifier, help="of the C functions' names (default: NAME)")
    return parser


def _identifier(text: str) -> str:
    if not (text.isascii() and text.isidentifier()):
        raise argparse.ArgumentTypeError(f"expected a C identifier, but got '{text}'")
    return text


def _check_destinations(output: str, header: str | Path | None, inputs: Sequence[str]) -> None:
    """Before any work, so that one file isn't replaced when the other can't be."""
    taken = list(inputs)
    for path in (str(path) for path in (output, header) if path not in (None, "-")):
        if any(is_same_file(path, other) for other in taken):
            raise UsageError(f"can't write {path}: the command needs that file for something else")
        taken.append(path)
        check_writable(path)
    if header and os.path.isfile(header):
        with suppress(OSError), open(header, errors="replace") as file:
            if file.read(len(BANNER)) not in ("", BANNER):
                raise Error(f"{header} was not written by tilery build: move it, or use --header")
