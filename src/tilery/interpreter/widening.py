"""A copy of a program that computes in f64 where the original has shorter floats."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tilery import ir
from tilery.arrays.constants import to_array
from tilery.dialects import arith
from tilery.dialects.builtin import Module
from tilery.ir import Attribute, Type
from tilery.rewrite import Rewriter

_SHORT = (ir.F16, ir.BF16, ir.F32)
_REINTERPRETING = ("arith.bitcast", "tensor.bitcast", "vector.bitcast", "memref.view")


class Widened(NamedTuple):
    module: Module
    replaced: frozenset[Type]  # the float types that are gone
    constants: frozenset[Attribute]  # of those types; neutral elements, which steps add freely, don't count


def widened(module: Module) -> Widened | None:
    """None if there is no short float, or if the program depends on the bits of one."""
    copy, widener = module.clone(), _Widener()
    for op in copy.walk():
        if op.name in _REINTERPRETING and any(v.type.element in _SHORT for v in (*op.operands, *op.results)):
            return None
    for op in copy.walk():
        arguments = (arg for region in op.regions for block in region.blocks for arg in block.args)
        for value in (*op.results, *arguments):
            value.type = widener.type(value.type)
        op.attrs.update({name: widener.attribute(value) for name, value in op.attrs.items()})
    for op in copy.walk():
        if isinstance(op, arith.ExtF | arith.TruncF) and op.operands[0].type is op.result.type:
            Rewriter().replace(op, op.operands[0])
        elif op.name in ("math.fma", "vector.fma"):  # an exact one is slow to interpret in f64
            product = op.block.insert(arith.MulF(*op.operands[:2]), op)
            Rewriter().replace(op, arith.AddF(product.result, op.operands[2]))
    if not widener.replaced:
        return None
    return Widened(copy, frozenset(widener.replaced), frozenset(widener.constants))


class _Widener:
    def __init__(self) -> None:
        self.replaced: set[Type] = set()
        self.constants: set[Attribute] = set()

    def type(self, type: Type) -> Type:
        if isinstance(type, ir.FunctionType):
            return ir.FunctionType(tuple(map(self.type, type.inputs)), tuple(map(self.type, type.results)))
        if type.element not in _SHORT:
            return type
        self.replaced.add(type.element)
        return type.with_element(ir.F64)

    def attribute(self, attribute: Attribute) -> Attribute:
        if isinstance(attribute, ir.TypeAttr):
            return ir.TypeAttr(self.type(attribute.value))
        if not isinstance(attribute, ir.TypedAttr) or attribute.value_type.element not in _SHORT:
            return attribute
        type = self.type(attribute.value_type)
        if (scalar := ir.scalar_of(attribute)) is None:
            self.constants.add(attribute)
            return ir.DenseElements(to_array(attribute).astype(np.float64).tobytes(), type)
        if math.isfinite(scalar.value) and scalar.value not in (0, 1):
            self.constants.add(scalar)
        return ir.number(scalar.value, type)
