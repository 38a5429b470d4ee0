"""LLVM gets through arithmetic of every type, for processors of each kind. An abort ends only the child."""

import itertools
import subprocess
import sys

import pytest

FLOATS = ["f16", "f64"]
INTEGERS = ["i1", "i8", "i48", "i64", "i128", "i200"]


def conversions():
    for integer, float in itertools.product(INTEGERS, FLOATS):
        yield from (("sitofp", integer, float), ("uitofp", integer, float), ("fptosi", float, integer))
    for narrow, wide in itertools.combinations(INTEGERS, 2):
        yield from (("trunci", wide, narrow), ("extsi", narrow, wide))


def program():
    for number, ((op, old, new), lanes) in enumerate(itertools.product(conversions(), (3, 8))):
        source, result = f"vector<{lanes}x{old}>", f"vector<{lanes}x{new}>"
        yield f"""func.func @f{number}(%bytes: memref<4096xi8>) {{
          %c0 = arith.constant 0 : index
          %old = memref.view %bytes[%c0][] : memref<4096xi8> to memref<8x{old}>
          %new = memref.view %bytes[%c0][] : memref<4096xi8> to memref<8x{new}>
          %x = vector.load %old[%c0] : memref<8x{old}>, {source}
          %y = arith.{op} %x : {source} to {result}
          vector.store %y, %new[%c0] : memref<8x{new}>, {result}
          return
        }}"""
    yield "func.func @hints(%m: memref<4xf32>, %i: index) {"
    for access, locality, cache in itertools.product(("read", "write"), range(4), ("data", "instr")):
        yield f"memref.prefetch %m[%i], {access}, locality<{locality}>, {cache} : memref<4xf32>"
    yield "return }"


@pytest.mark.parametrize("cpu", ["sapphirerapids", "znver5", "aarch64"])
def test_conversions_and_hints_build(cpu):
    command = [sys.executable, "-m", "tilery", "build", "-", "--cpu", cpu, "--emit", "asm"]
    done = subprocess.run(command, input="\n".join(program()), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "hints" in done.stdout
