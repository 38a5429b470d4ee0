"""One contestant on one network, in a process of its own. Prints a line of JSON."""

import json
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.models import networks
from benchmarks.race.contestants import iree_function
from tilery.runtime import available_cpus
from tilery.timing import median_time

TOLERANCE = 1e-4  # of the largest value in PyTorch's answer


def with_tilery(path, arrays):
    os.environ["TILERY_CACHE"] = "off"
    import tilery

    main = tilery.compile(path).main
    return lambda: main(*arrays)


def with_torch(path, arrays):
    import torch

    network, tensors = networks.load(path.stem)[0], list(map(torch.from_numpy, arrays))
    return torch.inference_mode()(lambda: network(*tensors))


def with_iree(path, arrays):
    return iree_function(path.read_bytes(), arrays)


def with_onnx_runtime(path, arrays):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = available_cpus()
    session = onnxruntime.InferenceSession(path.with_suffix(".onnx"), options, ["CPUExecutionProvider"])
    feeds = {each.name: array for each, array in zip(session.get_inputs(), arrays)}
    return lambda: session.run(None, feeds)[0]


CONTESTANTS = {"Tilery": with_tilery, "PyTorch": with_torch, "IREE": with_iree, "ONNX": with_onnx_runtime}


def lap(contestant, path, seconds):
    with np.load(path.with_suffix(".npz")) as stored:
        arrays, expected = [stored[f"arg{i}"] for i in range(len(stored) - 1)], stored["out0"]
    started = time.perf_counter()
    call = CONTESTANTS[contestant](path, arrays)
    compile_time, median = time.perf_counter() - started, median_time(call, seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    result = np.asarray(call())
    error = abs(result - expected).max() / abs(expected).max() if result.shape == expected.shape else np.inf
    if not error <= TOLERANCE:
        return {"error": f"its answer is off by {error:.1e} of the largest value"}
    return {"time": median, "compile": compile_time, "memory": peak / path.stat().st_size}


if __name__ == "__main__":
    try:
        print(json.dumps(lap(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]))))
    except Exception as error:  # a peer that can't take a network sits it out
        print(json.dumps({"error": f"{type(error).__name__}: {str(error)[:300]}"}))
