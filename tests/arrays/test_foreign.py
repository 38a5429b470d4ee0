"""Arrays as other libraries and other conventions hold them, compiled and interpreted."""

import gc
import weakref

import numpy as np
import pytest
from helpers.optional import optional_package
from ml_dtypes import bfloat16

import tilery
from tilery.arrays.foreign import from_dlpack

pytestmark = pytest.mark.filterwarnings("error")
both_ways = pytest.mark.parametrize("build", [tilery.compile, tilery.interpret])


class Exporter:
    """Speaks only the older protocol."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self):
        return self.array.__dlpack__()


def doubling(build, element):
    tensor, memref, add = f"tensor<?x{element}>", f"memref<?x{element}>", "addf" if "f" in element else "addi"
    return build(f"""
    func.func @copied(%x: {tensor}) -> {tensor} {{ %y = arith.{add} %x, %x : {tensor} return %y : {tensor} }}
    func.func @scalar(%x: {element}) -> {element} {{ %y = arith.{add} %x, %x : {element} return %y : {element} }}
    func.func @into(%x: {memref}, %y: {memref}) {{
      linalg.add ins(%x, %x : {memref}, {memref}) outs(%y : {memref})
      return
    }}""")


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4", "c16"])
def test_any_layout_is_shared(dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    for view in (array, array.T, array[::-1, 1:, ::2], array[1, 1, 1, ...], array[:, :0]):
        shared = from_dlpack(Exporter(view))
        assert shared.dtype == view.dtype and np.array_equal(shared, view)
        assert not view.size or (np.shares_memory(shared, view) and not shared.flags.writeable)


def test_shared_memory_lives_as_long_as_its_view():
    array = np.arange(5)
    watched, shared = weakref.ref(array), from_dlpack(Exporter(array))[1:]
    del array
    gc.collect()
    assert watched() is not None and shared.tolist() == [1, 2, 3, 4]
    del shared
    assert watched() is None


@both_ways
def test_torch_bfloat16(build):
    torch = optional_package("torch")
    program, x = doubling(build, "bf16"), torch.tensor([1.5, 0, -3, 0], dtype=torch.bfloat16)
    assert program.copied(x[::2]).tolist() == [3, -6] and program.scalar(x[2]) == bfloat16(-6)
    program.into(x[::2], x[1::2])
    assert x.tolist() == [1.5, 3, -3, -6]
    assert tilery.einsum("i,i", x, x) == bfloat16(56.25)


@both_ways
def test_torch_state_is_honoured(build):
    torch = optional_package("torch")
    program, out = doubling(build, "f32"), torch.zeros(2)
    negated, weights = torch.tensor([1j, 2j]).conj().imag, torch.nn.Parameter(torch.tensor([-1.0, -2.0]))
    for x in (negated, weights):
        program.into(x, out)
        assert program.copied(x).tolist() == out.tolist() == [-2, -4] and tilery.einsum("i->", x) == -3
        with pytest.raises(tilery.Error, match=r"argument 2 of @into: .* read-only"):
            program.into(out, x)
    with pytest.raises(tilery.Error, match="DLPack cannot share"):
        program.copied(torch.zeros(2, device="meta"))


@both_ways
@pytest.mark.parametrize(("element", "dtype"), [("i8", "u1"), ("i16", ">u2"), ("i64", "u8")])
def test_unsigned_arrays_give_their_bits_to_signless_integers(build, element, dtype):
    program, x = doubling(build, element), np.array([1, 100, np.iinfo(dtype).max], dtype)
    expected, out = x + x, np.zeros(6, dtype)
    assert np.array_equal(program.copied(x).view(expected.dtype), expected) and program.scalar(x[2]) == -2
    program.into(x, out[::2])
    assert np.array_equal(out[::2], expected)


@both_ways
def test_unsigned_arrays_must_fit(build):
    narrow = doubling(build, "i4").copied
    assert narrow(np.uint8([1, 15, 9])).tolist() == [2, -2, 2]
    with pytest.raises(tilery.Error, match="16, which has more than 4 bits"):
        narrow(np.uint8([16]))
    for element in ("si8", "i16", "i1"):
        same = build(f"func.func @f(%x: tensor<1x{element}>) {{ return }}").f
        with pytest.raises(tilery.Error, match="dtype uint8, not"):
            same(np.uint8([1]))
