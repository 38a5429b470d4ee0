"""Moves an op into a function of its own."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.statements import statement_of
from tilery.dialects import func, vector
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


def _gives_stack_memory(op: Operation) -> bool:
    """Whether a result may be memory that would end with a function around the op."""
    gives_memory = any(is_memref(result.type) for result in op.results)
    return gives_memory and any(nested.name == "memref.alloca" for nested in op.walk())


def can_become_a_call(op: Operation) -> bool:
    """Whether what the op takes and gives can cross a call. A type cast has a layout that no type shows."""
    crossing = (*inputs_of([op]), *op.results)
    return not _gives_stack_memory(op) and not any(isinstance(v.op, vector.TypeCast) for v in crossing)


def _check_can_leave(op: Operation, function: func.Func) -> None:
    if op.name == "linalg.index" or statement_of(op) is not op or (isinstance(op, Op) and op.parents):
        raise op.refusal(f"'{op.name}' can't leave the op that holds it")
    if _gives_stack_memory(op):
        raise op.refusal(f"'{op.name}' may give stack memory, which can't leave the function that holds it")
    if op.parent_op is not function and _feeds_an_affine_op(op):
        raise op.refusal("an affine op depends on this result, and can't take that of a call")


def outline(rewriter: Rewriter, op: Operation, name: str) -> tuple[func.Func, func.Call]:
    """Returns the function, whose name is made unique, and the call that takes the op's place."""
    holder = op.enclosing(func.Func)
    if holder is None or holder.parent_op is None or op.traits & Trait.TERMINATOR:
        raise op.refusal("only an op inside a function, and no terminator, can be outlined")
    _check_can_leave(op, holder)
    function, call = copy_to_function(rewriter, [op], op.results, name)
    rewriter.replace(op, call)
    return function, call


def inputs_of(ops: Sequence[Operation]) -> list[Value]:
    """The values from before a run of ops that it uses."""
    own = set(ops)
    used = (value for op in ops for value in (*op.operands, *captured_values(op)))
    return list(dict.fromkeys(value for value in used if value.op not in own))


def copy_to_function(
    rewriter: Rewriter, ops: Sequence[Operation], results: Sequence[Value], name: str
) -> tuple[func.Func, func.Call]:
    """A function that does what a run of ops does, and a call of it that is in no block yet."""
    holder = ops[0].enclosing(func.Func)
    assert holder is not None and holder.parent_op is not None
    used = inputs_of(ops)
    arguments = [value for value in used if value.constant is None]
    body = Block(types_of(arguments))
    mapping: dict[Value, Value] = dict(zip(arguments, body.args))
    inside = Rewriter(loc=ops[-1].loc).at_end(body)
    for value in used:
        if value.op is not None and value not in mapping:
            inside.clone(value.op, mapping)
    for op in ops:
        inside.clone(op, mapping)
    inside.insert(func.Return([mapping[value] for value in results]))
    name = unused_symbol_name(holder.parent_op, name)
    function = func.Func(name, FunctionType(types_of(arguments), types_of(results)), body=body)
    rewriter.before(holder).insert(function)
    return function, func.Call(name, arguments, outputs=types_of(results))
