"""What `--input` takes, and the streams and files that a command must get along with."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilery
from tilery.arrays.functions import defined_functions
from tilery.cli.array_files import archive_file, archive_keys, read_arguments
from tilery.cli.main import main

TILERY = f"'{sys.executable}' -m tilery"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_function("f32")


def write_function(type, names=("a", "b")):
    a, b = names
    text = f"func.func @f(%{a}: {type}, // not %c\n %{b}: {type}) -> {type} {{ %r = arith.subf %{a}, %{b} : {type} return %r : {type} }}"
    Path("f.mlir").write_text(text)
    return text


def result_of(inputs):
    assert main(f"run f.mlir --interpret --input {inputs} -o out.npy".split()) == 0
    return np.load("out.npy")


def shell(command):
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arrays", "inputs"),
    [
        ({"b": 1.0, "a": 10.0}, "in.npz"),
        ({"expected": 9.0, "%b": 1.0, "A": 10.0}, "in.npz"),
        ({"b": 1.0}, "in.npz 10"),
        ({"a": 10.0, "B": 1.0, "b": 1.0}, "in.npz"),
        ({"arg1": 1.0, "out0": 9.0}, "in.npz 10"),
        ({"b": 1.0, "arr_0": 10.0}, "in.npz"),
        ({"arr_1": 1.0, "arr_0": 10.0}, "in.npz"),
        ({"y": 10.0, "x": 1.0}, "in.npz"),
    ],
)
def test_archives_go_by_name(arrays, inputs):
    np.savez("in.npz", **arrays)
    assert result_of(inputs) == 9


def test_names_are_read_from_the_generic_form():
    write_function("f32", ("arg1", "arg0"))
    np.savez("in.npz", arg0=1.0, arg1=10.0)
    assert result_of("in.npz") == 9
    assert main("opt f.mlir --mlir-print-op-generic -o f.mlir".split()) == 0
    assert result_of("in.npz") == -9


@pytest.mark.parametrize("names", [("a", "b"), ("arg1", "arg0"), ("file", "arg0")])
def test_saved_arguments_return_to_their_places(names):
    (function,) = defined_functions(tilery.parse(write_function("f32", names))).values()
    Path("in.npz").write_bytes(archive_file(dict(zip(archive_keys(function), np.float32([10, 1])))))
    assert read_arguments(["in.npz"], function) == [10, 1]


def test_missing_and_repeated_names(capsys):
    np.savez("in.npz", b=1.0, x=10.0)
    assert main("run f.mlir --input in.npz".split()) == 1
    assert "no input for %a of @f; no argument is named like 'x' in in.npz" in capsys.readouterr().err
    assert main("run f.mlir --input in.npz in.npz".split()) == 1
    assert "a second array for the argument %b" in capsys.readouterr().err


@pytest.mark.parametrize("number", ["-1e-3", "-1E+3", "-.5", "-2.", "-inf", "-Infinity", "-nan", "-0", "+7"])
def test_numbers(number):
    write_function("f64")
    assert result_of(f"{number} 0").tobytes() == np.float64(float(number)).tobytes()


def test_numbers_serve_as_any_rank_zero_argument(capsys):
    Path("f.mlir").write_text("func.func @f(%m: memref<f16>, %n: i8, %t: tensor<i1>, %i: index) { return }")
    np.save("half.npy", -2.5)
    np.save("three.npy", 3)
    for first in ("half.npy", "-25e-1"):
        assert result_of(f"{first} three.npy True -0x10").tobytes() == np.float16(-2.5).tobytes()
    for inputs, cause in (("1 half.npy 1 1", "-2.5, which is not an integer"), ("1e999 1 1 1", "too large")):
        assert main(f"run f.mlir --input {inputs}".split()) == 1
        assert cause in capsys.readouterr().err


def test_pipes():
    np.save("a.npy", np.float32(10))
    np.savez("b.npz", b=np.float32(1))
    done = shell(f"cat b.npz | {TILERY} run f.mlir --interpret --input - <(cat a.npy)")
    assert done.stdout.startswith("result 0: f32 = 9\n")
    assert main("run - --input -".split()) == 2


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(
    "line",
    [
        "run f.mlir --input in.npz -o OUT",
        "check f.mlir --input in.npz --save OUT",
        "tune f.mlir --input in.npz -o OUT",
        "explain f.mlir --input in.npz --html OUT",
        "build in.npz --emit llvm -o OUT",
        "build f.mlir --schedule in.npz -o f.o --header OUT",
    ],
)
def test_no_command_writes_over_an_input(line, link, capsys):
    np.savez("in.npz", a=10.0, b=1.0)
    link("in.npz", "linked.npz")
    before = Path("in.npz").read_bytes()
    for output in ("in.npz", "./in.npz", "linked.npz"):
        assert main(line.replace("OUT", output).split()) != 0
        assert f"can't write {output}: " in capsys.readouterr().err
    assert Path("in.npz").read_bytes() == before


def test_a_redirected_file_is_an_input_too():
    np.save("a.npy", 10.0)
    assert "it is one of the inputs" in shell(f"{TILERY} run f.mlir --input - 1 -o a.npy < a.npy").stderr


def test_two_results_need_two_files(capsys):
    Path("f.mlir").write_text("func.func @f(%a: f32, %b: f32) -> (f32, f32) { return %a, %b : f32, f32 }")
    assert main("run f.mlir -o a.npy -o ./a.npy".split()) == 2
    assert "for two results" in capsys.readouterr().err


@pytest.mark.parametrize(
    "line", ["run f.mlir --interpret", "opt f.mlir", "build f.mlir --emit llvm", "--help"]
)
def test_closed_standard_output(line):
    done = shell(f"{TILERY} {line} >&-")
    assert (done.returncode, done.stderr) == (1, "error: standard output is closed\n")


def test_streams_that_are_not_needed_may_be_closed():
    assert shell(f"{TILERY} opt f.mlir -o g.mlir <&- >&- 2>&-").returncode == 0
    assert "arith.subf" in Path("g.mlir").read_text()
    done = shell(f"{TILERY} opt missing.mlir 2>&-")
    assert (done.returncode, done.stdout) == (1, "")
