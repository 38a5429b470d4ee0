"""Random reads and writes in a loop, through every rewrite that moves, merges or reshapes transfers."""

import random

import pytest
from helpers.vectorizing import applying, checked, numbers, on_function, shaped

STEPS = [
    on_function("hoist_redundant_vector_transfers"),
    applying("canonicalization"),
    applying("vector.transfer_permutation_patterns"),
    applying("vector.lower_masked_transfers"),
]
PRELUDE = """%0 = arith.constant 0 : index %1 = arith.constant 1 : index %3 = arith.constant 3 : index
  %k0 = vector.constant_mask [1, 2] : vector<2x3xi1> %k1 = vector.create_mask %at, %1 : vector<2x3xi1>"""


def random_loop(rng, kind):
    """Each window is 2x3, read or written as it is or transposed, and may run past the end of the base."""
    type = shaped([rng.choice([5, "?"]), rng.choice([7, "?"])], kind=kind)
    places = [
        (
            rng.choice(["%0", "%3", "%at", "%i"]),
            rng.choice(["%0", "%1", "%3", "%at"]),
            rng.choice([None, None, "%k0", "%k1"]),
        )
        for _ in range(rng.randint(1, 2))
    ]
    lines, bases, vectors = [], ["%m"], {False: "%v", True: "%vt"}
    transposed = rng.random() < 0.5
    for step in range(rng.randint(2, 6)):
        (row, column, mask), transposed = rng.choice(places), transposed != (rng.random() < 0.2)
        vector = "vector<3x2xi32>" if transposed else "vector<2x3xi32>"
        attrs = "{permutation_map = affine_map<(i, j) -> (j, i)>}" * transposed
        has_region, reads = mask and rng.random() < 0.5, step % 2 == (rng.random() < 0.2)
        operand = f", {mask}" if mask and not has_region else ""
        if reads:
            text, result = (
                f"vector.transfer_read {rng.choice(bases[-2:])}[{row}, {column}], %pad{operand} {attrs} : {type}, {vector}",
                vector,
            )
        else:
            text = f"vector.transfer_write {vectors[transposed]}, {bases[-1]}[{row}, {column}]{operand} {attrs} : {vector}, {type}"
            result = type if kind == "tensor" else ""
        if has_region:
            text = f"vector.mask {mask} {{ {text} }} : vector<2x3xi1> {result and f'-> {result}'}"
        lines.append(f"%x{step} = {text}" if result else text)
        if reads:
            order = [2, 0, 1] if transposed else [1, 0]
            lines.append(f"%y{step} = vector.shuffle %x{step}, %x{step} {order} : {vector}, {vector}")
            lines.append(f"%z{step} = arith.addi %y{step}, {vectors[transposed]} : {vector}")
            vectors[transposed] = rng.choice([f"%z{step}", f"%z{step}", f"%x{step}"])
        elif result:
            bases.append(f"%x{step}")
    carried = [
        ("%v", "%a", vectors[False], "vector<2x3xi32>"),
        ("%vt", "%b", vectors[True], "vector<3x2xi32>"),
    ]
    carried += [("%m", "%t", bases[-1], type)] * (kind == "tensor")
    arguments, inits, yielded, types = zip(*carried)
    types = ", ".join(types)
    return f"""func.func @f({"%t" if kind == "tensor" else "%m"}: {type}, %a: vector<2x3xi32>, %b: vector<3x2xi32>, %pad: i32, %at: index, %n: index) -> ({types}) {{
      {PRELUDE}
      %r:{len(carried)} = scf.for %i = %0 to %n step %1 iter_args({", ".join(map(" = ".join, zip(arguments, inits)))}) -> ({types}) {{
        {chr(10).join(lines)}
        scf.yield {", ".join(yielded)} : {types}
      }}
      return {", ".join(f"%r#{i}" for i in range(len(carried)))} : {types}
    }}"""


@pytest.mark.parametrize("seed", range(60))
def test_results_stay(seed):
    rng = random.Random(seed)
    text, steps = random_loop(rng, rng.choice(["tensor", "memref"])), rng.sample(STEPS, rng.randint(2, 4))
    arrays = numbers((5, 7)), numbers((2, 3), seed=1), numbers((3, 2), seed=2)
    checked(text, "".join(steps), *arrays, 99, rng.choice([1, 4, 6]), rng.choice([0, 3, 3]))
