import io
import re
import signal
import sys
import time

import numpy as np
import pytest
from helpers.explaining import matmul, schedule
from helpers.kernels import whole_numbers

import tilery
from tilery.cli.main import main
from tilery.cli.tune import duration
from tilery.support import progress
from tilery.tools.tuning import Search, search

TEXT = matmul(12, 20, 16)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.mlir").write_text(TEXT)
    (tmp_path / "best.mlir").write_text("earlier")
    return tmp_path


def test_the_output_is_a_schedule_and_a_terminal_gets_a_bar(folder, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def one_candidate(self, seconds, stop):
        stop()
        self.try_another()
        drawn = sys.stderr.getvalue()
        while sys.stderr.getvalue().count("tilery:") < drawn.count("tilery:") + 2:
            time.sleep(0.01)
        assert re.search(r"\[[#.]{20}\] 0 tried, best 1.00x", sys.stderr.getvalue().rpartition("tilery:")[2])

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0.01)
    monkeypatch.setattr(Search, "run", one_candidate)
    assert main(["tune", "in.mlir", "-o", "best.mlir"]) == 0
    assert "1 candidate" in sys.stderr.getvalue()
    a, b, c = whole_numbers((12, 16), (16, 20), (12, 20))
    np.testing.assert_array_equal(tilery.compile(TEXT, folder / "best.mlir").main(a, b, c), a @ b)


@pytest.mark.parametrize("presses", [1, 2])
def test_an_interrupt_keeps_the_best_so_far(presses, folder, monkeypatch, capsys):
    times, handler = iter([1.0, 0.5]), signal.getsignal(signal.SIGINT)

    def timer(call):
        if (seconds := next(times, None)) is None:
            for _ in range(presses):
                signal.raise_signal(signal.SIGINT)
        return lambda: seconds or 0.1

    monkeypatch.setattr(search, "timer", timer)
    assert main(["tune", "in.mlir", "--budget", "1h", "-o", "best.mlir"]) == 130
    assert "1 s -> 500 ms, 2.00x the default's speed" in capsys.readouterr().err
    assert main(["explain", "in.mlir", "--schedule"]) == 0
    assert (folder / "best.mlir").read_text() not in (capsys.readouterr().out, "earlier")
    tilery.compile(TEXT, folder / "best.mlir")
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_function_without_choices_ends_at_once_and_prints_only_the_schedule(folder, capsys):
    (folder / "in.mlir").write_text('func.func @f() { vector.print str "noise"\n return }')
    assert main(["tune", "in.mlir", "--budget", "1h"]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("module attributes {transform.with_named_sequence}")
    assert "nothing to choose" in err


def test_durations():
    assert list(map(duration, ["90", "1.5s", "500ms", "2m", "1h"])) == [90, 1.5, 0.5, 120, 3600]


@pytest.mark.parametrize(
    ("argv", "status", "message"),
    [
        *(
            ([f"--budget={text}"], 2, "expected a time such as 30s")
            for text in ("0", "-1s", "soon", "3d", "nan", "9" * 400)
        ),
        (["-o", "no/such/best.mlir"], 1, "can't write no/such/best.mlir: No such file"),
        (["-o", "."], 1, "can't write .: Is a directory"),
        (["-o", "./in.mlir"], 1, "it is one of the inputs"),
        (["--schedule", "best.mlir"], 1, "it is one of the inputs"),
        (["--schedule", ""], 2, "expected the name of a file"),
        (["--entry", "other"], 1, "no function @other; it has @main"),
        (["--input", "1"], 1, "3 arguments"),
        (["--schedule", "refused.mlir"], 1, "refused.mlir:4:5: error"),
    ],
)
def test_bad_input_leaves_the_files_whole(argv, status, message, folder, capsys):
    (folder / "refused.mlir").write_text(
        schedule("transform.structured.vectorize %op vector_sizes [1] : !transform.any_op")
    )
    assert main(["tune", "in.mlir", "-o", "best.mlir", *argv]) == status
    assert message in capsys.readouterr().err
    assert [(folder / name).read_text() for name in ("in.mlir", "best.mlir")] == [TEXT, "earlier"]
    assert len(list(folder.iterdir())) == 3
