"""Hoists the reads and writes of a box that is the same in every iteration: a slice, or a vector's window.

The box is read once before the loop, carried in an iter arg, and written once after it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.aliasing.assumptions import assume_one_to_one
from tilery.analysis.aliasing.memory import Aliasing
from tilery.dialects import tensor, vector
from tilery.ir import Operation, TensorType, Value
from tilery.rewrite import Rewriter
from tilery.transforms.loops.hoisting.accesses import Subset
from tilery.transforms.loops.hoisting.loops import Hoister, SequentialLoop, loops_inside_out
from tilery.transforms.loops.invariants import hoist_loop_invariants
from tilery.transforms.loops.promises import promise_no_alias


def hoist_redundant_transfers(rewriter: Rewriter, root: Operation, *, may_guard: bool = True) -> None:
    """Hoists out of every loop in `root`, inner ones first, and invariant vector reads too.

    A loop that might not run is put under a test of its bounds, or, without `may_guard`, left alone.
    """
    for loop in loops_inside_out(root):
        hoist_loop_invariants(rewriter, loop)
        hoister = Hoister(rewriter, loop, may_guard=may_guard)
        _hoist_from_tensors(hoister)
        _hoist_from_memrefs(hoister)
        hoister.can_run = hoister.runs
        _hoist_reads(hoister)


def hoist_invariant_subsets(rewriter: Rewriter, loop: SequentialLoop) -> None:
    """Hoists the invariant slices and vector windows of the tensors that one loop carries."""
    _hoist_from_tensors(Hoister(rewriter, loop))


def hoist_all_invariant_subsets(root: Operation, rewriter: Rewriter | None = None) -> None:
    for loop in loops_inside_out(root):
        hoist_invariant_subsets(rewriter or Rewriter(), loop)


def _hoist_from_tensors(hoister: Hoister) -> None:
    pending = list(hoister.loop.iter_args)
    while pending:
        argument = pending.pop(0)
        accesses = _chain(hoister, argument) if isinstance(argument.type, TensorType) else None
        count = len(hoister.loop.iter_args)
        for group in _groups(accesses or ()):
            others = [access for access in accesses or () if access not in group and access.op.parent]
            if all(group[0].is_disjoint(other) for other in others) and _prepare(hoister, group):
                _carry(hoister, group, argument)
        if added := hoister.loop.iter_args[count:]:
            pending += added
            hoister.drop_if_constant(argument)


def _chain(hoister: Hoister, argument: Value) -> list[Subset] | None:
    """All accesses to the versions of a carried tensor, oldest first; None if it has any other use."""
    loop, sizes = hoister.loop, []
    accesses: list[Subset] = []
    version, end = argument, loop.body.block.terminator
    while True:
        writes: list[Subset] = []
        for user, position in version.uses:
            access = Subset.of(user)
            if isinstance(user, tensor.Dim):
                sizes.append(user)
            elif access is not None and position == access.base_position:
                (writes if access.writes else accesses).append(access)
            elif user is not end or position != argument.index - 1:
                return None
        expected_writes = 0 if end in version.users else 1
        if len(writes) != expected_writes or (writes and writes[0].op.parent is not end.parent):
            return None
        if not writes:
            break
        accesses += writes
        version = writes[0].op.results[0]
    for size in sizes:
        hoister.rewriter.set_operand(size, 0, loop.inits[argument.index - 1])
    return accesses


def _groups(accesses: Sequence[Subset]) -> list[list[Subset]]:
    """The sets of accesses to one box that start with a read and have a write."""
    groups: list[list[Subset]] = []
    for access in accesses:
        group = next((group for group in groups if group[0].is_same(access)), None)
        if group is None:
            groups.append([access])
        else:
            group.append(access)
    return [group for group in groups if not group[0].writes and any(access.writes for access in group)]


def _prepare(hoister: Hoister, group: Sequence[Subset], *others: Value) -> bool:
    needed = [*others, *(value for access in group for value in access.parameters)]
    return hoister.make_available(needed, harmless=all(access.is_harmless for access in group))


def _hoist_from_memrefs(hoister: Hoister) -> None:
    by_base: dict[Value, list[Subset]] = {}
    for access in map(Subset.of, hoister.loop.body.block):
        if access is not None and not isinstance(access.base.type, TensorType):
            by_base.setdefault(access.base, []).append(access)
    for base, accesses in by_base.items():
        for group in _groups(accesses):
            aliasing = Aliasing(base)
            if not _is_disturbed(hoister, group, aliasing) and _prepare(hoister, group, base):
                promise_no_alias(aliasing)
                assume_one_to_one(base, group[0].op)
                _carry(hoister, group, None)


def _is_disturbed(hoister: Hoister, group: Sequence[Subset], aliasing: Aliasing) -> bool:
    """Whether any other op of the loop may conflict with these accesses to a memref."""
    own, reads_count = [access.inner for access in group], any(access.writes for access in group)
    for op in hoister.loop.walk():
        if op in own:
            continue
        other = Subset(op) if isinstance(op, vector.Transfer) and op.base is group[0].base else None
        if not (other and group[0].is_disjoint(other)) and aliasing.touches(op, reads_count=reads_count):
            return True
    return False


def _carry(hoister: Hoister, group: Sequence[Subset], tensor_argument: Value | None) -> None:
    loop, rewriter, first = hoister.loop, hoister.rewriter, group[0]
    last_write = [access for access in group if access.writes][-1]
    position = None if tensor_argument is None else tensor_argument.index - 1
    start = first.clone(hoister.before, first.base if position is None else loop.inits[position])
    argument = hoister.carry(start.results[0])
    result = loop.results[-1]
    if position is None:
        last_write.clone(rewriter.after(loop), first.base, result)
    else:
        whole = loop.results[position]
        users = list(whole.users)
        final = last_write.clone(rewriter.after(loop), whole, result)
        rewriter.replace_uses(whole, final.results[0], users.__contains__)
    current = argument
    for access in group:
        if access.writes:
            current = access.part
            rewriter.replace(access.op, [access.base for _ in access.op.results])
        else:
            rewriter.replace(access.op, access.as_read(rewriter.before(access.op), current))
    hoister.pass_on(argument, current)


def _hoist_reads(hoister: Hoister) -> None:
    for read in list(map(Subset.of, hoister.loop.body.block)):
        if read is None or not isinstance(read.inner, vector.TransferRead):
            continue
        if hoister.producers([read.base, *read.parameters]) is None:
            continue
        aliasing = Aliasing(read.base)
        stays_the_same = read.inner.on_tensor or not _is_disturbed(hoister, [read], aliasing)
        if stays_the_same and _prepare(hoister, [read], read.base):
            promise_no_alias(aliasing)
            writes = (op for op in read.base.users if isinstance(op, vector.TransferWrite))
            if not read.inner.on_tensor and any(map(hoister.loop.contains, writes)):
                assume_one_to_one(read.base, read.op)
            hoister.before.insert(read.op)
