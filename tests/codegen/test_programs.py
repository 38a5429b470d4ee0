"""Control flow, memrefs, calls, printing and shapes, compiled."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import shapes
from helpers.compiling import assert_agrees, compiled, error_of
from helpers.running import assert_same_results
from helpers.tensor_programs import random_tensor_program

import tilery

CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index" for n in range(5))
GREATEST = 2**63 - 1
ANY = "memref<?x?xi32, strided<[?, ?], offset: ?>>"


def grid(rows, columns):
    return np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)


@pytest.mark.parametrize(
    ("type", "unsigned", "step", "bounds"),
    [
        (
            "index",
            "",
            4,
            [(0, 10), (-9, 3), (5, 5), (7, -7), (GREATEST - 6, GREATEST), (-GREATEST - 1, 9 - GREATEST)],
        ),
        ("i8", "", 100, [(-128, 127), (100, 127), (3, -3)]),
        ("i8", "unsigned", 100, [(0, -1), (-56, -1), (-1, 0)]),
        ("index", "", 2**62, [(-GREATEST, GREATEST)]),
    ],
)
def test_a_loops_counter_never_wraps(type, unsigned, step, bounds):
    text = f"""func.func @f(%low: {type}, %high: {type}) -> (index, {type}) {{
      {CONSTANTS} %step = arith.constant {step} : {type}
      %r:2 = scf.for {unsigned} %i = %low to %high step %step iter_args(%n = %c0, %last = %step) -> (index, {type}) {"" if type == "index" else f": {type}"} {{
        %more = arith.addi %n, %c1 : index
        scf.yield %more, %i : index, {type}
      }}
      return %r#0, %r#1 : index, {type}
    }}"""
    assert_agrees(text, *bounds)


def test_blocks_pass_every_kind_of_value():
    carried = "index, vector<3xindex>, vector<3xindex>, memref<?xi32>, memref<?xi32>"
    text = f"""func.func @f(%n: index, %a: memref<?xi32>, %b: memref<?xi32>) -> (vector<3xindex>, i32) {{
      {CONSTANTS} %s = vector.step : vector<3xindex> %ones = vector.broadcast %c1 : index to vector<3xindex>
      cf.br ^head(%n, %s, %ones, %a, %b : {carried})
    ^head(%i: index, %u: vector<3xindex>, %v: vector<3xindex>, %p: memref<?xi32>, %q: memref<?xi32>):
      %sum = arith.addi %u, %v : vector<3xindex>
      %less = arith.subi %i, %c1 : index
      %small = arith.index_cast %i : index to i8
      cf.switch %small : i8, [default: ^head(%less, %sum, %u, %q, %p : {carried}), 0: ^done, -1: ^done, 3: ^again]
    ^again:
      %more = arith.cmpi ult, %n, %c4 : index
      cf.cond_br %more, ^head(%less, %v, %sum, %p, %p : {carried}), ^head(%less, %sum, %sum, %q, %p : {carried})
    ^done:
      %x = memref.load %p[%c0] : memref<?xi32>
      return %sum, %x : vector<3xindex>, i32
    }}"""
    assert_agrees(text, *((n, np.int32([1]), np.int32([2, 3])) for n in (-1, 0, 1, 3, 4, 9)))


def test_structured_control():
    text = f"""func.func @f(%n: index) -> (index, index, index, index, i1) {{
      {CONSTANTS}
      %power = scf.while (%p = %c1) : (index) -> index {{
        %more = arith.cmpi slt, %p, %n : index
        scf.condition(%more) %p : index
      }} do {{ ^bb0(%p: index): %next = arith.muli %p, %c3 : index scf.yield %next : index }}
      %chosen = scf.index_switch %n -> index case 2 {{ scf.yield %power : index }} case -1 {{ scf.yield %c4 : index }} default {{ scf.yield %n : index }}
      %sum = scf.parallel (%i, %j) = (%c1, %c0) to (%n, %c4) step (%c2, %c3) init (%c4) -> index {{
        %term = arith.muli %i, %j : index
        scf.reduce(%term : index) {{ ^bb0(%a: index, %b: index): %s = arith.addi %a, %b : index scf.reduce.return %s : index }}
      }}
      %inner = scf.execute_region -> index {{
        %odd = arith.index_cast %n : index to i1
        cf.cond_br %odd, ^a, ^b
      ^a: scf.yield %sum : index
      ^b: %width = index.sizeof %seven = index.constant 7 %t = index.add %width, %seven scf.yield %t : index
      }}
      %true = index.bool.constant true
      return %power, %chosen, %sum, %inner, %true : index, index, index, index, i1
    }}"""
    assert_agrees(text, *([n] for n in (-1, 0, 2, 7, 30)))


def test_affine_control_and_division():
    text = """func.func @f(%n: index, %k: index, %m: memref<9x9xindex>) -> (index, index, index, index, index) {
      %zero = arith.constant 0 : index
      %total = affine.for %i = max affine_map<()[n] -> (0, n - 20)>()[%n] to min affine_map<()[n] -> (9, n)>()[%n] step 2 iter_args(%s = %zero) -> index {
        %x = affine.if affine_set<(i)[n] : (i mod 4 == 0, n - i - 2 >= 0)>(%i)[%n] -> index {
          %y = affine.load %m[%i, 8 - %i] : memref<9x9xindex>
          affine.yield %y : index
        } else { affine.yield %i : index }
        %t = arith.addi %s, %x : index
        affine.yield %t : index
      }
      affine.parallel (%i, %j) = (0, 1) to (9, 9) step (2, 3) {
        %v = affine.apply affine_map<(i, j)[n] -> ((n - i) floordiv 3 + (n * j) mod 5 + (n + i) ceildiv 4)>(%i, %j)[%n]
        affine.store %v, %m[%i, %j] : memref<9x9xindex>
      }
      %q = affine.apply affine_map<()[n, k] -> (n floordiv k + (n mod k) * 100 + (n ceildiv k) * 10000 + n mod 8 + n floordiv 4)>()[%n, %k]
      %d:2 = affine.delinearize_index %n into (%k) : index, index
      %l = affine.linearize_index [%d#1, %d#0] by (7, %k) : index
      return %total, %q, %d#0, %d#1, %l : index, index, index, index, index
    }"""
    assert_agrees(
        text, *((n, k, grid(9, 9).astype(np.int64)) for n in (-13, -4, 0, 5, 24) for k in (1, 3, 8))
    )


def test_parallel_loops_with_atomic_updates():
    text = f"""func.func @f(%n: index, %m: memref<4xi32>, %x: memref<f32>) {{
      {CONSTANTS}
      scf.forall (%i, %j) = (1, %c2) to (%n, 9) step (%c3, 2) {{
        %v = arith.index_cast %i : index to i32
        %f = arith.sitofp %v : i32 to f32
        %0 = memref.atomic_rmw addi %v, %m[%c0] : (i32, memref<4xi32>) -> i32
        %1 = memref.atomic_rmw maxs %v, %m[%c1] : (i32, memref<4xi32>) -> i32
        %2 = memref.atomic_rmw ori %v, %m[%c2] : (i32, memref<4xi32>) -> i32
        %3 = memref.atomic_rmw maximumf %f, %x[] : (f32, memref<f32>) -> f32
        %4 = memref.generic_atomic_rmw %m[%c3] : memref<4xi32> {{
        ^bb0(%old: i32): %new = arith.subi %old, %v : i32 memref.atomic_yield %new : i32 }}
      }}
      return
    }}"""
    assert_agrees(text, *((n, np.zeros(4, np.int32), np.zeros((), np.float32)) for n in (-3, 1, 2, 200)))


VIEWS = {
    "subview": (f"memref.subview %m[1, %c2] [2, 2] [%c2, -1] : {ANY} to", "memref<2x2xi32, strided<[?, ?], offset: ?>>"),
    "column": (f"memref.subview %m[0, 3] [%c3, 1] [1, 1] : {ANY} to", "memref<?xi32, strided<[?], offset: ?>>"),
    "transpose": (f"memref.transpose %m (i, j) -> (j, i) : {ANY} to", ANY),
    "expand": (f"memref.expand_shape %m [[0, 1], [2]] output_shape [2, %c2, %c4] : {ANY} into", "memref<2x?x?xi32, strided<[?, ?, ?], offset: ?>>"),
    "collapse": ("memref.collapse_shape %dense [[0, 1]] : memref<?x?xi32> into", "memref<?xi32>"),
    "reinterpret": ("memref.reinterpret_cast %dense to offset: [%c1], sizes: [3, 2], strides: [%c2, 7] : memref<?x?xi32> to", "memref<3x2xi32, strided<[?, 7], offset: ?>>"),
    "reshape": ("memref.reshape %dense(%sizes) : (memref<?x?xi32>, memref<3xindex>) ->", "memref<?x?x?xi32>"),
    "unranked": (f"memref.cast %m : {ANY} to", "memref<*xi32>"),
    "view": ("memref.view %bytes[%c4][%c2] : memref<32xi8> to", "memref<?x3xi32>"),
}  # fmt: skip


@pytest.mark.parametrize("name", VIEWS)
def test_views_of_strided_arguments(name):
    op, type = VIEWS[name]
    text = f"""func.func @f(%m: {ANY}, %dense: memref<?x?xi32>, %sizes: memref<3xindex>, %bytes: memref<32xi8>) -> ({type}, index) {{
      {CONSTANTS}
      %v = {op} {type}
      %u = func.call @same(%v) : ({type}) -> {type}
      %size = memref.dim %u, %c0 : {type}
      return %u, %size : {type}, index
    }}
    func.func private @same(%v: {type}) -> {type} {{ return %v : {type} }}"""
    native, reference = compiled(text, optimize=False).f, tilery.interpret(text).f
    for m in (grid(4, 4), grid(4, 4).T, grid(9, 9)[7::-2, 1::2]):
        arguments = m, grid(4, 4), np.int64([2, 1, 8]), np.arange(32, dtype=np.int8)
        assert_same_results(native(*arguments), reference(*arguments))


def test_unranked_arguments():
    text = """func.func @f(%from: memref<*xi32>, %to: memref<*xi32>, %t: tensor<*xf32>) -> (index, tensor<*xf32>) {
      memref.copy %from, %to : memref<*xi32> to memref<*xi32>
      %rank = memref.rank %to : memref<*xi32>
      return %rank, %t : index, tensor<*xf32>
    }"""
    sizes = [(), (0, 2), (3,), (2, 3, 4)]
    assert_agrees(
        text,
        *(
            (
                np.random.default_rng(0).integers(9, size=s, dtype=np.int32),
                np.zeros(s, np.int32),
                np.ones(s, np.float32),
            )
            for s in sizes
        ),
    )
    assert (
        "differ in size" in error_of(compiled(text).f, grid(2, 3), grid(3, 2), np.ones(1, np.float32)).message
    )


@pytest.mark.parametrize("allocation", ["alloc", "alloca"])
def test_buffers_in_a_loop_on_the_stack_and_off_it(allocation):
    text = f"""func.func @f(%n: index) -> i32 {{
      {CONSTANTS} %zero = arith.constant 0 : i32 %one = arith.constant 1 : i32
      %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %zero) -> i32 {{
        %size = arith.addi %n, %i : index
        %few = affine.min affine_map<(i) -> (i + 1, 8)>(%i)
        %a = memref.{allocation}(%size) : memref<?xi32>
        %b = memref.{allocation}(%few) : memref<?xi32>
        %total = memref.alloca() : memref<i32>
        memref.store %sum, %total[] : memref<i32>
        linalg.fill ins(%one : i32) outs(%a : memref<?xi32>)
        linalg.fill ins(%sum : i32) outs(%b : memref<?xi32>)
        linalg.dot ins(%a, %a : memref<?xi32>, memref<?xi32>) outs(%total : memref<i32>)
        linalg.dot ins(%b, %b : memref<?xi32>, memref<?xi32>) outs(%total : memref<i32>)
        {"memref.dealloc %a : memref<?xi32>" * (allocation == "alloc")}
        %x = memref.load %total[] : memref<i32>
        scf.yield %x : i32
      }}
      return %r : i32
    }}"""
    assert_agrees(text, [0], [5], [4095], [100_000])
    assert "negative size, -1" in error_of(compiled(text).f, -1).message


def test_realloc_and_buffers_of_vectors():
    text = f"""func.func @f(%n: index, %v: vector<2x3xi32>) -> (vector<2x3xi32>, index, index) {{
      {CONSTANTS}
      %a = memref.alloc() : memref<2xvector<2x3xi32>>
      memref.store %v, %a[%c1] : memref<2xvector<2x3xi32>>
      %b = memref.realloc %a(%n) : memref<2xvector<2x3xi32>> to memref<?xvector<2x3xi32>>
      %r = memref.load %b[%c1] : memref<?xvector<2x3xi32>>
      %base, %offset, %size, %stride = memref.extract_strided_metadata %b : memref<?xvector<2x3xi32>> -> memref<vector<2x3xi32>>, index, index, index
      return %r, %size, %stride : vector<2x3xi32>, index, index
    }}"""
    assert_agrees(text, (2, grid(2, 3)), (500, grid(2, 3)))


@pytest.mark.parametrize(
    ("type", "values"),
    [("i1", [1, 0, 1]), ("i5", [-16, 15, 3]), ("i77", [-(2**70), 5, 2**65]), ("i128", [-1, 2**100, 7])],
)
def test_constants_and_globals_of_any_width(type, values):
    text = f"""memref.global "private" @table : memref<3x{type}> = dense<{values}>
    func.func @f(%i: index) {{
      %g = memref.get_global @table : memref<3x{type}>
      %v = arith.constant dense<{values}> : vector<3x{type}>
      %t = arith.constant dense<{values}> : tensor<3x{type}>
      %a = memref.load %g[%i] : memref<3x{type}>
      %b = vector.extract %v[%i] : {type} from vector<3x{type}>
      %c = tensor.extract %t[%i] : tensor<3x{type}>
      %all = vector.from_elements %a, %b, %c : vector<3x{type}>
      %same = arith.cmpi eq, %all, %v : vector<3x{type}>
      vector.print %same : vector<3xi1>
      return
    }}"""
    assert_agrees(text, [0], [1], [2])


def test_a_global_lasts_from_call_to_call_in_one_program():
    text = """memref.global "private" @count : memref<i64> = dense<40>
    func.func @f() -> i64 {
      %g = memref.get_global @count : memref<i64>
      %one = arith.constant 1 : i64
      %old = memref.atomic_rmw addi %one, %g[] : (i64, memref<i64>) -> i64
      return %old : i64
    }"""
    first, second = compiled(text), compiled(text)
    assert [first.f(), first.f(), second.f()] == [40, 41, 40]


def test_recursion_and_function_values():
    text = """func.func @f(%n: i64, %t: tensor<2xi64>) -> tensor<2xi64> {
      %c0 = arith.constant 0 : i64
      %c1 = arith.constant 1 : i64
      %end = arith.cmpi eq, %n, %c0 : i64
      %self = func.constant @f : (i64, tensor<2xi64>) -> tensor<2xi64>
      %stop = func.constant @last : (i64, tensor<2xi64>) -> tensor<2xi64>
      %next = arith.select %end, %stop, %self : (i64, tensor<2xi64>) -> tensor<2xi64>
      %less = arith.subi %n, %c1 : i64
      %rest = func.call_indirect %next(%less, %t) : (i64, tensor<2xi64>) -> tensor<2xi64>
      %r = arith.addi %rest, %t : tensor<2xi64>
      return %r : tensor<2xi64>
    }
    func.func private @last(%n: i64, %t: tensor<2xi64>) -> tensor<2xi64> { return %t : tensor<2xi64> }"""
    native, data = compiled(text).f, np.int64([1, 3])
    assert native(1000, data).tolist() == [1002, 3006]
    error = error_of(native, -1, data)
    assert "nested too deeply" in error.message
    assert error.location.line == 9


def test_printing_is_mlir_runners(capsys):
    """The interpreter's tests check that file against mlir-runner."""
    folder = Path(__file__).parents[1] / "interpreter"
    compiled((folder / "printing.mlir").read_text(), optimize=False).main()
    assert re.sub("0x[0-9a-f]+", "ADDRESS", capsys.readouterr().out) == (folder / "printing.txt").read_text()


def test_a_parallel_loop_prints_in_order(capsys):
    compiled("func.func @f() { scf.forall (%i) in (50) { vector.print %i : index } return }").f()
    assert capsys.readouterr().out.split() == list(map(str, range(50)))


@pytest.mark.parametrize("seed", range(8))
def test_random_shape_programs(seed):
    rng = random.Random(seed)
    text = shapes.random_program(rng, errors=seed % 4 > 0)
    native, module = compiled(text, optimize=seed < 2).f, tilery.parse(text)
    for arguments in (shapes.random_inputs(rng) for _ in range(8)):
        expected = shapes.outcome(module, *arguments)
        if isinstance(expected, tuple):
            assert error_of(native, *arguments).location is not None
        else:
            results = native(*arguments)
            assert [r.tolist() for r in (results if isinstance(results, tuple) else [results])] == expected


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_of_aliasing_tensors(seed):
    assert_agrees(random_tensor_program(seed), entry="main", optimize=seed < 2, auto=seed % 2 == 1)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("%v = arith.constant dense<1> : vector<[4]xi32> vector.print %v : vector<[4]xi32>", "'arith.constant' can't run: scalable vectors"),
        ("%v = vector.vscale vector.print %v : index", "'vector.vscale' can't run"),
        ("func.call @outside() : () -> ()", "the external function @outside has no definition"),
        ("%g = memref.get_global @far : memref<2xi32> memref.copy %g, %m : memref<2xi32> to memref<2xi32>", "the external global @far has no definition"),
        ("%g = memref.get_global @vast : memref<1000000000000000xi32> %x = memref.load %g[%i] : memref<1000000000000000xi32> vector.print %x : i32", "is larger than this machine's memory"),
        ("memref.dma_wait %m[%i], %i : memref<2xi32>", "'memref.dma_wait' can't run"),
        ("%n = arith.index_cast %i : index to i32 %x = arith.sitofp %n : i32 to f80 %s = math.sqrt %x : f80 %y = arith.truncf %s : f80 to f32 vector.print %y : f32", "values of type f80 can't be compiled"),
    ],
)  # fmt: skip
def test_what_cannot_run_is_refused_by_name_and_place(body, reason):
    text = f"""func.func private @outside() memref.global @far : memref<2xi32> memref.global @vast : memref<1000000000000000xi32> = dense<1>
    func.func @f(%m: memref<2xi32>, %i: index) {{
      {body}
      return
    }}"""
    with pytest.raises(tilery.Error, match=f"<string>:3:.*{re.escape(reason)}"):
        tilery.compile(text, auto=False)
    program = compiled(text + "func.func @other(%x: i32) -> i32 { return %x : i32 }", optimize=False)
    assert program.other(3) == 3
    assert reason in error_of(program.f, np.zeros(2, np.int32), 0).message


@pytest.mark.parametrize("multiple", [4, 96])
def test_an_automatic_kernel_over_a_dynamic_multiple_of_its_tile(multiple):
    T = "tensor<?x?xi32>"
    text = f"""func.func @f(%t: {T}, %n: index) -> {T} {{
      %size = affine.apply affine_map<()[n] -> (n * {multiple})>()[%n]
      %a = tensor.extract_slice %t[0, 0] [%size, %size] [1, 1] : {T} to {T}
      %r = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
          ins(%a, %a : {T}, {T}) outs(%a : {T}) -> {T}
      return %r : {T}
    }}"""
    assert_agrees(text, (grid(96, 96), 0), (grid(96, 96), 1), auto=True, optimize=False)


def test_a_vector_is_read_before_its_alloca_ends():
    """The buffer is too large for the stack and for the pool, so it goes back to the system at once."""
    big = "memref<300000000xi32>"
    text = f"""func.func @f(%x: vector<4xi32>, %i: index, %j: index) -> vector<4xi32> {{
      %m = memref.alloca() : {big}
      vector.store %x, %m[%i] : {big}, vector<4xi32>
      %v = vector.load %m[%j] : {big}, vector<4xi32>
      return %v : vector<4xi32>
    }}"""
    assert compiled(text, optimize=False).f([1, 2, 3, 4], 1000, 1000).tolist() == [1, 2, 3, 4]


def test_memrefs_of_vectors_are_cast_and_copied():
    one, anywhere = "memref<1xvector<2xi32>>", "memref<1xvector<2xi32>, strided<[1], offset: ?>>"
    unranked, fixed = "memref<*xvector<2xi32>>", anywhere.replace("?", "2")
    text = f"""func.func @f(%i: index, %v: vector<2xi32>) -> (vector<2xi32>, vector<2xi32>) {{
      {CONSTANTS} %m = memref.alloc() : memref<4xvector<2xi32>> %n = memref.alloc() : {one}
      memref.store %v, %m[%i] : memref<4xvector<2xi32>>
      %s = memref.subview %m[%i] [1] [1] : memref<4xvector<2xi32>> to {anywhere}
      %k = memref.cast %s : {anywhere} to {fixed}
      %always = arith.cmpi ne, %i, %c0 : index
      %u = memref.cast %k : {fixed} to {unranked}
      %w = memref.cast %n : {one} to {unranked}
      %source = arith.select %always, %u, %w : {unranked}
      memref.copy %source, %w : {unranked} to {unranked}
      %a = memref.load %k[%c0] : {fixed}
      %b = memref.load %n[%c0] : {one}
      return %a, %b : vector<2xi32>, vector<2xi32>
    }}"""
    assert [each.tolist() for each in compiled(text, optimize=False).f(2, [5, 6])] == [[5, 6], [5, 6]]


@pytest.mark.parametrize("auto", [False, True])
def test_any_byte_but_zero_is_true(auto):
    text = """func.func @f(%t: tensor<40xi1>) -> tensor<40xi8> {
      %r = arith.extui %t : tensor<40xi1> to tensor<40xi8>
      return %r : tensor<40xi8>
    }"""
    flags = np.array([0, 1, 2, 128, 255] * 8, np.uint8).view(bool)
    assert compiled(text, auto=auto).f(flags).tolist() == [0, 1, 1, 1, 1] * 8


def test_an_atomic_update_wider_than_any_processors_is_refused():
    text = """func.func @f(%x: i64) {
      %m = memref.alloc() : memref<i256> %w = arith.extsi %x : i64 to i256
      %o = memref.atomic_rmw addi %w, %m[] : (i256, memref<i256>) -> i256
      %t = arith.trunci %o : i256 to i64 vector.print %t : i64
      return
    }"""
    with pytest.raises(tilery.Error, match=r":3:\d+: error: .*an i256 is too wide to update atomically"):
        compiled(text)


def test_a_change_of_signedness_keeps_the_bits():
    def cast(type):
        unsigned = type.replace("i4", "ui4")
        return f"""func.func @f(%x: {type}) -> {unsigned} {{
          %r = builtin.unrealized_conversion_cast %x : {type} to {unsigned}
          return %r : {unsigned}
        }}"""

    assert compiled(cast("vector<2xi4>"), optimize=False).f([-3, 2]).tolist() == [13, 2]
    with pytest.raises(tilery.Error, match="a conversion that hasn't been done"):
        compiled(cast("memref<2xi4>"))


def test_a_view_shares_its_buffers_pointer():
    whole, part = "memref<4xi32>", "memref<2xi32, strided<[1], offset: 1>>"
    text = f"""func.func @f(%a: {whole}, %b: {whole}) -> (i1, i1) {{
      %p, %q = memref.distinct_objects %a, %b : {whole}, {whole}
      %v = memref.subview %p[1] [2] [1] : {whole} to {part}
      %i = memref.extract_aligned_pointer_as_index %a : {whole} -> index
      %j = memref.extract_aligned_pointer_as_index %v : {part} -> index
      %k = memref.extract_aligned_pointer_as_index %q : {whole} -> index
      %same = arith.cmpi eq, %i, %j : index
      %other = arith.cmpi eq, %i, %k : index
      return %same, %other : i1, i1
    }}"""
    assert compiled(text, optimize=False).f(*grid(2, 4)) == (True, False)
