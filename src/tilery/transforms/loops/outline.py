"""Moves an op into a function of its own."""

from __future__ import annotations

from tilery.dialects import func
from tilery.ir import Block, FunctionType, Op, Operation, Trait, Value, captured_values, types_of
from tilery.ir.symbols import unused_symbol_name
from tilery.rewrite import Rewriter


def outline(rewriter: Rewriter, op: Operation, name: str) -> tuple[func.Func, func.Call]:
    """Returns the function, whose name is made unique, and the call that takes the op's place."""
    holder = op.enclosing(func.Func)
    if holder is None or holder.parent_op is None or op.traits & Trait.TERMINATOR:
        raise op.refusal("only an op inside a function, and no terminator, can be outlined")
    if op.name == "memref.alloca" or (isinstance(op, Op) and op.parents):
        raise op.refusal(f"'{op.name}' can't leave the op that holds it")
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
