import random

import numpy as np
import pytest
from helpers.running import assert_preserves, assert_same_results, random_arguments, run
from helpers.scheduling import apply_steps

import tilery
from tilery.dialects import linalg, scf

ANY = "!transform.any_op"


def stage(name, source, whole, size, shifts, stride=1):
    """Sums the slices of `source` that start at the shifts, with another weight for each."""
    type, lines = (
        f"tensor<{size[0]}x{size[1]}xf32>",
        [f"%{name}_e = tensor.empty() : tensor<{size[0]}x{size[1]}xf32>"],
    )
    for i, shift in enumerate(shifts):
        lists = f"{list(shift)} {list(size)} [{stride}, {stride}]"
        lines.append(
            f"%{name}{i} = tensor.extract_slice %{source}{lists} : tensor<{whole[0]}x{whole[1]}xf32> to {type}"
        )
    count = len(shifts)
    body = [
        f"%t{i} = arith.addf %s{i}, %s{i} : f32\n%s{i + 1} = arith.addf %t{i}, %x{i} : f32"
        for i in range(count)
    ]
    return (
        "\n".join(lines)
        + f"""
    %{name} = linalg.map ins({", ".join(f"%{name}{i}" for i in range(count))} : {", ".join([type] * count)})
        outs(%{name}_e : {type}) {{{name}}} ({", ".join(f"%x{i}: f32" for i in range(count))}, %o: f32) {{
      %s0 = arith.constant 1.0 : f32
      {" ".join(body)}
      linalg.yield %s{count} : f32
    }}
    """
    )


def stencil(size, shifts, stride=1):
    """Two stages: @p reads the argument, and @c reads @p at the shifts."""
    middle = [(n - 1) * stride + 1 + max(shift[d] for shift in shifts) for d, n in enumerate(size)]
    whole = [middle[0], middle[1] + 1]
    return f"""func.func @f(%a: tensor<{whole[0]}x{whole[1]}xf32>) -> tensor<{size[0]}x{size[1]}xf32> {{
      {stage("p", "a", whole, middle, [(0, 0), (0, 1)])}
      {stage("c", "p", middle, size, shifts, stride)}
      return %c : tensor<{size[0]}x{size[1]}xf32>
    }}"""


def steps(how, sizes):
    found = "\n".join(
        f"%{n} = transform.structured.match attributes{{{n}}} in %root : ({ANY}) -> {ANY}" for n in "pc"
    )
    types = f"({ANY}) -> ({ANY}, {ANY})"
    if how == "fuse":
        step = f"%t, %l = transform.structured.fuse %c tile_sizes {sizes} {{apply_cleanup, use_forall}} : {types}"
    else:
        step = f"""%t, %l = transform.structured.tile_using_forall %c {how} {sizes} : {types}
        %f, %k = transform.structured.fuse_into_containing_op %p into %l : ({ANY}, {ANY}) -> ({ANY}, {ANY})"""
    return f"{found}\n{step}\ntransform.apply_dce to %root : {ANY}"


def producer_tiles(module):
    return [op.result.type.shape for op in module.walk(linalg.StructuredOp) if "p" in op.attrs]


@pytest.mark.parametrize("how", ["fuse", "tile_sizes"])
@pytest.mark.parametrize(
    ("shifts", "stride", "tiles"),
    [
        ([(0, 0), (1, 0), (2, 0)], 1, [(6, 8)]),
        ([(1, 1), (0, 1), (2, 1), (1, 0), (1, 2)], 1, [(6, 10)]),
        ([(0, 0), (0, 1), (1, 0), (1, 1)], 2, [(8, 16)]),
        ([(0, 0), (9, 0), (1, 0)], 1, [(5, 8), (4, 8)]),
    ],
)
def test_shifted_slices_share_a_tile_unless_they_lie_far_apart(how, shifts, stride, tiles):
    module = assert_preserves(stencil((8, 16), shifts, stride), lambda m: apply_steps(m, steps(how, [4, 8])))
    assert producer_tiles(module) == tiles


@pytest.mark.parametrize("seed", range(30))
def test_any_shifts_and_tiles_keep_the_answer(seed):
    rng = random.Random(seed)
    shifts = [(rng.randrange(4), rng.randrange(3)) for _ in range(rng.randint(1, 5))]
    text = stencil((rng.randint(1, 7), rng.randint(1, 7)), shifts, rng.choice([1, 1, 2]))
    how, sizes = rng.choice(["fuse", "tile_sizes", "num_threads"]), [rng.randint(1, 5), rng.randint(0, 5)]
    module = assert_preserves(text, lambda m: apply_steps(m, steps(how, sizes)), seeds=[seed])
    (loop,) = module.walk(scf.Forall)
    if how != "fuse" or max(loop.static_trip_counts) > 1:
        assert all(op.parent_op is loop for op in module.walk(linalg.StructuredOp))


@pytest.mark.parametrize("rows", [0, 1, 2, 5])
def test_empty_slices_get_no_margins(rows):
    t = "tensor<?x4xf32>"
    text = f"""func.func @f(%a: {t}) -> {t} {{
      %zero = arith.constant 0 : index
      %n = tensor.dim %a, %zero : {t}
      %m = affine.max affine_map<(n) -> (n - 2, 0)>(%n)
      %p = linalg.abs {{p}} ins(%a : {t}) outs(%a : {t}) -> {t}
      %up = tensor.extract_slice %p[0, 0] [%m, 4] [1, 1] : {t} to {t}
      %down = tensor.extract_slice %p[2, 0] [%m, 4] [1, 1] : {t} to {t}
      %e = tensor.empty(%m) : {t}
      %c = linalg.sub {{c}} ins(%up, %down : {t}, {t}) outs(%e : {t}) -> {t}
      return %c : {t}
    }}"""
    args = [np.arange(-7, rows * 4 - 7, dtype=np.float32).reshape(rows, 4)]
    module = assert_preserves(text, lambda m: apply_steps(m, steps("tile_sizes", [0, 2])), args=args)
    assert len(producer_tiles(module)) == 1


@pytest.mark.parametrize("how", ["fuse", "tile_sizes"])
def test_threads_do_not_share_the_rows_that_their_tiles_overlap_in(how):
    text = stencil((61, 50), [(0, 0), (1, 0), (2, 0)])
    module = tilery.parse(text)
    apply_steps(module, steps(how, [4, 16]))
    args = random_arguments(text)
    assert_same_results(np.asarray(tilery.compile(module, threads=2).f(*args)), run(text, *args))
