"""Moves allocations and deallocations within a function, and small buffers to the stack."""

from __future__ import annotations

from tilery.bufferize import flows
from tilery.dialects import func, memref
from tilery.dialects.regions import Conditional
from tilery.ir import FloatType, IndexType, IntegerType, Operation, Value, is_memref, program_order
from tilery.ir.attributes import storage_bytes
from tilery.rewrite import Rewriter

_NUMBERS = (IntegerType, IndexType, FloatType)


def _local_uses(allocation: memref.Alloc) -> tuple[list[Operation], list[memref.Dealloc]]:
    """The ops of the buffer's block that use it, and the one, if any, that frees it. Refuses if it leaves."""
    block, buffer = allocation.block, allocation.result
    users = [(user, alias) for alias in flows.aliases_of([buffer]) for user in alias.users]
    frees = [user for user in buffer.users if isinstance(user, memref.Dealloc) and user.parent is block]
    statements = [block.ancestor_of(user) for user, _ in users if user not in frees]
    is_taken = any(flows.takes(user, alias) for user, alias in users if user not in frees)
    if is_taken or any(op is None or op.next is None for op in statements) or _may_be_returned(users):
        raise allocation.refusal("the buffer may outlast its block, or be freed elsewhere")
    return [op for op in statements if op is not None], frees


def _may_be_returned(users: list[tuple[Operation, Value]]) -> bool:
    calls = [user for user, _ in users if isinstance(user, func.Call | func.CallIndirect)]
    return any(is_memref(result.type) for call in calls for result in call.results)


def free_after_last_use(rewriter: Rewriter, allocation: memref.Alloc) -> None:
    users, frees = _local_uses(allocation)
    last = max(users, key=program_order, default=allocation)
    for free in frees:
        rewriter.after(last).insert(free)


def hoist_out_of_branches(rewriter: Rewriter, allocation: memref.Alloc) -> None:
    """To the start of the outermost block that its sizes allow, without leaving a loop."""
    while not allocation.operands and isinstance(branch := allocation.parent_op, Conditional):
        frees = _local_uses(allocation)[1]
        rewriter.before(branch).insert(allocation)
        for free in frees:
            rewriter.after(branch).insert(free)
    if not allocation.operands:
        rewriter.at_start(allocation.block).insert(allocation)


def move_to_the_stack(rewriter: Rewriter, allocation: memref.Alloc, most_bytes: int) -> None:
    type = allocation.result.type
    if not type.is_static or not isinstance(type.element.element, _NUMBERS):
        raise allocation.refusal("its size isn't known")
    if type.num_elements * type.element.num_elements * storage_bytes(type.element.element) > most_bytes:
        raise allocation.refusal(f"it takes more than {most_bytes} bytes")
    holder = next(op for op in allocation.ancestors() if not isinstance(op, Conditional))
    if not isinstance(holder, func.Func) or (
        len(holder.body.blocks) > 1 and allocation.block is not holder.body.block
    ):
        raise allocation.refusal("it may run many times, and the stack would grow with each")
    for free in _local_uses(allocation)[1]:
        rewriter.erase(free)
    rewriter.replace(allocation, memref.Alloca.create(allocation.operands, [type], dict(allocation.attrs)))
