import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.scheduling import assert_compiles, preserved_by, refusal_by

from tilery.dialects import bufferization, memref

T, P = "tensor<?x4xi32>", "tensor<?x6xi32>"
OPS = {
    "tensor.pad": f"""%p = tensor.pad %a low[1, 0] high[%i, 2] {{
        ^bb0(%u: index, %v: index): tensor.yield %x : i32 }} : {T} to {P}
        %n = tensor.dim %a, %c0 : {T}
        %r = tensor.extract_slice %p[0, 1] [%n, 4] [1, 1] : {P} to {T}""",
    "linalg.add": f"%r = linalg.add ins(%a, %t : {T}, {T}) outs(%a : {T}) -> {T}",
    "tensor.insert": f"%r = tensor.insert %x into %a[%i, %c1] : {T}",
    "tensor.insert_slice": f"""%row = tensor.splat %x : tensor<4xi32>
        %r = tensor.insert_slice %row into %a[%i, 0] [1, 4] [1, 1] : tensor<4xi32> into {T}""",
    "vector.mask": f"""%v = vector.broadcast %x : i32 to vector<4xi32>
        %mask = vector.create_mask %i : vector<4xi1>
        %r = vector.mask %mask {{ vector.transfer_write %v, %a[%i, %c0] : vector<4xi32>, {T} }} : vector<4xi1> -> {T}""",
    "bufferization.alloc_tensor": f"%r = bufferization.alloc_tensor() copy(%a) : {T}",
}
ARGS = [np.arange(12, dtype=np.int32).reshape(3, 4), 77]


def in_a_loop(name):
    return f"""func.func @f(%t: {T}, %x: i32) -> ({T}, {T}) {{
      {" ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 3))}
      %last:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %t, %before = %t) -> ({T}, {T}) {{
        {OPS[name]}
        scf.yield %r, %a : {T}, {T}
      }}
      return %last#0, %last#1 : {T}, {T}
    }}"""


def allocating(name, **options):
    return lambda s: s.match(name).apply("structured.bufferize_to_allocation", **options)


@needs_mlir
@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize(
    "options",
    [
        {"emit_dealloc": True, "memory_space": 3},
        {"alloc_op": "memref.alloca", "memcpy_op": "linalg.copy"},
        {"memcpy_op": "memref.copy"},
    ],
)
def test_a_result_outlives_its_buffer(name, options):
    module = preserved_by(in_a_loop(name), allocating(name, **options), args=ARGS)
    mlir_opt(module)
    (allocation,) = module.walk(memref.Allocation)
    assert any(isinstance(user, bufferization.ToTensor) for user in allocation.result.users)
    assert_compiles(in_a_loop(name), allocating(name, **options), ARGS, auto=False)


@pytest.mark.parametrize("name", ["scf.for", "linalg.add"])
def test_only_the_destination(name):
    write = allocating(name, bufferize_destination_only=True, emit_dealloc=True)
    (op,) = (op for op in preserved_by(in_a_loop("linalg.add"), write, args=ARGS).walk() if op.name == name)
    assert op.operands[-1].defined_by(bufferization.ToTensor)
    assert_compiles(in_a_loop("linalg.add"), write, ARGS)


def test_ops_without_a_form_on_buffers_are_refused():
    assert "only the destination" in refusal_by(in_a_loop("linalg.add"), allocating("scf.for"))
    assert "no destination" in refusal_by(in_a_loop("tensor.pad"), allocating("tensor.extract_slice"))


def test_a_promoted_tensor_has_an_allocation_of_its_own():
    def write(s):
        s.match("linalg.add").apply("get_operand", raw_position_list=[0, 1]).apply(
            "structured.promote_tensor", memory_space=1
        )

    assert len(preserved_by(in_a_loop("linalg.add"), write, args=ARGS).walk(bufferization.AllocTensor)) == 2
    assert_compiles(in_a_loop("linalg.add"), write, ARGS)
