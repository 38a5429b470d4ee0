"""The networks, with their pretrained weights, but for MobileNetV2."""

import torch
import transformers

NAMES = ("minilm", "resnet50", "mobilenetv2", "whisper-encoder", "smollm2-8")
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PROSE = "Each tile of the result is kept in registers until its last product has been added. " * 8

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Network(torch.nn.Module):
    """From tensors to one tensor."""

    def __init__(self, inner, names, **options):
        super().__init__()
        self.inner, self.names, self.options = inner, names, options

    def forward(self, *tensors):
        return self.inner(**dict(zip(self.names, tensors)), **self.options)[0]


def _for_text(repository, length, names, settings, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokens = tokenizer(_PROSE, truncation=True, max_length=length, return_tensors="pt")
    inner = transformers.AutoModel.from_pretrained(repository, dtype=torch.float32, **settings)
    return Network(inner, names, **options).eval(), [tokens[name] for name in names]


def _mobilenet():
    """Its norms get the statistics of random images, so that activations have their usual size."""
    model = transformers.MobileNetV2ForImageClassification(transformers.MobileNetV2Config(num_labels=1000))
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(2, 3, 224, 224))
    return model


def load(name):
    """A model, and arguments for it."""
    torch.manual_seed(0)
    if name == "minilm":
        return _for_text("sentence-transformers/all-MiniLM-L6-v2", 128, ["input_ids", "attention_mask"], {})
    if name == "smollm2-8":
        return _for_text(SMOLLM, 64, ["input_ids"], {"num_hidden_layers": 8}, use_cache=False)
    if name == "whisper-encoder":
        encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
        return Network(encoder, ["input_features"]).eval(), [torch.randn(1, 80, 3000)]
    if name == "mobilenetv2":
        inner = _mobilenet()
    else:
        inner = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return Network(inner, ["pixel_values"]).eval(), [torch.randn(1, 3, 224, 224)]
