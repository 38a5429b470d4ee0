import json

import numpy as np
import pytest

import tilery
from tilery.arrays.arguments import convert_arguments
from tilery.arrays.signature import Parameter, Signature
from tilery.ir.diagnostics import Error

MATRIX = Parameter("tensor", "float32", (2, None), text="tensor<2x?xf32>")
NARROW = Parameter("tensor", "int8", None, bits=5, text="tensor<*xi5>")
BUFFER = Parameter("memref", "float32", (None,), text="memref<?xf32>")


def convert(parameters, *args):
    return convert_arguments(Signature("f", tuple(parameters), ()), args)


def test_signatures_survive_json():
    signature = Signature("f", (MATRIX, NARROW), (Parameter("memref", "bool", (None, 2), (None, 1)),))
    assert Signature.from_json(json.loads(json.dumps(signature.to_json()))) == signature


@pytest.mark.parametrize(("parameter", "value", "cause"), [
    (MATRIX, np.zeros((2, 2)), "dtype float64, not float32"),
    (MATRIX, np.zeros(2, "f4"), "rank is 1, not 2"),
    (MATRIX, np.zeros((3, 1), "f4"), "dimension 0 is 3, not 2"),
    (MATRIX, np.ma.zeros((2, 1), "f4"), "masked"),
    (MATRIX, [[1], [2, 3]], "unequal lengths"),
    (MATRIX, [[1], ["2"]], "type str"),
    (MATRIX, [[1], [2j]], "type complex"),
    (MATRIX, [[1], [1e40]], "too large"),
    (MATRIX, [[1], [10**400]], "too large"),
    (NARROW, [1.5], "not an integer"),
    (NARROW, [2**70], "outside -16 to 15"),
    (NARROW, np.int8([0, -17]), "-17, which is outside"),
    (NARROW, np.zeros((1,) * 33, "i1"), "rank 33"),
    (BUFFER, [1.0], "cannot be updated in place"),
    (BUFFER, np.frombuffer(bytes(4), "f4"), "read-only"),
    (Parameter("memref", "int8", (2, 3), (2, 1)), np.zeros((2, 3), "i1"), "would overlap"),
])  # fmt: skip
def test_errors_say_what_was_expected_and_what_came(parameter, value, cause):
    with pytest.raises(Error, match=cause) as raised:
        convert([NARROW, parameter], 1, value)
    assert str(raised.value).startswith(f"argument 2 of @f: expected {parameter.text}, but got ")


def test_the_count_is_checked():
    with pytest.raises(Error, match=r"takes 1 argument \(memref<\?xf32>\), but got 0"):
        convert([BUFFER])


def test_dlpack_shares_memory():
    class Foreign:
        def __dlpack__(self, **options):
            return array.__dlpack__(**options)

        def __dlpack_device__(self):
            return array.__dlpack_device__()

    array = np.ones((2, 3), np.float32)
    assert np.shares_memory(convert([MATRIX], Foreign())[0], array)


def test_aliased_memrefs_stay_aliased_or_are_refused():
    x = np.zeros(8, np.float32)
    first, second = convert([BUFFER, BUFFER], x[::2], x[::2])
    assert first is second
    assert len(convert([BUFFER, BUFFER], x[::2], x[1::2]).copies) == 2
    with pytest.raises(Error, match="overlaps another memref"):
        convert([BUFFER, BUFFER], x[::2], x)


def test_random_layouts_get_the_required_strides_and_are_copied_back():
    rng = np.random.default_rng(0)
    for _ in range(200):
        steps = tuple(slice(None, None, step) for step in rng.choice([1, -1, 2], 3))
        view = rng.random((4, 5, 6)).astype(rng.choice(["<f4", ">f4"]))[steps].transpose(rng.permutation(3))
        strides = tuple(None if rng.random() < 0.4 else int(s) for s in rng.permutation([1, -7, 50]))
        expected = view + 1
        converted = convert([Parameter("memref", "float32", (None,) * 3, strides)], view)
        assert converted[0].dtype == np.float32
        assert all(wanted is None or got == 4 * wanted for got, wanted in zip(converted[0].strides, strides))
        converted[0] += 1
        converted.copy_back()
        np.testing.assert_array_equal(view, expected)


@pytest.mark.parametrize("runner", [tilery.interpret, tilery.compile])
def test_signless_integers_that_are_marked_unsigned(runner):
    f = runner("""func.func @f(%x: tensor<2xi8> {tilery.unsigned}, %y: i64 {tilery.unsigned})
        -> (tensor<2xi8> {tilery.unsigned}, i64 {tilery.unsigned}, tensor<2xi16>) {
      %twice = arith.addi %x, %x : tensor<2xi8>
      %wide = arith.extsi %x : tensor<2xi8> to tensor<2xi16>
      return %twice, %y, %wide : tensor<2xi8>, i64, tensor<2xi16>
    }""").f
    twice, same, wide = f(np.array([100, 255], np.uint8), 2**64 - 1)
    assert (twice.dtype, same.dtype) == (np.uint8, np.uint64)
    assert (twice.tolist(), same, wide.tolist()) == ([200, 254], 2**64 - 1, [100, -1])
    with pytest.raises(tilery.Error, match="dtype int8, not uint8"):
        f(np.zeros(2, np.int8), 0)
