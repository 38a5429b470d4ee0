"""Every kind of op keeps its meaning, and every buffer is freed."""

import numpy as np
import pytest
from helpers.buffers import bufferized, count, outcome_and_leftovers
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import assert_preserves, random_arguments
from helpers.single_ops import returning
from helpers.tensor_programs import random_tensor_program, with_dynamic_sizes

from tilery.bufferize import bufferize
from tilery.dialects import memref, scf
from tilery.dialects.reader import read_module
from tilery.ir import Error, verify

T, V, Q, U = "tensor<4x3xf32>", "tensor<4xf32>", "tensor<?xf32>", "tensor<*xf32>"
TYPES = {"t": T, "v": V, "q": Q, "u": U, "g": "tensor<2x3xf32>", "m": "memref<4xf32>", "p": "i1"}
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(4))
ROWS = "%k = arith.constant dense<[[3], [1]]> : tensor<2x1xi32>\n"
PLACE = "^bb0(%a: index, %b: index): %0 = arith.subi %a, %b : index\n%1 = arith.index_cast %0 : index to i32\n%2 = arith.sitofp %1 : i32 to f32\ntensor.yield %2 : f32"
LANES = "%k = arith.constant dense<[2, 0]> : vector<2xindex>\n%on = vector.constant_mask [2] : vector<2xi1>\n%x = vector.broadcast %f : f32 to vector<2xf32>\n"

OPS = {
    "splat": (f"%r = tensor.splat %f[%c3] : {Q}", Q),
    "from_elements": ("%r = tensor.from_elements %i, %j, %n, %i : tensor<2x2xindex>", "tensor<2x2xindex>"),
    "generate": (f"%r = tensor.generate %c2 {{ {PLACE} }} : tensor<?x3xf32>", "tensor<?x3xf32>"),
    "computed padding": (
        f"%r = tensor.pad %t low[1, %c2] high[%c0, 1] {{ {PLACE} }} : {T} to tensor<?x?xf32>",
        "tensor<?x?xf32>",
    ),
    "gather": (
        f"{ROWS}%r = tensor.gather %t[%k] gather_dims([0]) : ({T}, tensor<2x1xi32>) -> tensor<2x1x3xf32>",
        "tensor<2x1x3xf32>",
    ),
    "scatter": (
        f"{ROWS}%r = tensor.scatter %g into %t[%k] scatter_dims([0]) unique : (tensor<2x3xf32>, {T}, tensor<2x1xi32>) -> {T}",
        T,
    ),
    "bitcast": (f"%r = tensor.bitcast %q : {Q} to tensor<?xi32>", "tensor<?xi32>"),
    "reshape of a slice": (
        f"%0 = tensor.extract_slice %t[0, 1] [3, 2] [1, 1] : {T} to tensor<3x2xf32>\n%1 = tensor.from_elements %c2, %c3 : tensor<2xindex>\n%r = tensor.reshape %0(%1) : (tensor<3x2xf32>, tensor<2xindex>) -> tensor<?x?xf32>",
        "tensor<?x?xf32>",
    ),
    "unranked copy": (f"%r = tensor.cast %u : {U} to {U}", U),
    "unranked arithmetic": (f"%r = arith.mulf %u, %u : {U}", U),
    "lanewise select": (
        f"%0 = arith.constant dense<0.0> : {V}\n%1 = arith.cmpf olt, %v, %0 : {V}\n%r = arith.select %1, %0, %v : tensor<4xi1>, {V}",
        V,
    ),
    "softmax": (f"%r = linalg.softmax dimension(1) ins(%t : {T}) outs(%t : {T}) -> {T}", T),
    "pack and unpack": (
        f"%0 = tensor.empty() : tensor<2x3x3xf32>\n%1 = linalg.pack %t padding_value(%f : f32) inner_dims_pos = [0] inner_tiles = [3] into %0 : {T} -> tensor<2x3x3xf32>\n%r = linalg.unpack %1 inner_dims_pos = [0] inner_tiles = [3] into %t : tensor<2x3x3xf32> -> {T}",
        T,
    ),
    "empty reduction keeps its init": (
        f"%0 = tensor.extract_slice %t[0, 0] [4, %c0] [1, 1] : {T} to tensor<4x?xf32>\n%r = linalg.reduce ins(%0 : tensor<4x?xf32>) outs(%v : {V}) dimensions = [1] (%a: f32, %b: f32) {{ linalg.yield %a : f32 }}",
        V,
    ),
    "vector scatter": (
        f"{LANES}%0 = vector.gather %v[%c1] [%k], %on, %x : {V}, vector<2xindex>, vector<2xi1>, vector<2xf32> into vector<2xf32>\n%r = vector.scatter %v[%c0] [%k], %on, %0 : {V}, vector<2xindex>, vector<2xi1>, vector<2xf32> -> {V}",
        V,
    ),
    "other memory space": (f"%r = bufferization.alloc_tensor() copy(%v) {{memory_space = 1}} : {V}", V),
    "growing": (
        f"%r = scf.for %k = %c0 to %c3 step %c1 iter_args(%x = %q) -> {Q} {{ %0 = tensor.concat dim(0) %x, %q : ({Q}, {Q}) -> {Q}\nscf.yield %0 : {Q} }}",
        Q,
    ),
    "clone and dealloc": (
        f"%0 = bufferization.clone %m : memref<4xf32> to memref<4xf32>\n%r = bufferization.to_tensor %0 : memref<4xf32> to {V}\n%true = arith.constant true\n%1 = bufferization.dealloc (%0, %0, %m : memref<4xf32>, memref<4xf32>, memref<4xf32>) if (%p, %true, %p) retain (%m : memref<4xf32>)",
        V,
    ),
}


@pytest.mark.parametrize(("lines", "result"), OPS.values(), ids=OPS)
def test_ops(lines, result):
    module, _ = bufferized(returning(CONSTANTS + lines, result, **TYPES))
    assert {op.dialect for op in module.walk()}.isdisjoint({"tensor", "bufferization"})


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    bufferized(random_tensor_program(seed), seeds=[seed])


@pytest.mark.parametrize("seed", range(60, 76))
def test_random_programs_with_dynamic_sizes(seed):
    text = random_tensor_program(seed)
    bufferized(with_dynamic_sizes(text), args=random_arguments(text, seed))


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_inside_their_boundaries(seed):
    def twice(module):
        bufferize(module, function_boundaries=False)
        verify(module)
        assert "-> (tensor<" in str(module)
        bufferize(module)

    assert_preserves(random_tensor_program(seed), twice, seeds=[seed])


@needs_mlir
def test_mlir_accepts_the_result():
    texts = [
        *map(random_tensor_program, range(20)),
        *(returning(CONSTANTS + a, b, **TYPES) for a, b in OPS.values()),
    ]
    modules = list(map(read_module, texts))
    for module in modules:
        bufferize(module)
    assert "tensor<" not in mlir_opt("\n// -----\n".join(map(str, modules)), "--split-input-file")


def test_recursion_and_indirect_calls():
    text = f"""func.func @main(%v: {V}, %n: index) -> {V} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %done = arith.cmpi eq, %n, %c0 : index
      cf.cond_br %done, ^exit(%v : {V}), ^again
    ^again:
      %0 = arith.addf %v, %v : {V}
      %1 = arith.subi %n, %c1 : index
      %self = func.constant @main : ({V}, index) -> {V}
      %2 = func.call_indirect %self(%0, %1) : ({V}, index) -> {V}
      %3 = arith.subf %2, %0 : {V}
      cf.br ^exit(%3 : {V})
    ^exit(%r: {V}):
      return %r : {V}
    }}"""
    bufferized(text, args=[np.arange(4, dtype=np.float32), 3])


def test_memory_does_not_grow_with_the_trip_count():
    lines = f"""%r = scf.for %k = %c0 to %n step %c1 iter_args(%x = %v) -> {V} {{
      %odd = arith.index_cast %k : index to i1
      %0 = tensor.extract_slice %x[3] [4] [-1] : {V} to {V}
      %1 = scf.if %odd -> {V} {{ %2 = arith.negf %x : {V}
        scf.yield %2 : {V} }} else {{ scf.yield %0 : {V} }}
      %3 = arith.addf %1, %0 : {V}
      scf.yield %3 : {V} }}"""
    vector = np.arange(4, dtype=np.float32)
    module, _ = bufferized(returning(CONSTANTS + lines, V, **TYPES), args=[5, vector])
    assert [outcome_and_leftovers(module, [trips, vector])[2] for trips in (2, 50)] == [3, 3]


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_a_temporary_leaves_its_loop_even_if_that_never_runs(trips):
    lines = f"""%last = arith.subi %n, %c1 : index
    %r = scf.for %k = %c0 to %last step %c1 iter_args(%x = %f) -> f32 {{
      %0 = tensor.splat %x[%last] : {Q}
      %1 = tensor.extract %0[%k] : {Q}
      %2 = arith.addf %1, %x : f32
      scf.yield %2 : f32 }}"""
    module, _ = bufferized(returning(CONSTANTS + lines, "f32"), args=[trips, 1.5])
    assert [op.enclosing(scf.For) for op in (*module.walk(memref.Alloc), *module.walk(memref.Dealloc))] == [
        None,
        None,
    ]


def test_equal_constants_share_a_global():
    constant = f"arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : {V}"
    module, _ = bufferized(returning(f"%0 = {constant}\n%1 = {constant}\n%r = arith.addf %0, %1 : {V}", V))
    assert count(module, "memref.global") == 1


@pytest.mark.parametrize("mark_checks", [False, True])
def test_only_accesses_that_may_be_out_of_bounds_are_marked(mark_checks):
    lines = f"%0 = tensor.extract %v[%c1] : {V}\n%1 = memref.load %m[%i] : memref<4xf32>\n%r = tensor.insert %0 into %v[%i] : {V}"
    module = read_module(returning(CONSTANTS + lines, V, **TYPES))
    bufferize(module, mark_checks=mark_checks)
    assert [op.is_checked for op in module.walk(memref.Access)] == [False, False, mark_checks]


def test_an_unknown_op_is_an_error_unless_it_is_allowed():
    text = returning(f'%0 = arith.negf %v : {V}\n%r = "other.op"(%0) : ({V}) -> {V}', V, **TYPES)
    with pytest.raises(Error, match="op works on tensors"):
        bufferize(read_module(text, allow_unregistered=True))
    module = read_module(text, allow_unregistered=True)
    bufferize(module, allow_unknown_ops=True)
    verify(module)
    (op,) = (op for op in module.walk() if op.name == "other.op")
    assert [op.operands[0].op.name, *(user.name for user in op.result.users)] == [
        "bufferization.to_tensor",
        "bufferization.to_buffer",
    ]


def test_a_long_chain_meets_no_recursion_limit():
    chain = "".join(f"%{k + 1} = tensor.insert %f into %{k}[%i] : {Q}\n" for k in range(3000))
    module = read_module(
        returning(f"%0 = arith.negf %q : {Q}\n{chain}%r = arith.negf %3000 : {Q}", Q, **TYPES)
    )
    assert bufferize(module) == []
    assert count(module, "memref.alloc") == 2


def test_many_unrolled_tiles_of_one_tensor_stay_in_place():
    whole, tile, tiles = "tensor<120x120xf32>", "tensor<4x4xf32>", 900
    lines = f"%0 = arith.negf %t : {whole}\n"
    for k in range(tiles):
        box = f"[{k // 30 * 4}, {k % 30 * 4}] [4, 4] [1, 1]"
        lines += f"""%s{k} = tensor.extract_slice %0{box} : {whole} to {tile}
        %e{k} = linalg.exp ins(%s{k} : {tile}) outs(%s{k} : {tile}) -> {tile}
        %{k + 1} = tensor.insert_slice %e{k} into %{k}{box} : {tile} into {whole}
        """
    assert (
        bufferize(read_module(returning(f"{lines}%r = arith.negf %{tiles} : {whole}", whole, t=whole))) == []
    )


def test_a_size_that_a_later_block_needs_costs_no_copy():
    lines = f"""%0 = func.call @g(%q) : ({Q}) -> {Q}
    %1 = tensor.insert %f into %0[%c0] : {Q}
    cf.br ^next
    ^next:
    %2 = tensor.dim %1, %c0 : {Q}
    %3 = tensor.splat %f[%2] : {Q}
    %r = arith.addf %1, %3 : {Q}"""
    text = returning(CONSTANTS + lines, Q, **TYPES)
    callee = f"func.func private @g(%q: {Q}) -> {Q} {{ %0 = arith.negf %q : {Q}\nreturn %0 : {Q} }}"
    assert bufferized(text + callee)[1] == []
