"""Finds the C functions that a program calls."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.arrays.utilities import utility_for
from tilery.codegen.externals import c_symbol
from tilery.dialects import func
from tilery.ir import Error, Operation
from tilery.runtime.libraries import Libraries


def functions_in_libraries(module: Operation, paths: Sequence[str]) -> set[func.Func]:
    """The external functions in use that the libraries define. Any other must be a runner utility."""
    if not paths:
        return set()
    libraries, found = Libraries(paths), set()
    for function in dict.fromkeys(
        op.function for op in module.walk() if isinstance(op, func.Call | func.Constant)
    ):
        if not function.is_external:
            continue
        if libraries.address(c_symbol(function)) is not None:
            found.add(function)
        elif utility_for(function.sym_name, function.function_type) is None:
            raise _hinted(libraries.missing(c_symbol(function), function.loc), function, libraries)
    return found


def _hinted(error: Error, function: func.Func, libraries: Libraries) -> Error:
    name = function.sym_name
    if libraries.address(name) is not None:
        return error.note(f"'{name}' is there: to call it, leave out llvm.emit_c_interface")
    if libraries.address(f"_mlir_ciface_{name}") is not None:
        return error.note(
            f"'_mlir_ciface_{name}' is there: to call it, add the attribute llvm.emit_c_interface"
        )
    return error
