"""Large concatenations, pads and slices."""

import numpy as np
import pytest
from helpers.images import built, with_kernels

import tilery
from tilery.dialects import memref, scf
from tilery.frontends import tensors as t

CASES = {
    "joined": (lambda a, b: t.concatenate([a, b], 1), lambda a, b: np.concatenate([a, b], 1)),
    "joined and numbered": (
        lambda a, b: t.transpose(t.concatenate([a, b], 0), [1, 0]) * t.arange(600).cast(t.F32),
        lambda a, b: np.concatenate([a, b]).T * np.arange(600, dtype=np.float32),
    ),
    "padded": (
        lambda a, _: t.pad(a, [(1, 0), (2, 3)], 7),
        lambda a, _: np.pad(a, [(1, 0), (2, 3)], constant_values=7),
    ),
    "sliced": (lambda a, _: t.narrow(a, 1, 5, 250), lambda a, _: a[:, 5:255]),
}


@pytest.mark.parametrize("name", CASES)
def test_no_copy_is_left_to_one_thread(name):
    build, expected = CASES[name]
    module, arguments = built(lambda net: build(net.argument(300, 260), net.argument(300, 260)))
    kernels = with_kernels(module)
    assert not kernels.walk(memref.Copy) and len(kernels.walk(memref.Alloc)) == 1 and kernels.walk(scf.Forall)
    assert np.array_equal(tilery.compile(kernels).main(*arguments), expected(*arguments))


def test_a_batch_of_one_is_never_joined_before_an_elementwise_op():
    def doubled(net):
        return t.concatenate([net.argument(1, 3, 40, 40), net.argument(1, 1, 40, 40)], 1) * 2

    module, arguments = built(doubled)
    kernels = with_kernels(module)
    assert not kernels.walk(memref.Copy) and len(kernels.walk(memref.Alloc)) == 1
    assert np.array_equal(tilery.compile(kernels).main(*arguments), np.concatenate(arguments, 1) * 2)


def test_a_slice_that_moves_within_its_tensor_is_read_first():
    def shifted(net):
        x = net.argument(300, 260) + 1
        moved = t.insert_slice(x, t.narrow(net.argument(300, 260), 0, 0, 280), [3, 0])
        return t.insert_slice(moved, t.narrow(x, 0, 0, 270), [30, 0])

    module, (a, b) = built(shifted)
    expected = a + 1
    expected[3:283] = b[:280]
    expected[30:] = a[:270] + 1
    assert np.array_equal(tilery.compile(module).main(a, b), expected)
