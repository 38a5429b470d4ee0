"""From a module of loops, buffers and vectors to LLVM IR."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from tilery.arrays.signature import Signature
from tilery.codegen import abi
from tilery.codegen.cells import Held, Record
from tilery.codegen.entries import emit_entry
from tilery.codegen.externals import c_symbol, call_c, call_python
from tilery.codegen.function import Function
from tilery.codegen.host_calls import HostCall
from tilery.codegen.lanes import Unsupported
from tilery.codegen.ops.constants import table_entry
from tilery.codegen.ops.control import emit_region
from tilery.codegen.turns import emit_in_turn
from tilery.codegen.work import Work
from tilery.codegen.writer import Code, Unit
from tilery.dialects import func
from tilery.dialects.stateful import stateful_functions
from tilery.ir import Attribute, Error, Operation
from tilery.target.processor import Target


class Generated(NamedTuple):
    native: abi.NativeModule
    host_calls: list[HostCall]  # by the site that `tilery_host` is given
    refused: dict[str, Error]  # the functions that have no entry point, and why


def generate(
    functions: Mapping[str, tuple[func.Func, Signature]],
    target: Target,
    *,
    strict: bool,
    parallel: bool,
    in_libraries: Container[func.Func] = (),
) -> Generated:
    """Code for the functions and all that they call. One that can't be compiled doesn't stop the others."""
    modules = {[function, *function.ancestors()][-1] for function, _ in functions.values()}
    stateful = {function for module in modules for function in stateful_functions(module)}
    generator = _Generator(Unit(target, strict=strict, parallel=parallel), stateful, in_libraries)
    entries, refused = {}, {}
    for name, (function, signature) in functions.items():
        try:
            entries[name] = generator.entry(function, signature)
        except Error as error:
            refused[name] = error
    unit = generator.unit
    native = abi.NativeModule(
        unit.text(), entries, unit.constants, unit.faults, generator.imports, unit.variables
    )
    return Generated(native, generator.host_calls, refused)


class _Generator:
    def __init__(self, unit: Unit, stateful: set[func.Func], in_libraries: Container[func.Func]) -> None:
        self._in_libraries = in_libraries
        self.unit, self.work = unit, Work()
        self._stateful, self._turn_constant = stateful, len(unit.constants)
        if stateful:
            unit.constants.append(bytes(abi.TURN_BYTES))
            unit.variables.add(self._turn_constant)
        self.host_calls: list[HostCall] = []
        self.imports: dict[str, int] = {}
        self._symbols: dict[func.Func, str] = {}
        self._waiting: list[func.Func] = []
        self._constants: dict[Operation | Attribute, int] = {}

    def function_symbol(self, function: func.Func) -> str:
        if function not in self._symbols:
            self._symbols[function] = self.unit.new_symbol("function")
            self._waiting.append(function)
        return self._symbols[function]

    def constant_index(self, owner: Operation | Attribute, data: Callable[[], Any]) -> int:
        if owner not in self._constants:
            self.unit.constants.append(data())
            self._constants[owner] = len(self.unit.constants) - 1
        return self._constants[owner]

    def add_host_call(self, call: HostCall) -> int:
        self.host_calls.append(call)
        return len(self.host_calls) - 1

    def is_in_library(self, function: func.Func) -> bool:
        return function in self._in_libraries

    def entry(self, function: func.Func, signature: Signature) -> abi.Entry:
        """On an error, whatever was emitted for this entry is taken back."""
        tables: list[dict[Any, Any]] = [self._symbols, self.unit.definitions]
        sizes = [len(table) for table in tables]
        try:
            callee = self.function_symbol(function)
            if function in self._stateful:
                callee = emit_in_turn(self.unit, function, callee, self._turn_constant)
            entry = emit_entry(self.unit, function, callee, signature)
            while self._waiting:
                function = self._waiting.pop()
                self._emit_function(function)
        except Error as error:
            for table, size in zip(tables, sizes):
                while len(table) > size:
                    table.popitem()
            self._waiting.clear()
            if isinstance(error, Unsupported):
                raise Error(f"@{function.sym_name} can't run: {error.message}", function.loc) from None
            raise
        return entry

    def _emit_function(self, function: func.Func) -> None:
        code, type = Code(self.unit), function.function_type
        frame = Record(code, [*type.inputs, *type.results], "%frame")
        count = len(type.inputs)
        arguments = frame.load(0, count)
        if function.is_external:
            code.location = function.loc
            frame.store(self._call_outside(code, function, arguments), count)
            code.jump("done")
        else:
            emit_region(
                Function(self, code), function.body, arguments, lambda v: frame.store(v, count), "done"
            )
        code.finish(self._symbols[function], "ptr noalias %frame")

    def _call_outside(self, code: Code, function: func.Func, arguments: Sequence[Held]) -> list[Held]:
        type = function.function_type
        if not self.is_in_library(function):
            results = call_python(Function(self, code), function.sym_name, type.inputs, arguments)
            return Record(code, type.results, results).load()
        # The loader puts the address in place of this constant's, so no name of the user's goes into LLVM IR.
        index = self.imports.setdefault(c_symbol(function), len(self.unit.constants))
        if index == len(self.unit.constants):
            self.unit.constants.append(b"")
        return call_c(code, function, table_entry(code, index), arguments)
