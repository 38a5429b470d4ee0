"""Gives a loop under masks a second version without them, for the tiles that turn out to be full."""

from __future__ import annotations

from tilery.dialects import arith, scf, vector
from tilery.ir import Operation, Value, constant_int
from tilery.rewrite import Rewriter
from tilery.transforms.builders.conditions import choose_version


def add_unmasked_versions(root: Operation) -> None:
    """For each innermost loop whose masks, or some sizes in them, are the same in every iteration."""
    for loop in root.walk(scf.For):
        nested = loop.walk()[1:]
        if any(isinstance(op, scf.Loop) for op in nested):
            continue
        masks = {
            mask: None for op in nested for v in op.operands if (mask := v.defined_by(vector.CreateMask))
        }
        needed: dict[Value, int] = {}  # what each size must reach
        for mask in masks:
            for size, lanes in zip(mask.operands, mask.result.type.shape):
                if constant_int(size) is None and not size.is_defined_inside(loop):
                    needed[size] = max(needed.get(size, 0), lanes)
        if needed:
            _add_version(Rewriter().before(loop), loop, list(masks), needed)


def _add_version(
    rewriter: Rewriter, loop: scf.For, masks: list[vector.CreateMask], needed: dict[Value, int]
) -> None:
    full = {size: arith.constant(rewriter, lanes) for size, lanes in needed.items()}
    condition = arith.all_of(rewriter, [arith.compare(rewriter, "sge", *pair) for pair in full.items()])
    assert condition is not None
    mapping: dict[Value, Value] = {}
    outer = [rewriter.clone(mask, mapping) for mask in masks if not loop.contains(mask)]
    unmasked = loop.clone(mapping)
    for mask in (*outer, *unmasked.walk(vector.CreateMask)):
        if mask in outer or any(mapping.get(original.result) is mask.result for original in masks):
            mask.set_operands([full.get(size, size) for size in mask.operands])
    choose_version(rewriter, condition, loop, (unmasked, loop))
