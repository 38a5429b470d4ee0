"""The schedule steps and passes on buffers."""

import pytest
from helpers.buffers import count
from helpers.running import assert_preserves
from helpers.scheduling import apply_steps, assert_refused
from helpers.single_ops import returning
from helpers.text import op_names

from tilery.dialects import linalg, memref, scf
from tilery.dialects.reader import read_module
from tilery.ir import Error
from tilery.passes.runner import Pipeline, parse_pass, run_pipeline

OP, V, H, M = "!transform.any_op", "tensor<8xf32>", "tensor<4xf32>", "memref<4x8xf32>"
TYPES = {"v": V, "w": V, "h": H, "m": M, "x": "vector<4xf32>"}
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(4))
FILLED_SLICE = returning(
    f"%0 = tensor.empty() : {H}\n%1 = linalg.fill ins(%f : f32) outs(%0 : {H}) -> {H}\n%r = tensor.insert_slice %1 into %v[2] [4] [1] : {H} into {V}",
    V,
    **TYPES,
)


def matched(name, type=OP):
    return f'%op = transform.structured.match ops{{["{name}"]}} in %root : ({OP}) -> {type}\n'


def after_steps(text, steps):
    return assert_preserves(text, lambda module: apply_steps(module, matched("func.func") + steps))


def after_pass(text, name, options=""):
    return assert_preserves(
        text, lambda module: run_pipeline(module, Pipeline("any", [parse_pass(name, options)]))
    )


def test_the_pass_keeps_function_boundaries_unless_asked():
    assert f"-> {V}" in str(after_pass(FILLED_SLICE, "one-shot-bufferize"))
    module = after_pass(
        FILLED_SLICE, "one-shot-bufferize", "bufferize-function-boundaries buffer-alignment=32"
    )
    assert "tensor" not in str(module)
    assert [op.alignment for op in module.walk(memref.Alloc)] == [32]


@pytest.mark.parametrize("option", ["function-boundary-type-conversion=rows", "buffer-alignment=3"])
def test_the_pass_checks_its_options(option):
    with pytest.raises(Error, match="one-shot-bufferize"):
        after_pass(FILLED_SLICE, "one-shot-bufferize", option)


def test_bufferizing_one_function():
    module = after_steps(
        FILLED_SLICE,
        f'%0 = transform.bufferization.one_shot_bufferize %op {{memcpy_op = "linalg.copy"}} : ({OP}) -> {OP}',
    )
    assert [op.on_buffers for op in module.walk(linalg.StructuredOp)] == [True, True]


def test_boundaries_need_the_whole_module():
    step = f"%0 = transform.bufferization.one_shot_bufferize %op {{bufferize_function_boundaries = true}} : ({OP}) -> {OP}"
    assert_refused(FILLED_SLICE, matched("func.func") + step, "only for a whole module")


def test_an_empty_becomes_the_slice_that_it_is_bound_for():
    module = after_steps(FILLED_SLICE, f"transform.bufferization.eliminate_empty_tensors %op : {OP}")
    assert op_names(module) == ["tensor.extract_slice", "linalg.fill", "tensor.insert_slice"]


def test_an_empty_becomes_an_unread_init():
    lines = f"%0 = tensor.empty() : {V}\n%1 = linalg.exp ins(%v : {V}) outs(%0 : {V}) -> {V}\n%r = linalg.abs ins(%1 : {V}) outs(%w : {V}) -> {V}"
    module = after_steps(
        returning(lines, V, **TYPES), f"transform.structured.eliminate_empty_tensors %op : {OP}"
    )
    first, second = module.walk(linalg.StructuredOp)
    assert first.inits[0].op is None
    assert second.inits == first.results


def test_an_empty_becomes_an_alloc_tensor():
    assert (
        op_names(after_pass(FILLED_SLICE, "empty-tensor-to-alloc-tensor"))[0] == "bufferization.alloc_tensor"
    )


@pytest.mark.parametrize(("yielded", "stays"), [("%old", False), ("%0", True)])
def test_only_a_buffer_that_no_iteration_passes_on_is_hoisted(yielded, stays):
    lines = f"""%last = scf.for %k = %c0 to %c3 step %c1 iter_args(%old = %m) -> {M} {{
      %0 = memref.alloc() : {M}
      memref.copy %old, %0 : {M} to {M}
      scf.yield {yielded} : {M} }}
    %r = memref.load %last[%c1, %c1] : {M}"""
    module = after_steps(
        returning(CONSTANTS + lines, "f32", **TYPES),
        f"transform.bufferization.buffer_loop_hoisting %op : {OP}",
    )
    assert [op.enclosing(scf.For) is not None for op in module.walk(memref.Alloc)] == [stays]


@pytest.mark.parametrize(("between", "left"), [("", 0), (f"memref.store %f, %0[%c1, %c1] : {M}", 1)])
def test_a_stored_vector_is_forwarded_unless_it_is_overwritten(between, left):
    lines = f"""%0 = memref.alloc() : {M}
    vector.transfer_write %x, %0[%c1, %c0] {{in_bounds = [true]}} : vector<4xf32>, {M}
    {between}
    %r = vector.transfer_read %0[%c1, %c0], %f {{in_bounds = [true]}} : {M}, vector<4xf32>
    memref.dealloc %0 : {M}"""
    module = after_steps(
        returning(CONSTANTS + lines, "vector<4xf32>", **TYPES),
        f"transform.memref.erase_dead_alloc_and_stores %op : ({OP}) -> ()",
    )
    assert count(module, "memref.alloc") == count(module, "vector.transfer_read") == left


@pytest.mark.parametrize(("limit", "on_stack"), [("", 1), ("size_limit(129)", 1), ("size_limit(128)", 0)])
def test_small_buffers_move_to_the_stack(limit, on_stack):
    lines = f"%0 = memref.alloc() : {M}\nmemref.copy %m, %0 : {M} to {M}\n%r = memref.load %0[%c1, %c2] : {M}\nmemref.dealloc %0 : {M}"
    step = f"transform.apply_patterns to %op {{ transform.apply_patterns.memref.alloc_to_alloca {limit} }} : {OP}"
    assert count(after_steps(returning(CONSTANTS + lines, "f32", **TYPES), step), "memref.alloca") == on_stack


def test_views_fold_into_accesses():
    rows, row = "memref<2x8xf32, strided<[16, 1], offset: 8>>", "memref<6xf32, strided<[1], offset: 25>>"
    lines = f"""%0 = memref.collapse_shape %m [[0, 1]] : {M} into memref<32xf32>
    %1 = memref.expand_shape %0 [[0, 1]] output_shape [8, 4] : memref<32xf32> into memref<8x4xf32>
    memref.store %f, %1[%c3, %c2] : memref<8x4xf32>
    %2 = memref.subview %m[1, 0] [2, 8] [2, 1] : {M} to {rows}
    %3 = memref.load %2[%c1, %c3] : {rows}
    %4 = memref.subview %2[1, 1] [1, 6] [1, 1] : {rows} to {row}
    memref.store %3, %4[%c0] : {row}
    %5 = memref.subview %m[0, 2] [4, 1] [1, 1] : {M} to memref<4xf32, strided<[8], offset: 2>>
    %r = vector.transfer_read %5[%c0], %f {{in_bounds = [true]}} : memref<4xf32, strided<[8], offset: 2>>, vector<4xf32>"""
    module = after_pass(returning(CONSTANTS + lines, "vector<4xf32>", **TYPES), "fold-memref-alias-ops")
    assert module.walk(memref.ViewLike) == []


def test_dims_are_resolved():
    lines = "%0 = tensor.empty(%n) : tensor<?xf32>\n%r = tensor.dim %0, %c0 : tensor<?xf32>"
    module = read_module(returning(CONSTANTS + lines, "index"))
    run_pipeline(module, Pipeline("any", [parse_pass("resolve-shaped-type-result-dims", "")]))
    assert op_names(module) == []


def test_an_empty_becomes_an_allocation_that_can_be_freed():
    kind = '!transform.op<"tensor.empty">'
    step = f'transform.bufferization.empty_tensor_to_alloc_tensor %op : ({kind}) -> !transform.op<"bufferization.alloc_tensor">'
    text = FILLED_SLICE.replace("return", f"bufferization.dealloc_tensor %1 : {H}\nreturn")
    module = assert_preserves(text, lambda module: apply_steps(module, matched("tensor.empty", kind) + step))
    assert "bufferization.alloc_tensor" in op_names(module) and "tensor.empty" not in op_names(module)


def test_the_pass_hoists_a_buffer_and_its_freeing_out_of_a_loop():
    lines = f"""scf.for %row = %c0 to %c3 step %c1 {{
      %copy = memref.alloc() : {M}
      memref.copy %m, %copy : {M} to {M}
      %e = memref.load %copy[%row, %c0] : {M}
      memref.store %e, %m[%c3, %row] : {M}
      memref.dealloc %copy : {M}
    }}
    %r = memref.load %m[%c3, %c2] : {M}"""
    module = after_pass(returning(CONSTANTS + lines, "f32", **TYPES), "buffer-loop-hoisting")
    assert [op.parent_op.name for op in module.walk((memref.Alloc, memref.Dealloc))] == ["func.func"] * 2
