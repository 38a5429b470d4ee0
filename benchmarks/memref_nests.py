"""What the checks on memrefs cost: loop nests, checked against `unchecked=True`."""

import argparse
import math
import time
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import tilery


class Nest(NamedTuple):
    """A body over the square %a, %b and %c, the rows %x and %y, and the indices %p, all of size %n."""

    size: int
    body: str


def nest(size, *lines):
    """Each line that opens a region encloses all that follow."""
    return Nest(size, "\n".join(lines) + " }" * sum(line.endswith("{") for line in lines))


def loop(variable, lower="%c0", upper="%n", step="%c1"):
    return f"scf.for %{variable} = {lower} to {upper} step {step} {{"


def affine_loop(variable, lower="0", upper="%n"):
    return f"affine.for %{variable} = {lower} to {upper} {{"


def multiply_add(dialect, target, left, right):
    return f"""%l = {dialect}.load {left} %r = {dialect}.load {right} %o = {dialect}.load {target}
      %t = arith.mulf %l, %r : f32  %s = arith.addf %o, %t : f32  {dialect}.store %s, {target}"""


def total(dialect, *places):
    """Stores the sum of these elements of %a to %c[%i, %j]."""
    lines = [f"%s0 = {dialect}.load %a[{places[0]}] : GRID"]
    for k, place in enumerate(places[1:], 1):
        lines.append(f"%v{k} = {dialect}.load %a[{place}] : GRID  %s{k} = arith.addf %s{k - 1}, %v{k} : f32")
    return "\n".join([*lines, f"{dialect}.store %s{len(places) - 1}, %c[%i, %j] : GRID"])


def neighbours(variable):
    return f"""%{variable}0 = arith.subi %{variable}, %c1 : index
      %{variable}1 = arith.addi %{variable}, %c1 : index"""


def look_up(variable):
    return f"%e = memref.load %p[%{variable}] : INDICES  %k = arith.index_cast %e : i32 to index"


def flat(row, column):
    return f"""%{row}{column}0 = arith.muli %{row}, %n : index
      %{row}{column} = arith.addi %{row}{column}0, %{column} : index"""


MATMUL = ("%c[%i, %j] : GRID", "%a[%i, %k] : GRID", "%b[%k, %j] : GRID")
LAST = "affine_map<()[n] -> (n - 1)>()[%n]"
VECTOR, MASK, STEPS = "vector<8xf32>", "vector<8xi1>", "vector<8xi32>"
NESTS = {
    "matmul, scf": nest(96, *map(loop, "ikj"), multiply_add("memref", *MATMUL)),
    "matmul, affine": nest(96, *map(affine_loop, "ijk"), multiply_add("affine", *MATMUL)),
    "matmul, flattened": nest(
        96,
        *(f"%f{m} = memref.collapse_shape %{m} [[0, 1]] : GRID into FLAT" for m in "abc"),
        *map(loop, "ikj"),
        *map(flat, "iik", "jkj"),
        multiply_add("memref", "%fc[%ij] : FLAT", "%fa[%ik] : FLAT", "%fb[%kj] : FLAT"),
    ),
    "stencil, scf": nest(
        250,
        "%m = arith.subi %n, %c1 : index",
        *(loop(variable, "%c1", "%m") for variable in "ij"),
        *map(neighbours, "ij"),
        total("memref", "%i0, %j", "%i1, %j", "%i, %j0", "%i, %j1"),
    ),
    "stencil, affine": nest(
        250,
        *(affine_loop(variable, "1", LAST) for variable in "ij"),
        total("affine", "%i - 1, %j", "%i + 1, %j", "%i, %j - 1", "%i, %j + 1"),
    ),
    "stencil, with a branch": nest(
        250,
        *map(loop, "ij"),
        neighbours("j"),
        "%after = arith.cmpi sgt, %j, %c0 : index  %before = arith.cmpi slt, %j1, %n : index",
        "%inside = arith.andi %after, %before : i1  scf.if %inside {",
        total("memref", "%i, %j0", "%i, %j1"),
    ),
    "triangular, scf": nest(
        250,
        loop("i"),
        loop("j", upper="%i"),
        multiply_add("memref", "%y[%j] : ROW", "%a[%i, %j] : GRID", "%x[%i] : ROW"),
    ),
    "triangular, affine": nest(
        96,
        affine_loop("i"),
        affine_loop("k", "affine_map<(i) -> (i + 1)>(%i)"),
        affine_loop("j", "affine_map<(k) -> (k)>(%k)"),
        multiply_add("affine", *MATMUL),
    ),
    "transpose": nest(250, *map(affine_loop, "ij"), total("affine", "%j, %i")),
    "transpose, tiled": nest(
        250,
        *(loop(f"{v}0", step="%c32") for v in "ij"),
        *(f"%{v}1 = affine.min affine_map<(i)[n] -> (i + 32, n)>(%{v}0)[%n]" for v in "ij"),
        *(loop(v, f"%{v}0", f"%{v}1") for v in "ij"),
        total("memref", "%j, %i"),
    ),
    "vectors, with a masked tail": nest(
        250,
        loop("i"),
        loop("j", step="%c8"),
        f"%left = arith.subi %n, %j : index  %m = vector.create_mask %left : {MASK}",
        f"%v = vector.maskedload %a[%i, %j], %m, %zeros : GRID, {MASK}, {VECTOR} into {VECTOR}",
        f"%w = arith.mulf %v, %v : {VECTOR}",
        f"vector.maskedstore %c[%i, %j], %m, %w : GRID, {MASK}, {VECTOR}",
    ),
    "indirect rows": nest(250, loop("i"), look_up("i"), loop("j"), total("memref", "%k, %j", "%i, %j")),
    "indirect sum": nest(
        250,
        *map(loop, "ij"),
        look_up("j"),
        multiply_add("memref", "%y[%i] : ROW", "%a[%i, %j] : GRID", "%x[%k] : ROW"),
    ),
    "indirect copy": nest(250, *map(loop, "ij"), look_up("j"), total("memref", "%i, %k")),
    "vector gather": nest(
        248,
        loop("i"),
        loop("j", step="%c8"),
        f"%e = vector.load %p[%j] : INDICES, {STEPS}",
        f"%v = vector.gather %a[%i, %c0] [%e], %all, %zeros : GRID, {STEPS}, {MASK}, {VECTOR} into {VECTOR}",
        f"vector.store %v, %c[%i, %j] : GRID, {VECTOR}",
    ),
}


def source_of(nest, is_static):
    size, area = (nest.size, nest.size**2) if is_static else ("?", "?")
    constants = "".join(f"%c{k} = arith.constant {k} : index " for k in (0, 1, 8, 32))
    text = f"""func.func @nest(%a: GRID, %b: GRID, %c: GRID, %x: ROW, %y: ROW, %p: INDICES) {{
      {constants} %n = memref.dim %c, %c0 : GRID
      %zeros = arith.constant dense<0.0> : {VECTOR}  %all = arith.constant dense<true> : {MASK}
      {nest.body}
      return
    }}"""
    types = {
        "GRID": f"{size}x{size}xf32",
        "ROW": f"{size}xf32",
        "FLAT": f"{area}xf32",
        "INDICES": f"{size}xi32",
    }
    for name, type in types.items():
        text = text.replace(name, f"memref<{type}>")
    return text


def arguments_for(size):
    random = np.random.default_rng(0)
    grids, rows = random.random((3, size, size), np.float32), random.random((2, size), np.float32)
    return [*grids, *rows, random.permutation(size).astype(np.int32)]


def best_times(calls, seconds):
    """The calls take turns, so that a change in the machine's speed reaches them all."""
    best, deadline = [math.inf] * len(calls), time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        for position, call in enumerate(calls):
            started = time.perf_counter()
            call()
            best[position] = min(best[position], time.perf_counter() - started)
    return best


def ratio_for(nest, is_static, seconds):
    source = source_of(nest, is_static)
    functions = [tilery.compile(source, threads=1, unchecked=off).nest for off in (False, True)]
    outcomes = [arguments_for(nest.size) for _ in functions]
    for function, arguments in zip(functions, outcomes):
        function(*arguments)
    np.testing.assert_equal(*outcomes)
    checked, unchecked = best_times([partial(function, *outcomes[0]) for function in functions], seconds)
    return checked / unchecked


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="only the nests whose names hold this text")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each ratio")
    options = parser.parse_args()
    print("| Nest | Static sizes | Dynamic sizes |\n| --- | --- | --- |")
    ratios = []
    for name, nest in NESTS.items():
        if options.only in name:
            ratios += [ratio_for(nest, is_static, options.seconds) for is_static in (True, False)]
            print(f"| {name} | {ratios[-2]:.2f} | {ratios[-1]:.2f} |", flush=True)
    if not ratios:
        parser.error(f"no nest's name holds {options.only!r}")
    print(f"\nTime with checks over time without, geometric mean: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
