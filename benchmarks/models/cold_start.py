"""Times a new process from its start to its first answer: with a saved program, and with ONNX Runtime."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tilery
from benchmarks import peers
from benchmarks.models.onnx_files import file_for
from tilery.runtime import available_cpus

_SCRIPTS = {
    "Tilery": "import tilery\nanswer = tilery.load(sys.argv[1]).main(image)",
    "ONNX Runtime": f"""import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = {available_cpus()}
session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
(answer,) = session.run(None, {{session.get_inputs()[0].name: image}})""",
}
_AROUND = """import sys, numpy
image = numpy.random.default_rng(0).standard_normal((1, 3, 224, 224), numpy.float32)
{}
print(*answer.ravel(), flush=True)"""


def first_answer(contestant, path):
    """The seconds until it is printed, and the answer."""
    started = time.perf_counter()
    command = [sys.executable, "-c", _AROUND.format(_SCRIPTS[contestant]), path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        line, seconds = process.stdout.readline(), time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{contestant} fails on {path}")
    return seconds, np.array(line.split(), float)


def race(saved, model, rounds):
    """Each contestant's median. A round that doesn't count brings the files into memory."""
    paths = {"Tilery": saved, "ONNX Runtime": model}
    ours, theirs = (first_answer(*each)[1] for each in paths.items())
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max())
    times = [[first_answer(*each)[0] for each in paths.items()] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NETWORK", default=["resnet50", "mobilenetv2"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    peers.print_headings("Network", *(f"{each}, s" for each in _SCRIPTS), "Ratio")
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            model, saved = file_for(name, "new"), Path(folder, f"{name}.tilery")
            tilery.compile(model).save(saved)
            ours, theirs = race(saved, model, options.rounds)
        peers.print_row(name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}")


if __name__ == "__main__":
    main()
