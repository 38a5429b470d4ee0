"""Steps that find ops, make handles from other handles, and report on them."""

from __future__ import annotations

from itertools import cycle

from tilery.dialects import transform
from tilery.ir import (
    UNIT,
    Diagnostic,
    Error,
    IntegerAttr,
    Op,
    Operation,
    Refusal,
    Region,
    Trait,
    TypeAttr,
    Value,
    plural,
    types_of,
)
from tilery.ir.diagnostics import emit
from tilery.schedule import State, applies, applies_to_each
from tilery.schedule.handles import location_of
from tilery.schedule.numbered import check_annotation_fits, check_number_exists, is_unchecked_number
from tilery.syntax import print_ir
from tilery.transforms.structured.schedule_attributes import NUMBER

_LOOPS = ("affine.for", "affine.parallel", "scf.for", "scf.forall", "scf.parallel", "scf.while")
_TILEABLE = ("linalg.pack", "linalg.softmax", "linalg.unpack", "tensor.pad")

REQUIRED_MATCH = "tilery.required"  # marks a match that is refused if it finds nothing


def _implements(op: Operation, interface: str) -> bool:
    from tilery.dialects.linalg import StructuredOp

    if interface == "LoopLikeInterface":
        return op.name in _LOOPS
    is_tileable = op.name in _TILEABLE or op.name.startswith("linalg.winograd_")
    return isinstance(op, StructuredOp) or (interface == "TilingInterface" and is_tileable)


@applies(transform.Match)
def match(step: transform.Match, state: State) -> None:
    names, interface, attrs = step.ops, step.interface, step.op_attrs or {}
    result_type, operand_types = step.filter_result_type, step.filter_operand_types

    def has_operand_types(op: Operation) -> bool:
        if operand_types is not None and len(operand_types) == 1:
            return all(operand.type is operand_types[0] for operand in op.operands)
        return operand_types in (None, types_of(op.operands))

    found = (
        op
        for target in state.ops(step.target)
        for op in target.walk(post_order=True)
        if (names is None or op.name in names)
        and (interface is None or _implements(op, interface))
        and all(op.attrs.get(name) is value for name, value in attrs.items())
        and (result_type is None or types_of(op.results) == (result_type,))
        and has_operand_types(op)
    )
    state.set(step.result, dict.fromkeys(found))
    state.record_search(step, found=bool(state.ops(step.result)))
    if state.ops(step.result):
        return
    if NUMBER in attrs:
        check_number_exists(state.root, attrs[NUMBER])
    if REQUIRED_MATCH in step.attrs:
        inside = (op for target in state.ops(step.target) for op in target.walk())
        present = sorted({op.name for op in inside if op.regions and op.dialect in ("linalg", "scf")})
        raise Refusal(f"nothing matches; there are {', '.join(present)}" if present else "nothing matches")


@applies(transform.Cast)
def cast(step: transform.Cast, state: State) -> None:
    state.set(step.result, state.ops(step.source))


@applies(transform.Select)
def select(step: transform.Select, state: State) -> None:
    state.set(step.result, [op for op in state.ops(step.target) if op.name == step.op_name])


@applies(transform.GetParent)
def get_parent(step: transform.GetParent, state: State) -> None:
    parents = []
    for target in state.ops(step.target):
        found = [
            op
            for op in target.ancestors()
            if step.op_name in (None, op.name) and (op.has(Trait.ISOLATED) or not step.isolated_from_above)
        ]
        if len(found) >= step.nth_parent:
            parents.append(found[step.nth_parent - 1])
        elif not step.allow_empty_results:
            wanted = f"'{step.op_name}' op" if step.op_name else "op"
            isolated = " isolated from above" if step.isolated_from_above else ""
            raise target.refusal(
                f"the op is inside {plural(len(found), wanted)}{isolated}, but needs {step.nth_parent}"
            )
    state.set(step.result, dict.fromkeys(parents) if step.deduplicate else parents)


@applies_to_each(transform.GetConsumersOfResult)
def get_consumers(
    step: transform.GetConsumersOfResult, target: Operation, state: State
) -> list[list[Operation]]:
    if not 0 <= step.result_number < len(target.results):
        raise Error(f"the op has {plural(len(target.results), 'result')}, so no #{step.result_number}")
    return [list(reversed(target.results[step.result_number].users))]


@applies_to_each(transform.GetProducerOfOperand)
def get_producer(step: transform.GetProducerOfOperand, target: Operation, state: State) -> Operation:
    if not 0 <= step.operand_number < len(target.operands):
        raise target.refusal(
            f"the op has {plural(len(target.operands), 'operand')}, so no #{step.operand_number}"
        )
    producer = target.operands[step.operand_number].op
    if producer is None:
        raise target.refusal(f"operand #{step.operand_number} is a block argument, so no op produces it")
    return producer


@applies(transform.GetDefining)
def get_defining_op(step: transform.GetDefining, state: State) -> None:
    values = state.values(step.target)
    for value in values:
        if value.op is None and value.owner is not None:
            raise value.owner.refusal(f"the value is block argument #{value.index}, so no op defines it")
    state.set(step.result, [value.op for value in values if value.op is not None])


@applies_to_each(transform.GetOperand)
def get_operand(step: transform.GetOperand, target: Operation, state: State) -> list[list[Value]]:
    return [[target.operands[i] for i in step.positions(len(target.operands))]]


@applies_to_each(transform.GetResult)
def get_result(step: transform.GetResult, target: Operation, state: State) -> list[list[Value]]:
    return [[target.results[i] for i in step.positions(len(target.results))]]


@applies(transform.GetType)
def get_type(step: transform.GetType, state: State) -> None:
    types = types_of(state.values(step.value))
    state.set(step.result, [TypeAttr(type.element if step.elemental else type) for type in types])


@applies(transform.MergeHandles)
def merge_handles(step: transform.MergeHandles, state: State) -> None:
    items = [item for handle in step.handles for item in state.items(handle)]
    state.set(step.result, dict.fromkeys(items) if step.deduplicate else items)


@applies(transform.SplitHandle)
def split_handle(step: transform.SplitHandle, state: State) -> None:
    items, count = state.items(step.handle), len(step.outputs)
    may_lack = not step.fail_on_payload_too_small or (not items and step.pass_through_empty_handle)
    if (len(items) > count and step.overflow_result is None) or (len(items) < count and not may_lack):
        raise step.refusal(
            f"it has {plural(count, 'result')}, but the handle has {plural(len(items), 'item')}"
        )
    for i, result in enumerate(step.outputs):
        state.set(result, items[i : i + 1] + (items[count:] if i == step.overflow_result else []))


@applies(transform.Replicate)
def replicate(step: transform.Replicate, state: State) -> None:
    for handle, result in zip(step.handles, step.replicated):
        state.set(result, state.items(handle) * len(state.ops(step.pattern)))


@applies(transform.ParamConstant)
def constant(step: transform.ParamConstant, state: State) -> None:
    state.set(step.result, [step.value])


@applies(transform.Knob)
def knob(step: transform.Knob, state: State) -> None:
    if step.selected is None:
        raise Error(f"no option of the knob '{step.knob_name}' has been selected: `tilery tune` selects one")
    state.set(step.result, [step.selected])


@applies(transform.NumAssociations)
def num_associations(step: transform.NumAssociations, state: State) -> None:
    state.set(step.result, [IntegerAttr(len(state.items(step.handle)))])


@applies(transform.Annotate)
def annotate(step: transform.Annotate, state: State) -> None:
    targets = state.ops(step.target)
    values = [UNIT] if step.param is None else state.params(step.param)
    if len(values) not in (1, len(targets)):
        raise step.refusal(f"there are {plural(len(values), 'value')} for {plural(len(targets), 'op')}")
    annotations = list(zip(targets, cycle(values)))
    if is_unchecked_number(state.root, step.target):
        for target, value in annotations:
            check_annotation_fits(target, step.attribute_name, value)
    for target, value in annotations:
        target.attrs[step.attribute_name] = value
        state.rewriter.modified(target)


@applies_to_each(transform.Replace)
def replace(step: transform.Replace, target: Operation, state: State) -> Operation:
    model = step.body.block.terminator
    if target.operands or (target.regions and not target.has(Trait.ISOLATED)) or target.parent is None:
        raise target.refusal("only a nested op that uses no value from outside itself can be replaced")
    if types_of(model.results) != types_of(target.results):
        raise target.refusal("the replacement has other result types")
    replacement = model.clone()
    state.rewriter.replace(target, replacement)
    return replacement


@applies(transform.Print)
def print_ops(step: transform.Print, state: State) -> None:
    def text(op: Operation) -> str:
        if not (step.skip_regions and op.regions and isinstance(op, Op)):
            return print_ir(op, local_scope=True)
        shell = op.create(op.operands, types_of(op.results), op.attrs, [Region() for _ in op.regions])
        vars(shell).update(vars(op))
        printed = print_ir(shell, generic=True, local_scope=True)
        shell.set_operands(())
        return printed

    ops = [state.root] if step.target is None else state.ops(step.target)
    title = f"{step.label} " if step.label else ""
    print(
        f"[[[ IR printer: {title}{'' if step.target else 'top-level '}]]]",
        "".join(map(text, ops)),
        sep="\n",
        end="",
    )


def _describe(value: Value) -> str:
    region, holder = value.block.parent, value.owner
    if value.op is not None or region is None or holder is None:
        return f"an op result #{value.index}"
    place = f"block #{region.blocks.index(value.block)} in region #{holder.regions.index(region)}"
    return f"a block argument #{value.index} in {place}"


@applies(transform.EmitRemarkAt)
def remark_at(step: transform.EmitRemarkAt, state: State) -> None:
    for item in state.items(step.at):
        place, notes = location_of(item), []
        if isinstance(item, Value):
            notes.append(Diagnostic("note", f"value handle points to {_describe(item)}", place))
        emit(Diagnostic("remark", step.message, place, tuple(notes)))


@applies(transform.EmitParamAsRemark)
def param_as_remark(step: transform.EmitParamAsRemark, state: State) -> None:
    values = ", ".join(map(str, state.params(step.param)))
    text = values if step.message is None else f"{step.message} {values}"
    anchors = [step] if step.anchor is None else state.ops(step.anchor)
    for op in anchors:
        emit(Diagnostic("remark", text, op.loc))
