"""Races PyTorch models in Tilery, eager PyTorch, Inductor and ONNX Runtime, each in a process of its own.

A `load` is a picklable function that returns a model and its arguments, the same ones in every process.
"""

import logging
import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tilery.runtime import available_cpus
from tilery.timing import median_time

EXPORTS = Path(__file__).resolve().parents[1] / "build/models"
PEERS = ("Eager", "Inductor", "ONNX Runtime")
_SETTLING = 0.05  # seconds for the last contestant's threads to stop spinning
_TOLERANCES = {"torch.bfloat16": 2e-2}  # of the largest value in eager PyTorch's answer
_TOLERANCE = 1e-4


class Lap(NamedTuple):
    seconds: float
    first_call: float
    peak_bytes: int


def compiled(model, contestant, **options):
    """With frozen weights, unless the options say otherwise. A fallback of Tilery's is an error."""
    import torch

    options = {"freezing": True} | options
    warnings.filterwarnings("error", "tilery")
    if contestant == "Inductor":
        torch._inductor.config.freezing = options["freezing"]
        return torch.compile(model)
    return torch.compile(model, backend="tilery", options=options) if contestant == "Tilery" else model


def export_onnx(load, path):
    import torch

    if not path.exists():
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        warnings.simplefilter("ignore", FutureWarning)
        model, arguments = load()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as drafts, torch.no_grad():
            draft = Path(drafts, path.name)
            torch.onnx.export(model, tuple(arguments), draft, external_data=False, verbose=False)
            draft.replace(path)


def onnx_session(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = available_cpus(), 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between calls, not within them
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def _call_for(contestant, model, arguments, path):
    if "ONNX" not in contestant:
        function = compiled(model, contestant)
        return lambda: function(*arguments)
    arrays = [each.numpy() for each in arguments]
    if contestant == "Tilery from ONNX":
        import tilery

        main = tilery.compile(path).main
        return lambda: main(*arrays)
    session = onnx_session(path)
    feeds = {each.name: array for each, array in zip(session.get_inputs(), arrays)}
    return lambda: session.run(None, feeds)


def _check(got, expected):
    import torch

    as_list = torch.utils._pytree.tree_leaves
    for ours, theirs in zip(as_list(got), as_list(expected), strict=True):
        ours = ours if torch.is_tensor(ours) else torch.from_numpy(np.asarray(ours))
        scale = theirs.abs().max().item() if theirs.is_floating_point() else 0
        tolerance = _TOLERANCES.get(str(theirs.dtype), _TOLERANCE) * scale
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)


_call = None  # in a contestant's process


def _prepare(contestant, load, path):
    """Returns the seconds of the first call, and the most memory that the process has held."""
    import torch

    global _call
    torch.set_grad_enabled(False)
    torch.set_num_threads(available_cpus())
    torch._dynamo.reset()
    model, arguments = load()
    started = time.perf_counter()
    _call = _call_for(contestant, model, arguments, path)
    _call()
    first_call = time.perf_counter() - started
    result = _call()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    _check(result, model(*arguments))
    return first_call, peak


def _time(seconds):
    return median_time(_call, seconds)


def new_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def race(name, load, processes, seconds, rounds):
    """Each contestant's best median, of rounds in which they take turns. A peer that fails sits out."""
    path, prepared = EXPORTS / f"{name}.onnx", {}
    for contestant, process in processes.items():
        try:
            if "ONNX" in contestant:
                process.submit(export_onnx, load, path).result()
            prepared[contestant] = process.submit(_prepare, contestant, load, path).result()
        except Exception as error:  # each library has kinds of its own
            reason = " ".join(str(error).split())[:300]
            if contestant not in PEERS:
                sys.exit(f"{contestant} fails on {name}: {reason}")
            print(f"{contestant} sits out {name}: {reason}", file=sys.stderr)
    times = {contestant: [] for contestant in prepared}
    for _ in range(rounds):
        for contestant in prepared:
            time.sleep(_SETTLING)
            times[contestant].append(processes[contestant].submit(_time, seconds).result())
    return {contestant: Lap(min(times[contestant]), *prepared[contestant]) for contestant in prepared}


def ratio(laps):
    """Tilery's speed against the fastest peer's, if both ran."""
    peers = [laps[peer].seconds for peer in PEERS if peer in laps]
    return min(peers) / laps["Tilery"].seconds if peers and "Tilery" in laps else None


def print_row(*cells):
    print(f"| {' | '.join('-' if cell is None else str(cell) for cell in cells)} |", flush=True)


def print_headings(*headings):
    print_row(*headings)
    print_row(*["---"] * len(headings))


def print_summary(ratios):
    if known := [each for each in ratios if each]:
        print(f"\nGeometric mean {np.exp(np.log(known).mean()):.2f}, lowest {min(known):.2f}")
