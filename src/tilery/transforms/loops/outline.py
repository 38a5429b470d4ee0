"""Moves an op into a function of its own."""

from __future__ import annotations

from tilery.dialects import func
from tilery.ir import (
    INDEX,
    Block,
    FunctionType,
    Op,
    Operation,
    Trait,
    Value,
    captured_values,
    is_memref,
    types_of,
)
from tilery.ir.symbols import unused_symbol_name
from tilery.rewrite import Rewriter
from tilery.transforms.statements import statement_of


def _feeds_an_affine_op(op: Operation) -> bool:
    """Whether an affine loop, branch or access takes an index that is computed from a result."""
    stack, seen = [op], {op}
    while stack:
        users = (user for result in stack.pop().results if result.type is INDEX for user in result.users)
        for user in (user for user in users if user not in seen):
            if user.dialect == "affine" and not user.traits & Trait.NO_EFFECT:
                return True
            seen.add(user)
            stack.append(user)
    return False


def _check_can_leave(op: Operation, function: func.Func) -> None:
    if op.name == "linalg.index" or statement_of(op) is not op or (isinstance(op, Op) and op.parents):
        raise op.refusal(f"'{op.name}' can't leave the op that holds it")
    gives_memory = any(is_memref(result.type) for result in op.results)
    if gives_memory and any(nested.name == "memref.alloca" for nested in op.walk()):
        raise op.refusal(f"'{op.name}' may give stack memory, which can't leave the function that holds it")
    if op.parent_op is not function and _feeds_an_affine_op(op):
        raise op.refusal("an affine op depends on this result, and can't take that of a call")


def outline(rewriter: Rewriter, op: Operation, name: str) -> tuple[func.Func, func.Call]:
    """Returns the function, whose name is made unique, and the call that takes the op's place."""
    holder = op.enclosing(func.Func)
    if holder is None or holder.parent_op is None or op.traits & Trait.TERMINATOR:
        raise op.refusal("only an op inside a function, and no terminator, can be outlined")
    _check_can_leave(op, holder)
    used = list(dict.fromkeys([*op.operands, *captured_values(op)]))
    arguments = [value for value in used if value.constant is None]
    body = Block(types_of(arguments))
    mapping: dict[Value, Value] = dict(zip(arguments, body.args))
    inside = Rewriter(loc=op.loc).at_end(body)
    for value in used:
        if value.op is not None and value not in mapping:
            inside.clone(value.op, mapping)
    inside.insert(func.Return(inside.clone(op, mapping).results))
    name, results = unused_symbol_name(holder.parent_op, name), types_of(op.results)
    function = func.Func(name, FunctionType(types_of(arguments), results), body=body)
    rewriter.before(holder).insert(function)
    call = func.Call(name, arguments, outputs=results)
    rewriter.replace(op, call)
    return function, call
