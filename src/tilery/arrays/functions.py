"""The signature of a `func.func`, in NumPy's terms."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Literal

from tilery import ir
from tilery.arrays.dtypes import POINTER, dtype_of
from tilery.arrays.signature import Parameter, Signature
from tilery.arrays.writes import may_be_written
from tilery.dialects import func
from tilery.dialects.quantized import as_stored
from tilery.ir import Error, Type
from tilery.ir.layouts import strided_layout

_WRITTEN_TYPE = "tilery.written_type"
UNSIGNED = "tilery.unsigned"
"""Marks an argument or result whose signless integers are unsigned ones to the caller."""

_STAND_INS = {"!shape.shape": ir.TensorType((ir.DYNAMIC,), ir.INDEX), "!shape.size": ir.INDEX}


def keep_written_types(module: ir.Operation) -> None:
    """Before bufferizing: callers go on passing tensors where the functions will take memrefs."""
    for function in defined_functions(module).values():
        type = function.function_type
        if any(map(ir.is_tensor, (*type.inputs, *type.results))):
            function.attrs.setdefault(_WRITTEN_TYPE, ir.TypeAttr(type))
    for function in module.walk(func.Func):
        if function.is_external and any(map(ir.is_tensor, function.function_type.results)):
            function.attrs.setdefault(_WRITTEN_TYPE, ir.TypeAttr(function.function_type))


def written_type(function: func.Func) -> ir.FunctionType:
    """The function's type as its callers see it."""
    kept, own = function.attrs.get(_WRITTEN_TYPE), function.function_type
    if kept is None:
        return own
    type = kept.value if isinstance(kept, ir.TypeAttr) else None
    if not isinstance(type, ir.FunctionType) or _on_buffers(type) != _on_buffers(own):
        raise function.error(
            f"needs '{_WRITTEN_TYPE}' to be its own type, but for tensors in place of memrefs"
        )
    return type


def _on_buffers(type: ir.FunctionType) -> list[list[object]]:
    def form(each: Type) -> object:
        if not (ir.is_tensor(each) or ir.is_memref(each)):
            return "function" if isinstance(each, ir.FunctionType) else each
        return (each.shape if each.has_rank else None, each.element)

    return [list(map(form, types)) for types in (type.inputs, type.results)]


def signature_of(function: func.Func) -> Signature:
    def convert(
        role: str, types: Sequence[Type], attributes: Sequence[Container[str]] | None
    ) -> tuple[Parameter, ...]:
        parameters = []
        for position, type in enumerate(types, 1):
            try:
                parameter = _parameter_of(type)
            except Error as error:
                place = f"@{function.sym_name} can't be called from Python: {role} {position} is a {type}"
                raise Error(f"{place}, and {error.message}", function.loc) from None
            is_marked = attributes is not None and UNSIGNED in attributes[position - 1]
            parameters.append(_as_unsigned(parameter) if is_marked else parameter)
        return tuple(parameters)

    type = written_type(function)
    parameters = list(convert("argument", type.inputs, function.arg_attrs))
    arguments = () if function.is_external else function.body.block.args
    for argument in arguments:
        if ir.is_memref(type.inputs[argument.index]) and not may_be_written(argument):
            parameters[argument.index] = replace(parameters[argument.index], is_read_only=True)
    return Signature(
        function.sym_name, tuple(parameters), convert("result", type.results, function.res_attrs)
    )


def _parameter_of(type: Type) -> Parameter:
    text = str(type)
    type = _STAND_INS.get(text, as_stored(type))
    if isinstance(type, ir.VectorType) and type.scalable:
        raise Error("scalable vectors are not supported at run time")
    if isinstance(type.element, ir.ShapedType) or type.element is POINTER or dtype_of(type.element).hasobject:
        raise Error(f"NumPy has no dtype for {type.element}")
    kind: Literal["scalar", "tensor", "memref"] = "scalar"
    if isinstance(type, ir.ShapedType):
        kind = "memref" if ir.is_memref(type) else "tensor"
    shape = _known(type.shape) if type.has_rank else None
    strides = None
    if isinstance(type, ir.MemRefType) and type.layout is not None:
        layout = strided_layout(type)
        if layout is None:
            raise Error("its layout can't be written as strides")
        strides = _known(layout.strides)
    bits = 0 if isinstance(type.element, ir.FloatType) else type.bits
    is_signless = bits > 0 and not getattr(type.element, "signedness", "")
    return Parameter(kind, dtype_of(type.element).name, shape, strides, bits, text, is_signless=is_signless)


def _as_unsigned(parameter: Parameter) -> Parameter:
    if parameter.dtype != f"int{parameter.bits}":
        return parameter
    return replace(
        parameter, dtype=f"u{parameter.dtype}", text=f"{parameter.text} (unsigned)", is_signless=False
    )


def _known(sizes: Sequence[int]) -> tuple[int | None, ...]:
    return tuple(None if size == ir.DYNAMIC else size for size in sizes)


def defined_functions(root: ir.Operation) -> dict[str, func.Func]:
    """The functions with a body, by name. Of two in nested modules with one name, the outer one counts."""
    found: dict[str, func.Func] = {}
    tables = [root]
    for table in tables:
        for op in table.regions[0].block:
            if isinstance(op, func.Func) and not op.is_external:
                found.setdefault(op.sym_name, op)
            elif op.name == "builtin.module":
                tables.append(op)
    return found
