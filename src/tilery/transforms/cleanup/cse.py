"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable

from tilery.ir import Block, Effect, Op, Operation, Region, Trait, all_effects, is_dead, types_of
from tilery.ir.dominance import immediate_dominators
from tilery.rewrite import Rewriter


def eliminate_common_subexpressions(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Replaces each op nested in `root` by an equal one that dominates it, and erases unused ops."""
    for region in root.regions:
        _visit_region(region, {}, rewriter or Rewriter())


def _visit_region(region: Region, known: dict[Hashable, Operation], rewriter: Rewriter) -> None:
    children: dict[Block, list[Block]] = {}
    for block, parent in list(immediate_dominators(region).items())[1:]:
        children.setdefault(parent, []).append(block)
    outer = len(known)
    stack = [(block, outer) for block in region.blocks[:1]]
    while stack:
        block, visible = stack.pop()
        _forget_after(known, visible)
        _visit_block(block, known, rewriter)
        stack += ((child, len(known)) for child in children.get(block, ()))
    _forget_after(known, outer)


def _forget_after(known: dict[Hashable, Operation], count: int) -> None:
    while len(known) > count:
        known.popitem()


def _visit_block(block: Block, known: dict[Hashable, Operation], rewriter: Rewriter) -> None:
    reads: dict[Hashable, Operation] = {}  # since the last write in this block
    for op in block:
        if is_dead(op):
            rewriter.erase(op)
            continue
        # Under a mask, an op doesn't mean what its twin outside does.
        if op.name != "vector.mask":
            for region in op.regions:
                _visit_region(region, {} if op.traits & (Trait.ISOLATED | Trait.UNKNOWN) else known, rewriter)
        effects = all_effects(op)
        if effects is None or any(effect in (Effect.WRITE, Effect.FREE) for effect, _ in effects):
            reads.clear()
        elif op.results and all(effect is Effect.READ for effect, _ in effects):
            key = fingerprint(op)
            if op.name == "linalg.index":  # it counts the loops of the op whose body it is in
                key = (key, block)
            first = (reads if effects else known).setdefault(key, op)
            if first is not op:
                rewriter.replace(op, first)


def fingerprint(op: Operation, local: dict[object, int] | None = None) -> Hashable:
    """Equal for ops that compute the same from the same operands. `local` numbers what regions define."""
    local = {} if local is None else local
    operands = [local.get(value, value) for value in op.operands]
    attrs = dict(op.attrs)
    if attrs and isinstance(op, Op):
        for field in op.schema.attrs:
            if field.key in attrs and field.value(op) == field.default:
                del attrs[field.key]
    regions: list[Hashable] = []
    for region in op.regions:
        for block in region.blocks:
            for defined in (block, *block.args, *(result for nested in block for result in nested.results)):
                local[defined] = len(local)
        regions.append(tuple((types_of(b.args), *(fingerprint(n, local) for n in b)) for b in region.blocks))
    return (
        op.name,
        frozenset(operands) if op.traits & Trait.COMMUTATIVE and len(operands) == 2 else tuple(operands),
        frozenset(attrs.items()),
        types_of(op.results),
        tuple(local.get(block, block) for block in op.successors),
        tuple(regions),
    )
