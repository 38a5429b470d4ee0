"""Measures what `tilery tune` gains over the automatic schedule on the race's kernels, and by what."""

import argparse
from statistics import geometric_mean

import tilery
from benchmarks.race.kernels import kernels
from benchmarks.race.lap import arguments_for
from tilery.driver.options import Options
from tilery.timing import duration_text
from tilery.tools.tuning import Search


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=30, help="seconds for each kernel")
    parser.add_argument("--seed", type=int, help="draws other sizes")
    parser.add_argument("--only", default="", help="a part of the kernels' names")
    options = parser.parse_args()
    chosen = [kernel for kernel in kernels(options.seed) if options.only in kernel.name]
    if not chosen:
        parser.error(f"no kernel's name contains '{options.only}'")
    settings, gains = Options.for_host(), []
    print("| Kernel | Default | Candidates | Rejected | Gain | What changed |\n" + "| --- " * 6 + "|")
    for kernel in chosen:
        search = Search(tilery.parse(kernel.mlir()), "main", arguments_for(kernel), settings)
        search.run(options.budget)
        gains.append(search.gain)
        changes = [
            f"{each.subject}: {each.changes()}" for each in search.best.decisions.values() if each.changes()
        ]
        cells = [kernel.name, duration_text(search.default_time), search.tried, len(search.rejected)]
        print(f"| {' | '.join(map(str, cells))} | {search.gain:.2f} | {'; '.join(changes)} |", flush=True)
    print(f"\nGeometric mean of the gains: {geometric_mean(gains):.2f}")


if __name__ == "__main__":
    main()
