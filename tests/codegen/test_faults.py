"""Run-time faults: each is a located Error, as in the interpreter, and the process goes on."""

import itertools
import random

import numpy as np
import pytest
from helpers.compiling import compiled, error_of, generated
from helpers.running import assert_same_results
from helpers.scheduling import schedule_of

import tilery
from fuzz.programs.fences import fenced
from tilery import runtime
from tilery.dialects.tilery import Guard
from tilery.lowering.guards import insert_guards

LEAST, GREATEST = -(2**63), 2**63 - 1
EXTREMES = [
    0,
    1,
    2,
    3,
    4,
    5,
    -1,
    -2,
    2**31,
    2**32,
    2**61,
    2**62,
    2**62 + 1,
    -(2**62),
    GREATEST - 1,
    GREATEST,
    LEAST,
    LEAST + 1,
]
T, T2 = "tensor<?xi32>", "tensor<?x?xi32>"
DATA = np.arange(1, 6, dtype=np.int32)


def function(body, result=T):
    """The op that may fault is the last, and on line 3 unless `body` has line breaks. A temporary is live."""
    return f"""func.func @f(%t: {T}, %i: index, %j: index, %k: index) -> ({result}, {T}) {{
      %c0 = arith.constant 0 : index %c9 = arith.constant 9 : index %x = arith.constant 7 : i32 %twice = arith.addi %t, %t : {T}
      {body}
      return %r, %twice : {result}, {T}
    }}"""


PART = f"%p = tensor.splat %x[%j] : {T}"
MASK = "%m = vector.create_mask %j : vector<4xi1>"
BITS = "%b = arith.index_cast %j : index to i4 %w = vector.broadcast %b : i4 to vector<1xi4> %m = vector.bitcast %w : vector<1xi4> to vector<4xi1>"
COPY = f"""linalg.generic {{indexing_maps = [affine_map<(d) -> (%s)>, affine_map<(d) -> (d)>], iterator_types = ["parallel"]}} ins(%%t : {T}) outs(%%p : {T}) {{ ^bb0(%%a: i32, %%o: i32): linalg.yield %%a : i32 }} -> {T}"""
LOOKUP = f"""linalg.generic {{indexing_maps = [affine_map<(d) -> (d)>], iterator_types = ["parallel"]}} outs(%twice : {T}) {{ ^bb0(%o: i32): %d = linalg.index 0 : index %s = arith.addi %d, %i : index %e = tensor.extract %t[%s] : {T} linalg.yield %e : i32 }} -> {T}"""
OPS = {
    "extract": (f"%r = tensor.extract %t[%i] : {T}", "i32"),
    "insert": (f"%r = tensor.insert %x into %t[%i] : {T}", T),
    "lookup": (f"%r = {LOOKUP}", T),
    "extract_slice": (f"%r = tensor.extract_slice %t[%i] [%j] [1] : {T} to {T}", T),
    "strided_slice": (f"%r = tensor.extract_slice %t[%i] [%j] [%k] : {T} to {T}", T),
    "static_stride": (f"%r = tensor.extract_slice %t[%i] [%j] [{2**62}] : {T} to {T}", T),
    "insert_slice": (f"%r = tensor.insert_slice %twice into %t[%i] [%j] [%k] : {T} into {T}", T),
    "padded_producer": (f"%e = arith.muli %t, %t : {T} %r = tensor.pad %e low[%i] high[%j] {{ ^bb0(%d: index): tensor.yield %x : i32 }} : {T} to tensor<8xi32>", "tensor<8xi32>"),
    "expand_shape": (f"%r = tensor.expand_shape %t [[0, 1]] output_shape [%i, %j] : {T} into {T2}", T2),
    "reshape": (f"%s = tensor.from_elements %i, %j : tensor<2xindex> %r = tensor.reshape %t(%s) : ({T}, tensor<2xindex>) -> {T2}", T2),
    "pad": (f"%r = tensor.pad %t low[%i] high[%j] {{ ^bb0(%d: index): tensor.yield %x : i32 }} : {T} to {T}", T),
    "static_pad": (f"%r = tensor.pad %t low[%i] high[%j] {{ ^bb0(%d: index): tensor.yield %x : i32 }} : {T} to tensor<8xi32>", "tensor<8xi32>"),
    "splat": (f"%few = arith.remsi %i, %c9 : index %r = tensor.splat %x[%few, %j] : {T2}", T2),
    "cast": (f"{PART} %r = tensor.cast %p : {T} to tensor<4xi32>", "tensor<4xi32>"),
    "bitcast": (f"{PART} %r = tensor.bitcast %p : {T} to tensor<4xf32>", "tensor<4xf32>"),
    "elementwise": (f"{PART} %r = arith.muli %t, %p : {T}", T),
    "generic": (f"{PART} %r = linalg.add ins(%t, %t : {T}, {T}) outs(%p : {T}) -> {T}", T),
    "window": (f"{PART} %r = {COPY % 'd * 2'}", T),
    "wide_window": (f"{PART} %r = {COPY % f'd * {2**62}'}", T),
    "reversal": (f"{PART} %r = {COPY % '3 - d'}", T),
    "pack": (f"%e = tensor.empty(%i, %j) : {T2} %r = linalg.pack %t inner_dims_pos = [0] inner_tiles = [%j] into %e : {T} -> {T2}", T2),
    "padded_pack": (f"%e = tensor.empty(%i) : tensor<?x2xi32> %r = linalg.pack %t padding_value(%x : i32) inner_dims_pos = [0] inner_tiles = [2] into %e : {T} -> tensor<?x2xi32>", "tensor<?x2xi32>"),
    "read": (f"%r = vector.transfer_read %t[%i], %x {{in_bounds = [true]}} : {T}, vector<3xi32>", "vector<3xi32>"),
    "write": (f"%v = vector.broadcast %x : i32 to vector<3xi32> %r = vector.transfer_write %v, %t[%i] {{in_bounds = [true]}} : vector<3xi32>, {T}", T),
    "box_mask": (f"{MASK} %r = vector.transfer_read %t[%i], %x, %m {{in_bounds = [true]}} : {T}, vector<4xi32>", "vector<4xi32>"),
    "any_mask": (f"{BITS} %r = vector.transfer_read %t[%i], %x, %m {{in_bounds = [true]}} : {T}, vector<4xi32>", "vector<4xi32>"),
    "gather": (f"{MASK} %o = vector.broadcast %i : index to vector<4xindex> %v = vector.broadcast %x : i32 to vector<4xi32> %r = vector.gather %t[%c0] [%o], %m, %v : {T}, vector<4xindex>, vector<4xi1>, vector<4xi32> into vector<4xi32>", "vector<4xi32>"),
    "dim": (f"%r = tensor.dim %t, %i : {T}", "index"),
    "division": ("%r = arith.remui %i, %j : index", "index"),
    "modulus": ("%r = affine.apply affine_map<(a)[b] -> (a mod b)>(%i)[%j]", "index"),
    "wrapped_quotient": ("%r = affine.apply affine_map<(a)[b, c] -> ((a * c) ceildiv b)>(%i)[%j, %k]", "index"),
    "vector_division": (f"{MASK} %d = arith.extui %m : vector<4xi1> to vector<4xi8> %r = arith.divsi %d, %d : vector<4xi8>", "vector<4xi8>"),
    "assert": ('%r = arith.cmpi slt, %i, %j : index cf.assert %r, "in {order}"', "i1"),
    "step": (f"%end = tensor.dim %t, %c0 : {T} %r = scf.for %n = %c0 to %end step %i iter_args(%a = %x) -> i32 {{ %b = arith.addi %a, %a : i32 scf.yield %b : i32 }}", "i32"),
}  # fmt: skip
ALLOCATES = (
    "padded_pack",
    "pad",
    "splat",
    "cast",
    "bitcast",
    "elementwise",
    "generic",
    "window",
    "wide_window",
    "reversal",
    "pack",
)


@pytest.mark.parametrize(
    ("name", "auto"),
    [
        *((name, False) for name in OPS),
        *((name, True) for name in OPS if "linalg" in OPS[name][0] or "pad" in name),
    ],
)
def test_a_call_faults_where_the_interpreter_does(name, auto):
    text = function(*OPS[name])
    native, reference = compiled(text, auto=auto, optimize=not auto).f, tilery.interpret(text).f
    # Sizes that could be allocated would only take time.
    numbers = [n for n in EXTREMES if name not in ALLOCATES or not 2**31 <= n <= 2**32]
    axes = [numbers if f"%{letter}" in OPS[name][0] else [0] for letter in "ijk"]
    points = list(itertools.product(*axes))
    points = random.Random(0).sample(points, min(len(points), 200))
    points += [
        (0, 5, 1),
        (4, 5, -1),
        (1, 5, 0),
        (1, 5, 2**62),
        (0, 3, GREATEST),
        (5, 5 - 2**64 // 2, 0),
        (2**62 + 1, 5 - 2**62, 0),
    ]
    outcomes = set()
    for number, point in enumerate(points):
        data = fenced(DATA, at_end=bool(number % 2))
        try:
            expected = reference(DATA, *point)
        except tilery.Error:
            outcomes.add("fault")
            error = error_of(native, data, *point)
            assert error.location.line == 3 or "cannot allocate" in error.message, point
        else:
            outcomes.add("result")
            assert_same_results(native(data, *point), expected)
    assert outcomes == {"fault", "result"}


@pytest.mark.parametrize("name", ["extract_slice", "strided_slice", "read", "static_pad", "expand_shape"])
def test_constant_operands_are_checked_too(name):
    for point in [
        (GREATEST, 2, 1),
        (LEAST, 1, 1),
        (3, GREATEST, 2),
        (GREATEST, GREATEST, 1),
        (2**62, 2**62, 4),
    ]:
        constants = " ".join(f"%{x}{x} = arith.constant {n} : index" for x, n in zip("ijk", point))
        body = OPS[name][0].replace("%i", "%ii").replace("%j", "%jj").replace("%k", "%kk")
        assert (
            error_of(
                compiled(function(f"{constants} {body}", OPS[name][1]), optimize=False).f, DATA, 0, 0, 0
            ).location.line
            == 3
        )


@pytest.mark.parametrize(
    ("name", "point", "message"),
    [
        ("extract", (5, 0, 0), "index 5 is out of bounds for dimension 0 of size 5"),
        (
            "extract_slice",
            (3, 4, 0),
            "'tensor.extract_slice' is out of bounds: it reaches index 6 in dimension 0, whose size is 5",
        ),
        ("strided_slice", (0, 5, 2**62), f"4 times {2**62} is too large for an index"),
        ("insert_slice", (0, 5, 0), "has a stride of 0 in dimension 0"),
        ("cast", (0, 3, 0), "expected the size of dimension 0 of its source to be 4, but got 3"),
        ("generic", (0, 3, 0), "expected the size of dimension 0 of operand #2 to be 5, but got 3"),
        ("splat", (4, 2**60, 0), "cannot allocate"),
        ("division", (1, 0, 0), "division by zero"),
        ("modulus", (7, -3, 0), "a modulus must be positive, but is -3"),
        ("assert", (1, 0, 0), "assertion failed: in {order}"),
    ],
)
def test_messages(name, point, message):
    error = error_of(compiled(function(*OPS[name]), optimize=False).f, DATA, *point)
    assert message in error.message
    assert str(error).startswith("<string>:3:")


def test_a_fault_in_any_iteration_of_a_parallel_loop():
    text = f"""func.func @f(%t: tensor<64xi32>, %n: index) -> tensor<64xi32> {{
      %r = scf.forall (%i) in (64) shared_outs(%o = %t) -> tensor<64xi32> {{
        %x = tensor.extract %t[%i] : tensor<64xi32>
        %big = tensor.splat %x[%n] : {T}
        %y = tensor.extract %big[%i] : {T}
        %one = tensor.generate {{ ^bb0(%k: index): %q = arith.divsi %y, %x : i32 tensor.yield %q : i32 }} : tensor<1xi32>
        scf.forall.in_parallel {{ tensor.parallel_insert_slice %one into %o[%i] [1] [1] : tensor<1xi32> into tensor<64xi32> }}
      }}
      return %r : tensor<64xi32>
    }}"""
    assert "@tilery_parallel(ptr %ctx" in generated(text).native.llvm
    native = compiled(text).f
    for place in range(64):
        data = np.arange(64, dtype=np.int32) - place
        error = error_of(native, data, 100_000)
        assert (error.message, error.location.line) == ("division by zero", 6)
    blocks = runtime.live_blocks()
    assert native(np.full(64, 3, np.int32), 100_000).tolist() == [1] * 64
    assert runtime.live_blocks() <= blocks


def test_a_memref_cast_checks_rank_sizes_and_strides():
    native = compiled("""func.func @f(%m: memref<*xi32>) -> i32 {
      %c = arith.constant 1 : index
      %r = memref.cast %m : memref<*xi32> to memref<2x?xi32>
      %x = memref.load %r[%c, %c] : memref<2x?xi32>
      return %x : i32
    }""").f
    assert native(np.arange(6, dtype=np.int32).reshape(2, 3)) == 4
    assert "another rank" in error_of(native, DATA).message
    assert "another size in dimension 0" in error_of(native, np.zeros((3, 3), np.int32)).message


def test_provable_checks_leave_no_code():
    text = f"""func.func @f(%t: {T}, %s: tensor<64xi32>) -> ({T}, tensor<64xi32>) {{
      %c0 = arith.constant 0 : index
      %c8 = arith.constant 8 : index
      %c64 = arith.constant 64 : index
      %x = arith.constant 3 : i32
      %n = tensor.dim %t, %c0 : {T}
      %a = scf.for %i = %c0 to %n step %c8 iter_args(%o = %t) -> {T} {{
        %size = affine.min affine_map<(i)[n] -> (8, n - i)>(%i)[%n]
        %p = tensor.extract_slice %t[%i] [%size] [1] : {T} to {T}
        %m = vector.create_mask %size : vector<8xi1>
        %v = vector.transfer_read %p[%c0], %x, %m {{in_bounds = [true]}} : {T}, vector<8xi32>
        %q = vector.transfer_write %v, %p[%c0], %m {{in_bounds = [true]}} : vector<8xi32>, {T}
        %d = linalg.add ins(%p, %q : {T}, {T}) outs(%p : {T}) -> {T}
        %r = tensor.insert_slice %d into %o[%i] [%size] [1] : {T} into {T}
        scf.yield %r : {T}
      }}
      %b = scf.for %i = %c0 to %c64 step %c8 iter_args(%o = %s) -> tensor<64xi32> {{
        %p = tensor.extract_slice %s[%i] [4] [2] : tensor<64xi32> to tensor<4xi32>
        %e = tensor.extract %s[%i] : tensor<64xi32>
        %q = arith.divsi %e, %x : i32
        %u = tensor.insert %q into %p[%c0] : tensor<4xi32>
        %r = tensor.insert_slice %u into %o[%i] [4] [1] : tensor<4xi32> into tensor<64xi32>
        scf.yield %r : tensor<64xi32>
      }}
      return %a, %b : {T}, tensor<64xi32>
    }}"""
    module = tilery.parse(text)
    insert_guards(module)
    assert not list(module.walk(Guard))
    assert [fault.message for fault in generated(text).native.faults if "allocate" not in fault.message] == []


NOALIAS = """func.func @f(%a: memref<?xi32, strided<[?]>> {llvm.noalias}, %b: memref<?xi32, strided<[?]>>, %c: memref<?xi32>) {
  memref.copy %b, %a : memref<?xi32, strided<[?]>> to memref<?xi32, strided<[?]>>
  return
}"""


def test_a_noalias_memref_may_not_overlap_another():
    native, data, spare = compiled(NOALIAS).f, np.arange(8, dtype=np.int32), np.zeros(4, np.int32)
    for arguments, other in (
        ((data, data, spare), 2),
        ((data[:4], data[3:7], spare), 2),
        ((data[:4], spare, data[3:]), 3),
    ):
        assert (
            f"argument 1 of @f: expected memref<?xi32, strided<[?]>>, but got an array that overlaps argument {other}"
            in error_of(native, *arguments).message
        )
    native(data[::2], data[1::2], spare)
    assert data.tolist() == [1, 1, 3, 3, 5, 5, 7, 7]
    native(data[:4], spare, spare)
    assert data.tolist() == [0, 0, 0, 0, 5, 5, 7, 7]


def test_a_schedule_that_relies_on_distinct_memrefs_has_them_checked():
    M = "memref<4xi32>"
    text = f"""func.func @f(%sum: {M}, %term: {M}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %x = arith.constant 0 : i32
      scf.for %i = %c0 to %c3 step %c1 {{
        %a = vector.transfer_read %sum[%c0], %x {{in_bounds = [true]}} : {M}, vector<4xi32>
        %b = vector.transfer_read %term[%i], %x : {M}, vector<4xi32>
        %s = arith.addi %a, %b : vector<4xi32>
        vector.transfer_write %s, %sum[%c0] {{in_bounds = [true]}} : vector<4xi32>, {M}
      }}
      return
    }}"""
    steps = """%f = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
      %g = transform.structured.hoist_redundant_vector_transfers %f : (!transform.any_op) -> !transform.any_op"""
    native, data = tilery.compile(text, schedule_of(steps), auto=False).f, np.ones(4, np.int32)
    assert "llvm.noalias" in error_of(native, data, data).message
    native(data, data.copy())
    assert data.tolist() == [4, 4, 3, 2]


@pytest.mark.parametrize(("count", "sizes"), [(4, (2**62 + 1, 4)), (0, (2**32, 2**32))])
def test_a_reshapes_sizes_may_not_wrap_around_to_the_right_count(count, sizes):
    reshape = OPS["reshape"][0].replace("%r =", "%q =")
    native = compiled(function(f"{reshape} %r = tensor.extract %q[%k, %k] : {T2}", "i32"), optimize=False).f
    assert "sizes this large" in error_of(native, DATA[:count], *sizes, 1).message


@pytest.mark.parametrize("size", [2**32, 2**32 - 1, GREATEST])
def test_a_parallel_loop_too_long_to_count_is_not_skipped(size):
    text = """func.func @f(%n: index, %ok: i1) {
      scf.forall (%i, %j) in (%n, %n) { cf.assert %ok, "entered" }
      return
    }"""
    assert "entered" in error_of(compiled(text, optimize=False).f, size, False).message


def test_an_empty_unranked_result_that_numpy_cannot_describe():
    native = compiled(
        f"""func.func @f(%t: {T}, %s: tensor<?xindex>) -> tensor<*xi32> {{
      %r = tensor.reshape %t(%s) : ({T}, tensor<?xindex>) -> tensor<*xi32>
      return %r : tensor<*xi32>
    }}""",
        optimize=False,
    ).f
    assert native(DATA[:0], [2**40, 0]).shape == (2**40, 0)
    assert "sizes this large" in error_of(native, DATA[:0], [2**62, 0]).message
