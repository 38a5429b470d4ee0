"""The former syntax of payload ops. Each form reads what follows the name, and may insert ops before."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tilery import ir
from tilery.affine import AffineMap
from tilery.dialects import arith, bufferization, linalg, memref, shape, tensor, vector
from tilery.dialects.linalg.operand_lists import parse_operand_lists
from tilery.ir import DYNAMIC, Body, Index, Op, Operand, Operation, Type, Value
from tilery.rewrite import Rewriter
from tilery.syntax import Parser, assemble, kinds, parse_mixed_list

Form = Callable[[Parser, Rewriter], Operation]


def _typed(p: Parser, value: Value) -> dict[str, ir.Attribute]:
    """`{attributes} : type`, where the type is the value's."""
    attrs = p.attr_dict()
    p.check_types([value], p.colon_type())
    return attrs


def _dim(p: Parser, rw: Rewriter) -> Operation:
    """Of a tensor or a memref, by a value or a literal."""
    source = p.operand()
    p.expect(",")
    index = p.index()
    attrs = _typed(p, source)
    op_class = tensor.Dim if ir.is_tensor(source.type) else memref.Dim
    return op_class.create([source, arith.as_value(rw, index)], [ir.INDEX], attrs)


def _rank(p: Parser, rw: Rewriter) -> Operation:
    source = p.operand()
    attrs = _typed(p, source)
    return (tensor.Rank if ir.is_tensor(source.type) else memref.Rank).create([source], [ir.INDEX], attrs)


def _splat(p: Parser, rw: Rewriter) -> Operation:
    source, attrs = p.operand(), p.attr_dict()
    type = p.colon_type()
    p.check_types([source], type.element)
    return (tensor.Splat if ir.is_tensor(type) else vector.Broadcast).create([source], [type], attrs)


def _init_tensor(p: Parser, rw: Rewriter) -> Operation:
    start, (dynamic, static), attrs = p.start, ir.split_mixed(parse_mixed_list(p)), p.attr_dict()
    type = p.colon_type()
    if type.shape != static:
        raise p.error(f"these sizes don't give {type}", start)
    return tensor.Empty.create(dynamic, [type], attrs)


def _tensor_like(buffer: Type) -> Type:
    if buffer.has_rank:
        return ir.TensorType(buffer.shape, buffer.element)
    return ir.UnrankedTensorType(buffer.element)


def _to_tensor(p: Parser, rw: Rewriter) -> Operation:
    buffer = p.operand()
    attrs: dict[str, ir.Attribute] = {word: ir.UNIT for word in ("restrict", "writable") if p.accept(word)}
    attrs |= _typed(p, buffer)
    return bufferization.ToTensor.create([buffer], [_tensor_like(buffer.type)], attrs)


def _to_buffer(p: Parser, rw: Rewriter) -> Operation:
    source = p.operand()
    attrs = ({"read_only": ir.UNIT} if p.accept("read_only") else {}) | p.attr_dict()
    type = p.colon_type()
    p.check_types([source], _tensor_like(type))
    return bufferization.ToBuffer.create([source], [type], attrs)


def _expand_shape(p: Parser, rw: Rewriter) -> Operation:
    """Without `output_shape`, each group could have one dynamic size."""
    op_class, source, start, reassociation = p.op_class, p.operand(), p.start, p.attribute()
    attrs = _typed(p, source)
    p.expect("into")
    type, kind = p.type(), kinds.array_of(kinds.array_of(kinds.I64))
    if not kind.accepts(reassociation):
        raise p.error("expected groups of dimensions, such as [[0, 1], [2]]", start)
    sizes: list[Index] = list(type.shape)
    for i, group in enumerate(kind.decode(reassociation)):
        dynamic = [position for position in group if type.shape[position] == DYNAMIC]
        if len(dynamic) > 1:
            raise p.error("a group with several dynamic sizes needs an 'output_shape'", start)
        if dynamic:
            whole = tensor.dim(rw, source, i)
            rest = math.prod(type.shape[position] for position in group if position not in dynamic)
            sizes[dynamic[0]] = rw.folded(arith.DivUI(*arith.as_values(rw, [whole, rest])))
    values, static = ir.split_mixed(sizes)
    attrs |= {"reassociation": reassociation, "static_output_shape": ir.int_array(static)}
    return op_class.create([source, *values], [type], attrs)


def _parenthesized(p: Parser) -> tuple[list[Value], dict[str, ir.Attribute]]:
    """`(%a, %b) : type, type -> type`."""
    operands, attrs = p.delimited("()", p.operand), p.attr_dict()
    p.expect(":")
    p.check_types(operands, p.types())
    p.arrow_types()
    return operands, attrs


def _fill(p: Parser, rw: Rewriter) -> Operation:
    """The value and the destination have come in either order."""
    operands, attrs = _parenthesized(p)
    value, dest = sorted(operands, key=linalg.is_array)
    op = linalg.fill(rw, value, dest)
    op.attrs |= attrs
    return op


def _copy(p: Parser, rw: Rewriter) -> Operation:
    (source, dest), attrs = _parenthesized(p)
    if attrs.keys() & {"inputPermutation", "outputPermutation"}:
        raise p.error("a copy can no longer permute: use linalg.transpose", p.op_start)
    op = linalg.copy(rw, source, dest)
    op.attrs |= attrs
    return op


def _product(p: Parser, rw: Rewriter) -> Operation:
    """`linalg.matmul(%a, %b, %c)` and its kin, on memrefs."""
    op_class: Any = p.op_class
    (*inputs, init), attrs = _parenthesized(p)
    op: Operation = op_class(inputs, [init], attrs=attrs)
    return op


def elementwise_kind(function: ir.Attribute) -> ir.Attribute:
    """The kind that stands for a `#linalg.unary_fn` or `#linalg.binary_fn`. Anything else stays."""
    if not isinstance(function, ir.EnumAttr):
        return function
    return ir.EnumAttr("linalg.elementwise_kind", function.value)


def _elemwise(default_function: str) -> Form:
    """An input could be a scalar."""

    def form(p: Parser, rw: Rewriter) -> Operation:
        attrs: dict[str, ir.Attribute] = {}
        inputs, inits = parse_operand_lists(p, attrs)
        outputs, rank = p.arrow_types(), inits[0].type.rank
        if any(linalg.element_of(value) is not inits[0].type.element for value in inputs):
            raise p.error("linalg.elementwise no longer converts its inputs: use linalg.generic", p.op_start)
        attrs.pop("cast", None)
        kind = elementwise_kind(attrs.pop("fun")) if "fun" in attrs else default_function
        ranks = [len(linalg.shape_of(value)) for value in (*inputs, *inits)]
        if any(own != rank for own in ranks):
            maps = (AffineMap.projection(rank, range(rank if own else 0)) for own in ranks)
            attrs["indexing_maps"] = ir.ArrayAttr(tuple(map(ir.AffineMapAttr, maps)))
        return linalg.Elementwise(inputs, inits, kind=kind, outputs=outputs, attrs=attrs)

    return form


def _tensor_store(p: Parser, rw: Rewriter) -> Operation:
    source = p.operand()
    p.expect(",")
    dest = p.operand()
    attrs = _typed(p, dest)
    p.check_types([source], _tensor_like(dest.type))
    return bufferization.MaterializeInDestination(source, dest, writable=True, attrs=attrs)


def _const_shape(p: Parser, rw: Rewriter) -> Operation:
    attrs, extents = p.attr_dict(), p.delimited("[]", p.integer)
    return shape.ConstShape(shape.extents_attribute(extents), result=shape.SHAPE, attrs=attrs)


class FormerReduction(Op):
    """One of the reductions of an scf.parallel, until the upgrade gathers them in its terminator."""

    name = "scf.reduce"
    value = Operand()
    body = Body()

    def verify(self) -> None:
        raise self.error("must be directly inside an scf.parallel")


def parse_lone_reduction(p: Parser) -> Operation | None:
    """`scf.reduce(%value) : type { ... }`; None, with nothing read, if the op has today's form."""
    start = p.start
    if p.accept("(") and p.at_operand and (value := p.operand()) and p.accept(")"):
        _typed(p, value)
        return FormerReduction(value, p.region())
    p.seek(start)
    return None


def _position(p: Parser) -> dict[str, Any]:
    """`[0, 1]`, or `[%i : i32]`; the fields that hold it."""

    def item() -> Index:
        index = p.index()
        if p.accept(":"):
            p.check_types([index] if isinstance(index, Value) else [], p.type())
        return index

    dynamic, static = ir.split_mixed(p.delimited("[]", item))
    return {"dynamic_position": dynamic, "static_position": static}


def _with_index_operands(op: Op, first: int, rw: Rewriter) -> Op:
    for i, value in enumerate(op.operands[first:], first):
        if value.type is not ir.INDEX:
            op.set_operand(i, rw.value(arith.IndexCast.create([value], [ir.INDEX])))
    return op


def _vector_extract(p: Parser, rw: Rewriter) -> Operation:
    source, fields = p.operand(), _position(p)
    attrs, type = _typed(p, source), source.type
    assert isinstance(type, ir.VectorType)
    rest = slice(len(fields["static_position"]), None)
    result = ir.VectorType(type.shape[rest], type.element, type.scalable[rest]) if type.shape[rest] else None
    fields |= {"source": source, "result": result or type.element}
    return _with_index_operands(assemble(p, vector.Extract, fields, attrs), 1, rw)


def _insert_element(p: Parser, rw: Rewriter) -> Operation:
    value = p.operand()
    p.expect(",")
    dest, fields = p.operand(), _position(p)
    attrs = _typed(p, dest)
    fields |= {"value_to_store": value, "dest": dest, "result": dest.type}
    return _with_index_operands(assemble(p, vector.Insert, fields, attrs), 2, rw)


FORMS: dict[str, Form] = {
    "bufferization.to_buffer": _to_buffer,
    "bufferization.to_tensor": _to_tensor,
    "linalg.copy": _copy,
    "linalg.fill": _fill,
    "shape.const_shape": _const_shape,
    **{f"linalg.{name}": _product for name in ("batch_matmul", "dot", "matmul", "matvec")},
    "memref.expand_shape": _expand_shape,
    "tensor.expand_shape": _expand_shape,
    "vector.extract": _vector_extract,
}
"""By today's name: forms to try when today's syntax fails."""

RETIRED_FORMS: dict[str, Form] = {
    "dim": _dim,
    "linalg.init_tensor": _init_tensor,
    "linalg.elemwise_binary": _elemwise("add"),
    "linalg.elemwise_unary": _elemwise("exp"),
    "memref.tensor_store": _tensor_store,
    "rank": _rank,
    "tensor_store": _tensor_store,
    "splat": _splat,
    "vector.extractelement": _vector_extract,
    "vector.insertelement": _insert_element,
    "vector.splat": _splat,
}
"""By a former name: the only form that went with it."""
