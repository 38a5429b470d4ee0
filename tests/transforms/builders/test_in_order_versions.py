"""Structured ops and copies on memrefs that overlap only at run time."""

import random

import numpy as np
import pytest
from helpers.compiling import generated
from helpers.scheduling import schedule_of
from helpers.sharing import Twins, random_view, storage_of, strided, view

import tilery
from tilery import runtime
from tilery.dialects import memref
from tilery.dialects.tilery.addresses import Apart, OneToOne
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.lowering.shared_memory.stages import (
    add_in_order_versions,
    note_shared_memory,
    protect_shared_memory,
)
from tilery.passes.context import Watcher

N = 20
ANY, ROW, DENSE = strided("?", "?"), strided("?"), f"memref<{N}x{N}xi32>"


def generic(maps, iterators='"parallel", "parallel"', types=(ANY, ANY, ANY)):
    listed = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in maps)
    return f"""linalg.generic {{indexing_maps = [{listed}], iterator_types = [{iterators}]}}
        ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]}) {{
      ^bb0(%x: i32, %y: i32, %z: i32):
        %d = arith.subi %x, %y : i32
        %s = arith.addi %d, %z : i32
        linalg.yield %s : i32
      }}"""


def function(body, types=(ANY, ANY, ANY)):
    return f"func.func @f(%a: {types[0]}, %b: {types[1]}, %c: {types[2]}) {{\n{body}\nreturn }}"


MATMUL = f"linalg.matmul ins(%a, %b : {ANY}, {ANY}) outs(%c : {ANY})"
FILL = f"%k = arith.constant 2 : i32\nlinalg.fill ins(%k : i32) outs(%c : {ANY})\n"
ELEMENTWISE = generic(["i, j"] * 3)
LOOKUP = f"""linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}}
    outs(%c : {ANY}) {{
  ^bb0(%z: i32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %x = memref.load %a[%j, %i] : {ANY}
    %s = arith.addi %x, %z : i32
    linalg.yield %s : i32
  }}"""
TWO_OUTPUTS = f"""linalg.generic {{indexing_maps = [{", ".join(["affine_map<(i, j) -> (i, j)>"] * 3)}],
    iterator_types = ["parallel", "parallel"]}} ins(%a : {ANY}) outs(%b, %c : {ANY}, {ANY}) {{
  ^bb0(%x: i32, %y: i32, %z: i32):
    %s = arith.addi %x, %z : i32
    %d = arith.subi %y, %x : i32
    linalg.yield %s, %d : i32, i32
  }}"""
BODIES = {
    "elementwise": ELEMENTWISE,
    "transposed": generic(["j, i", "i, j", "i, j"]),
    "filled elementwise": FILL + ELEMENTWISE,
    "matmul": MATMUL,
    "filled matmul": FILL + MATMUL,
    "lookup": LOOKUP,
    "two outputs": TWO_OUTPUTS,
    "copy": f"memref.copy %a, %c : {ANY} to {ANY}",
    "unranked copy": f"""%u = memref.cast %a : {ANY} to memref<*xi32>
        %v = memref.cast %c : {ANY} to memref<*xi32>
        func.call @copy(%u, %v) : (memref<*xi32>, memref<*xi32>) -> ()""",
    "through an empty tensor": f"""%t = bufferization.to_tensor %a restrict : {ANY} to tensor<?x?xi32>
        %c0 = arith.constant 0 : index
        %n = memref.dim %a, %c0 : {ANY}
        %o = tensor.empty(%n, %n) : tensor<?x?xi32>
        %r = linalg.transpose ins(%t : tensor<?x?xi32>) outs(%o : tensor<?x?xi32>) permutation = [1, 0]
        bufferization.materialize_in_destination %r in restrict writable %c : (tensor<?x?xi32>, {ANY}) -> ()""",
    "through a tensor": f"""%t = bufferization.to_tensor %a restrict : {ANY} to tensor<?x?xi32>
        %o = bufferization.to_tensor %c restrict writable : {ANY} to tensor<?x?xi32>
        %r = linalg.transpose ins(%t : tensor<?x?xi32>) outs(%o : tensor<?x?xi32>) permutation = [1, 0]
        bufferization.materialize_in_destination %r in restrict writable %c : (tensor<?x?xi32>, {ANY}) -> ()""",
}
COPY = """func.func private @copy(%u: memref<*xi32>, %v: memref<*xi32>) attributes {no_inline} {
  memref.copy %u, %v : memref<*xi32> to memref<*xi32>
  return
}"""


@pytest.mark.parametrize("auto", [True, False])
@pytest.mark.parametrize("body", BODIES)
def test_random_views_of_one_array(body, auto):
    twins, rng, blocks = (
        Twins(function(BODIES[body]) + COPY, auto=auto),
        random.Random(1),
        runtime.live_blocks(),
    )
    for _ in range(40):
        size = rng.choice([1, 3, 6])
        places = [random_view(rng, (size, size), 160) for _ in range(3)]
        start, shape, strides = places[2]
        places[0] = rng.choice([places[0], places[0], places[2], (start, shape, strides[::-1])])
        twins.assert_agree(lambda x, places=places: [view(x, *place) for place in places], storage_of(160))
    assert runtime.live_blocks() <= blocks


SOURCES = {
    "select": f"%a = arith.select %no, %other, %c : {DENSE}",
    "if": f"""%a = scf.if %no -> {DENSE} {{
        memref.copy %c, %other : {DENSE} to {DENSE}
        scf.yield %other : {DENSE}
      }} else {{ scf.yield %c : {DENSE} }}""",
    "loop": f"""%a, %spare = scf.for %i = %c0 to %n step %c1 iter_args(%p = %other, %q = %c) -> ({DENSE}, {DENSE}) {{
        scf.yield %q, %p : {DENSE}, {DENSE}
      }}""",
    "branch": f"cf.cond_br %no, ^next(%other : {DENSE}), ^next(%c : {DENSE})\n^next(%a: {DENSE}):",
    "call": f"%a = func.call @same(%c) : ({DENSE}) -> {DENSE}",
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_memref_that_turns_out_to_be_the_output(source):
    text = f"""func.func private @same(%m: {DENSE}) -> {DENSE} attributes {{no_inline}} {{ return %m : {DENSE} }}
    func.func @f(%b: {DENSE}, %no: i1, %n: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c = memref.alloc() : {DENSE}
      %other = memref.alloc() : {DENSE}
      memref.copy %b, %c : {DENSE} to {DENSE}
      {SOURCES[source]}
      {generic(["j, i", "i, j", "i, j"], types=[DENSE] * 3)}
      memref.copy %c, %b : {DENSE} to {DENSE}
      return
    }}"""
    Twins(text).assert_agree(lambda x: (x.reshape(N, N), False, 1), storage_of(N * N))


@pytest.mark.parametrize("in_body", [False, True])
def test_a_global_that_is_also_an_argument(in_body):
    lookup = LOOKUP.replace(ANY, DENSE).replace("%i = ", f"%a = memref.get_global @g : {DENSE}\n%i = ")
    transpose = f"""%a = memref.get_global @g : {DENSE}
      linalg.transpose ins(%a : {DENSE}) outs(%c : {DENSE}) permutation = [1, 0]"""
    text = f"""memref.global "private" @g : {DENSE} = dense<0>
    func.func private @update(%c: {DENSE}) attributes {{no_inline}} {{ {lookup if in_body else transpose} return }}
    func.func @f(%m: {DENSE}) {{
      %g = memref.get_global @g : {DENSE}
      memref.copy %m, %g : {DENSE} to {DENSE}
      func.call @update(%g) : ({DENSE}) -> ()
      memref.copy %g, %m : {DENSE} to {DENSE}
      return
    }}"""
    Twins(text).assert_agree(lambda x: (x.reshape(N, N),), storage_of(N * N))


def test_halves_of_a_memref_whose_rows_overlap():
    half = f"memref<8x{N}xi32, strided<[?, ?], offset: ?>>"
    text = f"""func.func @f(%m: {strided(16, N)}) {{
      %a = memref.subview %m[0, 0] [8, {N}] [1, 1] : {strided(16, N)} to {half}
      %c = memref.subview %m[8, 0] [8, {N}] [1, 1] : {strided(16, N)} to {half}
      linalg.add ins(%a, %a : {half}, {half}) outs(%c : {half})
      return
    }}"""
    twins = Twins(text)
    for strides in ((N, 1), (1, 8), (1, 16), (0, 1)):
        twins.assert_agree(lambda x, strides=strides: [view(x, 0, (16, N), strides)], storage_of(16 * N))


def test_a_sum_into_one_of_its_terms():
    types = (ANY, ANY, ROW)
    text = function(generic(["i, j", "i, j", "i"], '"parallel", "reduction"', types), types)
    for auto in (True, False):
        twins = Twins(text, auto=auto)
        twins.assert_agree(lambda x: (m := x.reshape(N, N), m.copy()[::-1], m[:, 7]), storage_of(N * N))


@pytest.mark.parametrize("element", ["f32", "f16"])
def test_softmax_reads_all_of_its_input_first(element):
    type = strided("?", "?", element=element)
    twins = Twins(f"""func.func @f(%a: {type}, %c: {type}) {{
      linalg.softmax dimension(1) ins(%a : {type}) outs(%c : {type})
      return
    }}""")
    storage = storage_of(9 * 9, np.dtype(f"float{element[1:]}")).reshape(9, 9)
    for arguments in (
        lambda x: (x[:-1], x[1:]),
        lambda x: (x, x),
        lambda x: (x.T, x),
        lambda x: (x[::-1], x),
    ):
        twins.assert_agree(arguments, storage, 1e-2)


def test_a_narrow_product_into_one_of_its_factors():
    twins = Twins(function(MATMUL).replace("i32", "f16"))
    storage = (storage_of(16, np.float16) / 8).reshape(4, 4)
    twins.assert_agree(lambda x: (x, storage, x), storage, 2e-2)


class AddressTests(Watcher):
    def __init__(self, text):
        self.module = tilery.parse(text)
        compiler.lower(self.module, Options(runtime.host_target(), 2), self)

    def after_lowering(self):
        self.found = [op for op in self.module.walk() if isinstance(op, Apart | OneToOne)]


def test_fresh_buffers_and_tensors_need_no_tests():
    steps = "\n".join(
        f"""%m{i + 1} = memref.alloc() : {DENSE}
        linalg.add ins(%m{i}, %m0 : {DENSE}, {DENSE}) outs(%m{i + 1} : {DENSE})"""
        for i in range(5)
    )
    on_buffers = f"func.func @f(%m0: {DENSE}) -> {DENSE} {{ {steps} return %m5 : {DENSE} }}"
    t = "tensor<?x?xf32>"
    on_tensors = f"""func.func @g(%a: {t}, %b: {t}, %n: index) -> {t} {{
      %c1 = arith.constant 1 : index
      %r = scf.for %i = %c1 to %n step %c1 iter_args(%x = %a) -> {t} {{
        %y = linalg.matmul ins(%x, %b : {t}, {t}) outs(%a : {t}) -> {t}
        scf.yield %y : {t}
      }}
      return %r : {t}
    }}"""
    assert AddressTests(on_buffers + on_tensors).found == []
    assert len(AddressTests(function(MATMUL)).found) == 3


def test_a_chain_of_equal_ops_on_arguments_is_compiled_once():
    def size(count):
        body = f"linalg.matmul ins(%a, %b : {DENSE}, {DENSE}) outs(%c : {DENSE})\n" * count
        return generated(function(body, [DENSE] * 3), auto=True).native.llvm.count(" mul <")

    assert size(6) == size(1) > 0


def steps(text):
    match = '%op = transform.structured.match ops{["linalg.generic"]} in %root : (!transform.any_op) -> !transform.any_op'
    return schedule_of(f"{match}\n{text}".replace("OP", "!transform.any_op"))


REORDERING = {
    "tiles": "%t, %l:2 = transform.structured.tile_using_for %op tile_sizes [4, 4] : (OP) -> (OP, OP, OP)",
    "threads": "%t, %l = transform.structured.tile_using_forall %op tile_sizes [4] : (OP) -> (OP, OP)",
    "vectors": f"transform.structured.vectorize %op vector_sizes [{N}, {N}] : OP",
    "interchange": "%t = transform.structured.interchange %op iterator_interchange = [1, 0] : (OP) -> OP",
}
HARMLESS = {
    "in place": lambda x: (x[:N, :N], x[N:, :N], x[:N, :N]),
    "two inputs": lambda x: (x[:N, :N], x[1 : N + 1, :N], x[N:, N:]),
    "side by side": lambda x: (x[:N, :N], x[:N, :N], x[:N, N:]),
    "interleaved": lambda x: (x[::2, ::2], x[1::2, 1::2], x[::2, 1::2]),
    "backwards": lambda x: (x[::-2, ::-2], x[N:, ::2], x[-2::-2, ::-2]),
    "empty": lambda x: (x[:0, :N], x[:0, :N], x[:0, 1 : N + 1]),
}


def shifted(x):
    return x[:N, 1 : N + 1], x[N:, N:], x[1 : N + 1, :N]


@pytest.mark.parametrize("step", REORDERING)
def test_a_schedule_that_reorders_refuses_only_harmful_sharing(step):
    twins = Twins(function(ELEMENTWISE), steps(REORDERING[step]))
    storage = storage_of(4 * N * N).reshape(2 * N, 2 * N)
    for arguments in HARMLESS.values():
        twins.assert_agree(arguments, storage)
    given = storage.copy()
    with pytest.raises(tilery.Error, match="output #0 may overlap input #0") as raised:
        twins.compiled(*shifted(given))
    assert raised.value.location.line == 2
    with pytest.raises(tilery.Error, match="elements of output #0 may share an address"):
        twins.compiled(storage[:N, :N], storage[:N, :N], view(given.ravel(), 0, (N, N), (1, 1)))
    assert np.array_equal(given, storage)


@pytest.mark.parametrize(
    "step",
    [
        "%t, %l = transform.structured.tile_using_for %op tile_sizes [3] : (OP) -> (OP, OP)",
        """%p = transform.param.constant {order = [1, 0], registers = [4, 8], lanes = 1} -> !transform.any_param
        transform.annotate %op "tilery.kernel" = %p : OP, !transform.any_param""",
    ],
)
def test_other_schedules_give_the_interpreters_answer(step):
    Twins(function(ELEMENTWISE), steps(step)).assert_agree(shifted, storage_of(4 * N * N).reshape(2 * N, -1))


def test_hoisting_refuses_a_memref_whose_elements_share_an_address():
    type = strided(4)
    text = f"""func.func @f(%m: {type}, %n: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0 : i32
      %k = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
      scf.for %i = %c0 to %n step %c1 {{
        %v = vector.transfer_read %m[%c0], %zero {{in_bounds = [true]}} : {type}, vector<4xi32>
        %r = vector.shuffle %v, %v [3, 2, 1, 0] : vector<4xi32>, vector<4xi32>
        %s = arith.addi %r, %k : vector<4xi32>
        vector.transfer_write %s, %m[%c0] {{in_bounds = [true]}} : vector<4xi32>, {type}
      }}
      return
    }}"""
    hoist = """%f = transform.structured.match ops{["func.func"]} in %root : (OP) -> OP
      %g = transform.structured.hoist_redundant_vector_transfers %f : (OP) -> OP"""
    twins = Twins(text, steps(hoist))
    twins.assert_agree(lambda x: (x[::2], 3), storage_of(8))
    with pytest.raises(tilery.Error, match="may share an address"):
        twins.compiled(view(storage_of(8), 0, [4], [0]), 3)


@pytest.mark.parametrize("shape", [(4,), (N,), (3, 4), (N, N)])
def test_a_vector_is_read_whole_before_it_is_written(shape):
    type, lanes = strided(*shape), f"vector<{'x'.join(map(str, shape))}xi32>"
    at = ", ".join(["%c0"] * len(shape))
    twins = Twins(f"""func.func @f(%a: {type}, %c: {type}) {{
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0 : i32
      %v = vector.transfer_read %a[{at}], %zero : {type}, {lanes}
      %s = arith.addi %v, %v : {lanes}
      vector.transfer_write %s, %c[{at}] : {lanes}, {type}
      return
    }}""")
    rng = random.Random(2)
    for _ in range(30):
        places = [random_view(rng, shape, 2 * N * N) for _ in range(2)]
        twins.assert_agree(lambda x, places=places: [view(x, *p) for p in places], storage_of(2 * N * N))


@pytest.mark.parametrize("body", ["matmul", "copy", "through a tensor"])
def test_the_stages_go_through_text_and_may_be_run_again(body):
    text = function(BODIES[body].replace(ANY, "memref<8x8xi32, strided<[8, 1], offset: ?>>"))
    text = text.replace(ANY, "memref<8x8xi32, strided<[8, 1], offset: ?>>").replace("?x?", "8x8")
    printed = [text]
    for _ in range(2):
        for stage in (note_shared_memory, protect_shared_memory, add_in_order_versions):
            stage(module := tilery.parse(text))
            text = str(module)
        printed.append(text)
    assert (
        printed[0].count("tilery.apart") == 0 < printed[1].count("tilery.apart") and printed[1] == printed[2]
    )


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("body", ["through a tensor", "through an empty tensor"])
def test_a_result_is_still_computed_in_a_restrict_memref(body, order):
    static = BODIES[body].replace(ANY, DENSE).replace("?x?", f"{N}x{N}").replace("(%n, %n)", "()")
    lines = static.splitlines()
    text = function("\n".join([*lines[:2][::order], *lines[2:]]), [DENSE] * 3)
    assert not AddressTests(text).module.walk(memref.Copy)
    Twins(text).assert_agree(lambda x: [x.reshape(N, N)] * 3, storage_of(N * N))


def test_a_printed_schedule_keeps_the_plain_loops():
    text = function(FILL + MATMUL)
    schedule = compiler.whole_schedule(tilery.parse(text), Options(runtime.host_target(), 2))
    assert "tilery.kernel" in str(schedule)
    Twins(text, schedule).assert_agree(shifted, storage_of(4 * N * N).reshape(2 * N, -1))


@pytest.mark.parametrize("map", ["i, j", "j, i"])
def test_the_last_lane_of_a_vector_stays_in_a_column_major_memref(map):
    type = "memref<9x9xi32, strided<[1, ?]>>"
    twins = Twins(f"""func.func @f(%a: memref<9x9xi32>, %c: {type}) {{
      %c0 = arith.constant 0 : index
      %v = vector.load %a[%c0, %c0] : memref<9x9xi32>, vector<9x9xi32>
      vector.transfer_write %v, %c[%c0, %c0] {{permutation_map = affine_map<(i, j) -> ({map})>}} : vector<9x9xi32>, {type}
      return
    }}""")
    lanes = np.arange(81, dtype=np.int32).reshape(9, 9)
    for stride in (0, 1, 2, 9):
        twins.assert_agree(lambda x, stride=stride: (lanes, view(x, 0, (9, 9), (1, stride))), storage_of(81))


def test_the_checks_keep_no_step_from_applying():
    tile = "memref<4x20xi32, strided<[20, 1], offset: ?>>"
    loops = "\n".join(
        f"""scf.for %i = %c0 to %c20 step %c4 {{
          %x = memref.subview %a[%i, 0] [4, 20] [1, 1] : {DENSE} to {tile}
          %y = memref.subview {out}[%i, 0] [4, 20] [1, 1] : {DENSE} to {tile}
          linalg.add ins(%x, %x : {tile}, {tile}) outs(%y : {tile})
        }}"""
        for out in ("%b", "%c")
    )
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 4, 20))
    fuse = """%loops = transform.structured.match ops{["scf.for"]} in %root : (OP) -> OP
      %first, %second = transform.split_handle %loops : (OP) -> (OP, OP)
      %fused = transform.loop.fuse_sibling %first into %second : (OP, OP) -> OP"""
    twins = Twins(function(f"{constants}\n{loops}", [DENSE] * 3), steps(fuse))
    twins.assert_agree(lambda x: x.reshape(3, N, N), storage_of(3 * N * N))
