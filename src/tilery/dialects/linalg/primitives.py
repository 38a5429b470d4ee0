"""The structured ops that do one thing at any rank: map, reduce, transpose and broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from tilery import ir
from tilery.affine import AffineMap, invert_permutation, is_permutation
from tilery.dialects.linalg.operand_lists import operand_lists_text, parse_operand_lists
from tilery.dialects.linalg.structured import StructuredOp, Yield, element_of, tensor_types
from tilery.ir import Attr, Block, Body, Operands, Operation, Region, Results, Value, constraints
from tilery.syntax import Parser, Printer, assemble, kinds


class Primitive(StructuredOp):
    """`Transpose([input], [init], permutation)` builds one; `Map` and `Reduce` need `body=` too."""

    values = Operands(constraints.TENSOR | constraints.MEMREF)
    outputs = Results(constraints.TENSOR, infer=lambda op: tensor_types(op.inits))
    body = Body(terminator="linalg.yield")
    list_name: ClassVar[str] = ""  # of the attribute that follows the operands
    result_hint: ClassVar[str]

    def __init__(
        self, inputs: Sequence[Value], inits: Sequence[Value], positions: Sequence[int] = (), **named: Any
    ) -> None:
        if self.list_name:
            named.setdefault(self.list_name, positions)
        if "body" not in named:
            named["body"] = _forwarding_body([*inputs, *inits])
        super().__init__(values=[*inputs, *inits], **named)

    @property
    def _num_inputs(self) -> int:
        return len(self.operands) - 1

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.operands[: self._num_inputs]

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.operands[self._num_inputs :]

    def result_name(self, result: Value) -> str | None:
        return self.result_hint if len(self.results) == 1 else None

    def _expect_shape(self, value: Value, shape: Sequence[int]) -> None:
        if value.type.shape != tuple(shape):
            raise self.error(f"needs {value.type.with_shape(shape)} where it has {value.type}")

    def _other_dims(self, dimensions: Sequence[int], rank: int) -> list[int]:
        if not all(0 <= d < rank for d in dimensions) or len(set(dimensions)) != len(dimensions):
            raise self.error(f"needs distinct dimensions below {rank}, but has {list(dimensions)}")
        return [d for d in range(rank) if d not in dimensions]

    @classmethod
    def _parse_operands(cls, p: Parser) -> tuple[dict[str, Any], dict[str, ir.Attribute]]:
        attrs: dict[str, ir.Attribute] = {}
        inputs, inits = parse_operand_lists(p, attrs)
        if len(inits) != (len(inputs) if cls is Reduce else 1) or not inits:
            wanted = "an output for each input" if cls is Reduce else "one output"
            raise p.error(f"'{cls.name}' op needs {wanted}", p.op_start)
        if cls.list_name:
            p.expect(cls.list_name, "=")
            attrs[cls.list_name] = kinds.I64_ARRAY.parse(p)
        return {"values": inputs + inits}, attrs | p.attr_dict()

    def _operands_text(self, out: Printer) -> str:
        positions = f" {self.list_name} = {list(getattr(self, self.list_name))}" if self.list_name else ""
        return operand_lists_text(out, self.inputs, self.inits) + positions + out.attr_dict(self.extra_attrs)


def _forwarding_body(operands: Sequence[Value]) -> Block:
    block = Block(map(element_of, operands))
    block.insert(Yield(block.args[:1]))
    return block


class Rearrangement(Primitive):
    """Moves elements without changing them."""

    @property
    def input(self) -> Value:
        return self.operands[0]

    @property
    def init(self) -> Value:
        return self.operands[1]

    def verify_structure(self) -> None:
        if len(self.operands) != 2:
            raise self.error("takes one input and one output")

    @classmethod
    def parse(cls, p: Parser) -> Self:
        fields, attrs = cls._parse_operands(p)
        op: Self = assemble(p, cls, fields | {"body": _forwarding_body(fields["values"])}, attrs)
        op.body.block.terminator.loc = p.location(p.op_start)
        return op

    def print(self, out: Printer) -> None:
        out.write(self._operands_text(out))


class Transpose(Rearrangement, name="linalg.transpose"):
    """Permutes dimensions: dimension i of the result is dimension `permutation[i]` of the input."""

    permutation = Attr(kinds.I64_ARRAY)
    list_name, result_hint = "permutation", "transposed"

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        rank = self.init.type.rank
        return AffineMap.projection(rank, invert_permutation(self.permutation)), AffineMap.identity(rank)

    def verify_structure(self) -> None:
        super().verify_structure()
        shape = self.input.type.shape
        if not is_permutation(self.permutation, len(shape)):
            raise self.error(
                f"needs a permutation of {len(shape)} dimensions, but has {list(self.permutation)}"
            )
        self._expect_shape(self.init, [shape[d] for d in self.permutation])


class Broadcast(Rearrangement, name="linalg.broadcast"):
    """Repeats the input along the new `dimensions`."""

    dimensions = Attr(kinds.I64_ARRAY)
    list_name, result_hint = "dimensions", "broadcasted"

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        rank = self.init.type.rank
        return AffineMap.projection(rank, self._other_dims(self.dimensions, rank)), AffineMap.identity(rank)

    def verify_structure(self) -> None:
        super().verify_structure()
        self._expect_shape(self.input, self.indexing_maps[0].evaluate(self.init.type.shape))


class WithFunction(Primitive):
    """Its body is written out, or given by the name of its only op."""

    @staticmethod
    def _short_form_operands(arguments: Sequence[Value]) -> tuple[Value, ...]:
        raise NotImplementedError

    def argument_name(self, argument: Value) -> str:
        return "in" if argument.index < self._num_inputs else "init"

    @classmethod
    def parse(cls, p: Parser) -> Self:
        short = None
        if p.accept("{"):
            short = (p.start, p.name(), p.attr_dict())
            p.expect("}")
        fields, attrs = cls._parse_operands(p)
        if short is None:
            body = p.region(p.delimited("()", lambda: p.argument(typed=True)))
        else:
            body = cls._short_body(p, fields["values"], *short)
        op: Self = assemble(p, cls, fields | {"body": body}, attrs)
        return op

    @classmethod
    def _short_body(
        cls, p: Parser, operands: Sequence[Value], start: int, name: str, attrs: dict[str, ir.Attribute]
    ) -> Region:
        op_class = ir.lookup_op(name)
        if op_class is None and not p.allow_unregistered:
            raise p.error(f"unknown op '{name}'", start)
        block, location = Block(map(element_of, operands)), p.location(start)
        arguments, types = cls._short_form_operands(block.args), [block.args[-1].type]
        function = block.insert((op_class or ir.UnregisteredOp).create(arguments, types, attrs, loc=location))
        function.name = name
        block.insert(Yield.create(function.results, loc=location))
        return Region(block)

    def _sole_function(self) -> Operation | None:
        block = self.body.block
        function = block.first
        if function is None or function.next is not block.last or function.regions or block.terminator.attrs:
            return None
        is_short = (
            function.operands == self._short_form_operands(block.args) and function.results == self.yielded
        )
        return function if is_short and function.operands and len(self.inits) == 1 else None

    def print(self, out: Printer) -> None:
        function = self._sole_function()
        if function is not None:
            out.write(f" {{ {function.name}{out.attr_dict(function.attrs)} }}{self._operands_text(out)}")
            return
        out.write(f"{self._operands_text(out)} ({', '.join(map(out.argument, self.body.block.args))}) ")
        out.region(self.body, arguments=False)


class Map(WithFunction, name="linalg.map"):
    """Applies its body to corresponding elements of inputs of one shape."""

    result_hint = "mapped"

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(self.operands[-1].type.rank),) * len(self.operands)

    @staticmethod
    def _short_form_operands(arguments: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(arguments[:-1])

    def verify_structure(self) -> None:
        if not self.operands:
            raise self.error("needs an output")
        for value in self.inputs:
            self._expect_shape(value, self.operands[-1].type.shape)


class Reduce(WithFunction, name="linalg.reduce"):
    """Combines the elements along `dimensions` into the inits, with its body."""

    dimensions = Attr(kinds.I64_ARRAY.where("in increasing order", lambda d: list(d) == sorted(set(d))))
    list_name, result_hint = "dimensions", "reduced"

    @property
    def _num_inputs(self) -> int:
        return len(self.operands) // 2

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        rank, count = self.operands[0].type.rank, self._num_inputs
        kept = AffineMap.projection(rank, self._other_dims(self.dimensions, rank))
        return (AffineMap.identity(rank),) * count + (kept,) * count

    @staticmethod
    def _short_form_operands(arguments: Sequence[Value]) -> tuple[Value, ...]:
        return (arguments[-1], *arguments[:-1])

    def verify_structure(self) -> None:
        if not self.operands or len(self.operands) % 2:
            raise self.error("needs an output for each input")
        for value, indexing in zip(self.operands, self.indexing_maps):
            self._expect_shape(value, indexing.evaluate(self.operands[0].type.shape))
