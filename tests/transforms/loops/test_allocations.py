import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.scheduling import assert_compiles, preserved_by, refusal_by

from tilery.dialects import memref

TILE, ALL = "memref<4xi32, strided<[1], offset: ?>>", "memref<24xi32>"
COPY_IN = f"memref.copy %tile, %tmp : {TILE} to memref<4xi32>"
REVERSE_HALF = f"""%half = memref.subview %tmp[2] [2] [1] : memref<4xi32> to memref<2xi32, strided<[1], offset: 2>>
    %x = memref.load %half[%c0] : memref<2xi32, strided<[1], offset: 2>>
    memref.store %x, %tile[%c0] : {TILE}"""


def tiles(body, before="", after="", loop="scf.for %i = %c4 to %c24 step %c4"):
    return f"""func.func @f(%m: {ALL}) {{
      {" ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 4, 24))}
      {before}
      {loop} {{
        %tile = memref.subview %m[%i] [4] [1] : {ALL} to {TILE}
        {body}
      }}
      {after}
      return
    }}"""


def with_heap(body, **options):
    return tiles(
        body, "%tmp = memref.alloc() : memref<4xi32>", "memref.dealloc %tmp : memref<4xi32>", **options
    )


def multibuffer(s):
    s.match("memref.alloc").apply("memref.multibuffer", factor=3)


@needs_mlir
@pytest.mark.parametrize("loop", ["scf.for %i = %c4 to %c24 step %c4", "affine.for %i = 4 to 24 step 4"])
def test_iterations_take_turns_at_the_parts_of_a_buffer(loop):
    text = with_heap(f"{COPY_IN} {REVERSE_HALF}", loop=loop)
    printed = mlir_opt(preserved_by(text, multibuffer))
    assert "memref<3x4xi32>" in printed and "mod 3" in printed
    assert_compiles(text, multibuffer)


def test_a_buffer_that_carries_data_or_needs_its_layout_is_refused():
    assert "an earlier one has left" in refusal_by(with_heap(f"{REVERSE_HALF} {COPY_IN}"), multibuffer)
    text = (
        with_heap(f"{COPY_IN} func.call @g(%tmp) : (memref<4xi32>) -> ()")
        + "func.func private @g(memref<4xi32>)"
    )
    assert "layout to stay" in refusal_by(text, multibuffer)


@pytest.mark.parametrize("upper", ["%c24", "%n"])
def test_an_allocation_gets_its_largest_size(upper):
    text = f"""func.func @f(%m: {ALL}, %n: index) {{
      {" ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 24))}
      scf.for %i = %c1 to {upper} step %c1 {{
        %tmp = memref.alloca(%i) : memref<?xi32>
        %part = memref.subview %m[0] [%i] [1] : {ALL} to memref<?xi32, strided<[1]>>
        memref.copy %part, %tmp : memref<?xi32, strided<[1]>> to memref<?xi32>
        %size = memref.dim %tmp, %c0 : memref<?xi32>
        %last = arith.subi %size, %c1 : index
        %x = memref.load %tmp[%last] : memref<?xi32>
        memref.store %x, %m[%i] : {ALL}
      }}
      return
    }}"""
    args = [np.arange(5, 29, dtype=np.int32), 9]
    module = preserved_by(
        text, lambda s: s.match("memref.alloca").apply("memref.make_loop_independent", num_loops=1), args=args
    )
    (alloca,) = module.walk(memref.Alloca)
    sizes = [operand for size in alloca.operands for operand in size.op.operands]
    assert not any(size.is_defined_inside(alloca.parent_op) for size in sizes)
    assert alloca.result.type.shape == (23,) or upper == "%n"


def to_global(s):
    s.match("memref.alloca").apply("memref.alloca_to_global")


def test_a_stack_buffer_becomes_a_global_unless_runs_of_it_overlap():
    body = f"%tmp = memref.alloca() : memref<4xi32> {COPY_IN} {REVERSE_HALF}"
    assert len(preserved_by(tiles(body), to_global).walk(memref.GetGlobal)) == 1
    assert_compiles(tiles(body), to_global)
    assert "parallel loop" in refusal_by(
        tiles(body, loop="scf.forall (%i) = (0) to (24) step (4)"), to_global
    )
    assert "recursive" in refusal_by(tiles(f"{body} func.call @f(%m) : ({ALL}) -> ()"), to_global)


def test_the_checks_that_compiling_adds_are_no_uses_of_the_elements():
    copy = f"""%chosen = arith.select %true, %tile, %tile : {TILE}
        linalg.copy ins(%chosen : {TILE}) outs(%tmp : memref<4xi32>)"""
    assert_compiles(with_heap(f"%true = arith.constant true {copy} {REVERSE_HALF}"), multibuffer)
