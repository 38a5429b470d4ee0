"""Joins a program's code, its constants, the runtime and the C functions into one LLVM module."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import numpy as np

from tilery.arrays.functions import defined_functions
from tilery.codegen import abi
from tilery.codegen.module import Generated
from tilery.dialects import func, vector
from tilery.dialects.builtin import Module
from tilery.dialects.reader import collector_paused
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.ir import Error, Location
from tilery.passes.context import Warner
from tilery.runtime import support
from tilery.target.processor import MIB, Target
from tilery.tools.standalone import wrappers
from tilery.tools.standalone.interface import Export, c_name, header

_POOL_LIMIT = 256 * MIB
_DIGITS = 20  # of an i64, with its sign
_DEFINED = re.compile(r"^(?:define [^@\n]*)?@([\w.]+)(?:\(| =)", re.MULTILINE)
_DECLARED = re.compile(r"^declare [^@\n]*@([\w.]+)\(.*\n", re.MULTILINE)
_VISIBLE = re.compile(r"^(define +|@[\w.]+ = )(?! |internal |private )", re.MULTILINE)


class Library(NamedTuple):
    llvm: str
    header: str


def build_library(module: Module, options: Options, prefix: str) -> Library:
    """Consumes the module. Each public function becomes the C function `prefix_name`."""
    if "linux" not in options.target.triple:
        raise Error(f"libraries can be built only for Linux, not for {options.target.triple}")
    public = {name: function for name, function in defined_functions(module).items() if function.is_public}
    if not public:
        raise Error("the file defines no public function to build", module.loc)
    prints = [op.loc for op in module.walk(vector.Print)]
    with collector_paused():
        generated = compiler.lower(module, options, Warner())
    if generated.host_calls:
        raise Error(
            "a library can't print or call the runner utilities, which need Python",
            next(iter(prints), module.loc),
        )
    exports = _exports(public, generated, prefix)
    faults = [*generated.native.faults]
    visible = [wrappers.wrapper(export, faults) for export in exports] + [wrappers.helpers(prefix)]
    faults += abi.RUNTIME_FAULTS
    messages = list(map(_message, faults))
    hidden = _hidden_code(generated.native.llvm, messages, options)
    if clashes := {*_DECLARED.findall(hidden), *generated.native.imports}.intersection(
        _DEFINED.findall("".join(visible))
    ):
        raise Error(f"the C function {min(clashes)} would hide the system's: choose another prefix")
    tables = _table("faults", "constant", messages, {})
    imported = {index: _global_name(symbol) for symbol, index in generated.native.imports.items()}
    tables += _table("constants", "global", generated.native.constants, imported)
    declared = {_global_name(name) for name in _DECLARED.findall(hidden)}
    tables += (f"declare void {name}()" for name in imported.values() if name not in declared)
    triple = f'target triple = "{options.target.triple}"\n'
    return Library("\n".join([triple, hidden, *visible, *tables]), header(prefix, exports))


def _exports(public: dict[str, func.Func], generated: Generated, prefix: str) -> list[Export]:
    exports, taken = [], {f"{prefix}_free", f"{prefix}_error"}
    for name, function in public.items():
        if name in generated.refused:
            raise generated.refused[name]
        if name not in generated.native.entries:  # the schedule has removed it
            continue
        entry = generated.native.entries[name]
        for each in (*entry.signature.parameters, *entry.signature.results):
            if each.shape is None:
                raise Error(f"@{name} can't be called from C: {each.text} has no fixed rank", function.loc)
        exported = f"{prefix}_{c_name(name)}"
        while exported in taken:
            exported += "_"
        taken.add(exported)
        exports.append(Export(exported, entry.symbol, entry.signature))
    return exports


def _message(fault: abi.Fault) -> bytes:
    """As `describe` in calls.ll reads it. The builder's folders are left out of the place."""
    text = fault.message
    if isinstance(place := fault.location, Location):
        name = os.path.basename(place.source.name).replace("{", "{{").replace("}", "}}")
        text = f"{name}:{place.line}:{place.column}: {text}"
    return abi.Fault(re.sub("[\0-\3]", "?", text)).text("\1", "\2", "\3").encode(errors="replace") + b"\0"


def _hidden_code(generated: str, messages: Sequence[bytes], options: Options) -> str:
    """All that it defines is internal, and named `tilery.*`, so libraries can't clash with anything."""
    calls = Template((Path(__file__).parent / "calls.ll").read_text()).substitute(
        support.template_values(options.target),
        MESSAGE_BYTES=max(len(text) + _DIGITS * sum(map(text.count, b"\1\2\3")) for text in messages),
        THREADS=min(options.threads, support.MAX_THREADS),
        POOL_LIMIT=_POOL_LIMIT,
        FAULT_COUNT=len(messages),
    )
    runtime = support.core_text(options.target)
    text = "\n".join([runtime, calls, generated])
    defined = {*_DEFINED.findall(text), "constants", "faults"}
    declared = set(defined)

    def declared_once(match: re.Match[str]) -> str:
        is_new = match[1] not in declared
        declared.add(match[1])
        return match[0] if is_new else ""

    text = _DECLARED.sub(declared_once, text)
    text = re.sub(
        r"@([\w.]+)", lambda match: f"@tilery.{match[1]}" if match[1] in defined else match[0], text
    )
    return _VISIBLE.sub(r"\1internal ", text + _half_helpers(generated, options.target))


def _half_helpers(generated: str, target: Target) -> str:
    """LLVM may call these by name, and older C compilers' libraries lack them."""
    if not re.search(r"\bhalf\b", generated):
        return ""
    text = support.native_text(("halves",), target)
    kept = [f"ptr @{name}" for name in _DEFINED.findall(text) if name.startswith("__")]
    listed = f'[{len(kept)} x ptr] [{", ".join(kept)}], section "llvm.metadata"'
    return f"{text}\n @llvm.compiler.used = appending global {listed}\n"


def _global_name(symbol: str) -> str:
    """Each byte is escaped, since the name is the user's."""
    return '@"\\' + symbol.encode().hex("\\") + '"'


def _table(name: str, kind: str, items: Sequence[Any], replaced: Mapping[int, str]) -> list[str]:
    """Globals that hold the items' bytes, and one that lists their addresses."""
    lines = []
    for index, item in enumerate(items):
        data = item.tobytes() if isinstance(item, np.ndarray) else bytes(item)
        value = 'c"\\' + data.hex("\\") + '"' if data.count(0) < len(data) else "zeroinitializer"
        alignment = abi.ALIGNMENT if kind == "global" else 1
        lines.append(f"@tilery.{name}.{index} = private {kind} [{len(data)} x i8] {value}, align {alignment}")
    addresses = ", ".join(
        f"ptr {replaced.get(index, f'@tilery.{name}.{index}')}" for index in range(len(items))
    )
    return [*lines, f"@tilery.{name} = internal constant [{len(items)} x ptr] [{addresses}]\n"]
