"""Gives an op of dynamic sizes several versions, each planned for other sizes, and chooses at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.dialects import arith, linalg, scf
from tilery.ir import I1, ArrayAttr, Attribute, Operation, Value, types_of
from tilery.rewrite import Rewriter
from tilery.syntax import kinds
from tilery.transforms.structured.schedule_attributes import ASSUMED, SIZES, VERSIONS


class Version(NamedTuple):
    limits: Sequence[int]  # it runs if no loop is longer than this; 0 is no limit
    assumed: Sequence[int]


def versions_attribute(versions: Sequence[Version]) -> Attribute:
    return ArrayAttr(tuple(ArrayAttr(tuple(map(SIZES.encode, version))) for version in versions))


def make_versions(root: Operation) -> None:
    """Puts a copy of each op that has VERSIONS under each condition in turn. The op itself comes last."""
    kind = kinds.array_of(kinds.array_of(SIZES))
    for op in root.walk(linalg.StructuredOp):
        attribute = op.attrs.pop(VERSIONS, None)
        if attribute is None:
            continue
        if not kind.accepts(attribute) or not all(_fits(op, each) for each in kind.decode(attribute)):
            raise op.error(f"needs '{VERSIONS}' to list pairs of limits and sizes, with one for each loop")
        for version in kind.decode(attribute):
            _branch(Rewriter().before(op), op, Version(*version))


def _fits(op: linalg.StructuredOp, version: Sequence[Sequence[int]]) -> bool:
    return len(version) == 2 and all(len(sizes) == op.num_loops for sizes in version)


def _branch(rewriter: Rewriter, op: linalg.StructuredOp, version: Version) -> None:
    tests: list[Value] = [
        rewriter.folded(arith.CmpI("sle", *arith.as_values(rewriter, [size, limit])))
        for size, limit in zip(op.loop_sizes(rewriter), version.limits)
        if limit
    ]
    condition = arith.all_of(rewriter, tests) or arith.constant(rewriter, 1, I1)
    branch = scf.If.build(rewriter, condition, types_of(op.results), with_else=True)
    for old, new in zip(op.results, branch.results):
        rewriter.replace_uses(old, new)
    copy = op.clone()
    copy.attrs[ASSUMED] = SIZES.encode(version.assumed)
    for placed, region in ((copy, branch.then_region), (op, branch.else_region)):
        rewriter.before(region.block.terminator).insert(placed)
        region.block.terminator.set_operands(placed.results)
