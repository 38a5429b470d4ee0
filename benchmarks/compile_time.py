"""Compiles programs of several kinds at two sizes, and prints how the time grows with the size.

    python -m benchmarks.compile_time [--factor 4] [KIND ...]

Times are CPU seconds with the cache off. Growth is the ratio of the times over the ratio of the sizes: 1 is
linear, and less means that a fixed cost still counts. The exit status is 1 if a kind's growth is above 2.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

import tilery

_MOST_GROWTH = 2.0
_MATRIX, _IMAGE, _BUFFER = "tensor<?x?xf32>", "tensor<?x?x?x8xf32>", "memref<64x64xf32>"
_VIEW = "memref<?xf32, strided<[1], offset: ?>>"
_CONSTANTS = (
    "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n%zero = arith.constant 0.0 : f32"
)


class Kind(NamedTuple):
    source: Callable[[int], str]
    size: int
    schedule: Callable[[int], tilery.Schedule | None] = lambda size: None


def chain(type: str, link: str, arguments: str = "", each: str = "") -> Callable[[int], str]:
    """In `link`, {x} is the last value, {y} the next, {t} their type, and {w} an argument of type `each`."""

    def source(count: int) -> str:
        own = [f"%w{i}: {each}" for i in range(count) if each]
        header = ", ".join(filter(None, [f"%x0: {type}", arguments, *own]))
        links = "\n".join(link.format(x=f"%x{i}", y=f"%x{i + 1}", w=f"%w{i}", t=type) for i in range(count))
        return f"func.func @f({header}) -> {type} {{\n{_CONSTANTS}\n{links}\nreturn %x{count} : {type}\n}}"

    return source


def functions(count: int) -> str:
    """Each calls the one before it."""
    text = f"func.func private @f0(%x: {_MATRIX}) -> {_MATRIX} {{ return %x : {_MATRIX} }}"
    for i in range(1, count + 1):
        text += f"""
        func.func @f{i}(%x: {_MATRIX}) -> {_MATRIX} {{
          %y = call @f{i - 1}(%x) : ({_MATRIX}) -> {_MATRIX}
          %z = linalg.add ins(%x, %y : {_MATRIX}, {_MATRIX}) outs(%y : {_MATRIX}) -> {_MATRIX}
          return %z : {_MATRIX}
        }}"""
    return text


def masked(op: str, result: str, sizes: Callable[[int], tuple[int, ...]]) -> Kind:
    """One op on dynamic sizes, as a single vector whose lanes grow with the size."""
    source = f"""func.func @f(%a: {_MATRIX}, %x: tensor<?x?x?x?xf32>, %init: {result}) -> {result} {{
      %y = {op.format(t=result)}
      return %y : {result}
    }}"""

    def schedule(size: int) -> tilery.Schedule:
        steps = tilery.Schedule()
        steps.match(op.split()[0]).vectorize(*sizes(size))
        return steps

    return Kind(lambda size: source, 8, schedule)


_FRESH = """{y}_m = tensor.dim {x}, %c0 : {t}
{y}_n = tensor.dim {w}, %c1 : {t}
{y}_e = tensor.empty({y}_m, {y}_n) : {t}
{y}_z = linalg.fill ins(%zero : f32) outs({y}_e : {t}) -> {t}
"""
_MATMUL = "{y} = linalg.matmul ins({x}, %w : {t}, {t}) outs(%c : {t}) -> {t}"
_ON_BUFFERS = "{y} = memref.alloc() : {t}\nlinalg.OP ins({x}, %w : {t}, {t}) outs({y} : {t})"
_ON_DYNAMIC_BUFFERS = _ON_BUFFERS.replace("alloc()", "alloc(%n, %n)")

KINDS = {
    "dynamic matmuls": Kind(chain(_MATRIX, _MATMUL, f"%w: {_MATRIX}, %c: {_MATRIX}"), 12),
    "dynamic layers": Kind(
        chain(_MATRIX, _FRESH + _MATMUL.replace("%w", "{w}").replace("%c", "{y}_z"), each=_MATRIX), 12
    ),
    "dynamic elementwise": Kind(
        chain(_MATRIX, "{y} = linalg.add ins({x}, {w} : {t}, {t}) outs({x} : {t}) -> {t}", each=_MATRIX), 40
    ),
    "static elementwise": Kind(
        chain(
            "tensor<64x64xf32>",
            "{y}_e = tensor.empty() : {t}\n{y} = linalg.mul ins({x}, %w : {t}, {t}) outs({y}_e : {t}) -> {t}",
            "%w: tensor<64x64xf32>",
        ),
        100,
    ),
    "dynamic convolutions": Kind(
        chain(
            _IMAGE,
            "{y} = linalg.conv_2d_nhwc_hwcf ins({x}, %w : {t}, tensor<1x1x8x8xf32>) outs(%c : {t}) -> {t}",
            f"%w: tensor<1x1x8x8xf32>, %c: {_IMAGE}",
        ),
        10,
    ),
    "dynamic reductions": Kind(
        chain(
            _MATRIX,
            "{y}_s = linalg.reduce {{ arith.addf }} ins({x} : {t}) outs(%c : tensor<?xf32>)"
            " dimensions = [1]\n"
            "{y} = linalg.broadcast ins({y}_s : tensor<?xf32>) outs({x} : {t}) dimensions = [1]",
            "%c: tensor<?xf32>",
        ),
        12,
    ),
    "adds on memrefs": Kind(chain(_BUFFER, _ON_BUFFERS.replace("OP", "add"), f"%w: {_BUFFER}"), 100),
    "adds on dynamic memrefs": Kind(
        chain("memref<?x?xf32>", _ON_DYNAMIC_BUFFERS.replace("OP", "add"), "%w: memref<?x?xf32>, %n: index"),
        40,
    ),
    "matmuls on memrefs": Kind(chain(_BUFFER, _ON_BUFFERS.replace("OP", "matmul"), f"%w: {_BUFFER}"), 25),
    "subviews": Kind(
        chain(
            _VIEW,
            "{y}_n = memref.dim {x}, %c0 : {t}\n{y}_m = arith.subi {y}_n, %c1 : index\n"
            "{y} = memref.subview {x}[1] [{y}_m] [1] : {t} to {t}\nmemref.store %zero, {y}[%c0] : {t}",
        ),
        100,
    ),
    "slices": Kind(
        chain(
            "tensor<?xf32>",
            "{y}_s = tensor.extract_slice {x}[%n] [%m] [1] : {t} to {t}\n"
            "{y} = tensor.insert_slice {y}_s into {x}[%m] [%m] [1] : {t} into {t}",
            "%n: index, %m: index",
        ),
        40,
    ),
    "pads": Kind(
        chain(
            "tensor<?xf32>",
            "{y} = tensor.pad {x} low[1] high[%n] {{ ^bb0(%i: index): tensor.yield {w} : f32 }} : {t} to {t}",
            "%n: index",
            each="f32",
        ),
        25,
    ),
    "loads and stores": Kind(
        chain(
            "index",
            "{y} = memref.load %m[{x}] : memref<?xindex>\nmemref.store {x}, %m[{y}] : memref<?xindex>",
            "%m: memref<?xindex>",
        ),
        200,
    ),
    "inserts": Kind(
        chain(
            "tensor<?xindex>",
            "{y}_i = tensor.extract {x}[%n] : {t}\n{y} = tensor.insert %n into {x}[{y}_i] : {t}",
            "%n: index",
        ),
        200,
    ),
    "affine.apply": Kind(
        chain("index", "{y} = affine.apply affine_map<(d) -> ((d mod 7) * 5 + d floordiv 3)>({x})"), 128
    ),
    "affine.min and max": Kind(
        chain(
            "index",
            "{y}_m = affine.min affine_map<(d)[s] -> (d * 2 + 1, s - d)>({x})[%n]\n"
            "{y} = affine.max affine_map<(d)[s] -> (d floordiv 3, d - s)>({y}_m)[%n]",
            "%n: index",
        ),
        64,
    ),
    "index arithmetic": Kind(
        chain(
            "index",
            "{y}_a = arith.remsi {x}, %n : index\n{y}_b = arith.muli {x}, {y}_a : index\n"
            "{y} = arith.addi {y}_b, %c1 : index",
            "%n: index",
        ),
        200,
    ),
    "scf.if": Kind(
        chain(
            _MATRIX,
            "{y} = scf.if {w} -> {t} {{\n{y}_e = linalg.exp ins({x} : {t}) outs({x} : {t}) -> {t}\n"
            "scf.yield {y}_e : {t} }} else {{ scf.yield {x} : {t} }}",
            each="i1",
        ),
        20,
    ),
    "scf.for": Kind(
        chain(
            "tensor<?xf32>",
            "{y} = scf.for %i = %c0 to %n step %c1 iter_args(%t = {x}) -> {t} {{\n"
            "%a = tensor.extract %t[%i] : {t}\n%b = arith.mulf %a, %a : f32\n"
            "%u = tensor.insert %b into %t[%i] : {t}\nscf.yield %u : {t} }}",
            "%n: index",
        ),
        50,
    ),
    "functions": Kind(functions, 20),
    "masked sum": masked(
        "linalg.reduce {{ arith.addf }} ins(%x : tensor<?x?x?x?xf32>) outs(%init : {t}) dimensions = [2, 3]",
        _MATRIX,
        lambda size: (size, 8, 1, 8),
    ),
    "masked exp": masked(
        "linalg.exp ins(%x : {t}) outs(%init : {t}) -> {t}",
        "tensor<?x?x?x?xf32>",
        lambda size: (size, 4, 2, 8),
    ),
    "masked transpose": masked(
        "linalg.transpose ins(%a : {t}) outs(%init : {t}) permutation = [1, 0]",
        _MATRIX,
        lambda size: (size, 64),
    ),
    "masked matmul": masked(
        "linalg.matmul ins(%a, %a : {t}, {t}) outs(%init : {t}) -> {t}", _MATRIX, lambda size: (size, 16, 8)
    ),
}


def seconds_to_compile(kind: Kind, size: int) -> float:
    """LLVM may run in a child process, whose time counts too."""
    source, schedule = kind.source(size), kind.schedule(size)
    before = sum(os.times()[:4])
    tilery.compile(source, schedule=schedule)
    return sum(os.times()[:4]) - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of: {', '.join(KINDS)}")
    parser.add_argument("--factor", type=int, default=4, help="how many times larger the second program is")
    options = parser.parse_args()
    if unknown := [name for name in options.kinds if name not in KINDS]:
        parser.error(f"there is no kind {unknown[0]!r}")
    os.environ["TILERY_CACHE"] = "off"
    worst = 0.0
    for name in options.kinds or KINDS:
        kind = KINDS[name]
        seconds_to_compile(kind, 1)  # loads the modules that it needs
        sizes = (kind.size, kind.size * options.factor)
        small, large = (seconds_to_compile(kind, size) for size in sizes)
        growth = large / small / options.factor
        worst = max(worst, growth)
        print(
            f"{name:26}{sizes[0]:5}{small:7.2f} s {sizes[1]:6}{large:7.2f} s   growth {growth:.1f}",
            flush=True,
        )
    return int(worst > _MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
