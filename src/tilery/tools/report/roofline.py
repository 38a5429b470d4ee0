"""Draws kernels on the machine's roofline, as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from html import escape
from typing import NamedTuple

from tilery.tools.report.peaks import Peaks
from tilery.tools.report.probes import Measurement

# In pixels.
_WIDTH, _HEIGHT = 640, 400
_LEFT, _RIGHT = 58, 628
_TOP, _BOTTOM = 14, 354
_LEAST_LABELLED_RADIUS = 6.5
_MARGIN = 1.3  # times, between the outermost value and the end of its axis


class _Axis(NamedTuple):
    """Logarithmic, between two powers of ten."""

    low: int
    high: int
    start: float
    end: float

    @staticmethod
    def around(values: list[float], start: float, end: float) -> _Axis:
        return _Axis(
            math.floor(math.log10(min(values) / _MARGIN)),
            math.ceil(math.log10(max(values) * _MARGIN)),
            start,
            end,
        )

    def at(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, self.high + 1)]


def share_of_roof(kernel: Measurement, peaks: Peaks) -> tuple[float, str]:
    """How near the kernel comes to the limit that binds it, and which limit that is."""
    least = {"arithmetic": kernel.operations / peaks.flops, "cache": kernel.bytes / peaks.cache_bytes}
    limit = max(least, key=least.__getitem__)
    return least[limit] / kernel.seconds, limit


def roofline(kernels: Mapping[int, Measurement], titles: Mapping[int, str], peaks: Peaks) -> str:
    """A kernel that does no arithmetic has no place on it."""
    points = {
        number: (each.operations / each.bytes, each.operations / each.seconds / 1e9)
        for number, each in kernels.items()
        if each.operations and each.bytes
    }
    peak = peaks.flops / 1e9
    rates = {"cache": peaks.cache_bytes / 1e9, "memory": peaks.memory_bytes / 1e9}
    x = _Axis.around([0.2, 4 * peak / min(rates.values()), *(p[0] for p in points.values())], _LEFT, _RIGHT)
    y = _Axis.around(
        [peak, x.ticks[0] * min(rates.values()) * _MARGIN, *(p[1] for p in points.values())], _BOTTOM, _TOP
    )
    parts = [*_grid(x, y)]
    for name, rate in rates.items():
        x0, y0 = x.start, y.at(x.ticks[0] * rate)
        x1, y1 = x.at(peak / rate), y.at(peak)
        parts.append(f'<path class="roof {name}" d="M{x0} {y0}L{x1} {y1}H{x.end}"/>')
        turn = f"translate({x0} {y0}) rotate({math.degrees(math.atan2(y1 - y0, x1 - x0)):.1f})"
        parts.append(_text(f"{name} {rate:.0f} GB/s", 14, -7 if name == "cache" else 18, "start", turn))
    parts.append(_text(f"{peak:.0f} GFLOP/s in f32", x.at(peak / rates["cache"]), y.at(peak) - 8, "start"))
    total = sum(each.seconds for each in kernels.values())
    for number in sorted(points, key=lambda number: kernels[number].seconds):
        intensity, speed = points[number]
        radius = 4 + 9 * math.sqrt(kernels[number].seconds / total)
        label = _text(str(number + 1), 0, 4) if radius > _LEAST_LABELLED_RADIUS else ""
        parts.append(
            f'<a href="#kernel{number + 1}">'
            f'<g class="point" transform="translate({x.at(intensity)} {y.at(speed)})">'
            f'<title>{number + 1}. {escape(titles[number])}</title><circle r="{radius:.1f}"/>{label}</g></a>'
        )
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Roofline">{"".join(parts)}</svg>'


def _grid(x: _Axis, y: _Axis) -> Iterator[str]:
    for tick in x.ticks:
        yield f'<path class="grid" d="M{x.at(tick)} {_TOP}V{_BOTTOM}"/>'
        yield _text(f"{tick:g}", x.at(tick), _BOTTOM + 17, "end" if tick == x.ticks[-1] else "middle")
    for tick in y.ticks:
        yield f'<path class="grid" d="M{_LEFT} {y.at(tick)}H{_RIGHT}"/>'
        yield _text(f"{tick:g}", _LEFT - 7, y.at(tick) + 4, "end")
    yield _text("operations per byte", (_LEFT + _RIGHT) / 2, _HEIGHT - 8)
    yield _text("GFLOP/s", -(_TOP + _BOTTOM) / 2, 13, transform="rotate(-90)")


def _text(text: str, x: float, y: float, anchor: str = "middle", transform: str = "") -> str:
    placing = f' transform="{transform}"' if transform else ""
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{placing}>{escape(text)}</text>'
