"""Masks, and the op that applies one to another op."""

from __future__ import annotations

from typing import Self

from tilery.dialects.vector.common import MASK, NONZERO_RANK_MASK, Maskable, extents
from tilery.ir import (
    INDEX,
    Attr,
    Block,
    Body,
    Op,
    Operand,
    Operands,
    Operation,
    OptionalOperand,
    Result,
    Results,
    Trait,
    Value,
    plural,
    types_of,
)
from tilery.syntax import Parser, Printer, kinds
from tilery.syntax.formats import syntax_of


def _check_size_count(op: Op, count: int) -> None:
    expected = max(op.result.type.rank, 1)
    if count != expected:
        raise op.error(f"needs {plural(expected, 'size')} for {op.result.type}, but has {count}")


class CreateMask(Op, name="vector.create_mask"):
    """A mask that is true where every index is below the size given for its dimension."""

    sizes = Operands(INDEX)
    result = Result(MASK)
    traits = Trait.PURE
    format = "$sizes attr-dict `:` type($result)"

    def verify(self) -> None:
        _check_size_count(self, len(self.sizes))


class ConstantMask(Op, name="vector.constant_mask"):
    """`create_mask` with sizes that are known now. A scalable dimension is all true or all false."""

    mask_dim_sizes = Attr(kinds.I64_ARRAY)
    result = Result(MASK)
    traits = Trait.PURE
    format = "$mask_dim_sizes attr-dict `:` type($result)"

    def verify(self) -> None:
        sizes = self.mask_dim_sizes
        _check_size_count(self, len(sizes))
        for i, (size, (limit, scalable)) in enumerate(zip(sizes, extents(self.result.type) or [(1, False)])):
            if not 0 <= size <= limit:
                raise self.error(f"has the size {size} for dimension {i}, which allows 0 to {limit}")
            if scalable and size not in (0, limit):
                raise self.error(f"must set all of the scalable dimension {i} or none of it")
        if any(sizes) and not all(sizes):
            raise self.error("needs every size to be 0 if one is")


class Yield(Op, name="vector.yield"):
    """Ends the region of a `vector.mask`."""

    values = Operands()
    traits = Trait.PURE | Trait.TERMINATOR
    format = "attr-dict ($values^ `:` type($values))?"


class Mask(Op, name="vector.mask"):
    """Runs one op on the lanes where the mask is true. `passthru` gives the result's other lanes."""

    mask = Operand(NONZERO_RANK_MASK)
    passthru = OptionalOperand()
    outputs = Results()
    body = Body(terminator="vector.yield")
    traits = Trait.RECURSIVE_EFFECTS | Trait.SPECULATABLE

    @classmethod
    def around(cls, op: Operation, mask: Value) -> Self:
        """A new op that holds `op`, which is in no block."""
        block = Block()
        block.insert(op)
        block.insert(Yield(op.results))
        return cls(mask, None, block, outputs=types_of(op.results))

    @property
    def masked_op(self) -> Maskable | None:
        """None if the region only yields."""
        first = self.body.block.first
        return first if isinstance(first, Maskable) else None

    @classmethod
    def parse(cls, p: Parser) -> Self:
        mask = p.operand()
        passthru = p.operand() if p.accept(",") else None
        region = p.region()
        block = region.blocks[-1] if region.blocks else region.append(Block())
        if not isinstance(block.last, Yield):
            yielded = block.last.results if block.last and block.first is block.last else ()
            block.insert(Yield(yielded)).loc = p.location(p.op_start)
        attrs = p.attr_dict()
        p.expect(":")
        p.check_types([mask], p.type())
        types = p.arrow_types()
        if passthru is not None:
            if not types:
                raise p.error("'vector.mask' op needs a result if it has a passthru", p.op_start)
            p.check_types([passthru], types[0])
        return cls(mask, passthru, region, outputs=types, attrs=attrs)

    def print(self, out: Printer) -> None:
        first = self.body.block.first
        assert isinstance(first, Op)
        out.write(f" {out.values(self.operands)} {{ {first.name}")
        op_class: type = type(first)
        syntax_of(op_class).print(first, out)
        out.write(f" }}{out.attr_dict(self.attrs)} : {out.show(self.mask.type)}")
        if self.results:
            out.write(f" -> {out.result_types(types_of(self.results))}")

    def verify(self) -> None:
        block = self.body.block
        if block.args:
            raise self.error("takes no arguments in its region")
        held, yielded = block.without_terminator(), block.terminator.operands
        if len(held) > 1:
            raise self.error(f"masks one op, but holds {len(held)}")
        if len(yielded) != len(self.results):
            raise self.error(f"has {plural(len(self.results), 'result')}, but yields {len(yielded)}")
        if not held:
            return
        op = self.masked_op
        if op is None:
            raise self.error(f"can't mask '{held[0].name}'")
        if yielded != op.results or types_of(op.results) != types_of(self.results):
            raise self.error(f"must give just the results of its '{op.name}'")
        op.verify()
        if self.mask.type is not op.mask_type:
            raise self.error(f"needs a mask of type {op.mask_type} for its op, but has {self.mask.type}")
        if self.passthru is not None:
            if not op.takes_passthru:
                raise self.error(f"takes no passthru for '{op.name}'")
            if self.passthru.type is not op.result.type:
                raise self.error(f"needs a passthru of type {op.result.type}, but has {self.passthru.type}")

    def nonsense(self) -> str | None:
        yielded = types_of(self.body.block.terminator.operands)
        if yielded != types_of(self.results):
            return "it yields other types than those of its results"
        if self.passthru is None or self.masked_op is not None:
            return None
        fits = yielded == (self.passthru.type,) and extents(self.passthru.type) == extents(self.mask.type)
        return None if fits else "its passthru, what it yields and its mask differ in shape"
