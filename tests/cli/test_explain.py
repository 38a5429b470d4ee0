import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from helpers.explaining import COPYING, TILED, matmul, schedule

from tilery.cli import explain
from tilery.cli.main import main
from tilery.tools.report.peaks import Peaks

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "</title></pre><img src=x><script>document.title='run'</script>&amp;"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(explain, "_SECONDS", 0.001)
    monkeypatch.setattr(explain, "measure_peaks", lambda *_: Peaks(100e9, 50e9, 10e9))
    (tmp_path / "in.mlir").write_text(matmul(16, 32, 8))
    (tmp_path / "tiled.mlir").write_text(TILED)
    (tmp_path / "out.html").write_text("earlier")
    return tmp_path


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def count(self, name):
        return sum(name in attrs.get("class", "").split() for _, attrs in self.elements)


def page_with_markup_in_its_names(folder):
    text = matmul(16, 32, 8, f'"{MARKUP}"').replace(
        "linalg.matmul ", f'linalg.matmul {{note = "{MARKUP}\\FF"}} '
    )
    (folder / "<b>.mlir").write_text(text.replace("  return", f'  vector.print str "{MARKUP}"\n  return'))
    assert main(["explain", "<b>.mlir", "--apply", "tiled.mlir", "--html", "out.html"]) == 0
    return folder / "out.html"


def check_is_whole_and_inert(page):
    assert not {tag for tag, _ in page.elements} & {"script", "img", "link", "iframe"}
    assert f"@{MARKUP} spends" in page.text
    assert "<b>.mlir - tilery explain" in page.text
    assert "tile_using_for" in page.text
    assert (page.count("point"), page.count("roof"), page.count("assembly")) == (1, 2, 1)
    assert page.count("step") == page.count("schedule") == page.count("diff") >= 4
    anchors = {f"#{attrs['id']}" for _, attrs in page.elements if "id" in attrs}
    assert {attrs["href"] for _, attrs in page.elements if "href" in attrs} <= anchors


def test_the_page_is_whole_and_names_stay_text(folder, capsys):
    check_is_whole_and_inert(Page(page_with_markup_in_its_names(folder).read_text("utf-8")))
    assert capsys.readouterr() == ("", "")


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_browser_agrees(folder):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync".split()
    flags += [f"--user-data-dir={folder / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    address = page_with_markup_in_its_names(folder).as_uri()
    done = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", address], capture_output=True, check=True, timeout=120
    )
    check_is_whole_and_inert(Page(done.stdout.decode()))


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        (COPYING, [], "'tensor.insert' copies operand #1"),
        (COPYING, ["--no-run"], "Not measured: --no-run was given"),
        (matmul(4, 4, 4, "f") + matmul(4, 4, 4, "g"), [], "Not measured: say with --entry"),
        (matmul(4, 4, 4, "f") + matmul(4, 4, 4, "g"), ["--entry", "g"], "@g spends"),
        (matmul(0, 4, 4), [], "@main spends"),
        ("func.func @f() { return }", [], "@f: 0 kernels"),
        ("", [], "Not measured: the file defines no function"),
        (
            'func.func @f() { %no = arith.constant false\n cf.assert %no, "never"\n return }',
            [],
            "Not measured: assertion failed: never",
        ),
    ],
)
def test_a_page_is_written_even_without_timings(text, flags, expected, folder):
    (folder / "in.mlir").write_text(text)
    assert main(["explain", "in.mlir", "--html", "out.html", *flags]) == 0
    assert expected in Page((folder / "out.html").read_text("utf-8")).text


def test_the_printed_schedule_gives_the_same_kernels(capsys):
    assert main(["explain", "in.mlir", "--threads", "64", "--schedule", "-o", "whole.mlir"]) == 0
    assert main(["explain", "in.mlir", "--threads", "64"]) == 0
    direct = capsys.readouterr().out
    assert "64 threads" in direct
    assert "1. linalg.matmul 16x32x8 at in.mlir:4:14" in direct
    assert main(["explain", "in.mlir", "--threads", "64", "--apply", "whole.mlir"]) == 0
    # The scheduler has nothing left to decide, so it makes no remarks.
    kernels = [line for line in direct.splitlines() if not line.lstrip().startswith("- no ")]
    assert capsys.readouterr().out.splitlines() == kernels


@pytest.mark.parametrize(
    ("argv", "status", "message"),
    [
        (["--html", "no/such/out.html"], 1, "can't write no/such/out.html: No such file"),
        (["--html", "in.mlir"], 1, "it is one of the inputs"),
        (["--html", ""], 1, "can't write"),
        (["--html", "out.html", "--entry", "other"], 1, "no function @other"),
        (["--html", "out.html", "--input", "missing.npy"], 1, "can't read missing.npy"),
        (["--html", "out.html", "--apply", "refused.mlir"], 1, "refused.mlir:4:5: error"),
        (["--html", "out.html", "--schedule"], 2, "not allowed with"),
        (["--html", "out.html", "-o", "other"], 2, "doesn't go with --output"),
        (["--entry", "main"], 2, "are for the timings of --html"),
    ],
)
def test_bad_input_leaves_the_files_whole(argv, status, message, folder, capsys):
    (folder / "refused.mlir").write_text(
        schedule("transform.structured.vectorize %op vector_sizes [1] : !transform.any_op")
    )
    assert main(["explain", "in.mlir", *argv]) == status
    assert message in capsys.readouterr().err
    assert [(folder / name).read_text() for name in ("in.mlir", "out.html")] == [matmul(16, 32, 8), "earlier"]
