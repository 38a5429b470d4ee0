import random
import re
from functools import partial

import numpy as np
import pytest
from helpers.running import assert_preserves
from helpers.structured import last_op, random_program, refusal_of, share_applied, transformed

from tilery.dialects import linalg, tensor
from tilery.dialects.reader import read_module
from tilery.ir import Refusal
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.fusion import fuse_into_containing_op, tile_and_fuse
from tilery.transforms.tiling.tile import tile_using_for, tile_using_forall

ARGS = [
    np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32) for shape in ((6, 5), (5, 4), (6, 4))
]


def layer(dynamic=False, epilogue=True):
    """abs(a) @ b + 1, and then its square."""
    a, b, c = (f"tensor<{'?x?' if dynamic else shape}xf32>" for shape in ("6x5", "5x4", "6x4"))
    square = f"%r = linalg.square ins(%m : {c}) outs(%c : {c}) -> {c}"
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %one = arith.constant 1.0 : f32
      %abs = linalg.abs ins(%a : {a}) outs(%a : {a}) -> {a}
      %ones = linalg.fill ins(%one : f32) outs(%c : {c}) -> {c}
      %m = linalg.matmul ins(%abs, %b : {a}, {b}) outs(%ones : {c}) -> {c}
      {square if epilogue else ""}
      return {"%r" if epilogue else "%m"} : {c}
    }}"""


def depths(module):
    return {op.name[7:]: len(list(op.ancestors())) - 2 for op in module.walk(linalg.StructuredOp)}


def fusing(sizes, interchange=(), **options):
    return partial(tile_and_fuse, tile_sizes=sizes, interchange=interchange, **options)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("use_forall", [False, True])
def test_a_chain_is_fused_whole(dynamic, use_forall):
    module, fused = transformed(layer(dynamic), fusing([4, 2], use_forall=use_forall), args=ARGS)
    assert set(depths(module).values()) == {len(fused.loops)}
    assert len(fused.producers) == 3


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("sizes", "interchange", "depth"),
    [
        ([4, 2], [], 2),
        ([4, 2, 2], [], 2),
        ([4, 2, 2], [0, 2, 1], 1),
        ([4, 2, 2], [2, 0, 1], 0),
        ([0, 0, 2], [], 0),
    ],
)
def test_an_initializer_stays_outside_the_reduction_loop(dynamic, sizes, interchange, depth):
    module, fused = transformed(layer(dynamic, epilogue=False), fusing(sizes, interchange), args=ARGS)
    assert depths(module) == {"abs": len(fused.loops), "fill": depth, "matmul": len(fused.loops)}
    if depth:
        assert last_op(module, linalg.Fill).inits[0].op.whole is fused.loops[depth - 1].iter_args[0]


def test_the_caller_chooses_the_producers():
    module, _ = transformed(layer(), fusing([3], should_fuse=lambda op: op.name != "linalg.abs"), args=ARGS)
    assert depths(module) == {"abs": 0, "fill": 1, "matmul": 1, "square": 1}


def function(type, *lines):
    return f"func.func @f(%v0: {type}) -> {type} {{\n" + "\n".join(lines) + f"\nreturn %r : {type}\n}}"


def test_a_producer_with_two_uses_is_computed_once_in_a_buffer_of_its_own():
    t = "tensor<8xi32>"
    adds = [f"%v{i + 1} = linalg.add ins(%v{i}, %v{i} : {t}, {t}) outs(%e : {t}) -> {t}" for i in range(12)]
    text = function(
        t, f"%e = tensor.empty() : {t}", *adds, f"%r = linalg.copy ins(%v12 : {t}) outs(%e : {t}) -> {t}"
    )
    _, fused = transformed(text, fusing([2]))
    assert len(fused.producers) == 12
    assert all(isinstance(op.inits[0].op, tensor.Empty) for op in fused.producers)


def test_an_init_that_is_only_overwritten_is_not_computed():
    t = "tensor<8xf32>"
    text = function(
        t,
        f"%n = linalg.negf ins(%v0 : {t}) outs(%v0 : {t}) -> {t}",
        f"%r = linalg.abs ins(%n : {t}) outs(%n : {t}) -> {t}",
    )
    module, fused = transformed(text, fusing([2]))
    assert depths(module) == {"negf": 1, "abs": 1}
    assert len(fused.producers) == 1


def test_producers_behind_slices_and_casts():
    t, d = "tensor<8xf32>", "tensor<?xf32>"
    text = function(
        t,
        f"%n = linalg.negf ins(%v0 : {t}) outs(%v0 : {t}) -> {t}",
        f"%c = tensor.cast %n : {t} to {d}",
        f"%s = tensor.extract_slice %c[3] [4] [1] : {d} to tensor<4xf32>",
        "%e = tensor.empty() : tensor<4xf32>",
        "%a = linalg.abs ins(%s : tensor<4xf32>) outs(%e : tensor<4xf32>) -> tensor<4xf32>",
        f"%r = tensor.insert_slice %a into %v0[0] [4] [1] : tensor<4xf32> into {t}",
    )
    assert not transformed(text, fusing([3]))[1].producers
    assert len(transformed(text, fusing([3], through_slices=True))[1].producers) == 1


def test_random_tiles_of_a_padded_convolution_of_a_softmax_of_an_unpack():
    t, padded, packed = "tensor<6x7xf32>", "tensor<8x9xf32>", "tensor<3x2x4x2xf32>"
    text = f"""func.func @f(%a: {packed}, %w: tensor<3x3xf32>, %c: {t}) -> {t} {{
      %zero = arith.constant 0.0 : f32
      %u = linalg.unpack %a inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %c : {packed} -> {t}
      %s = linalg.softmax dimension(1) ins(%u : {t}) outs(%c : {t}) -> {t}
      %p = tensor.pad %s low[2, 0] high[0, 2] {{
      ^bb0(%i: index, %j: index):
        tensor.yield %zero : f32
      }} : {t} to {padded}
      %r = linalg.conv_2d ins(%p, %w : {padded}, tensor<3x3xf32>) outs(%u : {t}) -> {t}
      return %r : {t}
    }}"""
    rng = random.Random(0)
    for _ in range(10):
        change = fusing(
            [rng.randint(1, 4), *(rng.choice([0, 1, 2]) for _ in range(3))], rng.sample(range(4), 4)
        )
        assert transformed(text, change, seeds=[0])[1].producers


def tile_then_fuse(tiling, name):
    def change(rewriter, op):
        producer = next(other for other in op.block if other.name == name)
        loop = tiling(rewriter, op).loops[0]
        return loop, producer, fuse_into_containing_op(rewriter, producer, loop)

    return change


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "tiling",
    [
        partial(tile_using_for, tile_sizes=[4, 2]),
        partial(tile_using_for, tile_sizes=[8, 1]),
        partial(tile_using_forall, tile_sizes=[4, 2]),
        partial(tile_using_forall, num_threads=[4, 3]),
    ],
)
def test_a_fill_moves_onto_the_slice_of_the_loop(dynamic, tiling):
    change = tile_then_fuse(tiling, "linalg.fill")
    _, (loop, producer, (fused,)) = transformed(layer(dynamic, epilogue=False), change, args=ARGS)
    assert producer.is_unused
    assert loop.inits == producer.inits
    assert fused.inits[0].op.whole.op is None


def test_a_fill_is_refused_a_place_in_the_reduction_loop():
    module = read_module(layer(epilogue=False))
    loop = tile_using_for(Rewriter(), last_op(module), [2, 0, 2]).loops[0]
    before = str(module)
    with pytest.raises(Refusal, match="reduction loop"):
        fuse_into_containing_op(Rewriter(), last_op(module, linalg.Fill), loop)
    assert str(module) == before


def hand_written_loop(upper, step):
    t, s = "tensor<8xf32>", "tensor<2xf32>"
    return function(
        t,
        *(f"%{name} = arith.constant {n} : index" for name, n in (("lo", 0), ("hi", upper), ("step", step))),
        f"%n = linalg.negf ins(%v0 : {t}) outs(%v0 : {t}) -> {t}",
        f"%r = scf.for %i = %lo to %hi step %step iter_args(%t = %n) -> {t} {{",
        f"%s = tensor.extract_slice %t[%i] [2] [1] : {t} to {s}",
        f"%d = arith.addf %s, %s : {s}",
        f"%u = tensor.insert_slice %d into %t[%i] [2] [1] : {s} into {t}",
        f"scf.yield %u : {t}\n}}",
    )


def fuse_into_next(rewriter, op):
    return fuse_into_containing_op(rewriter, op, op.next)


@pytest.mark.parametrize(("upper", "step", "copies"), [(8, 2, 1), (6, 2, 2)])
def test_an_init_that_the_slices_do_not_cover_is_still_computed_whole(upper, step, copies):
    module = assert_preserves(
        hand_written_loop(upper, step), lambda m: fuse_into_next(Rewriter(), last_op(m))
    )
    assert sum(not op.is_unused for op in module.walk(linalg.StructuredOp)) == copies


def test_refusals():
    assert "separate slices" in refusal_of(hand_written_loop(7, 1), fuse_into_next)
    assert "not used in" in refusal_of(layer(), lambda rw, op: fuse_into_containing_op(rw, op, op.prev))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("change", "copies"),
    [(fusing([4, 0, 2]), 1), (fusing([4], use_forall=True), 1), (fusing([4, 2]), 2)],
)
def test_later_ops_get_a_fused_result_from_the_loop_if_it_computes_each_part_once(dynamic, change, copies):
    a, c = ("tensor<?x?xf32>",) * 2 if dynamic else ("tensor<6x5xf32>", "tensor<6x4xf32>")
    text = layer(dynamic, epilogue=False).replace(f"-> {c} {{", f"-> ({c}, {a}) {{")
    module, _ = transformed(
        text.replace(f"return %m : {c}", f"return %m, %abs : {c}, {a}"), change, args=ARGS
    )
    # With dynamic sizes, nothing says that the rows of the product are all the rows of its operand.
    assert sum(op.name == "linalg.abs" for op in module.walk()) == (2 if dynamic else copies)


def with_a_consumer(program):
    """Adds each element of the first result to itself: it is both an input and the init of the new op."""
    type = re.search(r"-> \((tensor<.*?>)", program.text)[1]
    body, _, end = program.text.rpartition("return")
    consumer = f"%s = linalg.add ins(%r#0, %r#0 : {type}, {type}) outs(%r#0 : {type}) -> {type}"
    return program._replace(text=f"{body}{consumer}\nreturn{end.replace('%r#0', '%s')}")


def test_random_producers():
    rng = random.Random(0)

    def case():
        program = with_a_consumer(random_program(rng, ordered=True))
        sizes = [rng.randint(0, 3) for _ in range(len(program.loops) - len(program.reductions))]
        return program, fusing(sizes, use_forall=rng.random() < 0.5)

    assert share_applied(case() for _ in range(25)) == 1


@pytest.mark.parametrize(("sizes", "count"), [([1, 2], 1), ([2], 1), ([2, 2], 0)])
def test_a_producer_behind_a_reshape_is_fused_if_the_tile_is_a_run_of_it(sizes, count):
    flat, t = "tensor<12xf32>", "tensor<3x4xf32>"
    text = function(
        t,
        f"%c = tensor.collapse_shape %v0 [[0, 1]] : {t} into {flat}",
        f"%n = linalg.negf ins(%c : {flat}) outs(%c : {flat}) -> {flat}",
        f"%e = tensor.expand_shape %n [[0, 1]] output_shape [3, 4] : {flat} into {t}",
        f"%r = linalg.exp ins(%e : {t}) outs(%v0 : {t}) -> {t}",
    )
    assert len(transformed(text, fusing(sizes, through_slices=True))[1].producers) == count
