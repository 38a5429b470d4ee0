"""Files, good and bad, and what can be done with the program."""

import contextlib
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from helpers.onnx_models import floats, model_of, onnx

import tilery
from tilery.cli.main import main

TABLE, WEIGHTS = floats(2, 40), floats(40, 32)
IDS, SHIFT = np.int64([1, 0, -1]), floats(3, 32)
EXPECTED = TABLE[IDS] @ WEIGHTS + SHIFT


def dense():
    text = """(int64[n] "ids:0", float[n, 32] shift) => (float[n, 32] y) {
        rows = Gather(table, "ids:0")  product = MatMul(rows, weights)  y = Add(product, shift) }"""
    return model_of(text, table=TABLE, weights=WEIGHTS)


def assert_answers(program):
    np.testing.assert_allclose(program.main(IDS, SHIFT), EXPECTED, atol=1e-4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    monkeypatch.chdir(tmp_path / "own")
    onnx.save(dense(), "dense.onnx", save_as_external_data=True, location="dense.data")


def test_a_program_outlives_its_files():
    program = tilery.compile("dense.onnx")
    Path("dense.data").unlink()
    program.save("dense.tilery")
    for each in (program, tilery.load("dense.tilery"), pickle.loads(pickle.dumps(program))):
        assert_answers(each)


def test_the_commands(capsys):
    np.savez("inputs.npz", **{"shift": SHIFT, "ids:0": IDS})
    assert main(["run", "dense.onnx", "--input", "inputs.npz", "-o", "y.npy"]) == 0
    np.testing.assert_allclose(np.load("y.npy"), EXPECTED, atol=1e-4)
    assert main(["run", "dense.onnx"]) == 0, "random positions must suit the table of two rows"
    assert main(["check", "dense.onnx", "--input", "inputs.npz"]) == 0
    assert main(["explain", "dense.onnx"]) == 0
    assert "dense.onnx:2:1" in capsys.readouterr().out
    assert main(["explain", "dense.onnx", "--schedule", "-o", "schedule.mlir"]) == 0
    assert_answers(tilery.compile(Path("dense.onnx"), Path("schedule.mlir"), auto=False))


def test_a_fault_names_its_node():
    with pytest.raises(tilery.Error, match=r"(?s)dense.onnx:1:1: .*rows = Gather\(table, ids:0\)"):
        tilery.compile("dense.onnx").main(np.int64([0, 2, 0]), SHIFT)


def with_data_at(location):
    model = onnx.load("dense.onnx", load_external_data=False)
    next(each for each in model.graph.initializer[1].external_data if each.key == "location").value = location
    Path("moved.onnx").write_bytes(model.SerializeToString())
    return "moved.onnx"


def test_external_data_comes_only_from_the_models_folder(tmp_path):
    outside = tmp_path / "outside.data"
    outside.write_bytes(Path("dense.data").read_bytes())
    Path("link.data").symlink_to(outside)
    for location in ("../outside.data", str(outside), "link.data"):
        with pytest.raises(tilery.Error, match="outside the model's folder"):
            tilery.parse(with_data_at(location))
    with pytest.raises(tilery.Error, match="pass the model's path"):
        tilery.parse(onnx.load("dense.onnx", load_external_data=False))


def test_a_download_cache_links_to_the_model_and_its_data(tmp_path):
    (tmp_path / "snapshot").mkdir()
    for name in ("dense.onnx", "dense.data"):
        (tmp_path / "snapshot" / name).symlink_to(Path(name).resolve())
    assert_answers(tilery.interpret(tmp_path / "snapshot/dense.onnx"))


def test_missing_and_cut_files():
    with pytest.raises(tilery.Error, match=r"can't read gone.onnx: No such file"):
        tilery.compile("gone.onnx")
    with pytest.raises(tilery.Error, match=r"'weights' has its data in 'gone.data', which is not a file"):
        tilery.compile(with_data_at("gone.data"))
    Path("dense.data").write_bytes(b"short")
    with pytest.raises(tilery.Error, match="but that file has 5 bytes"):
        tilery.compile("dense.onnx")
    whole = Path("dense.onnx").read_bytes()
    for length in (0, 1, len(whole) // 2):
        Path("cut.onnx").write_bytes(whole[:length])
        with pytest.raises(tilery.Error, match=r"cut.onnx is not a"):
            tilery.compile("cut.onnx")


def test_damage_is_an_error_or_another_model():
    text = """(float[1, 1, n, 4] x) => (float[?, ?] y) {
        a = Conv<pads = [1, 1, 1, 1], strides = [1, 2]>(x, w)  b = Softmax<axis = 2>(a)  y = Reshape(b, shape) }"""
    whole, draw, refused = (
        model_of(text, w=floats(1, 1, 2, 2), shape=[-1, 3]).SerializeToString(),
        random.Random(0),
        0,
    )
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[draw.randrange(len(whole))] = draw.randrange(256)
        Path("damaged.onnx").write_bytes(damaged)
        refused += 1
        with contextlib.suppress(tilery.Error):
            tilery.parse("damaged.onnx")
            refused -= 1
    assert refused > 150


def test_every_unsupported_operator_is_listed_with_its_node():
    model = model_of(
        """(float[2] x, bool c) => (float[2] y) {
        a = RandomNormalLike(x)  unused = own.Idle(x)
        y = If(c) <then_branch = yes () => (float[2] p) { p = own.Magic(a) }, else_branch = no () => (float[2] q) { q = Neg(a) }> }"""
    )
    model.graph.node[0].name = "noise"
    with pytest.raises(tilery.Error) as caught:
        tilery.compile(model)
    assert caught.value.message.endswith("RandomNormalLike (1 node), own.Magic (1 node)")
    assert "# node 'noise'" in str(caught.value) and "<model>:3:1" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (float[2] y) { y = Add(x, z) }", "Add: nothing gives a value to 'z'"),
        ("(float[2] x) => (float[2] y) { a = Neg(y) y = Add(x, a) }", "depends on itself"),
        ("(float[2] x, int64[2] z) => (float[2] y) { y = Add(x, z) }", "Add is not valid"),
        ("(float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }", "Add is not valid"),
        ("(float[2] x) => (float[2] y) { y = Relu<leak = 1>(x) }", "leak"),
        ("(string[2] x) => (string[2] y) { y = Identity(x) }", "the input 'x': values of type string"),
        ("(float[] x) => (float[] y) { y = Neg(x) }", "its rank must be known"),
        (
            "(float[2] x, int64[n] s) => (float[] y) { y = Reshape(x, s) }",
            "must not depend on the model's inputs",
        ),
    ],
)
def test_a_bad_graph(text, message):
    with pytest.raises(tilery.Error, match=message):
        tilery.compile(model_of(text))
