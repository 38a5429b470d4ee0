import pytest
from helpers.running import assert_preserves
from helpers.scheduling import apply_steps, assert_refused, scheduled

from tilery.dialects import linalg, scf

OP, PARAM = "!transform.any_op", "!transform.param<i64>"
A, B, C = "tensor<13x8xf32>", "tensor<8x6xf32>", "tensor<13x6xf32>"
PAYLOAD = f"""func.func @f(%a: {A}, %b: {B}, %c: {C}) -> {C} {{
  %size = arith.constant 3 : index
  %one = arith.constant 1.0 : f32
  %f = linalg.fill ins(%one : f32) outs(%c : {C}) -> {C}
  %m = linalg.matmul ins(%a, %b : {A}, {B}) outs(%f : {C}) -> {C}
  return %m : {C}
}}"""
PRELUDE = f"""%m = transform.structured.match ops{{["linalg.matmul"]}} in %root : ({OP}) -> {OP}
%f = transform.structured.match ops{{["linalg.fill"]}} in %root : ({OP}) -> {OP}
%func = transform.structured.match ops{{["func.func"]}} in %root : ({OP}) -> {OP}
%three = transform.structured.match ops{{["arith.constant"]}} filter_result_type = index in %root : ({OP}) -> {OP}
%two = transform.param.constant 2 : i64 -> {PARAM}
"""


def step(text, count, operands=(OP,), result=OP):
    return f"%r:{count} = transform.structured.{text} : ({', '.join(operands)}) -> ({', '.join([result] * count)})\n"


def marked(steps, handle):
    """The ops of the handle, after the steps."""
    steps = f'{PRELUDE}{steps}\ntransform.annotate {handle} "marked" : {OP}'
    module = assert_preserves(PAYLOAD, lambda m: apply_steps(m, steps), seeds=[0])
    return [op for op in module.walk() if "marked" in op.attrs]


def names(ops):
    return [op.name for op in ops]


def test_sizes_from_handles_and_parameters():
    steps = step("tile_using_for %m tile_sizes [0, %three, %two] interchange = [2, 1, 0]", 3, (OP, OP, PARAM))
    assert marked(steps, "%r#0")[0].static_loop_sizes == [13, 3, 2]
    assert marked(steps, "%r#1")[0].step.constant.value == 2


def test_packed_thread_counts_and_a_mapping():
    steps = f"%n = transform.merge_handles %two, %two : {PARAM}\n"
    steps += step(
        "tile_using_forall %m num_threads *(%n) (mapping = [#gpu.block<y>, #gpu.block<x>])", 2, (OP, PARAM)
    )
    (loop,) = marked(steps, "%r#1")
    assert (loop.upper_bounds, len(loop.mapping)) == ([2, 2], 2)


def test_a_scalable_size():
    module = scheduled(PAYLOAD, PRELUDE + step("tile_using_for %m tile_sizes [[4]]", 2))
    assert module.walk(scf.For)[0].step.op.rhs.op.name == "vector.vscale"


def test_fusion():
    assert names(marked(step("fuse %m tile_sizes [4, 0, 2]", 3), "%r#2")) == ["scf.for"]
    steps = step("tile_using_forall %m tile_sizes [4]", 2).replace("%r", "%t")
    (fill,) = marked(steps + step("fuse_into_containing_op %f into %t#1", 2, (OP, OP)), "%r#0")
    assert isinstance(fill, linalg.Fill)
    assert isinstance(fill.parent_op, scf.Forall)


@pytest.mark.parametrize("loop", ["for", "forall"])
def test_partial_reductions(loop):
    steps = step(f"tile_reduction_using_{loop} %m by tile_sizes = [0, 0, 4]", 4)
    found = [names(marked(steps, f"%r#{i}")) for i in (0, 2, 3)]
    assert found == [["linalg.fill"], ["linalg.reduce"], [f"scf.{loop}"]]


def test_split_at_a_computed_point():
    steps = f"%s:3 = transform.structured.multitile_sizes %m {{dimension = 0, target_size = 3}} : ({OP}) -> {PARAM}\n"
    steps += f"%r = transform.structured.split %m after %s#2 {{dimension = 0}} : {OP}, {PARAM}"
    assert [op.static_loop_sizes[0] for op in marked(steps, "%r")] == [4, 9]


@pytest.mark.parametrize("type", [OP, PARAM])
def test_multiway_split(type):
    steps = "%s:2 = transform.structured.continuous_tile_sizes %m {dimension = 0, target_size = 5}"
    steps += f" : ({OP}) -> {type}\n"
    steps += f"%r = transform.structured.split %m after %s#1 {{dimension = 0, multiway}} : {OP}, {type}"
    assert [op.static_loop_sizes[0] for op in marked(steps, "%r")] == [10, 2, 1]


def test_tiling_canonicalization_removes_a_loop_of_one_step():
    steps = step("tile_using_for %m tile_sizes [16]", 2)
    steps += f"transform.apply_patterns to %func {{ transform.apply_patterns.linalg.tiling_canonicalization }} : {OP}"
    assert not scheduled(PAYLOAD, PRELUDE + steps).walk(scf.For)


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (step("tile_using_for %three tile_sizes [2]", 2), "arith.constant can't be tiled"),
        (step("tile_using_forall %m num_threads [0, 0, 2]", 2), "at once"),
        (step("convert_to_loops %m", 1), "bufferize it first"),
        (step("fuse_into_containing_op %m into %f", 2, (OP, OP)), "not used in the linalg.fill"),
    ],
)
def test_refusals(steps, reason):
    assert_refused(PAYLOAD, PRELUDE + steps, reason)


def test_a_size_that_is_an_argument_gets_an_op_for_its_handle():
    text = """func.func @f(%n: index, %x: f32) -> tensor<?xf32> {
      %e = tensor.empty(%n) : tensor<?xf32>
      %f = linalg.fill ins(%x : f32) outs(%e : tensor<?xf32>) -> tensor<?xf32>
      return %f : tensor<?xf32>
    }"""
    steps = f"""%f = transform.structured.match ops{{["linalg.fill"]}} in %root : ({OP}) -> {OP}
    %tiles, %lengths = transform.structured.continuous_tile_sizes %f {{dimension = 0, target_size = 1}} : ({OP}) -> {OP}
    transform.annotate %lengths "marked" : {OP}"""
    module = assert_preserves(text, lambda module: apply_steps(module, steps), args=[5, 2.0])
    (length,) = [op for op in module.walk() if "marked" in op.attrs]
    assert (length.name, length.operands) == ("affine.apply", (length.block.args[0],))
