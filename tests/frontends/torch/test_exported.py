"""tilery.compile(torch.export.export(...))."""

import pickle

import numpy as np
import pytest
from helpers.pytorch import torch

import tilery

nn = torch.nn


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def test_weights_are_frozen_and_sizes_stay_dynamic(tmp_path):
    model = nn.Sequential(
        nn.Conv1d(3, 8, 3), nn.BatchNorm1d(8), nn.Flatten(), nn.TransformerEncoderLayer(48, 2, 16, 0.0)
    ).eval()
    exported = torch.export.export(
        model, (torch.randn(4, 3, 8),), dynamic_shapes=[{0: torch.export.Dim("batch", max=9)}]
    )
    program, inputs = tilery.compile(exported), [torch.randn(n, 3, 8) for n in (1, 4, 9)]
    expected = [model(x) for x in inputs]
    model[0].weight.zero_()
    program.save(tmp_path / "saved")
    for each in (program, pickle.loads(pickle.dumps(program)), tilery.load(tmp_path / "saved")):
        for x, answer in zip(inputs, expected):
            np.testing.assert_allclose(each.main(x), answer, atol=1e-5)
    with pytest.raises(tilery.Error, match="at most 9"):
        program.main(torch.randn(10, 3, 8))


def test_related_sizes_are_checked():
    n = torch.export.Dim("n")
    model = Function(lambda a, b: (a + b[1:], (b > 200).sum() * a.shape[0]))
    arguments = torch.ones(3, dtype=torch.uint8), torch.ones(4, dtype=torch.uint8)
    program = tilery.compile(torch.export.export(model, arguments, dynamic_shapes=[({0: n}, {0: n + 1})]))
    total, count = program.main(np.uint8([1, 200]), np.uint8([255, 3, 201]))
    assert (total.tolist(), total.dtype, count) == ([4, 145], np.uint8, 4)
    with pytest.raises(tilery.Error, match="as exported"):
        program.main(np.uint8([1, 2]), np.uint8([1, 2, 3, 4]))


def test_an_input_is_updated():
    program = tilery.compile(torch.export.export(Function(lambda x: x.mul_(2) + 1), (torch.ones(3),)))
    x = np.float32([1, 2, 3])
    assert (program.main(x).tolist(), x.tolist()) == ([3, 5, 7], [2, 4, 6])


def test_branches_and_loops():
    def f(x):
        y = torch.cond(x.sum() > 0, lambda: x.exp() / x.shape[0], lambda: x * x + 1)
        return torch.while_loop(lambda n, y: y.sum() < 100, lambda n, y: (n + 1, y * 2), (torch.tensor(0), y))

    shapes = [({0: torch.export.Dim("n")},)]
    program = tilery.compile(torch.export.export(Function(f), (torch.ones(3),), dynamic_shapes=shapes))
    count, doubled = program.main(np.float32([-1, -2]))
    assert (count, doubled.tolist()) == (4, [32, 80])
    count, doubled = program.main(np.float32([1, 1, 1, 1]))
    assert count == 6 and np.allclose(doubled, 16 * np.e)


def test_all_the_ops_that_are_lacking_are_named():
    model = Function(lambda x: torch.special.bessel_j0(x) + torch.rand_like(x))
    with pytest.raises(tilery.Error, match=r"special_bessel_j0 at .*test_exported.py:\d+.*rand_like"):
        tilery.compile(torch.export.export(model, (torch.ones(3),)))
