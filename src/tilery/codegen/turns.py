"""Makes the calls that use a program's mutable globals take turns."""

from __future__ import annotations

from tilery.codegen import abi, cells
from tilery.codegen.writer import Code, Unit
from tilery.dialects import func
from tilery.dialects.stateful import CALLED_AGAIN, TORN_BY_FORK


def emit_in_turn(unit: Unit, function: func.Func, callee: str, turn_constant: int) -> str:
    """The symbol of a function that waits for its turn, and then passes its frame on to `callee`."""
    code = Code(unit)
    code.location = function.loc
    table = code.emit(f"load ptr, ptr {cells.word(code, '%ctx', abi.CONSTANTS_OFFSET // 8)}")
    turn = code.emit(f"load ptr, ptr {cells.word(code, table, turn_constant)}")
    outcome = code.emit(f"call i32 @tilery_take_turn(ptr %ctx, ptr {turn})")
    refusals = {abi.TurnOutcome.CALLED_AGAIN: CALLED_AGAIN, abi.TurnOutcome.TORN_BY_FORK: TORN_BY_FORK}
    for refusal, reason in refusals.items():
        code.require(code.emit(f"icmp ne i32 {outcome}, {refusal.value}"), f"'{function.name}' op {reason}")
    code.propagate(f"add i32 {outcome}, 0")
    code.propagate(f"call i32 @{callee}(ptr %ctx, ptr %frame)")
    code.jump("done")
    symbol = unit.new_symbol("in_turn")
    code.finish(symbol, "ptr noalias %frame")
    return symbol
