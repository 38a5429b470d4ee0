"""Inserts a call of a function, with casts between the sizes that it and its caller know."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from tilery import ir
from tilery.analysis.statements import statement_of
from tilery.dialects import arith, cf, func, tensor
from tilery.ir import DYNAMIC, Operation, Type, Value
from tilery.rewrite import Rewriter


class Casts(Enum):
    NONE = auto()
    LOOSER_CALLEE = auto()  # its tensors may leave sizes open that the caller knows
    ANY_SIZES = auto()  # or know sizes that the caller leaves open


def cast_and_call(
    rewriter: Rewriter,
    function: func.Func,
    anchor: Operation,
    inputs: Sequence[Value],
    outputs: Sequence[Value] = (),
    *,
    after: bool = False,
    casts: Casts = Casts.NONE,
) -> func.Call:
    """The results of the call take over the uses of `outputs`. A size that a cast adds is checked."""
    type, name = function.function_type, function.sym_name
    if anchor.enclosing(func.Func) is None or ir.lookup_symbol(anchor, name) is not function:
        raise anchor.refusal(f"a call of @{name} can only go inside a function of its module")
    if statement_of(anchor) is not anchor or (after and anchor.has(ir.Trait.TERMINATOR)):
        raise anchor.refusal(f"no call can go {'after' if after else 'before'} this op")
    for noun, values, types in (("argument", inputs, type.inputs), ("result", outputs, type.results)):
        if len(values) != len(types):
            raise function.refusal(
                f"@{name} has {ir.plural(len(types), noun)}, but the step has {len(values)}"
            )
        for i, (value, theirs) in enumerate(zip(values, types)):
            if not _can_cast(value.type, theirs, casts):
                raise function.refusal(
                    f"{noun} #{i} of @{name} is a {theirs}, and no allowed cast makes that a {value.type}"
                )
    place = anchor.next if after else anchor
    assert place is not None
    _check_order(place, inputs, outputs)
    here, users = rewriter.before(place), [dict(value.users) for value in outputs]
    arguments = [_cast(here, value, wanted, name) for value, wanted in zip(inputs, type.inputs)]
    call = here.insert(func.Call(name, arguments, outputs=type.results))
    for old, result, former in zip(outputs, call.results, users):
        rewriter.replace_uses(old, _cast(here, result, old.type, name), former.__contains__)
    return call


def _check_order(place: Operation, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
    for value in inputs:
        if not ir.dominates(value, place):
            raise place.refusal("an input of the call is computed after this op, or where it can't be seen")
    for user in (user for value in outputs for user in value.users):
        statement = place.block.ancestor_of(user)
        if statement is None or statement.is_before(place):
            raise user.refusal("this op would use a result of the call, but doesn't come after it")


def _can_cast(ours: Type, theirs: Type, casts: Casts) -> bool:
    if ours is theirs:
        return True
    are_tensors = all(ir.is_tensor(each) and each.has_rank for each in (ours, theirs))
    if casts is Casts.NONE or not are_tensors or ours.element is not theirs.element:
        return False
    knows_more = any(mine == DYNAMIC != other for mine, other in zip(ours.shape, theirs.shape))
    return ir.compatible_shapes(ours.shape, theirs.shape) and (casts is Casts.ANY_SIZES or not knows_more)


def _cast(rewriter: Rewriter, value: Value, type: Type, callee: str) -> Value:
    for d, (known, size) in enumerate(zip(value.type.shape, type.shape)):
        if known == DYNAMIC != size:
            fits = arith.compare(rewriter, "eq", tensor.dim(rewriter, value, d), size)
            rewriter.insert(cf.Assert(fits, f"a tensor passed to or from @{callee} is not a {type}"))
    return tensor.cast(rewriter, value, type)
