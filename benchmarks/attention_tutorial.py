"""Times the schedule of docs/schedules/attention-tutorial.md against the automatic one."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np

import tilery
from tilery.runtime import host_target
from tilery.timing import median_time

ROUNDS, SECONDS = 5, 0.15

example = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples" / "attention.py"))
by_hand = example["schedule"](lanes=64 if host_target().vector_bytes == 64 else 16)
programs = {
    "By hand": tilery.compile(example["SOURCE"], schedule=by_hand, auto=False),
    "Automatic": tilery.compile(example["SOURCE"]),
}
arguments = np.random.default_rng(0).standard_normal((3, 8, 1024, 64), np.float32)
calls = {name: partial(program.attention, *arguments) for name, program in programs.items()}
rounds = [{name: median_time(call, SECONDS) for name, call in calls.items()} for _ in range(ROUNDS)]
best = {name: min(each[name] for each in rounds) for name in calls}
expected = example["expected"](*arguments)  # last, since NumPy's threads spin afterwards
print("| Schedule | Time, ms | Against the automatic one |\n| --- | --- | --- |")
for name, call in calls.items():
    np.testing.assert_allclose(call(), expected, atol=1e-5)
    print(f"| {name} | {best[name] * 1e3:.1f} | {best['Automatic'] / best[name]:.2f} |")
