"""Where the elements of a memref lie."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import Expr, Kind, Linear
from tilery.ir.attributes import AffineMapAttr
from tilery.ir.types import DYNAMIC, MemRefType, StridedLayout


def multiply_sizes(a: int, b: int) -> int:
    if 0 in (a, b):
        return 0
    return DYNAMIC if DYNAMIC in (a, b) else a * b


def add_sizes(a: int, b: int) -> int:
    return DYNAMIC if DYNAMIC in (a, b) else a + b


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for i in range(len(shape) - 1, 0, -1):
        strides[i - 1] = multiply_sizes(strides[i], shape[i])
    return tuple(strides)


def strided_layout(type: MemRefType) -> StridedLayout | None:
    """The layout as strides and an offset; None for an affine map that isn't linear in the indices."""
    layout = type.layout
    if layout is None:
        return StridedLayout(row_major_strides([size or DYNAMIC for size in type.shape]))  # as in MLIR
    if isinstance(layout, StridedLayout):
        return layout
    if not isinstance(layout, AffineMapAttr) or len(layout.value.results) != 1:
        return None
    strides = [0] * type.rank
    terms, offset = Linear.of(layout.value.results[0])
    for atom, weight in terms.items():
        if not atom.has_dims:
            offset = DYNAMIC
        elif atom.is_dim:
            strides[atom.value] = add_sizes(strides[atom.value], weight)
        elif _is_linear_in_dims(atom):
            for position in atom.used_dims():
                strides[position] = DYNAMIC
            offset = DYNAMIC if _has_term_without_dims(atom) else offset
        else:
            return None
    return StridedLayout(tuple(strides), offset)


def _is_linear_in_dims(expr: Expr) -> bool:
    return all(node.kind in (Kind.DIM, Kind.ADD, Kind.MUL) for node in expr.walk() if node.has_dims)


def _has_term_without_dims(expr: Expr) -> bool:
    at_origin = expr.replace([0] * (max(expr.used_dims()) + 1))
    return not at_origin.is_constant or at_origin.value != 0
