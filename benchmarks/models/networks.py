"""The networks, and their exports. Run as a module, it writes one export."""

import sys
import tempfile
from pathlib import Path

import numpy as np

NAMES = ("minilm", "resnet50", "distilgpt2")
_PROSE = "Each tile of the result is kept in registers until its last product has been added. " * 8


def load(name):
    """A PyTorch module from tensors to one tensor, and arguments for it."""
    import torch
    import transformers

    class Network(torch.nn.Module):
        def __init__(self, inner, names, **options):
            super().__init__()
            self.inner, self.names, self.options = inner, names, options

        def forward(self, *tensors):
            return self.inner(**dict(zip(self.names, tensors)), **self.options)[0]

    def for_text(kind, repository, length, **options):
        tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
        tokens = tokenizer(_PROSE, truncation=True, max_length=length, return_tensors="pt")
        names = ["input_ids", "attention_mask"]
        inner = kind.from_pretrained(repository, attn_implementation="eager")
        return Network(inner, names, **options).eval(), [tokens[name] for name in names]

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    if name == "minilm":
        return for_text(transformers.AutoModel, "sentence-transformers/all-MiniLM-L6-v2", 128)
    if name == "distilgpt2":
        return for_text(transformers.AutoModelForCausalLM, "distilbert/distilgpt2", 64, use_cache=False)
    inner = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return Network(inner, ["pixel_values"]).eval(), [torch.randn(1, 3, 224, 224)]


def write_mlir(name, folder):
    from torch_mlir import fx

    network, tensors = load(name)
    for layer in network.modules():
        layer._non_persistent_buffers_set.clear()  # torch-mlir looks for every buffer in the state dict
    arguments = {f"arg{i}": tensor.numpy() for i, tensor in enumerate(tensors)}
    np.savez(folder / f"{name}.npz", out0=network(*tensors).numpy(), **arguments)
    module = fx.export_and_import(network, *tensors, output_type="linalg-on-tensors")
    (folder / f"{name}.mlir").write_text(str(module))


def write_onnx(name, folder):
    import torch

    network, tensors = load(name)
    torch.onnx.export(network, tuple(tensors), folder / f"{name}.onnx", external_data=False, verbose=False)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
        {".mlir": write_mlir, ".onnx": write_onnx}[path.suffix](path.stem, Path(drafts))
        for draft in sorted(Path(drafts).iterdir(), key=lambda draft: draft.name == path.name):
            draft.replace(path.with_name(draft.name))
