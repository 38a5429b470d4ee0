"""Times pretrained networks, checks every answer, and reports medians and their ratios."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from benchmarks.models.lap import CONTESTANTS
from benchmarks.models.networks import NAMES

ROOT = Path(__file__).resolve().parents[2]


def run(module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.models.{module}", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


def race(name, options):
    """Each contestant's lap, unless it sits this network out."""
    path, laps = options.exports.resolve() / f"{name}.mlir", {}
    for needed in [path, path.with_suffix(".onnx")] if "ONNX" in options.contestants else [path]:
        if not needed.exists():
            print(f"exporting {needed}", file=sys.stderr)
            if run("networks", needed).returncode:
                sys.exit(f"can't export {needed}")
    for contestant in options.contestants:
        print(f"timing {name} in {contestant}", file=sys.stderr)
        done = run("lap", contestant, path, options.seconds)
        lap = (
            {"error": f"exit status {done.returncode}"}
            if done.returncode
            else json.loads(done.stdout.splitlines()[-1])
        )
        if "error" not in lap:
            laps[contestant] = lap
        elif contestant == "Tilery":
            sys.exit(f"Tilery fails on {name}: {lap['error']}")
        else:
            print(f"{contestant} sits out {name}: {lap['error']}", file=sys.stderr)
    return laps


def cells(laps, contestants):
    """One row of the table, by heading."""

    def figure(contestant, what, scale=1):
        return f"{laps[contestant][what] * scale:.1f}" if contestant in laps else "-"

    def speedup(peer):
        return f"{laps[peer]['time'] / laps['Tilery']['time']:.2f}" if peer in laps else "-"

    row = {f"{each}, ms": figure(each, "time", 1e3) for each in contestants}
    if "Tilery" in contestants:
        row |= {f"Against {peer}": speedup(peer) for peer in contestants if peer != "Tilery"}
        row["Peak memory / file"] = figure("Tilery", "memory")
    return row | {
        f"{each} compiles, s": figure(each, "compile") for each in ("Tilery", "IREE") if each in contestants
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--exports", type=Path, default=ROOT / "build/models", help="missing files are made here"
    )
    parser.add_argument("--networks", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--seconds", type=float, default=3, help="for each network and contestant")
    options = parser.parse_args()
    options.exports.mkdir(parents=True, exist_ok=True)
    rows = {name: cells(race(name, options), options.contestants) for name in options.networks}
    headings = list(rows[options.networks[0]])
    print(f"| Network | {' | '.join(headings)} |\n{'| --- ' * (len(headings) + 1)}|")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(row.values())} |")


main()
