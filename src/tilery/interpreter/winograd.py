"""The Winograd transforms: a constant matrix, applied along both axes of each tile."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.analysis.winograd import matrix_of, tile_sides, tile_steps
from tilery.arrays.dtypes import Array
from tilery.dialects import linalg
from tilery.interpreter import numbers
from tilery.interpreter.machine import Machine, Unsupported, check_shape, evaluates
from tilery.ir import DYNAMIC, FloatType


def _transformed(op: linalg.WinogradTransform, m: Machine, tiles: Array) -> Array:
    """In f64. The first two axes of `tiles` run within a tile."""
    if not isinstance(op.input.type.element, FloatType):
        raise Unsupported(f"'{op.name}' needs floating-point elements, but has {op.input.type.element}")
    matrix = np.array(matrix_of(op), np.float64)
    left, right = (np.eye(1) if side == 1 else matrix for side in tile_sides(op))
    m.spend(tiles.size)
    return np.asarray(np.einsum("ai,bj,ij...->ab...", left, right, tiles.astype(np.float64)))


def _rounded(op: linalg.WinogradTransform, m: Machine, exact: Array) -> Any:
    return m.rounded(numbers.to_float(exact, op.input.type.element))


@evaluates(linalg.WinogradFilterTransform)
def _filter_transform(op: linalg.WinogradFilterTransform, m: Machine) -> Any:
    result = _transformed(op, m, m[op.input].transpose(1, 2, 3, 0))
    check_shape(m[op.output].shape, result.shape, "an output")
    return _rounded(op, m, result)


@evaluates(linalg.WinogradInputTransform)
def _input_transform(op: linalg.WinogradInputTransform, m: Machine) -> Any:
    images = m[op.input].transpose(1, 2, 0, 3)
    rows, columns = (
        np.add.outer(np.arange(side), np.arange(0, size - side + 1, step))
        for size, side, step in zip(images.shape, tile_sides(op), tile_steps(op))
    )
    result = _transformed(op, m, images[rows[:, None, :, None], columns[None, :, None, :]])
    check_shape(m[op.output].shape, result.shape, "an output")
    return _rounded(op, m, result)


@evaluates(linalg.WinogradOutputTransform)
def _output_transform(op: linalg.WinogradOutputTransform, m: Machine) -> Any:
    check_shape(m[op.input].shape, [*tile_sides(op), *[DYNAMIC] * 4], "an input")
    tiles = _transformed(op, m, m[op.input])
    height, width, rows, columns, batch, filters = tiles.shape
    images = tiles.transpose(4, 2, 0, 3, 1, 5).reshape(batch, rows * height, columns * width, filters)
    check_shape(m[op.output].shape, images.shape, "an output")
    return _rounded(op, m, images + m[op.output].astype(np.float64))
