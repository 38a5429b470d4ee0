"""Where a memref goes: through views, branches and loops, to whatever may free it or keep it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilery.dialects import affine, arith, bufferization, cf, func, memref, scf
from tilery.ir import Effect, Operation, Trait, Value, is_memref

LOOPS = (scf.For, affine.For)
CHOICES = (scf.If, affine.If, scf.IndexSwitch, scf.ExecuteRegion, memref.AllocaScope)
MAKERS = (memref.Alloc, memref.Realloc, bufferization.Clone, func.Call, func.CallIndirect)
"""The memrefs that these give are on the heap, and someone must free them."""

Flow = tuple[Sequence[Value], Sequence[Value]]


def flows_of(op: Operation) -> list[Flow]:
    """Lists of the op's operands, each with the arguments or results that they become."""
    holder = op.parent_op
    if isinstance(op, cf.BranchLike):
        return [(values, block.args) for block, values in op.edges]
    if isinstance(op, LOOPS):
        return [(op.inits, op.iter_args), (op.inits, op.results)]
    if isinstance(op, scf.While):
        return [(op.inits, op.before.block.args)]
    if isinstance(op, scf.Condition) and isinstance(holder, scf.While):
        return [(op.args, holder.after.block.args), (op.args, holder.results)]
    if not op.traits & Trait.TERMINATOR:
        return []
    if isinstance(holder, LOOPS):
        return [(op.operands, holder.iter_args), (op.operands, holder.results)]
    if isinstance(holder, scf.While):
        return [(op.operands, holder.before.block.args)]
    return [(op.operands, holder.results)] if isinstance(holder, CHOICES) else []


def _next_values(value: Value, user: Operation) -> list[Value]:
    if flows := flows_of(user):
        return [new for olds, news in flows for old, new in zip(olds, news) if old is value]
    is_forwarding = isinstance(user, memref.ViewLike | arith.Select | memref.DistinctObjects)
    if isinstance(user, memref.Reshape) and user.source is not value:
        return []
    is_cast = user.name in ("vector.type_cast", "builtin.unrealized_conversion_cast")
    return [result for result in user.results if is_memref(result.type)] if is_forwarding or is_cast else []


def aliases_of(values: Iterable[Value]) -> dict[Value, None]:
    """The values, and all in their functions that may come to refer to the same buffers."""
    found = dict.fromkeys(values)
    pending = list(found)
    while pending:
        value = pending.pop()
        for new in (new for user in value.users for new in _next_values(value, user)):
            if new not in found:
                found[new] = None
                pending.append(new)
    return found


def is_given_away(value: Value, asked: frozenset[Value] = frozenset()) -> bool:
    """Whether the buffer may be freed, or put where it can't be followed. Returning it is neither."""
    return value not in asked and any(
        takes(user, alias, asked | {value}) for alias in aliases_of([value]) for user in alias.users
    )


def takes(user: Operation, value: Value, asked: frozenset[Value] = frozenset()) -> bool:
    """Whether this use may free the buffer, or put it where it can't be followed."""
    if isinstance(user, func.Call):
        callee = user.function
        arguments = () if callee.is_external else callee.body.block.args
        return any(
            is_given_away(inner, asked) for inner, given in zip(arguments, user.arguments) if given is value
        )
    if isinstance(user, func.Return | func.CallIndirect) or flows_of(user):
        return False
    if isinstance(user, bufferization.Dealloc):
        return value in user.memrefs
    if isinstance(user, memref.Store | affine.Store):
        return user.value is value
    if user.traits & Trait.UNKNOWN:
        return bool(user.regions) or any(is_memref(result.type) for result in user.results) or not user.next
    keeps = (bufferization.ToTensor, memref.ExtractAlignedPointerAsIndex, scf.Parallel)
    if isinstance(user, keeps) or user.traits & Trait.TERMINATOR:
        return True
    if user.name == "builtin.unrealized_conversion_cast":
        return not all(is_memref(result.type) for result in user.results)
    return (Effect.FREE, value) in (user.effects() or ())


def made_buffers(function: func.Func) -> list[Value]:
    return [v for op in function.walk() if isinstance(op, MAKERS) for v in op.results if is_memref(v.type)]


def lent_buffers(function: func.Func) -> list[Value]:
    """Those that the function must not free: its arguments, globals, the stack, and what it can't trace."""
    traced = {new for op in function.walk() for _, news in flows_of(op) for new in news}
    traced.update(new for op in function.walk() for old in op.operands for new in _next_values(old, op))
    traced.update(made_buffers(function))
    arguments = (
        arg for op in function.walk() for region in op.regions for b in region.blocks for arg in b.args
    )
    results = (result for op in function.walk() for result in op.results)
    return [value for value in (*arguments, *results) if is_memref(value.type) and value not in traced]
