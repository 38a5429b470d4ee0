"""The bufferization dialect: the ops that stand between tensors and memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from tilery import ir
from tilery.dialects import tensor
from tilery.dialects.interfaces import ReifiesSizes, SizeOf
from tilery.dialects.shaped import check_dynamic_sizes, check_same_element
from tilery.ir import (
    I1,
    INDEX,
    Attr,
    Effect,
    Index,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    OptionalOperand,
    OptionalResult,
    Result,
    Results,
    Trait,
    Type,
    Value,
    plural,
)
from tilery.ir.constraints import MEMREF, RANKED_TENSOR, TENSOR
from tilery.rewrite import Rewriter
from tilery.syntax import Parser, Printer, kinds


def _check_counterparts(op: Op, tensor_type: Type, buffer: Type) -> None:
    check_same_element(op, tensor_type, buffer)
    if tensor_type.shape != buffer.shape or tensor_type.has_rank != buffer.has_rank:
        raise op.error(f"needs a tensor and a memref of one shape, but has {tensor_type} and {buffer}")


class AllocTensor(ReifiesSizes, name="bufferization.alloc_tensor"):
    """A tensor that gets a buffer of its own. Its elements are undefined, or those of `copy`."""

    dynamic_sizes = Operands(INDEX)
    copy = OptionalOperand(like="result")
    size_hint = OptionalOperand(INDEX)
    memory_space = OptionalAttr(kinds.ANY)
    result = Result(RANKED_TENSOR, infer=lambda op: op.copy.type, effect=Effect.ALLOCATE)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        sizes, copy, hint = p.delimited("()", p.operand), None, None
        if p.accept("copy"):
            p.expect("(")
            copy = p.operand()
            p.expect(")")
        if p.accept("size_hint"):
            p.expect("=")
            hint = p.operand()
        attrs = p.attr_dict()
        p.expect(":")
        return cls(sizes, copy, hint, result=p.type(), attrs=attrs)

    def print(self, out: Printer) -> None:
        out.write(f"({out.values(self.dynamic_sizes)})")
        out.write(f" copy({out.value(self.copy)})" if self.copy else "")
        out.write(f" size_hint={out.value(self.size_hint)}" if self.size_hint else "")
        out.write(f"{out.attr_dict(self.attrs, ['operandSegmentSizes'])} : {out.show(self.result.type)}")

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        if self.copy:
            return size_of(self.copy, dim)
        return ir.join_mixed(self.dynamic_sizes, self.result.type.shape)[dim]

    def verify(self) -> None:
        if self.copy is None:
            check_dynamic_sizes(self, self.dynamic_sizes)
        elif self.dynamic_sizes:
            raise self.error("takes its sizes from the tensor that it copies, so it can list none")


class DeallocTensor(Op, name="bufferization.dealloc_tensor"):
    """Says that the buffer of a tensor is no longer needed."""

    tensor = Operand(TENSOR)
    format = "$tensor attr-dict `:` type($tensor)"


class MaterializeInDestination(tensor.Updating, name="bufferization.materialize_in_destination"):
    """Puts the elements of a tensor in the buffer of another tensor, or in a memref."""

    source = Operand(TENSOR)
    dest = Operand(TENSOR | MEMREF)
    restrict = Attr(kinds.UNIT, False)
    writable = Attr(kinds.UNIT, False)
    result = OptionalResult(TENSOR, infer=lambda op: [op.dest.type] if ir.is_tensor(op.dest.type) else [])  # type: ignore[assignment]
    format = (
        "$source `in` (`restrict` $restrict^)? (`writable` $writable^)? $dest "
        "attr-dict `:` functional-type(operands, results)"
    )

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return () if self.results else [(Effect.WRITE, self.dest)]

    def verify(self) -> None:
        source, dest = self.source.type, self.dest.type
        check_same_element(self, source, dest)
        if ir.types_of(self.results) != ((dest,) if ir.is_tensor(dest) else ()):
            raise self.error("needs a result like its destination for a tensor, and none for a memref")
        if self.writable != ir.is_memref(dest) or (self.restrict and not self.writable):
            raise self.error("needs 'writable' with a memref, and neither that nor 'restrict' with a tensor")
        if source.has_rank != dest.has_rank or not tensor.may_have_one_shape(source, dest):
            raise self.error(f"needs a source and a destination of one shape, but has {source} and {dest}")


class ToTensor(Op, name="bufferization.to_tensor"):
    """The elements that a memref holds now, as a tensor."""

    buffer = Operand(MEMREF, effect=Effect.READ)
    restrict = Attr(kinds.UNIT, False)
    writable = Attr(kinds.UNIT, False)
    result = Result(TENSOR)
    format = (
        "$buffer (`restrict` $restrict^)? (`writable` $writable^)? "
        "attr-dict `:` type($buffer) `to` type($result)"
    )

    def verify(self) -> None:
        _check_counterparts(self, self.result.type, self.buffer.type)


class ToBuffer(Op, name="bufferization.to_buffer"):
    """A memref that holds the elements of a tensor."""

    tensor = Operand(TENSOR)
    read_only = Attr(kinds.UNIT, False)
    result = Result(MEMREF)
    traits = Trait.SPECULATABLE
    format = "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($result)"

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        """A memref that may be written to is a new one each time, so two can't be merged."""
        return () if self.read_only else [(Effect.ALLOCATE, self.result)]

    def verify(self) -> None:
        _check_counterparts(self, self.tensor.type, self.result.type)


class Clone(Op, name="bufferization.clone"):
    """A new buffer with the elements of a memref."""

    input = Operand(MEMREF, effect=Effect.READ)
    result = Result(MEMREF, infer=lambda op: op.input.type, effect=(Effect.ALLOCATE, Effect.WRITE))
    format = "$input attr-dict `:` type($input) `to` type($result)"


class Dealloc(Op, name="bufferization.dealloc"):
    """Frees each buffer whose condition holds and that isn't retained; says which retained ones were due."""

    memrefs = Operands(MEMREF)
    conditions = Operands(I1)
    retained = Operands(MEMREF)
    updated_conditions = Results(type=lambda op: [I1] * len(op.retained))
    format = (
        "(` ` `(` $memrefs^ `:` type($memrefs) `)` `if` ` ` `(` $conditions `)`)? "
        "(`retain` ` ` `(` $retained^ `:` type($retained) `)`)? attr-dict"
    )

    def verify(self) -> None:
        if len(self.memrefs) != len(self.conditions):
            raise self.error(
                f"has {plural(len(self.memrefs), 'memref')}, but {plural(len(self.conditions), 'condition')}"
            )
