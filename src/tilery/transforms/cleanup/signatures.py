"""Changes the signature of a function, and its calls with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tilery import ir
from tilery.affine import is_permutation
from tilery.analysis.aliasing.memory import NO_ALIAS
from tilery.dialects import func
from tilery.ir import Block, FunctionType, Operation
from tilery.ir.symbols import symbol_references, unused_symbol_name
from tilery.rewrite import Rewriter

T = TypeVar("T")


def references_to(function: func.Func) -> list[Operation]:
    *_, top = function, *function.ancestors()
    return [
        op
        for op in top.walk()
        if any(ir.lookup_symbol(op, name) is function for name in symbol_references(op))
    ]


def calls_of(function: func.Func) -> list[func.Call]:
    """Refuses if the function is referred to in another way, which no new signature would reach."""
    if function.is_external:
        raise function.refusal(f"@{function.sym_name} is defined elsewhere, so its signature can't change")
    users = references_to(function)
    for user in users:
        if not isinstance(user, func.Call):
            raise user.refusal(f"this '{user.name}' refers to @{function.sym_name}, and is not a call")
    return [user for user in users if isinstance(user, func.Call)]


def reorder_signature(
    rewriter: Rewriter, function: func.Func, arguments: Sequence[int], results: Sequence[int]
) -> None:
    """Argument i becomes the former `arguments[i]`, and likewise each result."""
    type = function.function_type
    for noun, order, count in (
        ("argument", arguments, len(type.inputs)),
        ("result", results, len(type.results)),
    ):
        if len(order) != count or not is_permutation(order):
            raise function.refusal(
                f"{list(order)} is not an order of the function's {ir.plural(count, noun)}"
            )
    _change(rewriter, function, arguments, [arguments.index(i) for i in range(len(arguments))], results)


def deduplicate_arguments(rewriter: Rewriter, function: func.Func) -> None:
    """Merges the arguments for which every call passes one value."""
    calls = calls_of(function)
    if not calls:
        raise function.refusal(f"nothing calls @{function.sym_name}")
    passed = list(zip(*(call.arguments for call in calls)))
    firsts = [passed.index(values) for values in passed]
    kept = sorted(set(firsts))
    if len(kept) == len(passed):
        raise function.refusal(f"no two arguments of @{function.sym_name} get the same value in every call")
    if function.arg_attrs:  # what is promised of a merged argument must have been promised of each
        merged = [[function.arg_attrs[i] for i, j in enumerate(firsts) if j == first] for first in firsts]
        function.arg_attrs = [_in_common(group) for group in merged]
    results = range(len(function.function_type.results))
    _change(rewriter, function, kept, [kept.index(first) for first in firsts], results)


def _in_common(group: Sequence[dict[str, ir.Attribute]]) -> dict[str, ir.Attribute]:
    common = {key: value for key, value in group[0].items() if all(each.get(key) is value for each in group)}
    return common if len(group) == 1 else {key: value for key, value in common.items() if key != NO_ALIAS}


def _picked(items: Sequence[T], positions: Sequence[int]) -> list[T]:
    return [items[i] for i in positions]


def _pick_attributes(op: func.Func | func.Call, arguments: Sequence[int], results: Sequence[int]) -> None:
    op.arg_attrs = _picked(op.arg_attrs, arguments) if op.arg_attrs else None
    op.res_attrs = _picked(op.res_attrs, results) if op.res_attrs else None


def _change(
    rewriter: Rewriter,
    function: func.Func,
    arguments: Sequence[int],
    new_positions: Sequence[int],
    results: Sequence[int],
) -> None:
    calls, type, entry = calls_of(function), function.function_type, function.body.block
    function.function_type = FunctionType(
        tuple(_picked(type.inputs, arguments)), tuple(_picked(type.results, results))
    )
    _pick_attributes(function, arguments, results)
    _renew_arguments(rewriter, entry, function.function_type.inputs, new_positions)
    for end in (block.terminator for block in function.body.blocks):
        if isinstance(end, func.Return):
            end.set_operands(_picked(end.operands, results))
            rewriter.modified(end)
    rewriter.modified(function)
    for call in calls:
        new = func.Call.create(
            _picked(call.arguments, arguments), function.function_type.results, dict(call.attrs)
        )
        _pick_attributes(new, arguments, results)
        rewriter.before(call).insert(new)
        rewriter.replace(call, [new.results[results.index(i)] for i in range(len(results))])


def _renew_arguments(
    rewriter: Rewriter, block: Block, types: Sequence[ir.Type], positions: Sequence[int]
) -> None:
    old, new = list(block.args), [block.add_arg(type) for type in types]
    for argument, position in zip(old, positions):
        rewriter.replace_uses(argument, new[position])
        block.erase_arg(0)


def rename(function: func.Func, wanted: str) -> None:
    """Gives the function an unused name, in its calls too."""
    assert function.parent_op is not None
    calls, name = calls_of(function), unused_symbol_name(function.parent_op, wanted)
    function.sym_name = name
    for call in calls:
        call.callee = name
