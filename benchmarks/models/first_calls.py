"""Times the first call of a network: with empty caches, and then in a second process."""

import argparse
import os
import tempfile
import time

from benchmarks import peers


def first_call(contestant, name, is_freezing, folder):
    os.environ |= {"TILERY_CACHE": f"{folder}/tilery", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
    tempfile.tempdir = folder  # where Inductor keeps its precompiled headers
    import torch

    from benchmarks.models.networks import load

    torch.set_grad_enabled(False)
    model, arguments = load(name)
    started = time.perf_counter()
    peers.compiled(model, contestant, freezing=is_freezing)(*arguments)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NETWORK", default=["minilm", "resnet50", "smollm2-8"])
    parser.add_argument(
        "--contestants", nargs="+", choices=["Tilery", "Inductor"], default=["Tilery", "Inductor"]
    )
    parser.add_argument("--freezing", action="store_true")
    options = parser.parse_args()
    turns = [(contestant, turn) for contestant in options.contestants for turn in ("first", "second")]
    peers.print_headings("Network", *(f"{contestant}, {turn} process, s" for contestant, turn in turns))
    for name in options.names:
        times = []
        with tempfile.TemporaryDirectory() as folder:
            for contestant, _ in turns:
                with peers.new_process() as process:
                    given = contestant, name, options.freezing, os.path.join(folder, contestant)
                    os.makedirs(given[-1], exist_ok=True)
                    times.append(process.submit(first_call, *given).result())
        peers.print_row(name, *(f"{each:.1f}" for each in times))


if __name__ == "__main__":
    main()
