"""Softmax and the statistics of norms. All compute f16 and bf16 in f32."""

from __future__ import annotations

from tilery.frontends.tensors.dtypes import F32, F64, accumulation_dtype
from tilery.frontends.tensors.elementwise import equal, exp, isfinite, log, maximum, where
from tilery.frontends.tensors.parts import narrow
from tilery.frontends.tensors.reductions import Axes, axes_of, count_of, mean, reduce, reduce_max, reduce_sum
from tilery.frontends.tensors.sizes import min_size
from tilery.frontends.tensors.tensor import Tensor, as_tensor
from tilery.frontends.tensors.views import squeeze

_LONGEST_CACHED_ROW, _LONGEST_CACHED_COLUMN = 2**17, 256  # elements


def _shifted(x: Tensor, axes: Axes) -> Tensor:
    wide = x.cast(accumulation_dtype(x.dtype))
    return wide - reduce_max(wide, axes, keepdims=True)


def softmax(x: Tensor, axes: Axes) -> Tensor:
    weights = exp(_shifted(x, axes))
    share = 1 / reduce_sum(weights, axes, keepdims=True)  # to divide each would take as long as its exp
    return (weights * share).cast(x.dtype)


def log_softmax(x: Tensor, axes: Axes) -> Tensor:
    total = reduce_sum(exp(_shifted(x, axes)), axes, keepdims=True)
    return (_shifted(x, axes) - log(total)).cast(x.dtype)


def moments(x: Tensor, axes: Axes, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean, and the sum of the squared distances from it, both of the accumulation dtype."""
    wide = x.cast(accumulation_dtype(x.dtype))
    is_wide_enough = wide.dtype == F32  # for f64 to hold its squares
    compute = _in_one_pass if is_wide_enough and _leaves_the_cache(x, axes) else _in_two_passes
    middle, squares = compute(wide, axes)
    if keepdims:
        return middle, squares
    return squeeze(middle, *axes_of(x, axes)), squeeze(squares, *axes_of(x, axes))


def _leaves_the_cache(x: Tensor, axes: Axes) -> bool:
    """Whether a second pass would come too late to find the elements there. It does find those of a row."""
    count, long_axes = count_of(x, axes), [axis for axis in range(x.rank) if x.shape[axis] != 1]
    is_along_rows = not long_axes or long_axes[-1] in axes_of(x, axes)
    if not isinstance(count, int):
        return not is_along_rows or len(axes_of(x, axes)) == x.rank
    return count >= (_LONGEST_CACHED_ROW if is_along_rows else _LONGEST_CACHED_COLUMN)


def _in_two_passes(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    middle = mean(x, axes, keepdims=True)
    distance = x - middle
    return middle, reduce_sum(distance * distance, axes, keepdims=True)


def _in_one_pass(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """Sums the distances from the first element, and their squares, in f64.

    Their difference cancels at most as many digits as the count has, which f64 has to spare.
    """
    first, count = x, count_of(x, axes)
    for axis in axes_of(x, axes):
        first = narrow(first, axis, 0, min_size(x.shape[axis], 1))
    origin = (first if isinstance(count, int) else reduce_sum(first, axes, keepdims=True)).cast(F64)
    origin = where(isfinite(origin), origin, 0)

    def add(total: Tensor, squares: Tensor, term: Tensor) -> list[Tensor]:
        return [total + term, squares + term * term]

    total, squares = reduce([x.cast(F64) - origin], axes, [as_tensor(0, F64)] * 2, add, keepdims=True)
    offset = total / count
    spread = where(equal(squares, 0), 0, maximum(squares - total * offset, 0))
    return (origin + offset).cast(x.dtype), spread.cast(x.dtype)
