import itertools
import random

import pytest

from tilery.dialects import bounds
from tilery.dialects.reader import read_module

TILE = "%m = affine.min affine_map<(i)[n] -> (8, n - i)>(%i)[%ub]"


def marked(body, prelude="%ub = arith.addi %n, %c0 : index", step="%c8"):
    """The operands of the `"test.mark"` op in a loop from 0 to %ub."""
    text = f"""func.func @f(%n: index, %s: index, %t: tensor<?xf32>) {{
      %c0 = arith.constant 0 : index
      %c8 = arith.constant 8 : index
      {prelude}
      scf.for %i = %c0 to %ub step {step} {{ {body} }}
      return
    }}"""
    return next(
        op for op in read_module(text, allow_unregistered=True).walk() if op.name == "test.mark"
    ).operands


def test_a_partial_tile():
    size, end, n = marked(
        f'{TILE} %e = arith.addi %i, %m : index "test.mark"(%m, %e, %n) : (index, index, index) -> ()'
    )
    assert bounds.constant_bounds(size) == (1, 8)
    assert bounds.prove_le(end, n)
    assert not bounds.prove_lt(end, n)
    assert not bounds.prove_equal(size, 8)


@pytest.mark.parametrize(
    ("upper", "is_full"),
    [
        ("64", True),
        ("63", False),
        ("n * 8", True),
        ("n * 4", False),
        ("n - n mod 8", True),
        ("n - n mod 4", False),
    ],
)
def test_tiles_are_full_where_the_step_divides_the_range(upper, is_full):
    prelude = f"%ub = affine.apply affine_map<()[n] -> ({upper})>()[%n]"
    (size,) = marked(f'{TILE} "test.mark"(%m) : (index) -> ()', prelude)
    assert bounds.prove_equal(size, 8) == is_full


def test_a_peeled_loop_of_dynamic_step_has_full_tiles():
    prelude = "%ub = affine.apply affine_map<()[n, s] -> (n - n mod s)>()[%n, %s]"
    body = '%m = affine.min affine_map<(i)[n, s] -> (s, n - i)>(%i)[%ub, %s] "test.mark"(%m, %s) : (index, index) -> ()'
    assert bounds.prove_equal(*marked(body, prelude, "%s"))


def test_sizes_come_from_slices():
    body = f"""{TILE} %x = tensor.extract_slice %t[%i] [%m] [1] : tensor<?xf32> to tensor<?xf32>
      "test.mark"(%x, %t) : (tensor<?xf32>, tensor<?xf32>) -> ()"""
    assert [bounds.size_bounds(value, 0) for value in marked(body)] == [(1, 8), (0, None)]


def test_arith_that_may_wrap_proves_nothing():
    assert not bounds.prove_le(
        *marked('%a = arith.addi %s, %c8 : index "test.mark"(%s, %a) : (index, index) -> ()')
    )


@pytest.mark.parametrize("seed", range(3))
def test_bounds_hold_at_every_point(seed):
    rng = random.Random(seed)

    def expr():
        linear = f"(d0 * {rng.randint(-3, 3)} + d1 * {rng.randint(-3, 3)} + {rng.randint(0, 9)})"
        return f"{linear} {rng.choice(['*', 'mod', 'floordiv', 'ceildiv'])} {rng.randint(1, 6)} - d0 * {rng.randint(0, 1)}"

    for _ in range(60):
        low, high, step, kind = (
            rng.randint(-9, 0),
            rng.randint(1, 20),
            rng.randint(1, 5),
            rng.choice([min, max]),
        )
        module = read_module(f"""func.func @f() {{
          affine.for %i = {low} to {high} step {step} {{ affine.for %j = affine_map<(d0) -> (d0)>(%i) to 21 step 3 {{
            %m = affine.{kind.__name__} affine_map<(d0, d1) -> ({expr()}, {expr()})>(%i, %j)
          }} }}
          return
        }}""")
        op = next(op for op in module.walk() if op.results)
        points = itertools.chain(*([(i, j) for j in range(i, 21, 3)] for i in range(low, high, step)))
        values = [kind(op.map.evaluate(point)) for point in points]
        least, greatest = bounds.constant_bounds(op.result)
        assert least <= min(values) <= max(values) <= greatest, str(module)
