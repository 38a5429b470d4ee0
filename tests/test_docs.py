"""Runs the examples in the README and in docs/, and checks what the pages refer to."""

import re
import shutil

import pytest
from helpers.manual import assert_opt_gives, first_missing, opt_examples, pages_under, python_program
from helpers.oracle import ROOT

from tilery.driver.pipeline import PIPELINE

PAGES = [*pages_under(ROOT), ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
PATHS_START_AT = [ROOT, ROOT / "src/tilery"]
UNTRACKED_FOLDERS = ("build/", "../shared/")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def outside_blocks(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def links_of(page):
    """(file, anchor) for each link within the project."""
    prose = re.sub(r"`[^`\n]*`", "", outside_blocks(page))
    links = re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", prose)
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in links]


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", outside_blocks(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    return [
        f"{file.name}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]


def missing_paths(page):
    """Of the files and folders that the page names in code, and the modules that its commands run."""
    code = " ".join(re.findall(r"(?s)```sh\n.*?```", page.read_text(encoding="utf-8")))
    code += " " + " ".join(re.findall(r"`[^`\n]+`", outside_blocks(page)))
    paths = re.findall(r"(?<=[` ])(?:[\w.]+/)+(?:\w+\.\w+)?(?=[`\s])|(?<=`)\w+\.py(?=`)", code)
    modules = [module.replace(".", "/") for module in re.findall(r"python -m ([\w.]+)", code)]
    folders = re.findall(r"(?m)^\| Module of `([\w/]+)`", page.read_text(encoding="utf-8"))
    starts = [*PATHS_START_AT, *(ROOT / "src/tilery" / folder for folder in folders)]
    return [
        path
        for path in [*paths, *modules]
        if not path.startswith(UNTRACKED_FOLDERS)
        and not any((start / name).exists() for start in starts for name in (path, f"{path}.py"))
    ]


def test_the_checks_can_fail(tmp_path):
    assert first_missing("a  b\n...\nd ... f", "  a b\nc\nd e f") is None
    assert first_missing("c\na b", "  a b\nc") == "a b"
    page = tmp_path / "page.md"
    page.write_text(
        "# The `opt` flags\n[a](#the-opt-flags) [b](page.md#other) [c](gone.md)\n"
        "`ir/`, `ir/types.py`, `api.py`, `ir/gone.py`, `gone/`, `python -m fuzz.gone`, `acc / x`"
    )
    assert broken_links(page) == ["page.md#other", "gone.md#"]
    assert missing_paths(page) == ["ir/gone.py", "gone/", "fuzz/gone"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(text, expected, id=f"{name_of(page)}:{line}")
        for page in PAGES
        for line, text, expected in opt_examples(page)
    ],
)
def test_opt_example(text, expected, tmp_path, capsys):
    assert_opt_gives(text, expected, tmp_path, capsys)


@pytest.mark.parametrize("page", list(filter(python_program, PAGES)), ids=name_of)
def test_python_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec(compile(python_program(page), str(page), "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_paths_lead_somewhere(page):
    assert broken_links(page) + missing_paths(page) == []


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/*/*.md")) - {file for file, _ in links_of(index)} == set()


def test_the_page_on_the_pipeline_lists_its_passes_in_order():
    first_cells = re.findall(r"(?m)^\| (.*?) \|", outside_blocks(ROOT / "docs/internals/pipeline.md"))
    names = re.findall(r"`([a-z-]+)`", " ".join(first_cells))
    assert names[: len(PIPELINE)] == list(PIPELINE)
