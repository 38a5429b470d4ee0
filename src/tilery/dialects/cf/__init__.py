"""The cf dialect: branches between blocks, and assertions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Self

from tilery import ir
from tilery.dialects.checks import check_types
from tilery.ir import (
    I1,
    Attr,
    Block,
    Effect,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    Successor,
    Successors,
    Trait,
    Type,
    Value,
    constraints,
    plural,
)
from tilery.syntax import Parser, Printer, assemble, directive, kinds


class Assert(Op, name="cf.assert"):
    """Stops the program with a message unless the condition holds."""

    arg = Operand(I1)
    msg = Attr(kinds.STRING)
    format = "$arg `,` $msg attr-dict"

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return [(Effect.WRITE, None)]


class Edge(NamedTuple):
    """A place that a branch may go, and the values that it passes there."""

    block: Block
    values: tuple[Value, ...]


def _parse_edge(p: Parser) -> Edge:
    block, values = p.successor(), []
    if p.accept("("):
        values = p.typed_operands()
        p.expect(")")
    return Edge(block, tuple(values))


def _print_edge(out: Printer, op: Op, block: Block, values: Sequence[Value]) -> None:
    out.write(out.successor(block) + (f"({out.typed_values(values)})" if values else ""))


directive("Edge", _parse_edge, _print_edge)


class BranchLike(Op):
    """A terminator that goes on to one of its `edges`."""

    traits = Trait.PURE | Trait.TERMINATOR

    @property
    def edges(self) -> list[Edge]:
        """One for each successor, in their order."""
        raise NotImplementedError

    def with_edges(self, edges: Sequence[Edge]) -> Self:
        """A new op that chooses in the same way among other edges."""
        raise NotImplementedError

    def verify(self) -> None:
        for i, (block, values) in enumerate(self.edges):
            check_types(self, "forwarded value", values, ir.types_of(block.args), f"successor #{i}")


class Branch(BranchLike, name="cf.br"):
    """Goes to a block."""

    dest = Successor()
    dest_operands = Operands()
    format = "custom<Edge>($dest, $dest_operands) attr-dict"

    @property
    def edges(self) -> list[Edge]:
        return [Edge(self.dest, self.dest_operands)]

    def with_edges(self, edges: Sequence[Edge]) -> Self:
        return self.copy_with(dest=edges[0].block, dest_operands=edges[0].values)


class CondBranch(BranchLike, name="cf.cond_br"):
    """Goes to one of two blocks."""

    condition = Operand(I1)
    true_dest = Successor()
    true_dest_operands = Operands()
    false_dest = Successor()
    false_dest_operands = Operands()
    branch_weights = OptionalAttr(kinds.I32_ARRAY)
    format = """$condition (`weights` `(` $branch_weights^ `)`)? `,`
        custom<Edge>($true_dest, $true_dest_operands) `,`
        custom<Edge>($false_dest, $false_dest_operands) attr-dict"""

    @property
    def edges(self) -> list[Edge]:
        return [
            Edge(self.true_dest, self.true_dest_operands),
            Edge(self.false_dest, self.false_dest_operands),
        ]

    def with_edges(self, edges: Sequence[Edge]) -> Self:
        return type(self)(self.condition, *edges[0], *edges[1], attrs=self.attrs)

    def verify(self) -> None:
        super().verify()
        if self.branch_weights and len(self.branch_weights) != 2:
            raise self.error(f"has two successors, but {plural(len(self.branch_weights), 'weight')}")
        if self.branch_weights and not any(self.branch_weights):
            raise self.error("needs a weight that is not zero")


_CASE_VALUES = kinds.instance_of("dense integers", ir.DenseElements).where(
    "dense integers", lambda a: isinstance(a.type.element, ir.IntegerType | ir.IndexType)
)


class Switch(BranchLike, name="cf.switch"):
    """Goes to the block of the first case that equals the flag, or else to the default one."""

    flag = Operand(constraints.INTEGER)
    default_destination = Successor()
    default_operands = Operands()
    case_destinations = Successors()
    case_operands = Operands()
    case_values = OptionalAttr(_CASE_VALUES)
    case_operand_segments = Attr(kinds.I32_ARRAY)

    @classmethod
    def of(cls, flag: Value, default: Edge, cases: Sequence[tuple[int, Edge]]) -> Self:
        return cls(**_switch_fields(flag, flag.type, default, cases))

    @property
    def cases(self) -> list[tuple[int, Edge]]:
        """Each case's value, as `IntegerAttr.value` has it, and its edge."""
        values = self.case_values.elements() if self.case_values else ()
        return [(int(value.value), edge) for value, edge in zip(values, self.edges[1:])]

    @property
    def edges(self) -> list[Edge]:
        values, ends = self.case_operands, list(accumulate(self.case_operand_segments, initial=0))
        cases = (Edge(block, values[a:b]) for block, a, b in zip(self.case_destinations, ends, ends[1:]))
        return [Edge(self.default_destination, self.default_operands), *cases]

    def with_edges(self, edges: Sequence[Edge]) -> Self:
        return self.of(self.flag, edges[0], [(case[0], edge) for case, edge in zip(self.cases, edges[1:])])

    def verify(self) -> None:
        count, segments = len(self.case_destinations), self.case_operand_segments
        values = self.case_values.type.num_elements if self.case_values else 0
        if values != count:
            raise self.error(f"has {plural(values, 'case value')}, but {plural(count, 'case destination')}")
        if self.case_values and self.case_values.type.element is not self.flag.type:
            element = self.case_values.type.element
            raise self.error(f"has a flag of type {self.flag.type}, but case values of type {element}")
        if len(segments) != count or min(segments, default=0) < 0 or sum(segments) != len(self.case_operands):
            raise self.error("needs 'case_operand_segments' to share the case operands among the cases")
        super().verify()

    @classmethod
    def parse(cls, p: Parser) -> Self:
        flag = p.operand()
        p.expect(":")
        start, type = p.start, p.type()
        if not isinstance(type, ir.IntegerType):
            raise p.error(f"a switch needs an integer flag, not {type}", start)
        p.check_types([flag], type)
        p.expect(",", "[", "default", ":")
        default, cases = _parse_edge(p), []
        while p.accept(","):
            value = p.integer()
            p.expect(":")
            cases.append((value, _parse_edge(p)))
        p.expect("]")
        switch: Self = assemble(p, cls, _switch_fields(flag, type, default, cases), p.attr_dict())
        return switch

    def print(self, out: Printer) -> None:
        out.write(f" {out.typed_values([self.flag])}, [")
        bits = min(self.flag.type.bits, 64)
        labels = [
            "default",
            *(ir.wrap_signed(value, 64) if bits == 64 else value % 2**bits for value, _ in self.cases),
        ]
        for i, (label, edge) in enumerate(zip(labels, self.edges)):
            out.write("," if i else "")
            out.newline()
            out.write(f"  {label}: ")
            _print_edge(out, self, *edge)
        out.newline()
        out.write("]" + out.attr_dict(self.extra_attrs))


def _switch_fields(
    flag: Value, type: Type, default: Edge, cases: Sequence[tuple[int, Edge]]
) -> dict[str, Any]:
    values = [value for value, _ in cases]
    return {
        "flag": flag,
        "default_destination": default.block,
        "default_operands": default.values,
        "case_destinations": [edge.block for _, edge in cases],
        "case_operands": [value for _, edge in cases for value in edge.values],
        "case_values": ir.DenseElements.of(values, ir.VectorType((len(cases),), type)) if cases else None,
        "case_operand_segments": [len(edge.values) for _, edge in cases],
    }
