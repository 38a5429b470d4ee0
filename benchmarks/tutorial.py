"""Times each stage of docs/schedules/tutorial.md, by leaving later paragraphs out of the schedule."""

import time
from functools import partial
from pathlib import Path

import numpy as np

import tilery
from tilery.timing import median_time

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "matmul_1024.mlir"
STAGES = {  # each adds the paragraphs whose comments start with these words
    "Plain loops": [],
    "Register tiles, vectorized": ["Registers", "One outer"],
    "Accumulators hoisted": ["Keep each"],
    "Threads": ["Threads"],
    "Packed panels": ["Packing"],
    "Edge peeled": ["6 doesn't"],
}


def with_only(wanted):
    unwanted = tuple(f"// {words}" for stage in STAGES.values() for words in stage if words not in wanted)
    body, end = EXAMPLE.read_text().split("    transform.yield")
    text = "\n\n".join(part for part in body.split("\n\n") if not part.lstrip().startswith(unwanted))
    for missing, name, earlier in (("Threads", "%columns", "%matmul"), ("Packing", "%padded", "%tile")):
        text = text if missing in wanted else text.replace(name, earlier)
    return f"{text}\n    transform.yield{end}"


a, b = np.random.default_rng(0).standard_normal((2, 1024, 1024), np.float32)
expected, numpy_time = a @ b, median_time(lambda: a @ b)
time.sleep(0.5)  # until NumPy's threads have stopped spinning
print("| Stage | Time, ms | Against NumPy |\n| --- | --- | --- |")
included = []
for stage, paragraphs in STAGES.items():
    included += paragraphs
    matmul = tilery.compile(with_only(included), auto=False).matmul
    np.testing.assert_allclose(matmul(a, b), expected, atol=1e-2)
    seconds = median_time(partial(matmul, a, b))
    print(f"| {stage} | {seconds * 1e3:,.1f} | {numpy_time / seconds:.3f} |")
