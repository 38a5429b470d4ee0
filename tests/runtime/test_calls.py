import ctypes
import gc
import resource
import sys
import threading
import weakref

import numpy as np
import pytest
from runtime.native_programs import build, copier, frame_of, memref, scalar, tensor, words

from tilery import runtime
from tilery.arrays.dtypes import numpy_dtype
from tilery.codegen.abi import Fault
from tilery.ir.diagnostics import Error
from tilery.runtime import loader, support

DTYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]


@pytest.fixture(autouse=True)
def nothing_leaks():
    gc.collect(1)
    before = runtime.live_blocks()
    yield
    assert runtime.live_blocks() <= before


def identity(parameter):
    return build("store i64 %i0, ptr %s1\nret i32 0", [parameter], [parameter])


@pytest.mark.parametrize("name", DTYPES)
def test_each_dtype_goes_in_and_out_natively(name, monkeypatch):
    dtype = numpy_dtype(name)
    array, same = np.arange(5).astype(dtype), identity(scalar(name))
    for given in (1, np.array(1, dtype)):
        assert same(given) == 1
    monkeypatch.setattr(loader, "convert_arguments", None)
    result = copier(name, dtype.itemsize)(array, array)
    assert result.dtype == dtype and result.tobytes() == array.tobytes()
    assert result.flags.writeable and result.ctypes.data % 64 == 0
    assert type(same(array[3])) is dtype.type and same(array[3]) == array[3]


@pytest.mark.parametrize(("parameter", "good", "bad"), [
    (scalar("int8"), -128, 128), (scalar("int8", 5), np.int8(-16), np.int8(16)), (scalar("int8", 5), 15, 16),
    (scalar("uint64"), 2**64 - 1, -1), (scalar("int64"), -(2**63), 2**63), (scalar("bool"), True, 2),
    (scalar("float32"), 0.25, 1e39), (scalar("float32"), -np.inf, np.float64(1)), (scalar("float64"), 1e300, "1"),
])  # fmt: skip
def test_scalar_ranges(parameter, good, bad):
    same = identity(parameter)
    assert same(good) == good
    with pytest.raises(Error, match="argument 1 of @f"):
        same(bad)


def test_other_layouts_are_converted_and_wrong_ones_refused():
    copy, x = copier(), np.arange(12, dtype=np.float32)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1)
    for given in (x[::-3], x.astype(">f4"), unaligned, x.tolist(), x[:0]):
        np.testing.assert_array_equal(copy(given, x), given)
    for args in ((), (x,), (x, x, x), (x, x.astype(float)), (x.reshape(3, 4), x), (x, None)):
        with pytest.raises(Error):
            copy(*args)
    with pytest.raises(Error, match="dimension 0 is 12, not 3"):
        frame_of([tensor((3,))], x)


def test_frames_describe_arrays():
    x = np.zeros((4, 6), np.float32)
    view = x[::-1, ::2]
    assert frame_of([tensor((4, None)), scalar("int64")], x, 7) == [x.ctypes.data, 4, 6, 7]
    assert frame_of([memref((4, 6))], x) == [x.ctypes.data, 4, 6, 6, 1]
    assert frame_of([memref((4, 3), (None, None))], view) == [view.ctypes.data, 4, 3, -6, 2]
    assert frame_of([memref((4, 3), (10, 1))], view)[1:] == [4, 3, 10, 1]
    assert frame_of([memref(None)], x, inspect=lambda s: (s[1], words(s[2], 2), words(s[3], 2))) == (
        2,
        [4, 6],
        [6, 1],
    )
    assert frame_of([tensor(None), scalar("int64")], x.T, 9, inspect=lambda s: (words(s[2], s[1]), s[3])) == (
        [6, 4],
        9,
    )


def test_a_tensor_is_copied_only_if_it_overlaps_a_memref():
    x, parameters = np.zeros(8, np.float32), [tensor((4,)), scalar("int64"), memref((4,), (None,))]
    assert frame_of(parameters, x[:4], 0, x[4:])[0] == x.ctypes.data
    assert frame_of(parameters, x[:4], 0, x[6:2:-1])[0] != x.ctypes.data


def test_a_copied_memref_is_copied_back_even_after_a_fault():
    x = np.zeros(6, np.float32)
    with pytest.raises(Error, match="without giving a reason"):
        build("store float 2.0, ptr %p0\nret i32 1", [memref((3,))])(x[1::2])
    assert x.tolist() == [0, 2, 0, 0, 0, 0]


def test_several_results_and_an_unranked_one():
    body = """
      %leftover = call ptr @tilery_alloc(ptr %ctx, i64 0)
      %a = call ptr @tilery_alloc(ptr %ctx, i64 24)
      store <6 x float> splat (float 1.0), ptr %a
      store {ptr, i64, i64, i64} {ptr null, i64 2, i64 3, i64 2}, ptr %s0
      store ptr %a, ptr %s0
      store i32 5, ptr %s34
      %b = call ptr @tilery_alloc(ptr %ctx, i64 4)
      store float 4.0, ptr %b
      store ptr %b, ptr %s35
      ret i32 0"""
    before = runtime.live_blocks()
    a, n, b = build(body, [], [tensor(None), scalar("int32"), tensor(())])()
    assert (a.tolist(), n, b.shape, b) == ([[1, 1]] * 3, 5, (), 4)
    assert runtime.live_blocks() == before + 2


def test_the_first_fault_is_raised_with_its_location():
    body = """
      %leftover = call ptr @tilery_alloc(ptr %ctx, i64 100)
      call void @tilery_fail(ptr %ctx, i32 1, i64 -1, i64 2, i64 3)
      call void @tilery_fail(ptr %ctx, i32 0, i64 0, i64 0, i64 0)
      ret i32 1"""
    place = object()
    with pytest.raises(Error) as raised:
        build(body, faults=[Fault("later"), Fault("{2} {1} {0} {{0}} {user}", place)])()
    assert (raised.value.message, raised.value.location) == ("3 2 -1 {0} {user}", place)


def test_the_hosts_exception_is_the_calls():
    with pytest.raises(ZeroDivisionError):
        frame_of([], inspect=lambda slots: 1 / 0)


def test_blocks_are_aligned_and_impossible_sizes_give_null():
    body = "%a = call ptr @tilery_alloc(ptr %ctx, i64 %i0)\nstore ptr %a, ptr %s1\nret i32 0"
    allocate = build(body, [scalar("int64")], [scalar("uint64")])
    assert [allocate(size) for size in (-1, 2**48, 2**62)] == [0, 0, 0]
    assert all(allocate(size) and allocate(size) % 64 == 0 for size in (0, 1, 64, 65, 4097, 3 << 20))


def test_random_results_stay_intact_while_the_pool_stays_bounded():
    copy, rng, held = copier(), np.random.default_rng(0), []
    limit = support.variable("tilery_pool_limit")
    usual, limit.value = limit.value, 100_000
    try:
        for _ in range(500):
            x = rng.random(int(2 ** rng.uniform(0, 16)), np.float32)
            held.append((x, copy(x, x)))
            if len(held) > 20:
                assert np.array_equal(*held.pop(rng.integers(20)))
        assert support.variable("tilery_pooled_bytes").value <= 100_000
    finally:
        limit.value = usual


def test_repeated_calls_take_no_page_faults_and_no_references():
    copy, x = copier(), np.ones(400_000, np.float32)
    copy(x, x)
    counts = sys.getrefcount(x), sys.getrefcount(x.dtype)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        copy(x, x)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 100
    copy([1.0], x)
    after = sys.getrefcount(x), sys.getrefcount(x.dtype)
    assert after == counts


def test_globals_are_aligned_private_and_persistent():
    body = """
      %table = load ptr, ptr %ctx
      %entry1 = getelementptr ptr, ptr %table, i64 1
      %global = load ptr, ptr %entry1
      %old = atomicrmw add ptr %global, i64 1 monotonic
      store i64 %old, ptr %s0
      store ptr %global, ptr %s1
      ret i32 0"""
    start = np.array(40)
    count = build(body, [], [scalar("int64")] * 2, constants=[b"", start, memoryview(b"abc")])
    assert (count()[0], count()[0], count()[1] % 64, start) == (40, 41, 0, 40)


def test_each_thread_has_its_own_stack_limit():
    body = """
      %here = alloca i64
      %address = ptrtoint ptr %here to i64
      %field = getelementptr i64, ptr %ctx, i64 1
      %limit = load i64, ptr %field
      %room = sub i64 %address, %limit
      store i64 %room, ptr %s0
      ret i32 0"""
    room = build(body, [], [scalar("int64")])
    rooms = [room()]
    thread = threading.Thread(target=lambda: rooms.append(room()))
    thread.start()
    thread.join()
    assert len(rooms) == 2 and all(0 < size <= 2**30 for size in rooms)


def test_code_dies_with_its_callable_and_results_outlive_it():
    copy = copier()
    library = weakref.ref(copy.__self__[1].shared.storage[0])
    result = copy([1, 2], [3])
    del copy
    assert library() is None and result.tolist() == [1, 2]


def test_system_functions_resolve_and_missing_ones_are_errors():
    body = """
      %x = load double, ptr %s0
      %n = trunc i64 %i1 to i32
      %power = call double @llvm.powi.f64.i32(double %x, i32 %n)
      %rest = frem double %power, 7.0
      %wide = fptosi double %power to i128
      %divisor = sext i32 %n to i128
      %quotient = sdiv i128 %wide, %divisor
      %short = fptrunc double %x to half
      store double %rest, ptr %s2
      %narrow = trunc i128 %quotient to i64
      store i64 %narrow, ptr %s3
      store half %short, ptr %s4
      ret i32 0"""
    f = build(
        body, [scalar("float64"), scalar("int64")], [scalar("float64"), scalar("int64"), scalar("float16")]
    )
    assert f(3.0, 4) == (4, 20, 3)
    with pytest.raises(Error, match="cannot link the compiled code"):
        build("call void @absent_function()\nret i32 0", extra="declare void @absent_function()")
    with pytest.raises(Error, match="LLVM rejects"):
        build("ret i64 0")


def test_halves_round_to_nearest_even():
    # A 16-bit float travels in the low bits of the register that a double does.
    address = support.imports_for([b"__truncsfhf2"])["__truncsfhf2"]
    narrow = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_float)(address)
    patterns = np.random.default_rng(0).integers(0, 2**32, 3000, np.uint32)
    x = np.concatenate([patterns, patterns & 0xFFFF8000, patterns & 0xFFFFF000]).view(np.float32)
    x = np.append(x[~np.isnan(x)], np.float32([0, -0.0, np.inf, -np.inf, 65519, 65520, 3.4e38, np.nan]))
    got = np.array([narrow(value) for value in x.tolist()]).view(np.uint16)[::4]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(got, x.astype(np.float16).view(np.uint16))


def test_halves_widen_exactly():
    address = support.imports_for([b"__extendhfdf2"])["__extendhfdf2"]
    widen = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(address)
    bits = np.append(np.arange(0, 2**16, 13), [0x7C00, 0xFC00]).astype(np.uint64)
    got = [widen(value) for value in bits.view(np.float64).tolist()]
    np.testing.assert_array_equal(got, bits.astype(np.uint16).view(np.float16).astype(np.float64))
