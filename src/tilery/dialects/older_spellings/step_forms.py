"""The former syntax of transform ops, which at first had no types and only `!pdl.operation` handles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilery import ir
from tilery.dialects import pdl, transform
from tilery.dialects.older_spellings.payload_forms import Form
from tilery.ir import Op, Operands, Operation, Results, Type, Value, plural
from tilery.rewrite import Rewriter
from tilery.syntax import Parser, assemble
from tilery.syntax.format_elements import Parsed
from tilery.syntax.formats import Format

Layout = Callable[[int], Sequence[int | None]]
"""From the number of results in the text to today's results: the former position of each, if it had one."""


class FormerResults(Op):
    """Hands on results in the order in which the text names them, until the upgrade removes it."""

    name = "former results"
    inputs = Operands()
    outputs = Results()


@dataclass(frozen=True)
class StepForm:
    """`head` is the format up to the attributes. The signature after those may be missing."""

    op_class: type[Op]
    head: str
    layout: Layout = range
    attrs: Callable[[dict[str, ir.Attribute]], dict[str, ir.Attribute]] = dict
    may_have_signature: bool = True

    def __call__(self, p: Parser, rw: Rewriter) -> Operation:
        parsed, schema = Parsed(), self.op_class.schema
        for element in Format(self.op_class, f"{self.head} attr-dict").elements:
            element.parse(p, parsed)
        given = [parsed.fields.get(field.name) or () for field in schema.operands]
        operands: list[Value] = []
        for each in given:
            operands += [each] if isinstance(each, Value) else each
        types = self._result_types(p, operands)
        layout = self.layout(len(types))
        if sorted(i for i in layout if i is not None) != list(range(len(types))):
            raise p.error(f"this op can't have {plural(len(types), 'result')}", p.op_start)
        spare = [types[0] if types and types[0] is pdl.OPERATION else transform.ANY_OP]
        op: Op = assemble(
            p,
            self.op_class,
            parsed.fields | {field.name: () if field.variadic else spare for field in schema.results},
            self.attrs(parsed.attrs),
        )
        new_types = [spare[0] if i is None else types[i] for i in layout]
        step = rw.insert(self.op_class.create(op.operands, new_types, op.attrs))
        op.erase()
        former = [step.results[layout.index(i)] for i in range(len(types))]
        return FormerResults(former, outputs=types)

    def _result_types(self, p: Parser, operands: Sequence[Value]) -> Sequence[Type]:
        if not (self.may_have_signature and p.accept(":")):
            if p.token == ":" or any(value.type is not pdl.OPERATION for value in operands):
                raise p.expected("the op's types")
            fixed = sum(not (field.variadic or field.optional) for field in self.op_class.schema.results)
            return [pdl.OPERATION] * (p.result_count or fixed)
        if p.token != "(":
            p.check_types(operands, p.types())
            return [operands[0].type] * p.result_count
        signature = p.function_type()
        p.check_types(operands, signature.inputs)
        return signature.results


def _renamed(**keys: str) -> Callable[[dict[str, ir.Attribute]], dict[str, ir.Attribute]]:
    return lambda attrs: {keys.get(key, key): value for key, value in attrs.items()}


def _parent_loop(attrs: dict[str, ir.Attribute]) -> dict[str, ir.Attribute]:
    loop = ir.StringAttr("affine.for" if attrs.pop("affine", None) is ir.TRUE else "scf.for")
    return _renamed(num_loops="nth_parent")(attrs) | {"op_name": loop, "deduplicate": ir.UNIT}


def _isolated_parent(attrs: dict[str, ir.Attribute]) -> dict[str, ir.Attribute]:
    return attrs | {"isolated_from_above": ir.UNIT, "deduplicate": ir.UNIT}


def _first(total: int) -> Layout:
    """The op has since gained results at the end."""
    return lambda count: [i if i < count else None for i in range(total)]


def _loop_first(count: int) -> list[int]:
    return [*range(1, count), 0]


def _split_handles(p: Parser, rw: Rewriter) -> Operation:
    """`%handle in [2]`."""
    former = StepForm(transform.SplitHandle, "$handle `in` `[` $overflow_result `]`")(p, rw)
    step = former.operands[0].defined_by(transform.SplitHandle)
    if step is None or step.overflow_result != len(step.outputs):
        raise p.error("the number in brackets must be the number of results", p.op_start)
    step.overflow_result = None
    return former


def _split_in_two(p: Parser, rw: Rewriter) -> Operation:
    """`structured.split` gave a handle to each part."""
    head = "$target `after` $static_chunk_sizes"
    count, p.result_count = p.result_count, 1
    whole = StepForm(transform.Split, head)(p, rw)
    (parts,) = whole.operands
    whole.erase()
    return transform.SplitHandle(parts, outputs=[parts.type] * count)


_SIZES = "custom<ScalableSizes>($dynamic_sizes, $static_sizes, $scalable_sizes)"
_TILE = StepForm(transform.TileUsingFor, f"$target {_SIZES} (`interchange` `=` $interchange^)?")
_TILE_BY_ATTRIBUTE = StepForm(transform.TileUsingFor, "$target", attrs=_renamed(sizes="static_sizes"))
_FORALL = """$target oilist(`num_threads` custom<MixedList>($num_threads, $static_num_threads)
    | `tile_sizes` custom<MixedList>($tile_sizes, $static_tile_sizes)) (`(` `mapping` `=` $mapping^ `)`)?"""
_FUSE = """$target custom<MixedList>($tile_sizes, $static_tile_sizes)
    (`interchange` custom<MixedList>($tile_interchange, $static_tile_interchange)^)?"""
_REDUCTION_FORALL = """$target `by` `num_threads` `=` $num_threads (`,` `tile_sizes` `=` $tile_sizes^)?
    (`,` `mapping` `=` $mapping^)?"""

_FORMS: dict[str, Sequence[Form]] = {
    "get_closest_isolated_parent": [StepForm(transform.GetParent, "$target", attrs=_isolated_parent)],
    "loop.get_parent_for": [StepForm(transform.GetParent, "$target", attrs=_parent_loop)],
    "loop.outline": [StepForm(transform.LoopOutline, "$target", _first(2))],
    "loop.peel": [StepForm(transform.LoopPeel, "$target", _first(2))],
    "split_handles": [_split_handles],
    "structured.fuse": [StepForm(transform.Fuse, _FUSE)],
    "structured.fuse_into_containing_op": [
        StepForm(transform.FuseIntoContaining, "$producer_op `into` $containing_op", _first(2))
    ],
    "structured.pad": [StepForm(transform.Pad, "$target", _first(3))],
    "structured.split": [_split_in_two],
    "structured.split_reduction": [
        StepForm(
            transform.SplitReduction, "$target", lambda count: [None, 0, 1, 2] if count == 3 else range(4)
        )
    ],
    "structured.tile": [_TILE, _TILE_BY_ATTRIBUTE],
    "structured.tile_reduction_using_forall": [
        StepForm(transform.TileReductionUsingForall, _REDUCTION_FORALL)
    ],
    "structured.tile_reduction_using_scf": [
        StepForm(transform.TileReductionUsingFor, "$target `by` `tile_sizes` `=` $tile_sizes", _loop_first)
    ],
    "structured.tile_to_forall_op": [StepForm(transform.TileUsingForall, _FORALL, _loop_first)],
    "structured.tile_to_foreach_thread_op": [StepForm(transform.TileUsingForall, _FORALL, _loop_first)],
    "structured.tile_to_scf_for": [_TILE],
    "structured.tile_using_for": [_TILE],
    "structured.vectorize": [StepForm(transform.VectorizeChildrenAndApplyPatterns, "$target")],
}


def step_forms(written_name: str, op_class: type[Op]) -> tuple[Sequence[Form], bool]:
    """The former forms of a step, and whether they take the place of today's."""
    forms = _FORMS.get(written_name.removeprefix("transform."), ())
    if forms and written_name != op_class.name:
        return forms, True
    head, found, _ = (op_class.format or "").partition("attr-dict")
    untyped = [StepForm(op_class, head, may_have_signature=False)] if found else []
    return [*forms, *untyped], False


def parse_holder(p: Parser, op_class: type[Op]) -> Operation | None:
    """A step with regions whose operand has no type, or a sequence that doesn't say how it fails."""
    start, operands = p.start, [p.operand()] if p.at_operand else []
    is_sequence, is_typed = op_class is transform.Sequence, bool(operands) and p.accept(":")
    if is_typed and p.token != "(":
        p.check_types(operands, p.type())
    types = p.types() if p.accept("->") else []
    is_untyped = bool(operands) and not is_typed and operands[0].type is pdl.OPERATION
    if not is_untyped and not (is_sequence and p.token == "{" and (is_typed or not operands)):
        p.seek(start)
        return None
    fields: dict[str, object] = {op_class.schema.operands[0].name: operands}
    if is_sequence:
        fields["failure_propagation_mode"] = "propagate"
        if p.accept("failures"):
            p.expect("(")
            fields["failure_propagation_mode"] = transform.FAILURE_MODE.parse(p)
            p.expect(")")
    attrs, body = p.attr_dict("attributes"), op_class.schema.regions[0]
    regions = p.separated(lambda: p.region(terminator=body.terminator))
    fields |= {
        body.name: regions if body.variadic else regions[0],
        "outputs": p.types() if p.accept(":") else types,
    }
    op: Operation = assemble(p, op_class, fields, attrs)
    return op
