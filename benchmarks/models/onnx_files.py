"""Times networks from ONNX files, as each exporter writes them, against ONNX Runtime and `torch.compile`."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import tilery
from benchmarks import peers
from tilery.timing import median_time

NAMES = ("minilm", "resnet50", "mobilenetv2")
FORMS = ("new", "old", "new-symbolic", "old-symbolic", "published")
_PUBLISHED = {"minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")}
_TOLERANCE = 1e-4  # of the largest value in ONNX Runtime's answer
_SETTLING = 0.05  # seconds for the last contestant's threads to stop spinning


def _export(name, form, path):
    import torch

    from benchmarks.models.networks import load

    model, arguments = load(name)
    options = {"dynamo": form.startswith("new"), "input_names": model.names}
    if form.endswith("symbolic"):
        arguments = [torch.cat([each, each]) for each in arguments]  # a size of 1 would stay fixed
        axes = {0: "batch"} if arguments[0].is_floating_point() else {0: "batch", 1: "length"}
        if options["dynamo"]:
            options["dynamic_shapes"] = ((axes,) * len(arguments),)
        else:
            options["dynamic_axes"] = dict.fromkeys(model.names, axes)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as drafts, torch.no_grad():
        draft = Path(drafts, path.name)
        torch.onnx.export(model, tuple(arguments), draft, external_data=False, verbose=False, **options)
        draft.replace(path)


def file_for(name, form):
    if form == "published":
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(*_PUBLISHED[name]))
    path = peers.EXPORTS / f"{name}-{form}.onnx"
    if not path.exists():
        with peers.new_process() as exporter:
            exporter.submit(_export, name, form, path).result()
    return path


_calls = {}  # in a contestant's process


def _prepare_pytorch(name):
    """Returns the arguments by name."""
    import torch

    from benchmarks.models.networks import load

    torch.set_grad_enabled(False)
    model, arguments = load(name)
    function = peers.compiled(model, "Tilery")
    function(*arguments)
    _calls["torch.compile"] = lambda: function(*arguments)
    return {key: each.numpy() for key, each in zip(model.names, arguments)}


def _prepare_file(path, arguments):
    session, main = peers.onnx_session(path), tilery.compile(path).main
    zeros = np.zeros_like(next(iter(arguments.values())))  # for the types of BERT's tokens
    feeds = {each.name: arguments.get(each.name, zeros) for each in session.get_inputs()}
    _calls["Tilery"], _calls["ONNX Runtime"] = lambda: main(*feeds.values()), lambda: session.run(None, feeds)
    (expected,) = _calls["ONNX Runtime"]()
    np.testing.assert_allclose(_calls["Tilery"](), expected, rtol=0, atol=_TOLERANCE * np.abs(expected).max())


def _time(contestant, seconds):
    time.sleep(_SETTLING)
    return median_time(_calls[contestant], seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NETWORK", default=NAMES)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each turn")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    contestants = ("Tilery", "torch.compile", "ONNX Runtime")
    against = (f"Against {each}" for each in contestants[1:])
    peers.print_headings("Network", "File", *(f"{each}, ms" for each in contestants), *against)
    for name in options.names:
        with ExitStack() as stack:
            pytorch, files = (stack.enter_context(peers.new_process()) for _ in range(2))
            arguments = pytorch.submit(_prepare_pytorch, name).result()
            turns = list(zip((files, pytorch, files), contestants))
            for form in (each for each in options.forms if each != "published" or name in _PUBLISHED):
                files.submit(_prepare_file, file_for(name, form), arguments).result()
                rounds = [
                    [process.submit(_time, each, options.seconds).result() for process, each in turns]
                    for _ in range(options.rounds)
                ]
                ours, *theirs = times = np.min(rounds, axis=0)
                ratios = (f"{each / ours:.2f}" for each in theirs)
                peers.print_row(name, form, *(f"{each * 1e3:.1f}" for each in times), *ratios)


if __name__ == "__main__":
    main()
