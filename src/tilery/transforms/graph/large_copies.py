"""Keeps large concatenations, pads and slices from being copied on one thread."""

from __future__ import annotations

import math

from tilery.dialects import func, linalg, tensor
from tilery.ir import DYNAMIC, Operation, TensorType, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_like

_LARGE_BYTES = 2**18  # a smaller copy is over before threads could help much
_VIEWS = (tensor.ExtractSlice, tensor.ExpandShape, tensor.CollapseShape, tensor.Cast)


def _is_large(value: Value) -> bool:
    """Even if its dynamic sizes are 1."""
    type = value.type
    if not isinstance(type, TensorType) or not type.has_rank or type.encoding is not None:
        return False
    return math.prod(n for n in type.shape if n != DYNAMIC) * type.bits >= 8 * _LARGE_BYTES


def hidden_copies(root: Operation) -> list[tuple[Operation, int]]:
    """The large operands that bufferization would copy: parts of a join, and slices that are returned."""
    found: list[tuple[Operation, int]] = []
    for op in root.walk():
        if not isinstance(op.parent_op, func.Func):
            continue
        if isinstance(op, tensor.InsertSlice) and _is_large(op.source) and _lies_elsewhere(op.source):
            if _viewed(op.source) is not _viewed(op.dest):
                found.append((op, 0))
        elif isinstance(op, func.Return):
            slices = (i for i, value in enumerate(op.operands) if value.defined_by(tensor.ExtractSlice))
            found += ((op, i) for i in slices if _is_large(op.operands[i]))
    return found


def _viewed(value: Value) -> Value:
    while isinstance(value.op, _VIEWS):
        value = value.op.operands[0]
    return value


def _lies_elsewhere(value: Value) -> bool:
    """Whether no op could write it straight to its place."""
    return isinstance(value.op, tensor.ExtractSlice) or _viewed(value).op is None


def spell_out_copies(root: Operation) -> None:
    """As structured ops, they get plans and threads."""
    rewriter = Rewriter()
    for op, position in hidden_copies(root):
        here, source = rewriter.before(op), op.operands[position]
        if isinstance(op, tensor.InsertSlice):
            target = tensor.extract_slice(here, op.dest, *op.mixed_lists, type=source.type)
        else:
            target = empty_like(here, source)
        rewriter.set_operand(op, position, linalg.copy(here, source, target).result)
