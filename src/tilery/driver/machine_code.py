"""A compiled program as data, which can be linked into this process or saved."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from tilery import runtime
from tilery.arrays.signature import Signature
from tilery.codegen.abi import Entry, Fault, NativeModule
from tilery.codegen.host_calls import HostCall
from tilery.driver.saved_files import Reader, Writer
from tilery.ir import Diagnostic, Error, Location, Source
from tilery.runtime import support
from tilery.runtime.host import libc
from tilery.runtime.libraries import Libraries

_KEPT_AFTER_A_PLACE = 200  # characters of its line, which is as many as a message shows


@dataclass
class MachineCode:
    objects: list[bytes]
    native: NativeModule  # its constants are placed, and its LLVM text is gone
    host_calls: list[HostCall]
    refused: dict[str, Error]
    planned_threads: int

    def link(
        self, threads: int, libraries: Sequence[str], stand_in: Callable[[str], object] | None = None
    ) -> dict[str, Callable[..., Any]]:
        """A function pickles as `stand_in(name)`."""
        functions: dict[str, Callable[..., Any]] = runtime.load(
            self.native,
            *self.objects,
            threads=threads,
            host=partial(_serve, self.host_calls, bool(self.native.imports)),
            stand_in=stand_in,
            addresses=Libraries(libraries).addresses(self.native.imports),
        )
        return functions | {name: partial(_refuse, error) for name, error in self.refused.items()}

    def to_json(self, file: Writer) -> dict[str, Any]:
        native, places = self.native, _Places()
        return {
            "runtime": support.fingerprint(),
            "threads": self.planned_threads,
            "support": {key: file.section(code) for key, code in support.objects_for(self.objects).items()},
            "objects": list(map(file.section, self.objects)),
            "constants": [file.section(_bytes_of(constant)) for constant in native.constants],
            "variables": sorted(native.variables),
            "imports": native.imports,
            "entries": {
                name: [each.symbol, each.signature.to_json()] for name, each in native.entries.items()
            },
            "faults": [[fault.message, places.index(fault.location)] for fault in native.faults],
            "host_calls": self.host_calls,
            "refused": {
                name: [
                    [each.message, places.index(each.location)] for each in (error.diagnostic, *error.notes)
                ]
                for name, error in self.refused.items()
            },
            "places": list(places.indices),
        }

    @staticmethod
    def from_json(data: dict[str, Any], file: Reader, threads: int) -> MachineCode | None:
        """None if it is for another processor or release, or was planned for fewer threads."""
        if data["runtime"] != support.fingerprint() or data["threads"] < threads:
            return None
        support.OBJECTS.update((key, bytes(file.section(place))) for key, place in data["support"].items())
        places = [each and _location(*each) for each in data["places"]]
        native = NativeModule(
            "",
            {
                name: Entry(symbol, Signature.from_json(each))
                for name, (symbol, each) in data["entries"].items()
            },
            [np.frombuffer(file.section(place), np.uint8) for place in data["constants"]],
            [Fault(message, places[index]) for message, index in data["faults"]],
            data["imports"],
            set(data["variables"]),
            is_placed=True,
        )
        refused = {
            name: Error(message, places[index], (Diagnostic("note", text, places[at]) for text, at in notes))
            for name, ((message, index), *notes) in data["refused"].items()
        }
        host_calls = list(map(HostCall.from_json, data["host_calls"]))
        objects = [bytes(file.section(place)) for place in data["objects"]]
        return MachineCode(objects, native, host_calls, refused, data["threads"])


def _serve(calls: Sequence[HostCall], calls_c: bool, site: int, record: int) -> None:
    if calls_c:  # C has a buffer of its own for standard output
        libc.fflush(None)
    calls[site].run(record)
    if calls_c:
        sys.stdout.flush()


def _refuse(error: Error, *args: Any) -> NoReturn:
    raise Error(error.message, error.location, error.notes)


def _bytes_of(constant: Any) -> memoryview:
    if isinstance(constant, np.ndarray):
        return np.ascontiguousarray(constant).reshape(-1).view(np.uint8).data
    return memoryview(constant)


class _Places:
    """Locations, each with just the line that a message quotes."""

    def __init__(self) -> None:
        self.indices: dict[tuple[str, int, int, str] | None, int] = {}

    def index(self, location: object) -> int:
        place = None
        if isinstance(location, Location):
            start, end = location.offset - location.column + 1, location.offset + _KEPT_AFTER_A_PLACE
            line = location.source.text[start:end].partition("\n")[0]
            place = location.source.name, location.line, location.column, line
        return self.indices.setdefault(place, len(self.indices))


def _location(name: str, line: int, column: int, text: str) -> Location:
    return Location(Source(name, text, line), column - 1)
