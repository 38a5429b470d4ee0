import numpy as np
import pytest

import tilery
from tilery.driver import compiler

TEXT = """
func.func @pick(%i: index) -> f32 {
  %table = arith.constant dense<[1.5, 2.5, 3.5]> : tensor<3xf32>
  %value = tensor.extract %table[%i] : tensor<3xf32>
  return %value : f32
}"""


@pytest.fixture
def lowerings(tmp_path, monkeypatch):
    """Counts the runs of the pipeline, with an empty cache."""
    monkeypatch.setenv("TILERY_CACHE", str(tmp_path))
    calls, lower = [], compiler.lower
    monkeypatch.setattr(compiler, "lower", lambda *args, **named: calls.append(1) or lower(*args, **named))
    return calls


def test_a_cached_program_keeps_its_constants_and_the_places_of_its_faults(lowerings):
    tilery.compile(TEXT)
    pick = tilery.compile(TEXT).pick
    assert len(lowerings) == 1
    assert pick(2) == np.float32(3.5)
    with pytest.raises(tilery.Error, match=r"<string>:4:12: error: index 3 is out of bounds"):
        pick(3)


def test_the_source_and_the_options_are_part_of_the_key(lowerings):
    tilery.compile(TEXT)
    tilery.compile(TEXT, strict=True)
    tilery.compile(TEXT, auto=False)
    assert tilery.compile(TEXT.replace("3.5", "4.5")).pick(2) == 4.5
    assert len(lowerings) == 4


def test_a_damaged_entry_is_rebuilt(lowerings, tmp_path):
    tilery.compile(TEXT)
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        path.write_bytes(path.read_bytes()[:-9])
    assert tilery.compile(TEXT).pick(0) == 1.5
    assert len(lowerings) == 2


def test_a_schedule_that_prints_runs_every_time(lowerings, capsys):
    schedule = """module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !transform.any_op) {
        transform.debug.emit_remark_at %root, "seen" : !transform.any_op
        transform.yield
      }}"""
    for _ in range(2):
        tilery.compile(TEXT, schedule)
    assert capsys.readouterr().err.count("remark: seen") == 2
