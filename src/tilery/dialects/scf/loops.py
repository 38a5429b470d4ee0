"""The loops that count: for, forall and parallel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from tilery.dialects import arith, regions
from tilery.dialects.checks import check_types
from tilery.dialects.interfaces import DestinationStyle
from tilery.dialects.scf.branches import Yield
from tilery.ir import (
    DYNAMIC,
    INDEX,
    Attr,
    Block,
    Bodies,
    Body,
    Index,
    IntegerAttr,
    Op,
    OpaqueAttr,
    Operand,
    Operands,
    OptionalAttr,
    Results,
    Trait,
    Value,
    as_static,
    constant_int,
    constraints,
    join_mixed,
    plural,
    split_mixed,
    types_of,
)
from tilery.rewrite import Rewriter
from tilery.syntax import Parser, Printer, kinds, mixed_list_text, parse_mixed_list


class Loop(Op):
    """In each dimension, counts by a positive step from a lower bound to just short of an upper one."""

    traits = Trait.RECURSIVE_EFFECTS

    if TYPE_CHECKING:
        inits: Any

        @property
        def lower_bounds(self) -> list[Index]: ...
        @property
        def upper_bounds(self) -> list[Index]: ...
        @property
        def steps(self) -> list[Index]: ...

    @property
    def rank(self) -> int:
        return len(self.steps)

    @property
    def induction_vars(self) -> list[Value]:
        return self.regions[0].block.args[: self.rank]

    @property
    def iter_args(self) -> list[Value]:
        return self.regions[0].block.args[self.rank :]

    @property
    def ranges(self) -> list[tuple[Index, Index, Index]]:
        """The lower bound, upper bound and step of each dimension."""
        return list(zip(self.lower_bounds, self.upper_bounds, self.steps))

    @property
    def static_trip_counts(self) -> list[int | None]:
        """For each dimension, how many steps it takes, if constants decide that."""
        counts: list[int | None] = []
        for bounds in self.ranges:
            lower, upper, step = map(self.constant_bound, bounds)
            if bounds[0] is bounds[1] or (lower is not None and upper is not None and upper <= lower):
                counts.append(0)
            elif lower is None or upper is None or step is None or step <= 0:
                counts.append(None)
            else:
                counts.append(-((lower - upper) // step))
        return counts

    @property
    def is_plain(self) -> bool:
        """Whether the loop counts in signed indices, which affine ops and bounds understand."""
        return True

    def constant_bound(self, index: Index) -> int | None:
        """The number that the loop takes a bound or a step to be, if it is a constant."""
        return constant_int(index)

    def is_speculatable(self) -> bool:
        return all((self.constant_bound(step) or 0) > 0 for step in self.steps)


class For(Loop, name="scf.for"):
    """A sequential loop, which carries values from each iteration to the next."""

    lower_bound = Operand(constraints.SIGNLESS | constraints.INDEX)
    upper_bound = Operand(like="lower_bound")
    step = Operand(like="lower_bound")
    inits = Operands()
    body = Body(terminator="scf.yield")
    unsigned_cmp = Attr(kinds.UNIT, False, key="unsignedCmp")
    outputs = Results(infer=lambda op: types_of(op.inits))

    @classmethod
    def build(
        cls, rewriter: Rewriter, lower: Index, upper: Index, step: Index, inits: Sequence[Value] = ()
    ) -> Self:
        """Inserts a loop that yields its iter args."""
        given = (lower, upper, step)
        type = next((bound.type for bound in given if isinstance(bound, Value)), INDEX)
        bounds = [b if isinstance(b, Value) else arith.constant(rewriter, b, type) for b in given]
        body = Block([type, *types_of(inits)])
        body.insert(Yield(body.args[1:]))
        return rewriter.insert(cls(*bounds, inits, body))

    @property
    def lower_bounds(self) -> list[Index]:
        return [self.lower_bound]

    @property
    def upper_bounds(self) -> list[Index]:
        return [self.upper_bound]

    @property
    def steps(self) -> list[Index]:
        return [self.step]

    @property
    def induction_var(self) -> Value:
        return self.body.block.args[0]

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.body.block.terminator.operands

    @property
    def is_plain(self) -> bool:
        return self.step.type is INDEX and not self.unsigned_cmp

    def constant_bound(self, index: Index) -> int | None:
        constant = index.constant if isinstance(index, Value) else IntegerAttr(index, self.step.type)
        if not isinstance(constant, IntegerAttr):
            return None
        return constant.unsigned if self.unsigned_cmp else constant.signed

    @classmethod
    def parse(cls, p: Parser) -> Self:
        unsigned, induction_var = p.accept("unsigned"), p.argument()
        bounds = []
        for keyword in ("=", "to", "step"):
            p.expect(keyword)
            bounds.append(p.operand())
        arguments, inits, types = regions.parse_carried(p, "iter_args")
        induction_var.type = p.type() if p.accept(":") else INDEX
        p.check_types(bounds, induction_var.type)
        body = p.region([induction_var, *arguments], terminator="scf.yield")
        return cls(*bounds, inits, body, unsigned, outputs=types, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        variable, lower, upper, step = map(out.value, (self.induction_var, *self.operands[:3]))
        out.write(f"{' unsigned' if self.unsigned_cmp else ''} {variable} = {lower} to {upper} step {step}")
        out.write(regions.carried_text(out, "iter_args", self.iter_args, self.inits))
        out.write("" if self.step.type is INDEX else f"  : {out.show(self.step.type)}")
        regions.print_body(self, out)

    def verify(self) -> None:
        regions.check_loop_arguments(self, [self.step.type], self.inits)
        regions.check_yields(self, "scf.yield")


class InParallel(Op, name="scf.forall.in_parallel"):
    """Ends the body of a forall, and holds the ops that write each iteration's part of the results."""

    body = Body()
    traits = Trait.PURE | Trait.TERMINATOR | Trait.NO_TERMINATOR | Trait.GRAPH_REGIONS
    parents = ("scf.forall",)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        body = p.region()
        return cls(body if body.blocks else Block(), attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        regions.print_body(self, out, terminator=True)

    def verify(self) -> None:
        loop = self.parent_op
        assert isinstance(loop, Forall)
        for op in self.body.block:
            if op.name != "tensor.parallel_insert_slice":
                raise self.error(f"can hold only tensor.parallel_insert_slice, not '{op.name}'")
            if op.operands[1] not in loop.iter_args:
                raise op.error("can insert only into a shared output of its scf.forall")


def _parse_list(p: Parser, keyword: str, count: int, *, mixed: bool) -> list[Index]:
    p.expect(keyword)
    start = p.start
    items: list[Index] = parse_mixed_list(p, "()") if mixed else [*p.delimited("()", p.operand)]
    if len(items) != count:
        raise p.error(f"this list has {plural(len(items), 'item')}, but the loop needs {count}", start)
    p.check_types([item for item in items if isinstance(item, Value)], INDEX)
    return items


def _ranges_text(loop: Loop, out: Printer) -> str:
    lists = (loop.induction_vars, loop.lower_bounds, loop.upper_bounds, loop.steps)
    return " {} = {} to {} step {}".format(*(mixed_list_text(out, items, "()") for items in lists))


def _is_device_mapping(attribute: object) -> bool:
    return isinstance(attribute, OpaqueAttr)


class Forall(Loop, DestinationStyle, name="scf.forall"):
    """Runs its iterations in any order or at once. Each writes its own slices of the shared outputs."""

    dynamic_lower_bound = Operands(INDEX)
    dynamic_upper_bound = Operands(INDEX)
    dynamic_step = Operands(INDEX)
    static_lower_bound = Attr(kinds.I64_ARRAY, key="staticLowerBound")
    static_upper_bound = Attr(kinds.I64_ARRAY, key="staticUpperBound")
    static_step = Attr(kinds.I64_ARRAY, key="staticStep")
    outputs = Operands(constraints.RANKED_TENSOR)
    mapping = OptionalAttr(
        kinds.ARRAY.where("a list of device mappings", lambda items: all(map(_is_device_mapping, items)))
    )
    body = Body(terminator="scf.forall.in_parallel")
    tensors = Results(infer=lambda op: types_of(op.outputs))

    @classmethod
    def of(
        cls, lowers: Sequence[Index], uppers: Sequence[Index], steps: Sequence[Index], **fields: object
    ) -> Self:
        """A loop in no block, from lists that mix ints and values."""
        dynamic, static = zip(*map(split_mixed, (lowers, uppers, steps)))
        return cls(*dynamic, *static, **fields)  # type: ignore[arg-type]

    @classmethod
    def build(
        cls,
        rewriter: Rewriter,
        lowers: Sequence[Index],
        uppers: Sequence[Index],
        steps: Sequence[Index],
        outputs: Sequence[Value] = (),
    ) -> Self:
        """Inserts a loop whose body is an empty in_parallel."""
        body = Block([*(INDEX for _ in steps), *types_of(outputs)])
        body.insert(InParallel(Block()))
        lists = ([as_static(index) for index in items] for items in (lowers, uppers, steps))
        return rewriter.insert(cls.of(*lists, outputs=outputs, body=body))

    @property
    def lower_bounds(self) -> list[Index]:
        return join_mixed(self.dynamic_lower_bound, self.static_lower_bound)

    @property
    def upper_bounds(self) -> list[Index]:
        return join_mixed(self.dynamic_upper_bound, self.static_upper_bound)

    @property
    def steps(self) -> list[Index]:
        return join_mixed(self.dynamic_step, self.static_step)

    @property
    def rank(self) -> int:
        return len(self.static_step)

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.outputs

    @property
    def in_parallel(self) -> InParallel:
        terminator = self.body.block.terminator
        assert isinstance(terminator, InParallel)
        return terminator

    @property
    def is_normalized(self) -> bool:
        return set(self.static_lower_bound) <= {0} and set(self.static_step) <= {1}

    @classmethod
    def parse(cls, p: Parser) -> Self:
        variables = p.delimited("()", lambda: regions.parse_induction_var(p, INDEX))
        rank = len(variables)
        lists: list[Sequence[Index]]
        if p.token == "in":
            lists = [[0] * rank, _parse_list(p, "in", rank, mixed=True), [1] * rank]
        else:
            lists = [_parse_list(p, keyword, rank, mixed=True) for keyword in ("=", "to", "step")]
        arguments, outputs, types = regions.parse_carried(p, "shared_outs")
        body = p.region([*variables, *arguments])
        block = body.blocks[-1] if body.blocks else body.append(Block())
        if block.last is None or not block.last.traits & Trait.TERMINATOR:
            block.insert(InParallel(Block())).loc = p.location(p.op_start)
        return cls.of(*lists, outputs=outputs, body=body, tensors=types, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        if self.is_normalized:
            out.write(
                f" ({out.values(self.induction_vars)}) in {mixed_list_text(out, self.upper_bounds, '()')}"
            )
        else:
            out.write(_ranges_text(self, out))
        out.write(f"{regions.carried_text(out, 'shared_outs', self.iter_args, self.outputs)} ")
        out.region(self.body, arguments=False, terminator=bool(self.results))
        out.write(out.attr_dict(self.attrs, self.schema.inherent - {"mapping"}))

    def verify(self) -> None:
        for noun, dynamic, static in (
            ("lower bound", self.dynamic_lower_bound, self.static_lower_bound),
            ("upper bound", self.dynamic_upper_bound, self.static_upper_bound),
            ("step", self.dynamic_step, self.static_step),
        ):
            if len(static) != self.rank:
                raise self.error(f"has {plural(len(static), noun)} for {plural(self.rank, 'dimension')}")
            if len(dynamic) != static.count(DYNAMIC):
                raise self.error(f"needs {static.count(DYNAMIC)} dynamic {noun}s, but has {len(dynamic)}")
        regions.check_loop_arguments(self, [INDEX] * self.rank, self.outputs)
        mapped = [item for item in self.mapping or () if not str(item).startswith("#gpu.mask")]
        if self.mapping and len(mapped) != self.rank:
            raise self.error(f"maps {plural(len(mapped), 'dimension')} to a device, but has {self.rank}")


class ReduceReturn(Op, name="scf.reduce.return"):
    """Ends a region of scf.reduce with the combination of its two arguments."""

    value = Operand()
    traits = Trait.PURE | Trait.TERMINATOR
    parents = ("scf.reduce",)
    format = "$value attr-dict `:` type($value)"


class Reduce(Op, name="scf.reduce"):
    """Ends the body of scf.parallel. Region i combines operand i with those of the other iterations."""

    values = Operands()
    reductions = Bodies(terminator="scf.reduce.return", implicit=False)
    traits = Trait.TERMINATOR | Trait.RECURSIVE_EFFECTS | Trait.SPECULATABLE
    parents = ("scf.parallel",)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        values = []
        if p.accept("("):
            values = p.typed_operands()
            p.expect(")")
        return cls(values, p.separated(p.region) if values else (), attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        out.write(f"({out.typed_values(self.values)})" if self.values else "")
        for i, region in enumerate(self.reductions):
            out.write(", " if i else " ")
            out.region(region)
        out.write(out.attr_dict(self.attrs))

    def verify(self) -> None:
        if len(self.values) != len(self.reductions):
            raise self.error(f"has {plural(len(self.values), 'operand')}, but {len(self.reductions)} regions")
        for value, region in zip(self.values, self.reductions):
            source = f"a reduction of {value.type}"
            check_types(self, "block argument", region.block.args, [value.type] * 2, source)
            check_types(self, "returned value", region.block.terminator.operands, [value.type], source)


class Parallel(Loop, name="scf.parallel"):
    """Runs its iterations in any order or at once, and may reduce a value from each."""

    lower_bound = Operands(INDEX)
    upper_bound = Operands(INDEX)
    step = Operands(INDEX)
    inits = Operands()
    body = Body(terminator="scf.reduce")
    outputs = Results(infer=lambda op: types_of(op.inits))

    @property
    def lower_bounds(self) -> list[Index]:
        return [*self.lower_bound]

    @property
    def upper_bounds(self) -> list[Index]:
        return [*self.upper_bound]

    @property
    def steps(self) -> list[Index]:
        return [*self.step]

    @property
    def reduce(self) -> Reduce:
        terminator = self.body.block.terminator
        assert isinstance(terminator, Reduce)
        return terminator

    @classmethod
    def parse(cls, p: Parser) -> Self:
        variables = p.delimited("()", lambda: regions.parse_induction_var(p, INDEX))
        lists = [_parse_list(p, keyword, len(variables), mixed=False) for keyword in ("=", "to", "step")]
        inits = p.delimited("()", p.operand) if p.accept("init") else []
        types = p.arrow_types()
        p.check_types(inits, types)
        body = p.region(variables, terminator="scf.reduce")
        return cls(*lists, inits, body, outputs=types, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        out.write(_ranges_text(self, out))
        if self.inits:
            out.write(f" init ({out.values(self.inits)}) -> {out.result_types(types_of(self.results))}")
        regions.print_body(self, out, terminator=True)

    def verify(self) -> None:
        if not len(self.lower_bound) == len(self.upper_bound) == len(self.step) > 0:
            raise self.error("needs at least one dimension, and a lower bound, upper bound and step for each")
        if any(step is not None and step <= 0 for step in map(constant_int, self.step)):
            raise self.error("has a constant step that is not positive")
        check_types(self, "block argument", self.body.block.args, [INDEX] * self.rank, "its list of steps")
        check_types(self, "result", self.results, types_of(self.inits), "its list of initial values")
        check_types(self, "reduced value", self.reduce.values, types_of(self.results), "its result list")
