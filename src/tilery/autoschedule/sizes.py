"""Arithmetic on the sizes of loops and tiles."""

from __future__ import annotations

_MOST_SHRINKING = 4  # times, of a tile so that it divides its loop


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


def even_tile(size: int, most: int, step: int) -> int:
    """A multiple of `step`, near `most`, that cuts the size into nearly equal parts."""
    parts = ceil_div(size, max(most, step))
    return round_up(ceil_div(size, parts), step)


def dividing_tile(tile: int, size: int, step: int) -> int:
    """A somewhat smaller tile that divides the size, if there is one: then the tiles' shapes are static."""
    return next((each for each in range(tile, tile // _MOST_SHRINKING, -step) if size % each == 0), tile)
