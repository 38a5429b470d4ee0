"""torch.compile(model, backend="tilery"): layouts, updates, sizes, fallbacks and options."""

import copy
import os
import subprocess
import sys

import pytest
from helpers.pytorch import (
    assert_same,
    check,
    compiled,
    no_fallback,
    tilery_warnings,
    torch,
)

import tilery
from tilery.driver.options import Options
from tilery.frontends.recording import recording_calls
from tilery.tools.report.explanation import Explanation

nn, functional = torch.nn, torch.nn.functional


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.linear = nn.Embedding(11, 8), nn.Linear(8, 5)
        self.register_buffer("offsets", torch.randn(8), persistent=False)

    def forward(self, tokens):
        return self.linear((self.embedding(tokens) + self.offsets).cumsum(1) * torch.tensor([2.0])).softmax(
            -1
        )


@pytest.mark.parametrize("freezing", [False, True])
def test_a_change_to_a_weight_takes_effect(freezing):
    model, tokens = Network().eval(), torch.randint(11, (2, 6))
    ours = compiled(model, options={"freezing": freezing})
    with no_fallback():
        for change in (lambda: None, model.offsets.neg_, lambda: model.linear.weight.mul_(3)):
            change()
            assert_same(ours(tokens), model(tokens))
        with pytest.raises(IndexError):
            ours(tokens + 11)


def test_frozen_weights_are_constants_of_their_own_model():
    tokens = torch.randint(11, (2, 6))
    with torch._inductor.config.patch(freezing=True), recording_calls() as called:
        for model in (Network().eval(), Network().eval()):
            check(model, [tokens])
    assert [len(each.arguments) for each in called.values()] == [1, 1]


def test_freezing_copies_no_large_table():
    model = nn.Sequential(nn.Embedding(2**17, 8), nn.Linear(8, 5))
    with recording_calls() as called:
        check(model, [torch.tensor([3, 70_000])], options={"freezing": True})
    (program,) = called.values()
    assert sorted(each.shape for each in program.arguments) == [(2,), (2**17, 8)]


def test_the_fused_ops_of_transformer_layers():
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

    with no_fallback():
        torch.testing.assert_close(compiled(f)(x), f(x))


def test_results_have_the_strides_and_the_aliases_of_eager_mode():
    def f(x, images):
        doubled = x * 2
        return (
            doubled,
            doubled[1:, ::2],
            x.t(),
            x.clone(),
            x.clone(),
            x.t().exp(),
            functional.adaptive_avg_pool2d(images + 1, 1),
        )

    arguments = torch.randn(4, 6), torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last)
    with no_fallback():
        ours, theirs = compiled(f)(*arguments), f(*arguments)
    assert_same(ours, theirs)

    def places(results):
        memories = [each.untyped_storage().data_ptr() for each in (*arguments, *results)]
        return [memories.index(each) for each in memories], [each.storage_offset() for each in results]

    assert places(ours) == places(theirs)


def test_channels_stay_last_where_they_do_in_eager_mode():
    def f(images, volumes):
        padded = (
            functional.pad(x, [1] * (2 * x.dim() - 4), mode)
            for x in (images, volumes)
            for mode in ("reflect", "replicate")
        )
        unpooled = functional.max_unpool2d(*functional.max_pool2d(images, 2, return_indices=True), 2)
        return *padded, unpooled, unpooled.flatten(1), functional.channel_shuffle(images, 2) + 1

    check(f, [torch.randn(2, 4, 4, 6).movedim(-1, 1), torch.randn(2, 3, 3, 3, 4).movedim(-1, 1)])


def test_a_result_is_the_callers_to_change():
    ours = compiled(lambda x: (torch.tensor([1.0, 2.0]), torch.ones(3), x + 1))
    for each in ours(torch.zeros(2)):
        each.zero_()
    assert [each.tolist() for each in ours(torch.zeros(2))] == [[1, 2], [1, 1, 1], [1, 1]]


def test_inputs_of_any_strides():
    whole = torch.randn(6, 8, 10)
    inputs = (
        whole,
        whole[1:, ::2, 3:],
        whole.permute(2, 0, 1),
        whole[:1].expand(4, 8, 10),
        whole.unfold(2, 3, 1),
    )
    check(lambda x: (x.sin().sum(1), x * 2), *([each] for each in inputs))


def test_a_cache_is_updated_where_it_lies():
    def step(keys, values, position, new):
        keys.index_copy_(1, position, new)
        values[:, position] = new * 2
        return (keys * values).sum(1)

    caches, new = [torch.randn(2, 50, 4) for _ in "kv"], torch.randn(2, 1, 4)
    theirs, ours = copy.deepcopy(caches), compiled(step)
    with no_fallback(), recording_calls() as called:
        for position in torch.arange(3)[:, None]:
            assert_same([ours(*caches, position, new), caches], [step(*theirs, position, new), theirs])
    (program,) = called.values()
    assert all(50 not in each.type.shape for each in Explanation(program.module, Options.for_host()).copies)


def test_arguments_that_overlap_are_updated_as_in_eager_mode():
    def f(a, b):
        a.mul_(2)
        return a + b

    ours, theirs = torch.arange(8.0), torch.arange(8.0)
    assert_same([compiled(f)(ours[:6], ours[2:]), ours], [f(theirs[:6], theirs[2:]), theirs])


def test_one_program_serves_all_sizes(programs):
    def f(x):
        first, second = x.chunk(2, 1)
        rows = x.reshape(-1, 4).softmax(-1)
        return (first * second).roll(3, 1), rows, x[1:-1, -3:].flip(0), x.shape[0] * 2, x.mean(0) / x.shape[1]

    check(f, *([torch.randn(n, m)] for n, m in [(5, 12), (7, 20), (9, 16), (11, 28)]), dynamic=True)
    assert len(programs) == 1


def test_equal_layers_are_compiled_once(programs):
    def layer():
        return nn.Sequential(
            *(
                each
                for _ in range(2)
                for each in (nn.Linear(8, 6), nn.GELU(), nn.LayerNorm(6), nn.Linear(6, 8), nn.Tanh())
            ),
            nn.Softmax(-1),
        )

    check(nn.Sequential(*(layer() for _ in range(12))), [torch.randn(2, 3, 8)])
    assert sum(each.count("math.erf") for each in programs) <= 8


def test_a_fault_in_a_middle_layer_is_raised_as_in_eager_mode(programs):
    def layers(x, orders):
        for order in orders:
            x = x.gather(0, order)
            for _ in range(3):
                x = (x.sin() * 2 + x.cos()).tanh() - 1
        return x

    x, orders = torch.randn(4), [torch.randperm(4) for _ in range(8)]
    ours = compiled(layers)
    assert_same(ours(x, orders), layers(x, orders), rtol=1e-2, atol=1e-2)
    assert sum(each.count("math.tanh") for each in programs) < 12  # the layers are separate calls
    orders[4] += 1
    with pytest.raises(RuntimeError, match="out of bounds"):
        ours(x, orders)


def test_numbers_that_change_take_effect(monkeypatch):
    monkeypatch.setattr("tilery.frontends.torch.autograd._FEWEST_CALLS_TO_CACHE", 0)

    def f(x, bound, count):
        return x * bound + count, x.clamp(-bound, bound), x[:count], functional.pad(x, (count, -1))

    check(f, *([torch.randn(9) * 5, n + 0.5, n + 2] for n in range(4)))


def test_assignments_to_parts_of_a_tensor():
    def f(x, other):
        x = x.clone()
        x[other > 0] = 0
        x[:, 1] += 1
        x.diagonal().zero_()
        x.t()[2:].mul_(other[0])
        return x

    check(f, *(list(torch.randn(2, n, n)) for n in (4, 5)))


def test_autocast():
    model = nn.Sequential(nn.Conv1d(4, 4, 3), nn.Linear(6, 6), nn.LayerNorm(6), nn.Softmax(-1))
    with torch.autocast("cpu", torch.bfloat16):
        check(model, [torch.randn(2, 4, 8)], tolerance=2e-2)


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: torch.special.bessel_j0(x * 2) + 1, "aten.special_bessel_j0"),
        (lambda x: torch.fft.rfft(x * 2).abs() + 1, "aten._fft_r2c"),
        (lambda x: torch.rand_like(x) + torch.bernoulli(x.sigmoid()) + 1, "aten.bernoulli"),
        (lambda x: functional.dropout(x * 2, 0.5) + torch.randn(6), "aten.randn"),
    ],
)
def test_an_op_that_is_lacking_runs_in_pytorch_with_one_warning(function, op, programs):
    x, ours = torch.randn(6), compiled(function)
    with tilery_warnings() as said:
        for seed in (1, 2):
            torch.manual_seed(seed)
            expected = function(x)
            torch.manual_seed(seed)
            assert_same(ours(x), expected)
    (warning,) = said
    assert op in warning and "aten.add" not in warning and programs


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="has no option 'fast'"):
        compiled(lambda x: x + 1, options={"fast": True})(torch.ones(2))


_WITH_OTHER_WEIGHTS = """
import sys, torch
from tilery.frontends.torch import autograd
autograd._FEWEST_CALLS_TO_CACHE = 0
torch.manual_seed(int(sys.argv[1]))
torch.set_grad_enabled(False)
model, x = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh()), torch.randn(3, 4)
torch.testing.assert_close(torch.compile(model, backend="tilery")(x), model(x))
print(torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"])
"""


def test_a_second_process_finds_the_graph_on_disk_whatever_its_weights(tmp_path):
    folders = {"TILERY_CACHE": str(tmp_path / "ours"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "theirs")}
    hits, files = [], []
    for seed in "12":
        command = [sys.executable, "-c", _WITH_OTHER_WEIGHTS, seed]
        hits.append(subprocess.check_output(command, env=os.environ | folders, text=True).strip())
        files.append(sorted((tmp_path / "ours").rglob("*")))
    assert hits == ["0", "1"] and files[0] == files[1] != []


def test_a_model_is_explained_and_profiled():
    model, x = nn.Sequential(nn.Linear(32, 64), nn.Softmax(-1)), torch.randn(16, 32)
    assert "16x64" in tilery.explain(model, x)
    assert "GFLOP/s" in tilery.explain(model, x, profile=True)
