import pytest
from support.running import assert_preserves

from tilery.dialects import linalg
from tilery.transforms.channels_last import put_channels_last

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
