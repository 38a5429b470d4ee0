import re

import ml_dtypes
import numpy as np
import pytest
from helpers.kernels import automatic_schedule, compile_like, whole_numbers
from helpers.oracle import ROOT, mlir_opt, needs_mlir

import tilery
from benchmarks.race import kernels
from benchmarks.race.lap import arguments_for, is_right
from tilery import runtime
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.target.processor import AVX2, AVX512, NEON
from tilery.transforms.structured.loop_order import generalize_named_ops

KERNELS = [
    kernels.matmul("Dense", 131, 211, 1100),
    kernels.matmul("Dense", 37, 41, 29, batch=7),
    kernels.matmul("Split-K", 11, 23, 9001),
    kernels.matmul("Split-K", 3, 4, 70001),
    kernels.total(300007),
    kernels.greatest(300007),
    kernels.distance(200003),
    kernels.row_sums(3, 100003),
    kernels.column_sums(30011, 10),
    kernels.softmax(203, 307),
    kernels.rms_norm(401, 173),
    kernels.dense_layer(67, 211, 139),
    kernels.unpack(403, 611),
    kernels.transpose(307, 411),
]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)


@each_kernel
@pytest.mark.parametrize("target", [AVX2, AVX512, NEON], ids=["avx2", "avx512", "neon"])
def test_the_plan_for_each_target_is_right(kernel, target):
    assert is_right(kernel, compile_like(kernel.mlir(), target).main(*arguments_for(kernel)))


@pytest.mark.parametrize(
    ("target", "instruction"),
    [(AVX2, r"vfmadd\w+ps.*%ymm"), (AVX512, r"vfmadd\w+ps.*%zmm"), (NEON, r"fmla\s+v\d+\.4s")],
)
def test_a_matmul_becomes_each_targets_widest_fmas(target, instruction):
    generated = compiler.lower(tilery.parse(kernels.matmul("Dense", 96, 192, 64).mlir()), Options(target, 1))
    assert (
        len(re.findall(instruction, runtime.assembly(generated.native.llvm, target)))
        >= target.vector_registers // 2
    )


@pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (lambda *n: kernels.matmul("", *n), [(3, 4, 30011), (17, 33, 100), (16, 32, 5003), (70, 131, 1030), (1, 1, 1), (0, 5, 3), (5, 70, 0)]),
        (kernels.row_sums, [(1, 100003), (3, 5), (301, 77), (0, 9), (9, 0)]),
        (kernels.column_sums, [(30011, 3), (5003, 100), (7, 1500), (0, 9), (9, 0)]),
        (kernels.total, [(0,), (1,), (7,), (300007,)]),
        (kernels.softmax, [(1, 1), (67, 1031), (0, 4)]),
        (kernels.transpose, [(1, 1), (307, 411), (0, 4)]),
    ],
)  # fmt: skip
def test_one_dynamic_program_serves_all_sizes(make, sizes):
    main = compile_like(make(*sizes[0]).mlir(dynamic=True)).main
    reference = tilery.interpret(make(*sizes[0]).mlir(dynamic=True)).main
    for each in sizes:
        arguments = whole_numbers(*make(*each).shapes)
        np.testing.assert_allclose(main(*arguments), reference(*arguments), rtol=1e-5)


@each_kernel
def test_the_printed_schedule_gives_the_same_code(kernel):
    def code(**options):
        return compiler.lower(tilery.parse(kernel.mlir()), Options(AVX2, 4, **options)).native.llvm

    assert code(schedule=tilery.parse(automatic_schedule(kernel.mlir(), AVX2)), auto=False) == code()


def test_the_printed_schedule_of_a_dynamic_program_gives_the_same_code():
    text = kernels.column_sums(9, 9).mlir(dynamic=True)
    schedule = tilery.parse(automatic_schedule(text, AVX2))
    replayed = compiler.lower(tilery.parse(text), Options(AVX2, 4, schedule, auto=False))
    assert replayed.native.llvm == compiler.lower(tilery.parse(text), Options(AVX2, 4)).native.llvm


def test_the_printed_schedule_starts_with_the_users():
    path = ROOT / "examples" / "long_sum.mlir"
    schedule = automatic_schedule(path)
    assert schedule.index("inner_parallel") < schedule.index("tilery-prepare")
    (values,) = whole_numbers(2**20)
    assert tilery.compile(path, schedule=schedule, auto=False).long_sum(values) == values.sum()


@needs_mlir
@each_kernel
def test_mlir_reads_the_printed_schedule(kernel):
    assert "tilery-prepare" in mlir_opt(automatic_schedule(kernel.mlir()))


def test_a_generic_is_planned_like_the_named_op():
    named = kernels.matmul("Dense", 200, 300, 400).mlir()
    generic = tilery.parse(named)
    generalize_named_ops(generic)
    assert automatic_schedule(generic).splitlines()[-6:] == automatic_schedule(named).splitlines()[-6:]


@pytest.mark.parametrize(
    ("kernel", "splits", "uses_threads"),
    [
        (kernels.matmul("", 16, 32, 65536), True, True),
        (kernels.matmul("", 512, 512, 512), False, True),
        (kernels.matmul("", 8, 8, 8), False, False),
        (kernels.total(2**20), True, True),
        (kernels.total(100), False, False),
        (kernels.row_sums(1000, 1000), False, True),
    ],
)
def test_reductions_are_split_and_threads_are_used_only_where_they_pay(kernel, splits, uses_threads):
    schedule = automatic_schedule(kernel.mlir(), AVX2)
    assert ("split_reduction" in schedule, "threads = " in schedule) == (splits, uses_threads)


@pytest.mark.parametrize("kernel", [kernels.softmax(256, 512), kernels.dense_layer(256, 512, 128)])
def test_the_passes_over_a_tile_are_fused(kernel):
    assert "tilery-fuse-groups" in automatic_schedule(kernel.mlir(), AVX2)


@pytest.mark.parametrize(
    "kernel", [kernels.total(100003), kernels.matmul("", 13, 40, 3001), kernels.row_sums(40, 3001)]
)
def test_strict_code_keeps_every_bit(kernel):
    arguments = arguments_for(kernel)
    compiled = compile_like(kernel.mlir(), strict=True).main(*arguments)
    np.testing.assert_array_equal(compiled, tilery.interpret(kernel.mlir()).main(*arguments))


def test_results_are_the_same_from_run_to_run():
    kernel = kernels.matmul("", 5, 7, 100003)
    main, arguments = tilery.compile(kernel.mlir()).main, arguments_for(kernel)
    assert len({main(*arguments).tobytes() for _ in range(50)}) == 1


def test_a_maximum_keeps_a_nan():
    main = compile_like(kernels.greatest(300007).mlir()).main
    for position in (0, 123456, 300006):
        (values,) = whole_numbers(300007)
        values[position] = np.nan
        assert np.isnan(main(values))


@pytest.mark.parametrize(
    ("element", "dtype"),
    [("f64", np.float64), ("f16", np.float16), ("bf16", ml_dtypes.bfloat16), ("i8", np.int8), ("i16", np.int16), ("i32", np.int32)],
)  # fmt: skip
def test_other_element_types_take_the_same_path(element, dtype):
    text = kernels.matmul("Dense", 70, 300, 25).mlir().replace("f32", element)
    text = text.replace("0.0 :", "0 :") if element.startswith("i") else text
    assert "tilery.kernel" in automatic_schedule(text)
    a, b = whole_numbers((70, 25), (25, 300), dtype=dtype)
    expected = (a.astype(np.int64) @ b.astype(np.int64)).astype(dtype)
    np.testing.assert_array_equal(compile_like(text).main(a, b), expected)


def test_overlapping_views_keep_the_order_of_their_loops():
    text = """
    func.func @shift(%x: memref<100xf32>) {
      %from = memref.subview %x[0] [99] [1] : memref<100xf32> to memref<99xf32, strided<[1]>>
      %to = memref.subview %x[1] [99] [1] : memref<100xf32> to memref<99xf32, strided<[1], offset: 1>>
      linalg.negf ins(%from : memref<99xf32, strided<[1]>>) outs(%to : memref<99xf32, strided<[1], offset: 1>>)
      return
    }"""
    values = np.arange(1, 101, dtype=np.float32)
    compile_like(text).shift(values)
    assert values.tolist() == [1, -1] * 50


@pytest.mark.parametrize(("element", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_short_floats_accumulate_in_f32_unless_strict(element, dtype):
    text, ones = kernels.total(4096).mlir().replace("f32", element), np.ones(4096, dtype)
    assert compile_like(text).main(ones) == 4096
    assert compile_like(text, strict=True).main(ones) == tilery.interpret(text).main(ones) < 4096


@pytest.mark.parametrize(("rows", "length", "at_once"), [(9, 70001, 2), (2, 400009, 1), (9, 5003, 1)])
def test_long_rows_are_read_two_at_a_time_if_every_thread_still_has_work(rows, length, at_once):
    kernel = kernels.row_sums(rows, length)
    plans = re.findall(r"registers = \[(\d+)[^,\]]*, \d+", automatic_schedule(kernel.mlir(), AVX2, threads=2))
    assert plans == [str(at_once)]
    assert is_right(kernel, compile_like(kernel.mlir(), AVX2, threads=2).main(*arguments_for(kernel)))
