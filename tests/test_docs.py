"""Runs the examples in the README and in docs/.

An `mlir` block whose first line is `// tilery opt FLAGS` is run so. A block that starts with `// gives` may
follow it: its other lines must appear in the output, in order, with `...` for what is left out.
A page's `python` blocks are executed in order, in a folder that holds a copy of examples/.
"""

import re
import shlex
import shutil

import pytest
from helpers.oracle import ROOT

from tilery.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMAND, OUTPUT = "// tilery opt", "// gives"


def blocks(page, language):
    """(line, text) for each block."""
    text = page.read_text(encoding="utf-8")
    matches = re.finditer(rf"(?ms)^```{language}\n(.*?)^```", text)
    return [(text.count("\n", 0, match.start(1)) + 1, match[1]) for match in matches]


def opt_examples():
    for page in PAGES:
        found = blocks(page, "mlir")
        for (line, text), (_, following) in zip(found, [*found[1:], (0, "")]):
            if text.startswith(COMMAND):
                yield pytest.param(
                    text, following if following.startswith(OUTPUT) else "", id=f"{page.name}:{line}"
                )


def first_missing(expected, output):
    lines = [" ".join(line.split()) for line in output.splitlines() if line.strip()]
    rest = "\n".join(lines)
    for line in filter(str.strip, expected.splitlines()):
        for part in filter(None, (" ".join(part.split()) for part in line.split("..."))):
            if part not in rest:
                return line
            rest = rest.partition(part)[2]
    return None


def test_the_comparison_can_fail():
    assert first_missing("a  b\n...\nd ... f", "  a b\nc\nd e f") is None
    assert first_missing("c\na b", "  a b\nc") == "a b"


@pytest.mark.parametrize(("text", "expected"), list(opt_examples()))
def test_opt_example(text, expected, tmp_path, capsys):
    (tmp_path / "example.mlir").write_text(text, encoding="utf-8")
    flags = shlex.split(text.partition("\n")[0].removeprefix(COMMAND))
    status, output = main(["opt", str(tmp_path / "example.mlir"), *flags]), "".join(capsys.readouterr())
    assert status == ("error:" in expected), output
    assert first_missing(expected.partition("\n")[2], output) is None, output


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, tmp_path, monkeypatch):
    if (ROOT / "examples").is_dir():
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for line, text in blocks(page, "python"):
        exec(compile("\n" * (line - 1) + text, str(page), "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+://)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
