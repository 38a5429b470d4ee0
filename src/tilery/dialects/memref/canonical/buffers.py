"""Allocations become static, accesses see through casts, and what nobody reads goes."""

from __future__ import annotations

from tilery.dialects import memref
from tilery.dialects.memref.canonical.views import before_forgetting, replace_through_cast
from tilery.dialects.slices import static_size
from tilery.ir import DenseElements, Operation, compatible_shapes, scalar_of, split_mixed
from tilery.rewrite import Folded, Rewriter, canonicalizes, folds


@canonicalizes(memref.Allocation)
def constant_sizes_into_the_type(op: memref.Allocation, rewriter: Rewriter) -> None:
    dynamic, shape = split_mixed(static_size(rewriter, size) for size in op.mixed_sizes)
    if dynamic != op.dynamic_sizes:
        old = memref.ranked(op.result.type)
        new = op.copy_with(dynamic_sizes=dynamic, result=old.with_shape(shape).with_layout(old.layout))
        replace_through_cast(rewriter, op, rewriter.value(new))


@canonicalizes(memref.Allocation)
def drop_a_buffer_that_is_never_read(op: memref.Allocation, rewriter: Rewriter) -> None:
    def only_writes(user: Operation) -> bool:
        if isinstance(user, memref.Store):
            return user.value is not op.result and not user.is_checked
        return isinstance(user, memref.Dealloc)

    if all(map(only_writes, op.result.users)):
        for user in (*op.result.users, op):
            rewriter.erase(user)


@canonicalizes(memref.Access, memref.Dealloc, memref.DmaStart, memref.DmaWait)
def access_before_a_cast(op: Operation, rewriter: Rewriter) -> None:
    for position, value in enumerate(op.operands):
        if (position or not isinstance(op, memref.Store)) and (
            source := before_forgetting(value)
        ) is not value:
            rewriter.set_operand(op, position, source)


@canonicalizes(memref.Copy)
def simplify_a_copy(op: memref.Copy, rewriter: Rewriter) -> None:
    source, target = map(before_forgetting, op.operands)
    if source is target or 0 in (*source.type.shape, *target.type.shape):
        rewriter.erase(op)
    elif (source, target) != op.operands and compatible_shapes(source.type.shape, target.type.shape):
        op.set_operands((source, target))
        rewriter.modified(op)


@folds(memref.Load)
def load_of_a_constant_splat(op: memref.Load) -> Folded:
    reference = op.memref.defined_by(memref.GetGlobal)
    if reference is None or op.is_checked or not reference.definition.constant:
        return None
    contents = reference.definition.initial_value
    return scalar_of(contents) if isinstance(contents, DenseElements) else None


@canonicalizes(memref.AllocaScope)
def inline_a_scope_without_allocas(op: memref.AllocaScope, rewriter: Rewriter) -> None:
    if not any(nested.effects() is None or isinstance(nested, memref.Alloca) for nested in op.walk()):
        rewriter.replace(op, rewriter.inline_body(op.body.block, ()))
