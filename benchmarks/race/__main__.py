"""Runs each contestant in turn, and reports medians and their ratios."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.race.contestants import PEERS
from benchmarks.race.kernels import FAMILIES, kernels

ROOT = Path(__file__).resolve().parents[2]


def run(module, *arguments):
    """The JSON lines that a module of this package prints, in a process of its own."""
    command = [sys.executable, "-m", f"benchmarks.race.{module}", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def race(contestants, seed, options):
    """For each contestant and kernel, the round with the lowest median. Contestants take turns."""
    results = {name: {} for name in contestants}
    for _ in range(options.rounds):
        for name in contestants:
            print(f"timing {name}", file=sys.stderr)
            seeded = [] if seed is None else ["--seed", seed]
            for lap in run("lap", name, "--seconds", options.seconds, *seeded):
                if "error" in lap and name not in PEERS:
                    sys.exit(f"Tilery fails on {lap['kernel']}: {lap['error']}")
                if "error" in lap:
                    print(f"{name} sits out {lap['kernel']}: {lap['error']}", file=sys.stderr)
                elif lap["time"] < results[name].get(lap["kernel"], {"time": float("inf")})["time"]:
                    results[name][lap["kernel"]] = lap
    return results


def report(chosen, results, peak):
    """Prints the tables, and returns each kernel's ratio to its fastest peer."""
    ratios, dynamic = {}, {}
    print(f"| Kernel | Tilery, µs | {' | '.join(PEERS)} | Ratio | Of peak | Compile, s | IREE's |")
    print("| --- " * (6 + len(PEERS)) + "|")
    for kernel in chosen:
        ours, theirs = results["Tilery"][kernel.name], [results[peer].get(kernel.name) for peer in PEERS]
        ratios[kernel] = min(lap["time"] for lap in theirs if lap) / ours["time"]
        shares = {"FMA": kernel.flops / peak["flops"], "memory": kernel.bytes / peak["bytes"]}
        limit = max(shares, key=shares.get)
        times = [
            f"{lap['time'] * 1e6:,.{int(lap['time'] < 1e-4)}f}" if lap else "-" for lap in (ours, *theirs)
        ]
        compiles = [f"{lap['compile']:.2f}" if lap else "-" for lap in (ours, theirs[-1])]
        cells = [
            kernel.name,
            *times,
            f"{ratios[kernel]:.2f}",
            f"{shares[limit] / ours['time']:.0%} {limit}",
            *compiles,
        ]
        print(f"| {' | '.join(cells)} |")
        if "dynamic" in results:
            dynamic[kernel] = ours["time"] / results["dynamic"][kernel.name]["time"]
    headings = ["Family", "Ratio"]
    if dynamic:
        headings.append("Dynamic against static")
    print(f"\n| {' | '.join(headings)} |")
    print("| --- " * len(headings) + "|")
    for family in (*FAMILIES, "All"):
        members = [kernel for kernel in chosen if family in (kernel.family, "All")]
        means = [geometric_mean(table[kernel] for kernel in members) for table in (ratios, dynamic) if table]
        print(f"| {family} |" + "".join(f" {mean:.2f} |" for mean in means))
    ours, theirs = (median(lap["compile"] for lap in results[name].values()) for name in ("Tilery", "IREE"))
    print(f"\nLowest ratio: {min(ratios.values()):.2f}.")
    print(f"Median compile time: {ours:.2f} s, IREE's {theirs:.2f} s.\n")
    return ratios


def draw(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    for family in FAMILIES:
        members = [kernel for kernel in ratios if kernel.family == family]
        bars = axes.barh(
            [kernel.name for kernel in members], [ratios[kernel] for kernel in members], label=family
        )
        axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set_xlabel("Tilery's speed against the fastest of NumPy, PyTorch, JAX and IREE")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    draft = path.with_name(f".{path.name}")
    figure.savefig(draft, metadata={"Date": None} if path.suffix == ".svg" else None)
    draft.replace(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each kernel, contestant and round")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1, help="draws the second set of sizes")
    parser.add_argument("--chart", type=Path, help="where to draw the first set")
    options = parser.parse_args()

    (peak,) = run("peak")
    print(f"Peaks: {peak['flops'] / 1e9:.0f} GFLOP/s, and {peak['bytes'] / 1e9:.0f} GB/s from L3.\n")
    ratios = report(kernels(), race(["Tilery", "dynamic", *PEERS], None, options), peak)
    if options.chart:
        draw(ratios, options.chart)
    print(f"Sizes drawn with seed {options.seed}:\n")
    report(kernels(options.seed), race(["Tilery", *PEERS], options.seed, options), peak)


main()
