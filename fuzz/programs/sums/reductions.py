"""Each writer adds a long reduction, and returns its total with the bounds of which it must meet one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fuzz.programs.sums import bounds, data
from fuzz.programs.sums.bounds import Bound
from fuzz.programs.sums.draft import Draft, Operand
from fuzz.programs.text import CONTRACTIONS, Dim, indexing_maps, ins_and_outs, listed

Total = tuple[Operand, list[Bound]]

# The image's, the window's and the output's loops. The image's h and w are the output's plus y and x.
_WINDOWED = {
    "conv_1d": "w,x,w",
    "conv_1d_nwc_wcf": "nwc,xcf,nwf",
    "conv_1d_ncw_fcw": "ncw,fcx,nfw",
    "depthwise_conv_1d_nwc_wc": "nwc,xc,nwc",
    "conv_2d_nhwc_hwcf": "nhwc,yxcf,nhwf",
    "conv_2d_nchw_fchw": "nchw,fcyx,nfhw",
    "pooling_nhwc_sum": "nhwc,yx,nhwc",
    "pooling_nchw_sum": "nchw,yx,nchw",
}
_TAPS = {"h": "y", "w": "x"}
_MOST_FACTORS = 2000
_MOST_SCANNED = 1 << 15


def _terms_by_output(start: Operand, factors: Sequence[tuple[Any, str]], kept: str, reduced: str) -> Any:
    """The terms of each total lie along the last axis, with the start in front."""
    arrays, subscripts = zip(*factors)
    terms = np.einsum(f"{','.join(subscripts)}->{kept}{reduced}", *arrays)
    return np.concatenate([start.values[..., None], terms.reshape(*start.values.shape, -1)], -1)


def _sum_bounds(draft: Draft, terms: Any, *, are_products: bool) -> list[Bound]:
    """A product may be rounded to the total's type before it is added, or not."""
    found = [bounds.of_sum(terms, draft.dtype)]
    if are_products and draft.dtype.itemsize == 2:
        found.append(bounds.of_sum(terms.astype(draft.dtype).astype(terms.dtype), draft.dtype))
    return found


def _accumulated(draft: Draft, combiner: str, total: str, factors: Sequence[str]) -> str:
    element = draft.total_element
    if element != draft.element:
        factors = [draft.value(f"arith.extf {each} : {draft.element} to {element}") for each in factors]
    term = draft.value(f"arith.mulf {listed(factors)} : {element}") if len(factors) > 1 else factors[0]
    operands = [total, term] if combiner == "subf" else draft.shuffled([total, term])
    return draft.value(f"arith.{combiner} {listed(operands)} : {element}")


def _random_axes(draft: Draft) -> tuple[str, str, str]:
    """All the loops, those that are kept, and those that are reduced."""
    loops = "abc"[: draft.rng.choice([1, 2, 2, 2, 3])]
    reduced = draft.rng.sample(loops, min(len(loops), draft.rng.choice([1, 1, 1, 2, 3])))
    return loops, "".join(loop for loop in loops if loop not in reduced), "".join(sorted(reduced))


def _along_one_axis(draft: Draft, most_terms: int) -> tuple[list[Dim], int]:
    loops = "ab"[: draft.rng.randint(1, 2)]
    axis = draft.rng.randrange(len(loops))
    dims = draft.dims(loops.replace(loops[axis], ""), loops[axis], most_terms)
    return [dims[loop] for loop in loops], axis


def _reduced(draft: Draft, combiner: str, x: Operand, start: Operand, loops: str, kept: str) -> Operand:
    if x.element == start.element and combiner != "subf" and draft.chance(0.5):
        axes = [axis for axis, loop in enumerate(loops) if loop not in kept]
        text = f"linalg.reduce {{ arith.{combiner} }} {ins_and_outs([x], [start])} dimensions = {axes}"
        return draft.op(text, start, names_type=False)
    order = "".join(draft.shuffled(loops))
    return draft.generic(
        order, [loops, kept], [x, start], lambda term, total: _accumulated(draft, combiner, total, [term])
    )


def plain_sum(draft: Draft) -> Total:
    draft.may_widen()
    loops, kept, reduced = _random_axes(draft)
    dims, combiner = draft.dims(kept, reduced), "subf" if draft.chance(0.05) else "addf"
    x = draft.terms([dims[loop] for loop in loops], math.prod(dims[loop].size for loop in reduced))
    start = draft.start([dims[loop] for loop in kept], 0)
    if combiner == "subf":
        draft.features.add("terms are subtracted")
    terms = _terms_by_output(start, [(-x.values if combiner == "subf" else x.values, loops)], kept, reduced)
    return _reduced(draft, combiner, x, start, loops, kept), _sum_bounds(draft, terms, are_products=False)


def product(draft: Draft) -> Total:
    loops, kept, reduced = _random_axes(draft)
    dims = draft.dims(kept, reduced, _MOST_FACTORS)
    factors = data.factors(draft.numbers, [dims[loop].size for loop in loops])
    x = draft.given([dims[loop] for loop in loops], draft.element, factors)
    start = draft.start([dims[loop] for loop in kept], 1)
    terms = _terms_by_output(start, [(x.values, loops)], kept, reduced)
    bound = bounds.of_product(terms.prod(-1), terms.shape[-1], draft.dtype)
    return _reduced(draft, "mulf", x, start, loops, kept), [bound]


def contraction(draft: Draft) -> Total:
    draft.may_widen()
    name, form = (
        draft.rng.choice(list(CONTRACTIONS)),
        draft.rng.choice(["named", "named", "contract", "generic"]),
    )
    draft.features.add(name)
    subscripts = CONTRACTIONS[name].split(",")
    if form != "named":
        subscripts = ["".join(draft.shuffled(each)) for each in subscripts]
    left, right, kept = subscripts
    reduced = "".join(loop for loop in left if loop not in kept)
    dims = draft.dims(kept, reduced)
    count = math.prod(dims[loop].size for loop in reduced)
    a = draft.terms([dims[loop] for loop in left], count)
    b = draft.terms([dims[loop] for loop in right], count, is_second=True)
    start, loops = draft.start([dims[loop] for loop in kept], 0), "".join(draft.shuffled(dims))
    if form == "generic":
        total = draft.generic(
            loops, subscripts, [a, b, start], lambda x, y, old: _accumulated(draft, "addf", old, [x, y])
        )
    else:
        head = name if form == "named" else f"contract {indexing_maps(loops, subscripts)}"
        total = draft.op(f"linalg.{head} {ins_and_outs([a, b], [start])}", start)
    terms = _terms_by_output(start, [(a.values, left), (b.values, right)], kept, reduced)
    return total, _sum_bounds(draft, terms, are_products=True)


def convolution(draft: Draft) -> Total:
    """Or a pooling. The window is large, or has many channels."""
    draft.may_widen()
    name = draft.rng.choice(list(_WINDOWED))
    image, window, kept = _WINDOWED[name].split(",")
    reduced = "".join(loop for loop in window if loop not in kept)
    dims, slides = draft.dims(kept, reduced), [loop for loop in image if loop in _TAPS]
    count = math.prod(dims[loop].size for loop in reduced)
    extents = dict(dims)
    for loop in slides:
        out, taps = dims[loop], dims[_TAPS[loop]]
        extents[loop] = Dim(out.size + taps.size - 1, out.is_dynamic or taps.is_dynamic)
    x = draft.terms([extents[loop] for loop in image], count)
    weights = draft.terms([dims[loop] for loop in window], count, is_second=True)
    start = draft.start([dims[loop] for loop in kept], 0)
    total = draft.op(f"linalg.{name} {ins_and_outs([x, weights], [start])}", start)
    windows = sliding_window_view(
        x.values, [dims[_TAPS[loop]].size for loop in slides], tuple(map(image.index, slides))
    )
    factors = [(windows, image + "".join(_TAPS[loop] for loop in slides))]
    if not name.startswith("pooling"):
        factors.append((weights.values, window))
    terms = _terms_by_output(start, factors, kept, reduced)
    return total, _sum_bounds(draft, terms, are_products=len(factors) > 1)


def sum_of_squares(draft: Draft) -> Total:
    draft.may_widen()
    loops, kept, reduced = _random_axes(draft)
    dims = draft.dims(kept, reduced)
    shape = [dims[loop].size for loop in loops]
    x = draft.given([dims[loop] for loop in loops], draft.element, draft.numbers.random(shape) / 8)
    start = draft.start([dims[loop] for loop in kept], 0)
    total = draft.generic(
        loops, [loops, kept], [x, start], lambda term, old: _accumulated(draft, "addf", old, [term, term])
    )
    terms = _terms_by_output(start, [(x.values**2, loops)], kept, reduced)
    return total, _sum_bounds(draft, terms, are_products=True)


def softmax(draft: Draft) -> Total:
    dims, axis = _along_one_axis(draft, _MOST_SCANNED)
    shape = [dim.size for dim in dims]
    x = draft.given(
        dims, draft.element, data.terms(draft.numbers, draft.rng.choice(["tenths", "uniform"]), shape, axis)
    )
    out = draft.given(dims, draft.element, np.zeros(shape), is_written=True)
    total = draft.op(f"linalg.softmax dimension({axis}) {ins_and_outs([x], [out])}", out)
    return total, [bounds.of_softmax(x.values, axis, draft.dtype)]


def scan(draft: Draft) -> Total:
    element, is_product = draft.element, draft.chance(0.2)
    dims, axis = _along_one_axis(draft, _MOST_FACTORS if is_product else _MOST_SCANNED)
    shape = [dim.size for dim in dims]
    if is_product:
        x = draft.given(dims, element, data.factors(draft.numbers, shape))
        bound = bounds.of_product(x.values.cumprod(axis), shape[axis], draft.dtype)
    else:
        x = draft.terms(dims, shape[axis])
        bound = bounds.of_scan(x.values, axis, draft.dtype)
    out = draft.given(dims, element, np.zeros(shape), is_written=True)
    kept = [*dims[:axis], *dims[axis + 1 :]]
    last = draft.given(kept, element, np.zeros([dim.size for dim in kept]), is_written=True)
    body = (
        f"^bb0(%total: {element}, %next: {element}): "
        f"%new = arith.{'mulf' if is_product else 'addf'} %total, %next : {element} "
        f"tm_tensor.yield %new : {element}"
    )
    text = f"tm_tensor.scan dimension({axis}) inclusive(true) {ins_and_outs([x], [out, last])} {{ {body} }}"
    name = draft.name()
    draft.line(f"{name}:2 = {text} -> {out.type}, {last.type}")
    return out._replace(name=f"{name}#0"), [bound]
