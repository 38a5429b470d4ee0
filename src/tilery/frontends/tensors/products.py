"""Sums of products."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import reduce as fold
from operator import mul

from tilery.affine import const, dim
from tilery.frontends.tensors.dtypes import DType, accumulation_dtype
from tilery.frontends.tensors.nodes import Reduction
from tilery.frontends.tensors.sizes import Size
from tilery.frontends.tensors.tensor import Tensor, alike, as_tensor, broadcast_shapes, trace_scalars
from tilery.frontends.tensors.views import reindex
from tilery.ir import Error

Labels = Sequence[Hashable]


def contract(factors: Sequence[tuple[Tensor, Labels]], output: Labels, dtype: DType | None = None) -> Tensor:
    """As `einsum` does in one step: sums the product over the labels that the output lacks.

    A size of 1 broadcasts. The factors are cast to `dtype`, or to f32 for f16 and bf16, as they are read.
    """
    dtype = dtype or alike(*(x for x, _ in factors))[0].dtype
    wide = accumulation_dtype(dtype)
    sizes: dict[Hashable, Size] = dict.fromkeys(output, 1)
    for x, labels in factors:
        for label, size in zip(labels, x.shape, strict=True):
            known = sizes.get(label, 1)
            if isinstance(known + size, int) and 1 not in (known, size) and known != size:
                shapes = " and ".join(str(list(each.shape)) for each, _ in factors)
                raise Error(f"can't multiply the shapes {shapes}: the sizes {known} and {size} differ")
            (sizes[label],) = broadcast_shapes([known], [size])
    loops, shape = {label: dim(i) for i, label in enumerate(sizes)}, tuple(sizes.values())
    terms = [
        (x.cast(wide), tuple(const(0) if n == 1 != sizes[a] else loops[a] for a, n in zip(labels, x.shape)))
        for x, labels in factors
    ]
    if len(shape) == len(output):
        return fold(mul, [reindex(x, shape, lambda *_, own=own: own) for x, own in terms]).cast(dtype)
    body = trace_scalars(lambda total, *each: [total + fold(mul, each)], [wide] * (len(terms) + 1))
    node = Reduction(shape, terms, range(len(output)), [as_tensor(0, wide)], body)
    return Tensor(node, shape[: len(output)], wide).cast(dtype)


def matmul(a: Tensor, b: Tensor, dtype: DType | None = None) -> Tensor:
    """As NumPy's: batches broadcast, and a vector stands for a row on the left and a column on the right."""
    inner = (a.shape[-1], b.shape[max(b.rank - 2, 0)]) if a.rank and b.rank else None
    if inner is None or (isinstance(inner[0] + inner[1], int) and inner[0] != inner[1]):
        raise Error(f"can't multiply matrices of the shapes {list(a.shape)} and {list(b.shape)}")
    rows, columns = ["row"] if a.rank > 1 else [], ["column"] if b.rank > 1 else []
    left, right = (list(range(-max(x.rank - 2, 0), 0)) for x in (a, b))
    factors = [(a, [*left, *rows, "inner"]), (b, [*right, "inner", *columns])]
    return contract(factors, [*max(left, right, key=len), *rows, *columns], dtype)
