"""MLIR's quantized types, which Tilery keeps as text."""

from __future__ import annotations

import re

from tilery import ir

_STORAGE = re.compile(r"!quant\.(?:uniform|any)<\s*(i|u|si|ui)(\d+)")


def storage_type(element: ir.Type) -> ir.Type:
    """The integers of a quantized type, whose scale TOSA's operators ignore. Another type stays."""
    match = _STORAGE.match(element.spelling) if isinstance(element, ir.OpaqueType) else None
    return ir.IntegerType(int(match[2]), "u" if "u" in match[1] else "") if match else element


def as_stored(type: ir.Type) -> ir.Type:
    """A tensor of a quantized type, as a tensor of its integers."""
    return type.with_element(storage_type(type.element)) if ir.is_tensor(type) else type
