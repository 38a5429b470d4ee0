"""Random arguments for programs whose loops are written out."""

import pytest
from helpers.running import random_arguments, run

PRELUDE = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
"""


def copying(source, target, types=("ROW", "ROW")):
    return f"%v = memref.load {source} : {types[0]}  memref.store %v, {target} : {types[1]}"


# The arguments, the body, and what must hold for the arguments.
PROGRAMS = {
    "a transposed copy": (
        "%a: GRID, %b: GRID",
        """%m = memref.dim %a, %c0 : GRID  %n = memref.dim %a, %c1 : GRID
        affine.for %i = 0 to %m { affine.for %j = 0 to %n {
          %v = affine.load %a[%i, %j] : GRID  affine.store %v, %b[%j, %i] : GRID } }""",
        lambda a, b: a.shape == b.T.shape,
    ),
    "a parallel nest": (
        "%b: GRID, %a: GRID",
        """%m = memref.dim %a, %c0 : GRID  %n = memref.dim %a, %c1 : GRID
        affine.parallel (%i, %j) = (0, 0) to (symbol(%m), symbol(%n)) {
          %v = affine.load %a[%i, %j] : GRID  affine.store %v, %b[%i, %j * 2] : GRID }""",
        lambda b, a: b.shape == (len(a), 2 * a.shape[1] - 1),
    ),
    "a window": (
        "%x: ROW, %w: ROW, %y: ROW",
        f"""%n = memref.dim %y, %c0 : ROW  %k = memref.dim %w, %c0 : ROW
        scf.for %i = %c0 to %n step %c1 {{ scf.for %j = %c0 to %k step %c1 {{
          %at = arith.addi %i, %j : index  {copying("%x[%at]", "%y[%i]")} }} }}""",
        lambda x, w, y: len(x) == len(y) + len(w) - 1,
    ),
    "a reversal": (
        "%b: ROW, %a: ROW",
        f"""%n = memref.dim %a, %c0 : ROW  %last = arith.subi %n, %c1 : index
        scf.parallel (%i) = (%c0) to (%n) step (%c1) {{
          %at = arith.subi %last, %i : index  {copying("%a[%i]", "%b[%at]")} }}""",
        lambda b, a: len(a) == len(b),
    ),
    "a flattened matrix": (
        "%flat: ROW, %sums: ROW, %m: index, %n: index",
        f"""scf.for %i = %c0 to %m step %c1 {{ scf.for %j = %c0 to %n step %c1 {{
          %row = arith.muli %i, %n : index  %at = arith.addi %row, %j : index
          {copying("%flat[%at]", "%sums[%i]")} }} }}""",
        lambda flat, sums, m, n: (len(flat), len(sums)) == (m * n, m),
    ),
    "an i32 count over a static buffer": (
        "%n: i32, %a: memref<7xf32>, %b: ROW",
        f"""%count = arith.index_cast %n : i32 to index
        scf.for %i = %c0 to %count step %c1 {{ {copying("%a[%i]", "%b[%i]", ("memref<7xf32>", "ROW"))} }}""",
        lambda n, a, b: 0 < n == len(b),
    ),
    "whole vectors": (
        "%a: ROW, %n: index",
        "scf.for %i = %c0 to %n step %c8 { %v = vector.load %a[%i] : ROW, vector<8xf32> }",
        lambda a, n: len(a) == -(-n // 8) * 8,
    ),
    "a loop that assumes whole vectors": (
        "%a: ROW, %b: ROW",
        """%n = memref.dim %a, %c0 : ROW
        affine.for %i = 0 to %n step 4 {
          %v = affine.vector_load %a[%i] : ROW, vector<4xf32>
          affine.vector_store %v, %b[%i] : ROW, vector<4xf32> }""",
        lambda a, b: len(a) == len(b) and len(a) % 4 == 0,
    ),
    "tiles": (
        "%b: ROW, %a: ROW",
        """%n = memref.dim %a, %c0 : ROW
        scf.for %i = %c0 to %n step %c8 {
          %size = affine.min affine_map<(i)[n] -> (8, n - i)>(%i)[%n]
          %tile = memref.subview %b[%i] [%size] [1] : ROW to memref<?xf32, strided<[1], offset: ?>>
          linalg.fill ins(%zero : f32) outs(%tile : memref<?xf32, strided<[1], offset: ?>>) }""",
        lambda b, a: len(a) == len(b),
    ),
    "a call in a loop": (
        "%b: ROW, %a: ROW",
        f"""%n = memref.dim %a, %c0 : ROW
        scf.for %i = %c0 to %n step %c1 {{ func.call @move(%a, %b, %i) : (ROW, ROW, index) -> () }}
        return }}
        func.func private @move(%from: ROW, %to: ROW, %i: index) {{ {copying("%from[%i]", "%to[%i]")}""",
        lambda b, a: len(a) == len(b),
    ),
    "a fixed subscript": (
        "%a: ROW, %b: ROW, %i: index",
        f"%far = arith.constant 400 : index  {copying('%a[%far]', '%b[%i]')}",
        lambda a, b, i: len(a) == 401,
    ),
    "an assertion": (
        "%a: ROW, %b: ROW",
        """%m = memref.dim %a, %c0 : ROW  %n = memref.dim %b, %c0 : ROW
        %same = arith.cmpi eq, %m, %n : index  cf.assert %same, "the lengths differ" """,
        lambda a, b: len(a) == len(b),
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("sizes", [(1, 9), (10, 30)])
def test_sizes_agree_with_the_loops(name, sizes):
    parameters, body, agree = PROGRAMS[name]
    text = f"func.func @main({parameters}) {{ {PRELUDE} {body}\n return }}"
    text, seen = text.replace("ROW", "memref<?xf32>").replace("GRID", "memref<?x?xf32>"), set()
    for seed in range(8):
        arguments = random_arguments(text, seed, sizes=sizes)
        assert agree(*arguments)
        run(text, *arguments)
        seen.add(tuple(argument.shape or argument.item() for argument in arguments))
    assert len(seen) > 1
