"""torch.compile(model, backend="tilery")."""

import warnings

import numpy as np
import pytest
from helpers.optional import optional_package

from tilery import api

torch = optional_package("torch")
optional_package("torch_mlir")
nn = torch.nn


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """The arguments and results of each call of compiled code."""
    recorded, compile = [], api.compile

    def recording(text, **options):
        program = compile(text, **options)

        def main(*args):
            recorded.append((args, program["main"](*args)))
            return recorded[-1][1]

        program.main = main
        return program

    monkeypatch.setattr(api, "compile", recording)
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield recorded


def run(model, *inputs, **options):
    """Compares with eager PyTorch on each list of arguments, and returns Tilery's warnings."""
    compiled = torch.compile(model, backend="tilery", **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for args in inputs:
            torch.testing.assert_close(compiled(*args), model(*args), check_stride=True)
    return [str(each.message) for each in caught if str(each.message).startswith("tilery:")]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.linear = nn.Embedding(11, 8), nn.Linear(8, 5)
        self.register_buffer("offsets", torch.randn(8), persistent=False)

    def forward(self, tokens):
        return self.linear((self.embedding(tokens) + self.offsets).cumsum(1) * torch.tensor([2.0])).softmax(
            -1
        )


def test_a_network_shares_its_tensors_and_follows_changes_to_them(calls):
    model, tokens = Network().eval(), torch.randint(11, (2, 6))
    assert run(model, [tokens]) == []
    compiled = torch.compile(model, backend="tilery")
    model.offsets.neg_()
    result = compiled(tokens)
    torch.testing.assert_close(result, model(tokens))
    args, returned = calls[-1]
    assert {model.linear.weight.data_ptr(), model.offsets.data_ptr()} <= {a.ctypes.data for a in args}
    assert result.data_ptr() == returned.ctypes.data
    with pytest.raises(IndexError):
        compiled(tokens + 11)


def test_the_fused_ops_of_transformer_layers(calls):
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False, True, False]])
    attention = nn.MultiheadAttention(8, 2, batch_first=True).eval()
    layers = [
        nn.TransformerEncoderLayer(8, 2, 6, batch_first=True, **options).eval()
        for options in ({}, {"norm_first": True, "activation": "gelu"})
    ]
    for parameter in nn.ModuleList([attention, *layers]).parameters():
        parameter.normal_(std=0.4)

    def f(x):
        causal = torch.ones(3, 3, dtype=torch.bool).triu(1)
        return attention(x, x, x, padding), layers[0](x, src_key_padding_mask=padding), layers[1](x, causal)

    assert run(f, [x], options={"auto": False}) == [] and calls


def test_pooling_with_channels_last(calls):
    x = torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last)
    assert run(lambda x: (x + 1, nn.functional.adaptive_avg_pool2d(x, 1).flatten(1)), [x]) == [] and calls


def test_one_program_serves_all_sizes(calls):
    assert (
        run(
            lambda x: (x.relu().sum(0), x.shape[0] * 2),
            *([torch.randn(n, 7)] for n in (3, 4, 9)),
            dynamic=True,
        )
        == []
    )
    assert len(calls) == 3


def test_fixed_sizes_serve_where_symbolic_ones_fail(calls, monkeypatch):
    from tilery.frontends.torch import compiled

    export = compiled.to_linalg
    monkeypatch.setattr(compiled, "to_linalg", lambda *args: export(*args).replace("tensor<?", "tensor<-"))
    assert run(lambda x: (x * 2, x.shape[0] + 1), *([torch.randn(n)] for n in (3, 5, 3)), dynamic=True) == []
    assert len(calls) == 3


def test_dtypes_layouts_and_mutation(calls):
    def f(half, small, wide):
        return half + half, small > 140, small.flip(0), (wide * 2).t(), wide.t().exp(), wide.sum()

    args = (
        torch.randn(6).bfloat16(),
        torch.tensor([3, 200, 255], dtype=torch.uint8),
        torch.randn(3, 4).double(),
    )
    assert run(f, args) == []
    total = torch.ones(4)
    torch.compile(lambda x: x.add_(2), backend="tilery")(total)
    np.testing.assert_array_equal(total, [3, 3, 3, 3])
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: torch.special.bessel_j0(x) + 1, "aten.special_bessel_j0"),
        (lambda x: torch.fft.rfft(x).abs(), "aten._fft_r2c"),
        (lambda x: x + (torch.rand_like(x) > 2), "aten.rand"),
    ],
)
def test_a_graph_that_cannot_be_taken_runs_in_pytorch_with_one_warning(function, op, calls, capfd):
    (warning,) = run(function, [torch.randn(6)], [torch.randn(6)])
    assert op in warning and not calls and not capfd.readouterr().err


def test_gradients_are_kept():
    model, x = nn.Linear(4, 3), torch.randn(2, 4)
    with torch.enable_grad(), pytest.warns(UserWarning, match="needs gradients"):
        torch.compile(model, backend="tilery")(x).sum().backward()
    torch.testing.assert_close(model.weight.grad, x.sum(0).expand(3, 4))


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="has no option 'fast'"):
        torch.compile(lambda x: x + 1, backend="tilery", options={"fast": True})(torch.ones(2))
