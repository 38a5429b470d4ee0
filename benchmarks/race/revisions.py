"""Times the race's kernels with this tree against earlier revisions, which take short turns with it.

Short turns let a difference of a percent or two show on a machine whose speed drifts by more.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.race.kernels import kernels

ROOT = Path(__file__).resolve().parents[2]
_TURN_SECONDS = 0.04
_PAUSE_SECONDS = 0.005  # for the last turn's workers to stop spinning


def serve(seed):
    """Answers "compile NUMBER FORM" and "time", a line at a time, each with seconds."""
    import tilery
    from benchmarks.race.lap import arguments_for
    from tilery.timing import median_time

    chosen, function, arguments = kernels(seed), None, ()
    tilery.compile(chosen[0].mlir())  # imports the compiler
    for command, *words in map(str.split, sys.stdin):
        if command == "compile":
            kernel, started = chosen[int(words[0])], time.process_time()
            function = tilery.compile(kernel.mlir(dynamic=words[1] == "dynamic")).main
            print(time.process_time() - started, flush=True)
            arguments = arguments_for(kernel)
        else:
            print(median_time(lambda f=function, given=arguments: f(*given), _TURN_SECONDS), flush=True)


def start(stack, revision, seed):
    """A process that serves with the revision's source, or with this tree's for None."""
    tree = ROOT
    if revision is not None:
        tree = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        archive = subprocess.run(["git", "archive", revision, "src"], cwd=ROOT, capture_output=True)
        if archive.returncode:
            sys.exit(archive.stderr.decode())
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(tree, filter="data")
    command = [sys.executable, "-c", f"from benchmarks.race.revisions import serve; serve({seed})"]
    environment = os.environ | {"PYTHONPATH": str(tree / "src"), "TILERY_CACHE": "off"}
    pipe = subprocess.PIPE
    return stack.enter_context(
        subprocess.Popen(command, cwd=ROOT, env=environment, stdin=pipe, stdout=pipe, text=True)
    )


def ask(server, request):
    time.sleep(_PAUSE_SECONDS)
    print(request, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def ratios(servers, request, turns):
    """For each server after the first, the median over the turns of the first one's seconds to its own."""
    rounds = [[ask(server, request) for server in servers] for _ in range(turns)]
    return [median(each[0] / each[other] for each in rounds) for other in range(1, len(servers))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("revisions", nargs="+", metavar="REVISION")
    parser.add_argument("--seed", type=int, help="draws other sizes")
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--dynamic", action="store_const", const="dynamic", default="static", dest="form")
    options = parser.parse_args()
    columns = [f"{what} against {name}" for what in ("Time", "Compile time") for name in options.revisions]
    print(f"| Kernel | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 1)}|")
    rows = []
    with ExitStack() as stack:
        servers = [start(stack, revision, options.seed) for revision in (None, *options.revisions)]
        for number, kernel in enumerate(kernels(options.seed)):
            compiling = ratios(servers, f"compile {number} {options.form}", 3)
            rows.append([*ratios(servers, "time", options.turns), *compiling])
            print(f"| {kernel.name} | {' | '.join(f'{ratio:.3f}' for ratio in rows[-1])} |", flush=True)
    print(f"| Geometric mean | {' | '.join(f'{geometric_mean(column):.3f}' for column in zip(*rows))} |")


if __name__ == "__main__":
    main()
