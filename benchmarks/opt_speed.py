"""Times `tilery opt` against xdsl-opt, and against itself on ten times the ops.

    python benchmarks/opt_speed.py [--xdsl-opt PATH] [--ops 20000] [--repeats 3]

Each tool reads, verifies and prints a generated file. Times are the CPU time of the whole process, start-up
included, and the best of the repeats. Both may cache their bytecode, as an installed package does.
"""

from __future__ import annotations

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SMALL_FILE_OPS = 50
_OPS_PER_FUNCTION = 200

# Each line has a result type, and text in which {index}, {f32} and so on are earlier values of those types.
_TEMPLATES = [
    ("index", "arith.constant {n} : index"),
    ("f32", "arith.constant {n}.5 : f32"),
    ("index", "arith.addi {index}, {index2} : index"),
    ("index", "arith.muli {index}, {index2} : index"),
    ("f32", "arith.addf {f32}, {f322} : f32"),
    ("f32", "arith.mulf {f32}, {f322} fastmath<fast> : f32"),
    ("f32", "math.exp {f32} : f32"),
    ("i1", "arith.cmpi slt, {index}, {index2} : index"),
    ("f32", "arith.select {i1}, {f32}, {f322} : f32"),
    ("index", "affine.apply affine_map<(d0)[s0] -> (d0 * {n} + s0)>(%n)[%n]"),
    ("f32", "memref.load %buffer[{index}, {index2}] : memref<?x64xf32>"),
    ("", "memref.store {f32}, %buffer[{index}, {index2}] : memref<?x64xf32>"),
    ("f32", "tensor.extract {tensor}[{index}, {index2}] : tensor<8x8xf32>"),
    ("tensor", "tensor.insert {f32} into {tensor}[{index}, {index2}] : tensor<8x8xf32>"),
    ("vector", "vector.broadcast {f32} : f32 to vector<8xf32>"),
    ("vector", "vector.fma {vector}, {vector2}, {vector} : vector<8xf32>"),
    (
        "vector",
        "vector.transfer_read %buffer[{index}, {index2}], {f32} {{in_bounds = [true]}}"
        " : memref<?x64xf32>, vector<8xf32>",
    ),
    (
        "f32",
        """scf.for {new}_i = {index} to {index2} step %n iter_args({new}_sum = {f32}) -> (f32) {{
    {new}_x = memref.load %buffer[{new}_i, {index}] : memref<?x64xf32>
    {new}_next = arith.addf {new}_sum, {new}_x : f32
    scf.yield {new}_next : f32
  }}""",
    ),
    (
        "tensor",
        """linalg.generic {{indexing_maps = [#transposed, #plain], iterator_types = ["parallel", "parallel"]}}
      ins({tensor} : tensor<8x8xf32>) outs({tensor2} : tensor<8x8xf32>) {{
  ^bb0({new}_in: f32, {new}_out: f32):
    {new}_max = arith.maximumf {new}_in, {new}_out : f32
    linalg.yield {new}_max : f32
  }} -> tensor<8x8xf32>""",
    ),
]
_ALIASES = "#plain = affine_map<(i, j) -> (i, j)>\n#transposed = affine_map<(i, j) -> (j, i)>"
_ARGUMENTS = (
    "%n: index, %x: f32, %flag: i1, %t: tensor<8x8xf32>, %v: vector<8xf32>, %buffer: memref<?x64xf32>"
)


def generate(ops: int, seed: int = 0) -> str:
    """Functions with about that many ops in all, of eight dialects."""
    rng, lines, count = random.Random(seed), [_ALIASES], 0
    while count < ops:
        known = {
            "index": ["%n"],
            "f32": ["%x"],
            "i1": ["%flag"],
            "tensor": ["%t"],
            "vector": ["%v"],
            "": [""],
        }
        lines.append(f"func.func @f{count}({_ARGUMENTS}) -> f32 {{")
        end, count = min(count + _OPS_PER_FUNCTION, ops), count + 2
        while count < end:
            type, template = rng.choice(_TEMPLATES)
            picks = {key + n: rng.choice(values[-8:]) for key, values in known.items() for n in ("", "2")}
            name = f"%v{count}"
            lines.append(
                f"  {f'{name} = ' if type else ''}{template.format(n=rng.randint(2, 99), new=name, **picks)}"
            )
            known[type].append(name)
            count += 1 + template.count("\n    {new}") + template.count("yield")
        lines.append(f"  return {known['f32'][-1]} : f32\n}}")
    return "\n".join(lines) + "\n"


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.3f} s {self.megabytes:6.0f} MB"


def measure(command: Sequence[str], file: Path, repeats: int) -> Cost:
    costs = []
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    for _ in range(repeats):
        process = subprocess.Popen([*command, str(file)], stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed on the generated file")
        unit = 2**20 if sys.platform == "darwin" else 2**10
        costs.append(Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit))
    return min(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--xdsl-opt", default="xdsl-opt", help="the command, from `pip install xdsl`")
    parser.add_argument("--ops", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if shutil.which(options.xdsl_opt) is None:
        parser.error(f"there is no command {options.xdsl_opt}: install xdsl, or give --xdsl-opt")
    commands = {"tilery": [sys.executable, "-m", "tilery", "opt"], "xdsl": [options.xdsl_opt]}

    def cost(tool: str, ops: int) -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "input.mlir")
            file.write_text(generate(ops))
            found = measure(commands[tool], file, options.repeats)
        print(f"{tool:7}{ops:8} ops {found}", flush=True)
        return found

    small, their_small = (cost(tool, SMALL_FILE_OPS) for tool in commands)
    medium, their_medium = (cost(tool, options.ops) for tool in commands)
    large = cost("tilery", 10 * options.ops)
    ratios = [
        ("time on the small file, over xdsl-opt's", small.seconds / their_small.seconds),
        (f"time on {options.ops} ops, over xdsl-opt's", medium.seconds / their_medium.seconds),
        ("time on ten times the ops", large.seconds / medium.seconds),
        ("memory on ten times the ops", large.megabytes / medium.megabytes),
    ]
    for name, ratio in ratios:
        print(f"{name:42}{ratio:6.2f}")


if __name__ == "__main__":
    main()
