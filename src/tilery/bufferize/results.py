"""Changes how functions on memrefs give their results."""

from __future__ import annotations

from tilery.analysis.aliasing.views import root_of
from tilery.bufferize import flows
from tilery.bufferize.buffers import is_allocatable
from tilery.dialects import func, memref
from tilery.ir import UNIT, FunctionType, Value, is_memref, types_of
from tilery.rewrite import Rewriter
from tilery.transforms.cleanup.callers import calls_of, drop_results, returns_of


def _before_casts(value: Value) -> Value:
    while isinstance(value.op, memref.Cast):
        value = value.op.source
    return value


def drop_returned_arguments(rewriter: Rewriter, function: func.Func) -> None:
    """A caller then uses the memref that it passed."""
    calls, ends = calls_of(function), returns_of(function)
    arguments, dropped = function.body.block.args, []
    for position, values in enumerate(zip(*(end.operands for end in ends))):
        source, *others = map(_before_casts, values)
        is_castable = is_memref(source.type) and memref.is_cast_compatible(source.type, values[0].type)
        if source in arguments and is_castable and all(other is source for other in others):
            dropped.append(position)
            for call in calls:
                result = call.results[position]
                rewriter.replace_uses(
                    result, memref.cast(rewriter.before(call), call.arguments[source.index], result.type)
                )
    drop_results(rewriter, function, calls, dropped)


def results_to_arguments(
    rewriter: Rewriter, function: func.Func, *, marks: bool = False, computes_in_place: bool = False
) -> None:
    """Callers allocate each memref result and pass it last. The function fills it, and frees its own."""
    types = function.function_type.results
    moved = [position for position, type in enumerate(types) if is_memref(type)]
    if not moved:
        return
    calls, ends = calls_of(function), returns_of(function)
    _check_results(function, moved, is_called=bool(calls))
    outputs = [function.body.block.add_arg(types[position]) for position in moved]
    for end in ends:
        here = rewriter.before(end)
        for position, output in zip(moved, outputs):
            value = end.operands[position]
            if computes_in_place and len(ends) == 1 and _is_static_allocation(value, function):
                rewriter.replace(value.op, output)  # type: ignore[arg-type]
            else:
                here.insert(memref.Copy(value, output))
                here.insert(memref.Dealloc(root_of(value)))
    for call in calls:
        for position in moved:
            result = call.results[position]
            buffer = rewriter.before(call).value(
                memref.Alloc(result=memref.ranked(result.type).with_layout(None))
            )
            buffer = memref.cast(rewriter.before(call), buffer, result.type)
            call.arguments = [*call.arguments, buffer]
            rewriter.replace_uses(result, buffer)
    attrs = [*(function.arg_attrs or [{}] * len(function.function_type.inputs))]
    attrs += [{"bufferize.result": UNIT} if marks else {}] * len(moved)
    function.arg_attrs = attrs if any(attrs) else None
    function.function_type = FunctionType(types_of(function.body.block.args), types)
    drop_results(rewriter, function, calls, moved)


def _is_static_allocation(value: Value, function: func.Func) -> bool:
    return isinstance(value.op, memref.Alloc) and value.type.is_static and value.block is function.body.block


def _check_results(function: func.Func, moved: list[int], *, is_called: bool) -> None:
    for type in (function.function_type.results[position] for position in moved):
        if not type.has_rank or not is_allocatable(type) or (is_called and not type.is_static):
            raise function.refusal(f"a caller can't allocate a {type}")
    borrowed = flows.aliases_of(flows.lent_buffers(function))
    for end in returns_of(function):
        values = [end.operands[position] for position in moved]
        if any(value in borrowed for value in values) or len(set(map(root_of, values))) < len(values):
            raise function.refusal("a result may be an argument, a global or another result")
