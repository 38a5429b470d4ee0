"""Changes that take in a function and all of its calls."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tilery.dialects import func
from tilery.dialects.slices import without
from tilery.ir import FunctionType, Operation, SymbolRef, Trait, is_memref, types_of
from tilery.ir.symbols import symbol_references
from tilery.rewrite import Rewriter
from tilery.transforms.cleanup.cse import fingerprint


def _references(function: func.Func) -> list[Operation]:
    *_, top = function, *function.ancestors()
    return [
        op for op in top.walk() if any(each.path[-1] == function.sym_name for each in symbol_references(op))
    ]


def calls_of(function: func.Func) -> list[func.Call]:
    """Refuses unless the function has a body, and is only ever called by name."""
    users = _references(function)
    if function.is_external or not all(isinstance(user, func.Call) for user in users):
        raise function.refusal("it has no body, or is used in other ways than by calls")
    return [user for user in users if isinstance(user, func.Call) and user.function is function]


def returns_of(function: func.Func) -> list[func.Return]:
    return [block.last for block in function.body.blocks if isinstance(block.last, func.Return)]


def drop_results(
    rewriter: Rewriter, function: func.Func, calls: Sequence[func.Call], dropped: Sequence[int]
) -> None:
    """The calls must not use them."""
    if not dropped:
        return
    for end in returns_of(function):
        end.set_operands(without(end.operands, dropped))
    type = function.function_type
    function.function_type = FunctionType(type.inputs, tuple(without(type.results, dropped)))
    function.res_attrs = function.res_attrs and (without(function.res_attrs, dropped) or None)
    for call in calls:
        new = call.copy_with(outputs=function.function_type.results, arg_attrs=None, res_attrs=None)
        for old, result in zip(without(call.results, dropped), rewriter.before(call).insert(new).results):
            rewriter.replace_uses(old, result)
        rewriter.erase(call)


def drop_unused_parts(rewriter: Rewriter, function: func.Func) -> None:
    """The results that no call uses, and the arguments that the body doesn't."""
    calls, body = calls_of(function), function.body.block
    unused = [argument.index for argument in body.args if not argument.users]
    for call in calls if unused else ():
        call.arguments, call.arg_attrs = without(call.arguments, unused), None
    for position in reversed(unused):
        body.erase_arg(position)
    function.arg_attrs = function.arg_attrs and (without(function.arg_attrs, unused) or None)
    types = function.function_type.results
    function.function_type = FunctionType(types_of(body.args), types)
    # A buffer that is returned is the caller's to free.
    idle = [
        i
        for i, type in enumerate(types)
        if not is_memref(type) and not any(c.results[i].users for c in calls)
    ]
    drop_results(rewriter, function, calls, idle)


def merge_equal_functions(table: Operation) -> None:
    """Each function that is a copy of an earlier one is erased, and its uses go to that one."""
    firsts: dict[Hashable, func.Func] = {}
    for function in [op for op in table.regions[0].block if isinstance(op, func.Func) and not op.is_external]:
        name = function.attrs.pop("sym_name")
        order = tuple(_operand_order(function))
        first = firsts.setdefault((fingerprint(function), order), function)
        function.attrs["sym_name"] = name
        users = [] if first is function else _references(function)
        is_simple = all(
            isinstance(user, func.Call | func.Constant) and user.function is function for user in users
        )
        if first is not function and is_simple:
            for user in users:
                user.attrs["callee" if isinstance(user, func.Call) else "value"] = SymbolRef(
                    (first.sym_name,)
                )
            Rewriter().erase(function)


def _operand_order(function: func.Func) -> list[int]:
    """A fingerprint overlooks it in commutative ops, but it decides which NaN comes out."""
    numbers: dict[object, int] = {argument: argument.index for argument in function.body.block.args}
    ops = [op for op in function.walk() if op.has(Trait.COMMUTATIVE)]
    return [numbers.setdefault(value, len(numbers)) for op in ops for value in op.operands]
