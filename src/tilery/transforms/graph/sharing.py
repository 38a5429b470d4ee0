"""Gives equal kernels one function, so that a layer that repeats is compiled once.

This happens twice. Ops with equal plans are shared before their loops are built, which saves building them.
The rest wait until their constants are packed, and the bounds on their sizes have been used.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence

from tilery import ir
from tilery.analysis.aliasing.views import memory_of
from tilery.dialects import bounds, func, linalg, memref, scf
from tilery.dialects.shaped import CHECKED
from tilery.ir import DYNAMIC, INDEX, Operation, Trait, Value, is_memref, types_of
from tilery.rewrite import Rewriter
from tilery.transforms.cleanup.cse import fingerprint
from tilery.transforms.loops.outline import can_become_a_call, copy_to_function, inputs_of
from tilery.transforms.structured.kernel import PLAN, Plan, obstacle
from tilery.transforms.structured.kernel.fills import leading_fills
from tilery.transforms.structured.layout.constant_panels import constant_part
from tilery.transforms.structured.schedule_attributes import NUMBER, schedulable_ops

_FEWEST_OPS = 16  # a smaller loop is no more code than a call
_FEWEST_ITERATIONS = 1024  # a call would slow a shorter kernel down
_FEWEST_TILES = 32  # calls slow such a loop down by up to a tenth
_HOLDERS = (scf.If, scf.For, scf.While, scf.Forall)

Kernel = Sequence[Operation]  # an op, after the fills that it takes over


def share_planned_kernels(root: Operation) -> None:
    """The kernels are the ops that have a plan, and the branches between versions of them."""
    for op in schedulable_ops(root):
        op.attrs.pop(NUMBER, None)  # no schedule is left to use it, and it tells twins apart
    _share(root, _planned_kernel)


def share_equal_kernels(root: Operation) -> None:
    """The kernels are loops on buffers, and the branches between them."""
    _share(root, _built_kernel)


def _share(root: Operation, kernel_at: Callable[[Operation], Kernel]) -> None:
    """From the outside in, so that the largest twins, or equal kernels, are found first."""
    shared: dict[Hashable, func.Func] = {}
    holders: list[Operation] = list(root.walk(func.Func))
    while holders:
        ops = list(_children(holders))
        twins: dict[Hashable, list[Kernel]] = {}
        for kernel in _kernels(ops, kernel_at):
            twins.setdefault(_key(kernel), []).append(kernel)
        for key, found in twins.items():
            kernels = [kernel for kernel in found if len(found) >= _fewest_twins(kernel[-1])]
            if kernels and key not in shared:
                first = kernels.pop(0)
                function, call = copy_to_function(
                    Rewriter(), first, first[-1].results, f"kernel{len(shared)}"
                )
                function.sym_visibility = "private"
                shared[key] = function
                ops += _children([function])
                _replace(first, call)
            for kernel in kernels:
                arguments = [value for value in inputs_of(kernel) if value.constant is None]
                results = types_of(kernel[-1].results)
                _replace(kernel, func.Call(shared[key].sym_name, arguments, outputs=results))
        holders = [op for op in ops if op.parent is not None and isinstance(op, _HOLDERS)]


def _children(holders: Sequence[Operation]) -> Iterator[Operation]:
    blocks = (block for holder in holders for region in holder.regions for block in region.blocks)
    return (op for block in blocks for op in block if op.regions)


def _kernels(ops: Sequence[Operation], kernel_at: Callable[[Operation], Kernel]) -> list[Kernel]:
    """The ops of each are put side by side, and the weights that it reads before it."""
    kernels = []
    taken: set[Operation] = set()
    for op in reversed(ops):
        kernel = () if op in taken else kernel_at(op)
        taken.update(kernel)
        if kernel and can_become_a_call(op):
            for moved in (*op.walk(memref.GetGlobal), *kernel[:-1]):
                Rewriter().before(op).insert(moved)
            kernels.append(kernel)
    return kernels[::-1]


def _key(kernel: Kernel) -> Hashable:
    inputs = inputs_of(kernel)
    numbers: dict[object, int] = {value: number for number, value in enumerate(inputs)}
    function = kernel[0].enclosing(func.Func)
    return (
        function and function.parent_op,
        tuple(fingerprint(op, numbers) for op in kernel),
        tuple(value.constant or value.type for value in inputs),
        tuple(nested.loc for op in kernel for nested in op.walk() if _may_fault(nested)),
    )


def _replace(kernel: Kernel, call: func.Call) -> None:
    rewriter = Rewriter()
    *fills, op = kernel
    rewriter.replace(op, call)
    for fill in fills:
        rewriter.erase(fill)


def _planned_kernel(op: Operation) -> Kernel:
    """Only one that will be built just as well, and as safely, without knowing where its inputs come from."""
    if not isinstance(op, scf.If | linalg.StructuredOp):
        return ()
    planned = op.walk(linalg.StructuredOp)
    if not planned or not all(PLAN in nested.attrs and _needs_only_its_plan(nested) for nested in planned):
        return ()
    if _is_in_a_loop(op):
        is_worth_a_call = _starts_threads(op) and not op.enclosing(scf.Forall)
    else:
        is_worth_a_call = any(map(_is_long, planned))
    kernel = [*leading_fills(op).values(), op] if isinstance(op, linalg.StructuredOp) else [op]
    inputs = inputs_of(kernel)
    memories = [memory_of(value) for value in inputs if is_memref(value.type)]
    are_apart = len(set(memories)) == len(memories)
    return kernel if is_worth_a_call and are_apart and not any(map(_has_a_bound, inputs)) else ()


def _built_kernel(op: Operation) -> Kernel:
    if not isinstance(op, scf.For | scf.Forall | scf.If):
        return ()
    nested = op.walk()
    if len(nested) < _FEWEST_OPS or not any(isinstance(each, scf.Loop) for each in nested):
        return ()
    if not _is_in_a_loop(op):
        return [op]
    if _starts_threads(op):
        return () if op.enclosing(scf.Forall) else [op]
    # A call would take a tile's vectors out of registers, and its buffers off the stack.
    return () if op.results or op.walk(memref.Alloc) else [op]


def _fewest_twins(op: Operation) -> int:
    """A tile pays for its call each time around, so it is shared only to save much code."""
    return _FEWEST_TILES if _is_in_a_loop(op) and not _starts_threads(op) else 2


def _starts_threads(op: Operation) -> bool:
    return any(
        isinstance(nested, scf.Forall | scf.Parallel)
        or (isinstance(nested, linalg.StructuredOp) and PLAN in nested.attrs and Plan.of(nested).threads)
        for nested in op.walk()
    )


def _is_in_a_loop(op: Operation) -> bool:
    return any(isinstance(outer, scf.Loop | scf.While) for outer in op.ancestors())


def _is_long(op: linalg.StructuredOp) -> bool:
    sizes = op.static_loop_sizes
    return DYNAMIC in sizes or math.prod(sizes) >= _FEWEST_ITERATIONS


def _needs_only_its_plan(op: linalg.StructuredOp) -> bool:
    plan = Plan.of(op)
    packs_a_constant = any(constant_part(op.inputs[position]) for position in plan.packed)
    return not packs_a_constant and obstacle(op, plan) is None


def _has_a_bound(value: Value) -> bool:
    """Whether the value or one of its sizes has a limit that a function's argument wouldn't show."""
    if value.type is INDEX:
        return value.constant is None and bounds.constant_bounds(value)[1] is not None
    if not is_memref(value.type) or not value.type.has_rank:
        return False
    dynamic = (axis for axis, size in enumerate(value.type.shape) if size == DYNAMIC)
    return any(bounds.size_bounds(value, axis)[1] is not None for axis in dynamic)


def _may_fault(op: Operation) -> bool:
    """Then its error names its own place in the source, so it has no twin."""
    if op.regions or op.traits & Trait.TERMINATOR:
        return False
    return CHECKED in op.attrs if op.dialect in ("memref", "vector", "affine") else not ir.is_pure(op)
