import random

import numpy as np
import pytest
from helpers.running import assert_preserves, assert_same_results, outcome

import tilery
from tilery.dialects import func, scf
from tilery.transforms.graph import long_blocks
from tilery.transforms.graph.long_blocks import cut_long_blocks

CELL = "memref<4xi32>"
STEPS = [
    "{y} = arith.muli {a}, {b} : i32",
    "{y}_c = arith.constant {n} : i32\n{y} = arith.addi {a}, {y}_c : i32",
    f"memref.store {{a}}, {{m}}[%c1] : {CELL}\n{{y}} = memref.load {{m2}}[%c1] : {CELL}",
    f"{{y}}_m = memref.alloca() : {CELL}\nmemref.copy {{m}}, {{y}}_m : {CELL} to {CELL}\n"
    "{y} = arith.xori {a}, {b} : i32",
    "{y}_d = memref.alloca(%n) : memref<?xi32>\nmemref.store {a}, {y}_d[%c0] : memref<?xi32>\n"
    "{y} = memref.load {y}_d[%c0] : memref<?xi32>",
    "{y} = scf.for %i = %c0 to %n step %c1 iter_args(%s = {a}) -> i32 {{\n"
    "%t = arith.subi {b}, %s : i32\nscf.yield %t : i32 }}",
]


def steps(count, seed):
    """Values and stack memory are used far from where they are made. The last value is %x{count}."""
    rng, values, cells, lines = random.Random(seed), ["%x0"], ["%m"], []
    for i in range(1, count + 1):
        (step,), y = rng.choices(STEPS, [9, 9, 9, 3, 0.1, 3]), f"%x{i}"
        m, m2 = rng.choices(cells, k=2)
        lines.append(step.format(y=y, a=values[-1], b=rng.choice(values), n=i, m=m, m2=m2))
        values.append(y)
        if "{y}_m" in step:
            cells.append(f"{y}_m")
    return "\n".join(lines)


def function(body):
    return f"""func.func @main(%first: i32, %m: {CELL}, %n: index) -> i32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {body}
      return %last : i32
    }}"""


def straight(count, seed=0):
    return function(steps(count, seed)).replace("%first", "%x0").replace("%last", f"%x{count}")


def looped(count, seed=0):
    return function(f"""%last = scf.for %j = %c0 to %n step %c1 iter_args(%x0 = %first) -> i32 {{
      {steps(count, seed)}
      scf.yield %x{count} : i32
    }}""")


def arguments():
    return [np.int32(3), np.arange(4, dtype=np.int32), 3]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("program", [straight, looped])
def test_a_cut_block_computes_the_same(monkeypatch, program, seed):
    monkeypatch.setattr(long_blocks, "_PART_LENGTH", 100)
    monkeypatch.setattr(long_blocks, "_LONGEST_BLOCK", 300)
    text = program(120, seed)
    assert len(assert_preserves(text, cut_long_blocks, args=arguments()).walk(func.Call)) > 3
    given = arguments()
    assert_same_results((tilery.compile(text).main(*given), given[1]), outcome(text, arguments())[::2])


def test_a_short_block_stays_whole():
    assert not assert_preserves(straight(100), cut_long_blocks, args=arguments()).walk(func.Call)


def test_an_unrolled_loop_keeps_its_vectors():
    body = "".join(f"%v{i + 1} = arith.addi %v{i}, %v0 : vector<64xi32>\n" for i in range(400))
    module = tilery.parse(f"""func.func @main(%v: vector<64xi32>, %n: index) -> vector<64xi32> {{
      %r = scf.for %i = %n to %n step %n iter_args(%v0 = %v) -> vector<64xi32> {{
        {body} scf.yield %v400 : vector<64xi32>
      }}
      return %r : vector<64xi32>
    }}""")
    cut_long_blocks(module)
    (loop,) = module.walk(scf.For)
    assert not loop.walk(func.Call)


def test_a_fault_in_a_part_names_its_line():
    body = "".join(f"%x{i + 1} = arith.divui %x{i}, %two : i32\n" for i in range(20))
    body += "%y0 = arith.divui %two, %x20 : i32\n"
    body += "".join(f"%y{i + 1} = arith.muli %y{i}, %x0 : i32\n" for i in range(1000))
    text = f"func.func @main(%x0: i32, %two: i32) -> i32 {{\n{body}return %y1000 : i32 }}"
    with pytest.raises(tilery.Error, match=r":22:.*zero"):
        tilery.compile(text).main(100, 2)


def test_a_cast_to_vectors_stays_with_its_users():
    body = "".join(f"%x{i + 1} = arith.muli %x{i}, %x0 : i32\n" for i in range(1000))
    text = f"""func.func @main(%x0: i32, %m: memref<2x3xi32>) -> (i32, vector<2x3xi32>) {{
      %cast = vector.type_cast %m : memref<2x3xi32> to memref<vector<2x3xi32>>
      {body}
      %v = memref.load %cast[] : memref<vector<2x3xi32>>
      return %x1000, %v : i32, vector<2x3xi32>
    }}"""
    rows = np.arange(6, dtype=np.int32).reshape(2, 3)
    assert_same_results(tilery.compile(text).main(-1, rows), (np.int32(-1), rows))
