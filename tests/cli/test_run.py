"""`tilery run` and `tilery bench`."""

import io
import re
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from helpers.scheduling import schedule_of

from tilery.cli.main import main

SOURCE = """func.func @scale(%t: tensor<?xi32>, %by: i32) -> (tensor<?xi32>, i32) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %t, %c0 : tensor<?xi32>
  %s = tensor.splat %by[%n] : tensor<?xi32>
  %r = arith.divsi %t, %s : tensor<?xi32>
  return %r, %by : tensor<?xi32>, i32
}
"""
DATA = np.int32([4, -8, 12])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("f.mlir").write_text(SOURCE)
    np.save("t.npy", DATA)


@pytest.fixture
def command(capsys):
    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()[bool(status)]

    return run


@pytest.mark.parametrize("how", ["", "--interpret", "--no-auto --strict --threads 1"])
def test_arrays_in_and_out(command, how):
    output = command(f"run f.mlir --input t.npy -4 -o a.npy -o b.npy {how}")
    assert output.splitlines()[:2] == ["result 0: tensor<3xi32> = [-1, 2, -3]", "result 1: i32 = -4"]
    assert (np.load("a.npy").tolist(), np.load("b.npy").tolist()) == ([-1, 2, -3], -4)


def test_archives_in_and_out(command):
    np.savez("saved.npz", z=DATA, a=np.int32(2))
    np.savez_compressed("named.npz", out0=DATA, arg1=np.int32(2), arg0=DATA)
    for archive in ("saved.npz", "named.npz"):
        command(f"run f.mlir --input {archive} --output out.npz")
        assert {name: a.tolist() for name, a in np.load("out.npz").items()} == {"out0": [2, -4, 6], "out1": 2}


def test_random_inputs_follow_the_seed(command):
    first, again, other = (command(f"run f.mlir --seed {seed}").splitlines() for seed in (1, 1, 2))
    assert re.fullmatch(r"result 0: tensor<\d+xi32>, min -?\d+, mean \S+, max \d+", first[0])
    assert re.fullmatch(r"@scale ran on random inputs in \S+ [mu]?s \(compiled in \S+ [mu]?s\)", first[2])
    assert first[:2] == again[:2] != other[:2]


def test_bfloat16_survives_a_file_and_memrefs_are_the_results(command):
    Path("g.mlir").write_text("""func.func @g(%m: memref<2xbf16>) {
      linalg.add ins(%m, %m : memref<2xbf16>, memref<2xbf16>) outs(%m : memref<2xbf16>)
      return
    }""")
    np.save("m.npy", np.array([1.5, -3], ml_dtypes.bfloat16))
    command("run g.mlir --input m.npy -o n.npy")
    assert "argument 0: memref<2xbf16> = [6, -12]" in command("run g.mlir --input n.npy")


def test_main_prints_only_its_own_output(command, monkeypatch):
    text = SOURCE + "func.func @main() { %x = arith.constant 2.5 : f32 vector.print %x : f32 return }"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert command("run -") == "2.5\n"


def test_choosing_a_function_and_a_schedule(command):
    refusing = '%m = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op\n'
    refusing += "%g = transform.structured.generalize %m : (!transform.any_op) -> !transform.any_op"
    Path("two.mlir").write_text(SOURCE + SOURCE.replace("@scale", "@other") + str(schedule_of(refusing)))
    Path("nothing.mlir").write_text(str(schedule_of("")))
    assert "say with --entry which function to call: @scale, @other" in command("run two.mlir", 2)
    assert "transform.structured.generalize" in command("run two.mlir --entry other", 1)
    for options in ("--no-schedule", "--schedule nothing.mlir", "--interpret"):
        assert "@other ran" in command(f"run two.mlir --entry @other {options}")


@pytest.mark.parametrize("tool", ["run", "bench"])
@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("missing.mlir", 1, "can't read missing.mlir: No such file"),
        ("t.npy", 1, "t.npy"),
        ("f.mlir --entry g", 1, "the file has no function @g; it has @scale"),
        ("f.mlir --input t.npy", 1, "@scale takes 2 arguments (tensor<?xi32>, i32), but got 1"),
        ("f.mlir --input t.npy 1.5", 1, "argument 2 of @scale: expected i32, but got 1.5"),
        ("f.mlir --input t.npy 0", 1, "f.mlir:5:8: error: division by zero"),
        ("f.mlir --input missing.npy 1", 1, "can't read missing.npy: No such file"),
        ("f.mlir --input . 1", 1, "can't read .: Is a directory"),
        ("f.mlir --threads 0", 2, "expected a positive integer, but got '0'"),
        ("f.mlir --schedule f.mlir --no-schedule", 2, "not allowed with"),
        ("", 2, "required"),
    ],
)
def test_statuses(command, tool, options, status, message):
    assert message in command(f"{tool} {options}", status)


def test_damaged_files_of_arrays(command):
    whole = Path("t.npy").read_bytes()
    np.savez_compressed("t.npz", DATA)
    archive = Path("t.npz").read_bytes()
    np.save("objects.npy", np.array([None]), allow_pickle=True)
    vast = whole.replace(b"(3,), }" + b" " * 15, b"(9000000000000000,), }")
    damaged = [
        b"",
        b"text",
        whole[:-1],
        whole[:20],
        whole.replace(b"'<i4'", b"'<?4'"),
        whole.replace(b"}", b" "),
        vast,
    ]
    damaged += [archive[:-9], archive[:60] + bytes(9) + archive[69:], Path("objects.npy").read_bytes()]
    for data in damaged:
        Path("bad.npy").write_bytes(data)
        assert "error: can't read bad.npy: " in command("run f.mlir --input bad.npy 1", 1)


def test_no_slip_in_an_archive_gives_a_traceback(capsys):
    np.savez_compressed("t.npz", DATA)
    archive = Path("t.npz").read_bytes()
    statuses = set()
    for place in range(len(archive)):
        Path("bad.npz").write_bytes(archive[:place] + bytes([archive[place] ^ 0x41]) + archive[place + 1 :])
        statuses.add(main("run f.mlir --interpret --input bad.npz 1".split()))
    assert statuses == {0, 1}


def test_outputs_are_checked_first_and_left_alone_by_a_fault(command):
    assert "2 results but 1 .npy file" in command("run f.mlir -o a.npy", 2)
    assert "but got a.txt" in command("run f.mlir -o a.txt", 2)
    assert "can't write no/a.npz: No such file" in command("run f.mlir -o no/a.npz", 1)
    np.save("a.npy", DATA)
    assert "division by zero" in command("run f.mlir --input t.npy 0 -o a.npy -o b.npy", 1)
    assert np.array_equal(np.load("a.npy"), DATA)
    assert sorted(path.name for path in Path().iterdir()) == ["a.npy", "f.mlir", "t.npy"]


def test_bench(command):
    times = r"@scale: median \S+ [mu]?s, best \S+ [mu]?s, worst \S+ [mu]?s in \d+ samples\ncompiled in .*\n"
    assert re.fullmatch(times, command("bench f.mlir --input t.npy 2 --seconds 0.01"))
    for seconds in ("0", "nan", "inf"):
        assert "--seconds needs a positive number" in command(f"bench f.mlir --seconds {seconds}", 2)
