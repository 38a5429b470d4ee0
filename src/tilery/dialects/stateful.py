"""Which functions use a mutable global. Calls of those must take turns."""

from __future__ import annotations

from collections import defaultdict

from tilery.dialects import func, memref, ml_program
from tilery.ir import Operation

CALLED_AGAIN = "can't start while a call on this same thread is using the program's mutable globals"
TORN_BY_FORK = "can't use the program's mutable globals: this process was forked during a call that used them"


def stateful_functions(module: Operation) -> set[func.Func]:
    """Those that use one themselves, or name a function that does."""
    if all(map(_is_constant, [*module.walk(memref.Global), *module.walk(ml_program.Global)])):
        return set()
    users: dict[Operation, list[func.Func]] = defaultdict(list)
    waiting = []
    for function in module.walk(func.Func):
        for op in function.walk():
            if isinstance(op, func.Call | func.Constant):
                users[op.function].append(function)
            elif isinstance(op, memref.GetGlobal | ml_program.Access) and not _is_constant(op.definition):
                waiting.append(function)
    found = set()
    while waiting:
        found.add(function := waiting.pop())
        waiting += users.pop(function, ())
    return found


def _is_constant(variable: Operation) -> bool:
    if isinstance(variable, ml_program.Global):
        return not variable.is_mutable
    return isinstance(variable, memref.Global) and bool(variable.constant)
