"""Times each layer, checks every answer, and gives Tilery's speed against the fastest peer."""

import argparse
from contextlib import ExitStack
from functools import partial

from benchmarks import peers
from benchmarks.layers.catalog import LAYERS, load


def main():
    everyone = ["Tilery", *peers.PEERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LAYER", help=f"of {', '.join(LAYERS)}")
    parser.add_argument("--contestants", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--seed", type=int, help="draws other sizes")
    parser.add_argument("--seconds", type=float, default=0.15, help="for each turn")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - LAYERS.keys():
        parser.error(f"there is no layer {min(unknown)}")
    peers.print_headings("Layer", *(f"{each}, µs" for each in options.contestants), "Ratio")
    ratios = []
    with ExitStack() as stack:
        processes = {each: stack.enter_context(peers.new_process()) for each in options.contestants}
        for name in options.names or LAYERS:
            export = name if options.seed is None else f"{name}-{options.seed}"
            laps = peers.race(
                export, partial(load, name, options.seed), processes, options.seconds, options.rounds
            )
            ratios.append(peers.ratio(laps))
            times = (f"{laps[each].seconds * 1e6:,.0f}" if each in laps else None for each in processes)
            peers.print_row(name, *times, ratios[-1] and f"{ratios[-1]:.2f}")
    peers.print_summary(ratios)


if __name__ == "__main__":
    main()
