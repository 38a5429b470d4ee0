"""`program.save` and `tilery.load`."""

import os
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
from helpers.processes import output_of

import tilery
from tilery import runtime
from tilery.dialects import arith
from tilery.driver import compiler, saved_files
from tilery.runtime import support

TEXT = """
memref.global "private" @calls : memref<i64> = dense<40>
func.func @count() -> i64 {
  %g = memref.get_global @calls : memref<i64>
  %one = arith.constant 1 : i64
  %old = memref.load %g[] : memref<i64>
  %new = arith.addi %old, %one : i64
  memref.store %new, %g[] : memref<i64>
  vector.print %new : i64
  return %new : i64
}
func.func @at(%x: tensor<?xf16>, %i: index) -> f16 {
  %y = tensor.extract %x[%i] : tensor<?xf16>
  %z = arith.addf %y, %y : f16
  return %z : f16
}
func.func private @nowhere()
func.func @broken() {
  call @nowhere() : () -> ()
  return
}
"""
LAYER = """
func.func @main(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %w = arith.constant dense_resource<w> : tensor<64x64xf32>
  %y = linalg.matmul ins(%x, %w : tensor<8x64xf32>, tensor<64x64xf32>) outs(%x : tensor<8x64xf32>) -> tensor<8x64xf32>
  return %y : tensor<8x64xf32>
}
"""
WEIGHTS = np.random.default_rng(0).integers(-4, 5, (64, 64)).astype(np.float32)
X = WEIGHTS[:8].copy()


class FrontEnd:
    def __init__(self, weights):
        self.weights = weights

    def to_module(self):
        module = tilery.parse(LAYER)
        module.walk(arith.Constant)[0].attrs["value"].resource.data = self.weights.data.cast("B")
        return module


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.tilery"


@pytest.fixture
def compilations(monkeypatch):
    calls, assemble = [], compiler.assemble
    monkeypatch.setattr(compiler, "assemble", lambda *args: calls.append(args[1]) or assemble(*args))
    return calls


def with_weights_in_a_file(folder):
    resources = f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{WEIGHTS.tobytes().hex()}" }} }} #-}}'
    (folder / "layer.mlir").write_text(f"{LAYER}\n{resources}")
    return folder / "layer.mlir"


def test_globals_prints_faults_and_refusals_survive(path, compilations, capsys):
    program = tilery.compile(TEXT)
    assert program.count() == 41
    program.save(path)
    first, second = tilery.load(path), tilery.load(str(path))
    assert [first.count(), first.count(), second.count()] == [41, 42, 41]
    assert capsys.readouterr().out == "41\n41\n42\n41\n"
    assert list(first) == list(program) and len(compilations) == 1
    for call in (lambda p: p.at([1, 2], 2), lambda p: p.broken()):
        messages = []
        for each in (program, first):
            with pytest.raises(tilery.Error) as raised:
                call(each)
            messages.append(str(raised.value))
        assert messages[0] == messages[1] and "<string>:" in messages[0]


def test_a_new_process_compiles_nothing_and_loads_no_compiler(path):
    tilery.compile(TEXT).save(path)
    script = f"""
import sys, tilery, tilery.runtime.compiler
tilery.runtime.compiler._compile = None
print(tilery.load({str(path)!r}).at([1, 2], 1))
print([name for name in sys.modules if name.startswith(("tilery.transforms", "tilery.frontends", "tilery.passes"))])
"""
    assert output_of(script, TILERY_CACHE="off") == "4.0\n[]\n"


@pytest.mark.parametrize("source", [lambda folder: FrontEnd(WEIGHTS), with_weights_in_a_file])
def test_another_processor_compiles_the_stored_program(source, path, monkeypatch, compilations):
    tilery.compile(source(path.parent), strict=True).save(path)
    assert path.stat().st_size < 3 * WEIGHTS.nbytes + sum(map(len, support.OBJECTS.values())) + 20_000
    loaded = tilery.load(path)
    loaded.save(path)
    assert np.array_equal(loaded.main(X), X + X @ WEIGHTS) and len(compilations) == 1
    other = replace(runtime.host_target(), cpu="generic")
    monkeypatch.setattr(runtime, "host_target", lambda: other)
    monkeypatch.setattr(support.host, "host_target", lambda: other)
    assert np.array_equal(tilery.load(path).main(X), X + X @ WEIGHTS)
    assert compilations[1].target == other and compilations[1].strict
    assert np.array_equal(pickle.loads(pickle.dumps(loaded)).main(X), X + X @ WEIGHTS)


def test_a_later_release_or_more_threads_compile_again(path, monkeypatch, compilations):
    monkeypatch.setattr(runtime, "available_cpus", lambda: 4)
    tilery.compile(TEXT, threads=2).save(path)
    for threads in (None, 1, 3):
        assert tilery.load(path, threads).at([3], 0) == 6
    monkeypatch.setattr(runtime.cache, "__version__", "99.0")
    assert tilery.load(path).at([3], 0) == 6
    assert [options.threads for options in compilations] == [2, 3, 2]


def test_constants_are_mapped(path, monkeypatch):
    tilery.compile(FrontEnd(WEIGHTS)).save(path)
    monkeypatch.setattr(saved_files.Reader, "check_unchanged", lambda _: None)
    loaded = tilery.load(path)
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert np.array_equal(loaded.main(X), X)


@pytest.mark.parametrize("share_kept", [0, 1])
def test_a_file_that_is_overwritten_in_place_is_noticed(share_kept, path):
    tilery.compile(FrontEnd(WEIGHTS)).save(path)
    loaded = tilery.load(path)
    os.utime(path, (1, 1))
    assert np.array_equal(loaded.main(X), X + X @ WEIGHTS)
    path.write_bytes(bytes(share_kept * path.stat().st_size))
    for use in (lambda: loaded.main(X), lambda: pickle.dumps(loaded), lambda: loaded.save(path)):
        with pytest.raises(tilery.Error, match="has been overwritten since it was loaded"):
            use()


def test_a_saved_program_is_not_a_source(path):
    tilery.compile(TEXT).save(path)
    with pytest.raises(tilery.Error, match=r"is a saved program, which `tilery.load` opens"):
        tilery.compile(path)


def test_a_pickled_program_can_be_saved(path):
    pickle.loads(pickle.dumps(tilery.compile(TEXT))).save(path)
    assert tilery.load(path).at([3], 0) == 6


def test_weights_that_change_later_reach_neither_the_program_nor_a_copy(path):
    weights = WEIGHTS.copy()
    program = tilery.compile(FrontEnd(weights))
    assert len(pickle.dumps(program)) < weights.nbytes + 2000
    weights[5, 5] += 1
    assert np.array_equal(program.main(X), X + X @ WEIGHTS)
    for store in (lambda: program.save(path), lambda: pickle.dumps(program)):
        with pytest.raises(tilery.Error, match="weights have changed in place"):
            store()


def test_any_damage_is_an_error(path, monkeypatch):
    monkeypatch.setattr(saved_files, "_PIECE", 1000)
    tilery.compile(TEXT).save(path)
    data, draw = path.read_bytes(), random.Random(0)
    assert tilery.load(path).at([3], 0) == 6
    places = [*range(30), len(data) - 1, *draw.sample(range(len(data)), 40)]
    flipped = (data[:at] + bytes([data[at] ^ 1 << draw.randrange(8)]) + data[at + 1 :] for at in places)
    for damaged in (*flipped, *(data[:at] for at in places), data + b"\0"):
        path.unlink()
        path.write_bytes(damaged)
        with pytest.raises(tilery.Error, match=r"program.tilery is (damaged|not a file that|in format)"):
            tilery.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    program = tilery.compile(TEXT)
    path.write_bytes(b"old")

    def fill_the_disk(body):
        yield b"new"
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr(saved_files, "_with_checksums", fill_the_disk)
    with pytest.raises(tilery.Error, match=r"can't write .*No space left"):
        program.save(path)
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]


def test_mistakes(path):
    program = tilery.compile(TEXT)
    for call, message in [
        (lambda: tilery.load(path), "can't read .*No such file"),
        (lambda: tilery.load(path.parent), "not a plain file"),
        (lambda: tilery.load(3), "expected the path of a file"),
        (lambda: program.save(path.parent), "not a plain file"),
        (lambda: program.save(path / "below"), "can't write .*No such file"),
        (lambda: tilery.interpret(TEXT).save(path), "has machine code to save"),
    ]:
        with pytest.raises(tilery.Error, match=message):
            call()


def test_a_function_may_be_named_save(path):
    program = tilery.compile("func.func @save(%x: i32) -> i32 { return %x : i32 }")
    type(program).save(program, path)
    assert program.save(3) == tilery.load(path).save(3) == 3
