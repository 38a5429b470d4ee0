"""Recognizes the ops that slide a window over an input: convolutions, poolings and stencils."""

from __future__ import annotations

import math
from typing import NamedTuple

from tilery.analysis.linear_forms.subscripts import even_steps
from tilery.dialects import linalg
from tilery.ir import DYNAMIC


class Slide(NamedTuple):
    """A dimension of the image that is read at `position * stride + tap * dilation`, plus a constant."""

    dimension: int
    position: int  # a parallel loop
    tap: int  # a reduced loop
    stride: int
    dilation: int


class Windows(NamedTuple):
    image: int  # the input over which they slide
    slides: list[Slide]
    input_channels: list[int]  # the reduced loops that are no taps
    output_channels: list[int]  # the parallel loops that only the other inputs move along
    area: int  # the taps of a window; DYNAMIC if unknown


def windows_of(op: linalg.StructuredOp) -> Windows | None:
    reduced = op.reduction_dims
    if not reduced or not all(map.is_projected_permutation() for map in op.init_maps):
        return None
    for image, map in enumerate(op.input_maps):
        slides = []
        for dimension, expr in enumerate(map.results):
            steps = (even_steps(expr) if expr.depth else None) or {}
            loops = sorted(steps, key=reduced.__contains__)
            if len(loops) == 2 and loops[0] not in reduced and loops[1] in reduced:
                position, tap = loops
                slides.append(Slide(dimension, position, tap, steps[position], steps[tap]))
        if slides and op.reads(image):
            taps, sizes = [slide.tap for slide in slides], op.static_loop_sizes
            return Windows(
                image,
                slides,
                [loop for loop in reduced if loop not in taps],
                [loop for loop in op.parallel_dims if loop not in map.used_dims()],
                DYNAMIC if any(sizes[tap] == DYNAMIC for tap in taps) else math.prod(sizes[t] for t in taps),
            )
    return None
