import pytest
from helpers.running import assert_preserves

from tilery.dialects import linalg, tensor
from tilery.transforms.graph.channels_last import put_channels_last

IMAGE, INNER, PADDED, POOLED = (f"tensor<1x{shape}xf32>" for shape in ("3x7x6", "8x5x4", "8x7x8", "8x3x4"))


def network(returned):
    """conv, a ramp along the channels, uneven padding and a pool."""
    return f"""
    func.func @f(%x: {IMAGE}, %w: tensor<8x3x3x3xf32>, %window: tensor<2x2xf32>) -> ({POOLED}, {returned[1]}) {{
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty() : {INNER}
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : {INNER}) -> {INNER}
      %conv = linalg.conv_2d_nchw_fchw ins(%x, %w : {IMAGE}, tensor<8x3x3x3xf32>) outs(%zeros : {INNER}) -> {INNER}
      %ramp = linalg.map ins(%conv : {INNER}) outs(%empty : {INNER}) (%in: f32, %out: f32) {{
        %channel = linalg.index 1 : index
        %integer = arith.index_cast %channel : index to i32
        %float = arith.sitofp %integer : i32 to f32
        %sum = arith.addf %in, %float : f32
        linalg.yield %sum : f32
      }}
      %padded = tensor.pad %ramp low[0, 0, 2, 1] high[0, 0, 0, 3] {{
      ^bb0(%a: index, %b: index, %c: index, %d: index):
        tensor.yield %zero : f32
      }} : {INNER} to {PADDED}
      %small = tensor.empty() : {POOLED}
      %start = linalg.fill ins(%zero : f32) outs(%small : {POOLED}) -> {POOLED}
      %pool = linalg.pooling_nchw_max {{strides = dense<2> : vector<2xi64>}}
        ins(%padded, %window : {PADDED}, tensor<2x2xf32>) outs(%start : {POOLED}) -> {POOLED}
      return %pool, {returned[0]} : {POOLED}, {returned[1]}
    }}"""


@pytest.mark.parametrize(
    ("returned", "shapes"),
    [
        (("%zero", "f32"), [(1, 5, 4, 8), (1, 5, 4, 8), (1, 8, 3, 4)]),
        (("%ramp", INNER), [(1, 5, 4, 8), (1, 8, 5, 4), (1, 8, 3, 4)]),
        (("%conv", INNER), [(1, 8, 5, 4), (1, 5, 4, 8), (1, 8, 3, 4)]),
    ],
)
def test_only_what_the_caller_cannot_see_changes_its_layout(returned, shapes):
    module = assert_preserves(network(returned), put_channels_last)
    computed = [op for op in module.walk(linalg.StructuredOp) if not isinstance(op, linalg.Fill)]
    assert [op.results[0].type.shape for op in computed] == shapes


@pytest.mark.parametrize(("asked", "shape"), [(0, (5, 4, 16)), (1, (16, 5, 4))])
def test_a_layout_goes_through_a_concatenation_with_a_dynamic_batch(asked, shape):
    """Unless the program asks for a size that the new layout would move."""
    image, half, joined, out = (f"tensor<?x{each}xf32>" for each in ("3x7x6", "8x5x4", "16x5x4", "2x3x2"))
    text = f"""
    func.func @f(%x: {image}, %w: tensor<8x3x3x3xf32>, %v: tensor<2x16x3x3xf32>) -> ({out}, index) {{
      %zero = arith.constant 0.0 : f32
      %c0 = arith.constant 0 : index
      %asked = arith.constant {asked} : index
      %n = tensor.dim %x, %c0 : {image}
      %empty = tensor.empty(%n) : {half}
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : {half}) -> {half}
      %conv = linalg.conv_2d_nchw_fchw ins(%x, %w : {image}, tensor<8x3x3x3xf32>) outs(%zeros : {half}) -> {half}
      %negated = linalg.negf ins(%conv : {half}) outs(%empty : {half}) -> {half}
      %both = tensor.concat dim(1) %conv, %negated : ({half}, {half}) -> {joined}
      %size = tensor.dim %both, %asked : {joined}
      %small = tensor.empty(%n) : {out}
      %start = linalg.fill ins(%zero : f32) outs(%small : {out}) -> {out}
      %y = linalg.conv_2d_nchw_fchw ins(%both, %v : {joined}, tensor<2x16x3x3xf32>) outs(%start : {out}) -> {out}
      return %y, %size : {out}, index
    }}"""
    (concat,) = assert_preserves(text, put_channels_last).walk(tensor.Concat)
    assert concat.result.type.shape[1:] == shape
