"""Whether a function may write to the memory of an argument."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tilery.arrays.utilities import utility_for
from tilery.dialects import cf, func
from tilery.ir import Effect, Operation, Trait, Value, is_memref, is_tensor


def may_be_written(argument: Value) -> bool:
    """Follows the memref through views, branches, loops and calls. Freeing counts as writing."""
    aliases, seen = [argument], {argument}
    callers: dict[Operation | None, dict[Operation, None]] = {}
    returned: dict[Operation | None, set[int]] = {}
    for value in aliases:
        for op, position in value.uses:
            if _may_write(op, position):
                return True
            if isinstance(op, func.Call):
                callers.setdefault(op.function, {})[op] = None
                passed = [] if op.function.is_external else [op.function.body.block.args[position]]
                passed += (op.results[i] for i in returned.get(op.function, ()))
            elif isinstance(op, func.Return):
                returned.setdefault(op.parent_op, set()).add(position)
                passed = [call.results[position] for call in callers.get(op.parent_op, ())]
            else:
                passed = list(_passed_on(op, position))
            for alias in passed:
                # A tensor counts because `to_buffer` may give back the memref that it was made from.
                if alias not in seen and (is_memref(alias.type) or is_tensor(alias.type)):
                    seen.add(alias)
                    aliases.append(alias)
    return False


def _may_write(op: Operation, position: int) -> bool:
    value = op.operands[position]
    if not is_memref(value.type) or op.name in ("memref.prefetch", "affine.prefetch"):
        return False
    if isinstance(op, func.Call):
        utility = utility_for(op.function.sym_name, op.function.function_type)
        return op.function.is_external and (utility is None or utility.writes)
    if op.name == "bufferization.to_tensor":
        return "writable" in op.attrs
    effects = op.effects()
    if effects is None:
        return True
    written = [target for effect, target in effects if effect in (Effect.WRITE, Effect.FREE)]
    is_stored_away = bool(written) and not any(target is value for _, target in effects)
    return is_stored_away or value in written


def _passed_on(op: Operation, position: int) -> Iterator[Value]:
    """The values that may stand for an operand's memory."""
    value = op.operands[position]
    if isinstance(op, cf.BranchLike):
        for block, values in op.edges:
            yield from (argument for argument, passed in zip(block.args, values) if passed is value)
        return
    owner = op.parent_op if op.traits & Trait.TERMINATOR else op
    assert owner is not None
    entries = [region.blocks[0].args for region in owner.regions if region.blocks]
    if owner.name in ("scf.for", "scf.if", "scf.while", "scf.index_switch", "affine.for", "affine.if"):
        for receivers in (owner.results, *entries):  # the carried values come last in each list
            yield from _from_end(receivers, len(op.operands) - position)
        return
    allocated = [target for effect, target in op.effects() or () if effect is Effect.ALLOCATE]
    yield from (result for result in owner.results if result not in allocated or is_tensor(value.type))
    yield from (argument for arguments in entries for argument in arguments)


def _from_end(values: Sequence[Value], distance: int) -> Sequence[Value]:
    return [values[-distance]] if distance <= len(values) else []
