"""Small networks of the common families, with random weights."""

import copy

import pytest
from helpers.optional import optional_package
from helpers.pytorch import compiled, no_fallback, torch

transformers = optional_package("transformers")

ENCODER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48}
TEXT = ENCODER | {"vocab_size": 50, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
VISION = ENCODER | {"image_size": 16, "patch_size": 4}
DECODER = TEXT | {"num_key_value_heads": 2}
WHISPER = {
    **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in [("layers", 1), ("attention_heads", 4), ("ffn_dim", 48)]},
    **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 1),
    "d_model": 32, "vocab_size": 50, "num_mel_bins": 8, "max_source_positions": 10,
}  # fmt: skip
FAMILIES = {
    "BertModel": (TEXT, "input_ids attention_mask"),
    "GPT2LMHeadModel": (TEXT, "input_ids attention_mask"),
    "LlamaForCausalLM": (DECODER, "input_ids attention_mask"),
    "Qwen2ForCausalLM": (DECODER, "input_ids"),
    "T5ForConditionalGeneration": ({"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4, "vocab_size": 50}, "input_ids attention_mask decoder_input_ids"),
    "WhisperForConditionalGeneration": (WHISPER, "input_features decoder_input_ids"),
    "ViTForImageClassification": (VISION, "pixel_values"),
    "CLIPModel": ({"text_config": TEXT, "vision_config": VISION, "projection_dim": 16}, "input_ids attention_mask pixel_values"),
    "ResNetForImageClassification": ({"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}, "pixel_values"),
    "ConvNextForImageClassification": ({"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_scale_init_value": 1.0}, "pixel_values"),
    "MobileNetV2ForImageClassification": ({"depth_multiplier": 0.25}, "pixel_values"),
}  # fmt: skip


def network(name):
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**FAMILIES[name][0]))
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:  # with real statistics, activations don't fade to nothing
        model.train()(torch.randn(32, 3, 16, 16))
    return model.eval()


def inputs(name, dtype):
    every = {
        "input_ids": torch.randint(3, 50, (2, 7)),
        "attention_mask": torch.arange(7).lt(torch.tensor([[7], [5]])).long(),
        "decoder_input_ids": torch.randint(3, 50, (2, 5)),
        "input_features": torch.randn(2, 8, 20).to(dtype),
        "pixel_values": torch.randn(2, 3, 16, 16).to(dtype),
    }
    return {key: every[key] for key in FAMILIES[name][1].split()}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_network_is_as_exact_as_in_eager_mode(name, dtype):
    model, given = network(name).to(dtype), inputs(name, dtype)
    with no_fallback():
        ours, theirs = compiled(model)(**given)[0], model(**given)[0]
    exact = model.double()(**{key: x.double() if x.is_floating_point() else x for key, x in given.items()})[0]
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert (ours - exact).abs().max() <= 3 * (theirs - exact).abs().max() + 4 * torch.finfo(
        dtype
    ).eps * exact.abs().max()


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generating_compiles_only_at_first(cache):
    model, prompt = network("LlamaForCausalLM"), torch.randint(3, 50, (1, 5))
    settings = {
        "do_sample": False,
        "min_new_tokens": 12,
        "max_new_tokens": 12,
        "cache_implementation": cache,
        "disable_compile": True,
    }
    expected, graphs = model.generate(prompt, **settings), []

    def count_graphs(_, scores):
        graphs.append(torch._dynamo.utils.counters["aot_autograd"]["total"])
        return scores

    model.forward = compiled(model.forward)
    with no_fallback():
        assert torch.equal(model.generate(prompt, **settings, logits_processor=[count_graphs]), expected)
    assert graphs[2] == graphs[-1]


@pytest.mark.parametrize("name", ["LlamaForCausalLM", "ResNetForImageClassification"])
def test_training_follows_the_loss_of_eager_mode(name):
    def losses(model, wrap):
        optimizer = torch.optim.AdamW(model.parameters(), lr=torch.tensor(1e-3))
        forward, step, seen = wrap(model.train()), wrap(optimizer.step), []
        for _ in range(20):
            with torch.enable_grad():
                loss = forward(**given).loss
                loss.backward()
            step()
            optimizer.zero_grad()
            seen.append(loss.item())
        return torch.tensor(seen)

    model, given = network(name), inputs(name, torch.float32)
    given["labels"] = given.get("input_ids", torch.tensor([0, 1]))
    expected = losses(copy.deepcopy(model), lambda each: each)
    with no_fallback():
        torch.testing.assert_close(losses(model, compiled), expected, rtol=1e-3, atol=1e-4)
    assert expected[-1] < 0.9 * expected[0]
