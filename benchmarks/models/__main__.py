"""Times each network, checks every answer, and gives Tilery's speed against the fastest peer."""

import argparse
from contextlib import ExitStack
from functools import partial

from benchmarks import peers
from benchmarks.models.networks import NAMES, load


def main():
    everyone = ["Tilery", *peers.PEERS, "Tilery from ONNX"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NETWORK", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--contestants", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--seconds", type=float, default=0.7, help="for each turn")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no network {min(unknown)}")
    compilers = [each for each in ("Tilery", "Inductor") if each in options.contestants]
    times = (f"{each}, ms" for each in options.contestants)
    peers.print_headings("Network", *times, "Ratio", *(f"{each}'s peak, MB" for each in compilers))
    ratios = []
    for name in options.names or NAMES:
        with ExitStack() as stack:
            processes = {each: stack.enter_context(peers.new_process()) for each in options.contestants}
            laps = peers.race(name, partial(load, name), processes, options.seconds, options.rounds)
        ratios.append(peers.ratio(laps))
        times = (f"{laps[each].seconds * 1e3:.1f}" if each in laps else None for each in processes)
        peaks = (f"{laps[each].peak_bytes / 1e6:,.0f}" if each in laps else None for each in compilers)
        peers.print_row(name, *times, ratios[-1] and f"{ratios[-1]:.2f}", *peaks)
    peers.print_summary(ratios)


if __name__ == "__main__":
    main()
