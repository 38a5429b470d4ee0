"""The loops and the branch of the affine dialect."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Self

from tilery import ir
from tilery.affine import AffineMap, Expr, symbol
from tilery.dialects import regions
from tilery.dialects.affine import syntax
from tilery.dialects.affine.validity import check_map_operands
from tilery.dialects.checks import check_types
from tilery.ir import INDEX, Attr, Body, Op, Operands, Results, Trait, Type, Value, constraints, plural
from tilery.syntax import Parser, Printer, kinds

_SYMBOL_ITSELF = AffineMap(0, 1, [symbol(0)])
_REDUCTIONS = "addf addi andi assign maximumf maxnumf maxs maxu minimumf minnumf mins minu mulf muli ori xori"
_GROUPS = kinds.Kind[tuple[int, ...]](
    "a tensor of i32",
    lambda a: isinstance(a, ir.DenseElements) and a.type.element is ir.I32 and a.type.num_elements < 2**16,
    lambda a: tuple(element.value for element in a.elements()),
    lambda sizes: ir.DenseElements.of(sizes, ir.TensorType((len(sizes),), ir.I32)),
)


class Yield(Op, name="affine.yield"):
    """Ends a region, and gives these values to the op that holds it."""

    values = Operands()
    traits = Trait.PURE | Trait.TERMINATOR
    parents = ("affine.for", "affine.if", "affine.parallel")
    format = "attr-dict ($values^ `:` type($values))?"


def _parse_bound(p: Parser, keyword: str) -> tuple[AffineMap, list[Value]]:
    has_keyword, start = p.accept(keyword), p.start
    if p.at_operand:
        value = p.operand()
        p.check_types([value], INDEX)
        return _SYMBOL_ITSELF, [value]
    attribute = ir.IntegerAttr(p.integer()) if p.at_integer else p.attribute()
    if isinstance(attribute, ir.IntegerAttr):
        return AffineMap(0, 0, [attribute.value]), []
    if not isinstance(attribute, ir.AffineMapAttr):
        raise p.error("expected a loop bound: an integer, a value or an affine map", start)
    if len(attribute.value.results) > 1 and not has_keyword:
        raise p.error(f"a bound with several results needs '{keyword}' before it", start)
    return attribute.value, syntax.parse_map_operands(p, attribute.value)


def _bound_text(out: Printer, keyword: str, map: AffineMap, operands: Sequence[Value]) -> str:
    if map is _SYMBOL_ITSELF:
        return out.value(operands[0])
    if len(map.results) == 1 and map.results[0].is_constant and not operands:
        return str(map.results[0])
    return (f"{keyword} " if len(map.results) != 1 else "") + syntax.applied_map_text(out, map, operands)


class For(Op, name="affine.for"):
    """A sequential loop from the greatest result of one map to the least of another, by a constant step."""

    lower_bound_operands = Operands(INDEX)
    upper_bound_operands = Operands(INDEX)
    inits = Operands()
    lower_bound_map = Attr(kinds.MAP, key="lowerBoundMap")
    upper_bound_map = Attr(kinds.MAP, key="upperBoundMap")
    step = Attr(kinds.INDEX)
    body = Body(terminator="affine.yield")
    outputs = Results(infer=lambda op: ir.types_of(op.inits))
    traits = Trait.RECURSIVE_EFFECTS

    @property
    def induction_var(self) -> Value:
        return self.body.block.args[0]

    @property
    def iter_args(self) -> list[Value]:
        return self.body.block.args[1:]

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.body.block.terminator.operands

    def is_speculatable(self) -> bool:
        bounds = (*self.lower_bound_map.results, *self.upper_bound_map.results)
        return self.step > 0 and not any(bound.may_fault for bound in bounds)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        variable = regions.parse_induction_var(p, INDEX)
        p.expect("=")
        lower, lower_operands = _parse_bound(p, "max")
        p.expect("to")
        upper, upper_operands = _parse_bound(p, "min")
        step = p.integer() if p.accept("step") else 1
        arguments, inits, types = regions.parse_carried(p, "iter_args")
        body = p.region([variable, *arguments], terminator="affine.yield")
        fields = (lower_operands, upper_operands, inits, lower, upper, step, body)
        return cls(*fields, outputs=types, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        lower = _bound_text(out, "max", self.lower_bound_map, self.lower_bound_operands)
        upper = _bound_text(out, "min", self.upper_bound_map, self.upper_bound_operands)
        out.write(f" {out.value(self.induction_var)} = {lower} to {upper}")
        out.write(f" step {self.step}" if self.step != 1 else "")
        out.write(regions.carried_text(out, "iter_args", self.iter_args, self.inits))
        regions.print_body(self, out)

    def verify(self) -> None:
        if self.step < 0:
            raise self.error(f"needs a positive step, not {self.step}")
        if not (self.lower_bound_map.results and self.upper_bound_map.results):
            raise self.error("needs at least one result in the map of each bound")
        check_map_operands(self, self.lower_bound_map, self.lower_bound_operands)
        check_map_operands(self, self.upper_bound_map, self.upper_bound_operands)
        regions.check_loop_arguments(self, [INDEX], self.inits)
        regions.check_yields(self, "affine.yield")


class If(regions.Conditional, name="affine.if"):
    """Runs one region if its operands are a point of an integer set, and the other if not."""

    condition = Attr(kinds.SET)
    set_inputs = Operands()
    then_region = Body(terminator="affine.yield")
    else_region = Body(blocks=(0, 1), terminator="affine.yield")
    outputs = Results()

    def is_speculatable(self) -> bool:
        return not any(constraint.may_fault for constraint in self.condition.map.results)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        start, condition = p.start, p.attribute()
        if not isinstance(condition, ir.IntegerSetAttr):
            raise p.error("expected an integer set", start)
        operands, types = syntax.parse_map_operands(p, condition.value.map), p.arrow_types()
        bodies = cls.parse_regions(p, "affine.yield")
        return cls(condition, operands, *bodies, outputs=types, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        operands = syntax.map_operands_text(out, self.condition.map, self.operands)
        out.write(f" {out.show(self.attrs['condition'])}{operands}")
        self.print_regions(out)

    def verify(self) -> None:
        check_map_operands(self, self.condition.map, self.operands)
        super().verify()


def _parse_groups(p: Parser, keyword: str) -> tuple[AffineMap, list[int], list[Value]]:
    def group() -> list[Expr]:
        reader.roles.clear()
        return p.delimited("()", reader.expr) if p.accept(keyword) else [reader.expr()]

    reader = syntax.InlineMap(p)
    groups = p.delimited("()", group)
    map, operands = reader.applied([expr for exprs in groups for expr in exprs])
    return map, [len(exprs) for exprs in groups], operands


def _groups_text(out: Printer, keyword: str, bounds: Sequence[AffineMap], operands: Sequence[Value]) -> str:
    texts = [syntax.inline_map_text(out, bound, operands) for bound in bounds]
    return ", ".join(t if len(bound.results) == 1 else f"{keyword}({t})" for bound, t in zip(bounds, texts))


def _split(map: AffineMap, groups: Sequence[int]) -> list[AffineMap]:
    return [map.with_results(map.results[end - size : end]) for size, end in zip(groups, accumulate(groups))]


def _can_reduce(kind: str, type: Type) -> bool:
    if kind == "assign" or kind.endswith("f"):
        return kind == "assign" or constraints.FLOAT.accepts(type)
    signedness = kind[-1] if kind[-1] in "su" else None
    return isinstance(type, ir.IntegerType) and signedness in (None, type.signedness)


class Parallel(Op, name="affine.parallel"):
    """A nest of loops whose iterations may run in any order, and may reduce a value from each."""

    reductions = Attr(kinds.array_of(kinds.int_enum(_REDUCTIONS)))
    lower_bounds_map = Attr(kinds.MAP, key="lowerBoundsMap")
    lower_bounds_groups = Attr(_GROUPS, key="lowerBoundsGroups")
    upper_bounds_map = Attr(kinds.MAP, key="upperBoundsMap")
    upper_bounds_groups = Attr(_GROUPS, key="upperBoundsGroups")
    steps = Attr(kinds.array_of(kinds.I64))
    map_operands = Operands(INDEX)
    body = Body(terminator="affine.yield")
    outputs = Results()
    traits = Trait.RECURSIVE_EFFECTS

    @property
    def induction_vars(self) -> list[Value]:
        return self.body.block.args

    @property
    def lower_bound_maps(self) -> list[AffineMap]:
        """For each dimension, the map whose greatest result is its lower bound."""
        return _split(self.lower_bounds_map, self.lower_bounds_groups)

    @property
    def upper_bound_maps(self) -> list[AffineMap]:
        """For each dimension, the map whose least result is its upper bound."""
        return _split(self.upper_bounds_map, self.upper_bounds_groups)

    @property
    def lower_bound_operands(self) -> tuple[Value, ...]:
        return self.operands[: self.lower_bounds_map.num_inputs]

    @property
    def upper_bound_operands(self) -> tuple[Value, ...]:
        return self.operands[self.lower_bounds_map.num_inputs :]

    @classmethod
    def parse(cls, p: Parser) -> Self:
        def reduction() -> str:
            if p.token.strip('"') not in _REDUCTIONS.split():
                raise p.expected(f"one of {', '.join(_REDUCTIONS.split())}, in quotes")
            return p.string()

        variables = p.delimited("()", lambda: regions.parse_induction_var(p, INDEX))
        p.expect("=")
        *lower, lower_operands = _parse_groups(p, "max")
        p.expect("to")
        *upper, upper_operands = _parse_groups(p, "min")
        steps = p.delimited("()", p.integer) if p.accept("step") else [1] * len(variables)
        reductions = p.delimited("()", reduction) if p.accept("reduce") else []
        types, body = p.arrow_types(), p.region(variables, terminator="affine.yield")
        operands = lower_operands + upper_operands
        return cls(reductions, *lower, *upper, steps, operands, body, outputs=types, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        lower = _groups_text(out, "max", self.lower_bound_maps, self.lower_bound_operands)
        upper = _groups_text(out, "min", self.upper_bound_maps, self.upper_bound_operands)
        out.write(f" ({out.values(self.induction_vars)}) = ({lower}) to ({upper})")
        if any(step != 1 for step in self.steps):
            out.write(f" step ({', '.join(map(str, self.steps))})")
        if self.results:
            reductions = ", ".join(f'"{kind}"' for kind in self.reductions)
            out.write(f" reduce ({reductions}) -> ({out.types(self.results)})")
        regions.print_body(self, out)

    def verify(self) -> None:
        check_types(
            self, "block argument", self.induction_vars, [INDEX] * len(self.steps), "its list of steps"
        )
        for noun, bounds, groups, operands in (
            ("lower bound", self.lower_bounds_map, self.lower_bounds_groups, self.lower_bound_operands),
            ("upper bound", self.upper_bounds_map, self.upper_bounds_groups, self.upper_bound_operands),
        ):
            if len(groups) != len(self.steps):
                raise self.error(
                    f"has {plural(len(groups), noun)} for {plural(len(self.steps), 'dimension')}"
                )
            if sum(groups) != len(bounds.results) or any(size < 1 for size in groups):
                raise self.error(f"must share the results of a map out so that each {noun} has at least one")
            check_map_operands(self, bounds, operands)
        if len(self.reductions) != len(self.results):
            raise self.error(
                f"has {plural(len(self.results), 'result')}, but {len(self.reductions)} reductions"
            )
        for kind, result in zip(self.reductions, self.results):
            if not _can_reduce(kind, result.type):
                raise self.error(f"can't reduce {result.type} with '{kind}'")
        regions.check_yields(self, "affine.yield")
