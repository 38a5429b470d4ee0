"""Finds and runs the examples on a page of the manual.

An `mlir` block whose first line is `// tilery opt FLAGS` is run so. A block that starts with `// gives` may
follow it: its other lines must appear in the output, in order, with `...` for what is left out.
A page's `python` blocks make one program.
"""

import re
import shlex

from tilery.cli.main import main

COMMAND, OUTPUT = "// tilery opt", "// gives"


def pages_under(root):
    return [root / "README.md", *sorted((root / "docs").rglob("*.md"))]


def blocks(page, language):
    """(line, text) for each block."""
    text = page.read_text(encoding="utf-8")
    matches = re.finditer(rf"(?ms)^```{language}\n(.*?)^```", text)
    return [(text.count("\n", 0, match.start(1)) + 1, match[1]) for match in matches]


def python_program(page):
    """Each block is on the lines that it has in the page, so a traceback names those."""
    program = ""
    for line, text in blocks(page, "python"):
        program += "\n" * (line - 1 - program.count("\n")) + text
    return program


def opt_examples(page):
    """(line, input, expected output) for each."""
    found = blocks(page, "mlir")
    for (line, text), (_, following) in zip(found, [*found[1:], (0, "")]):
        if text.startswith(COMMAND):
            yield line, text, following if following.startswith(OUTPUT) else ""


def first_missing(expected, output):
    lines = [" ".join(line.split()) for line in output.splitlines() if line.strip()]
    rest = "\n".join(lines)
    for line in filter(str.strip, expected.splitlines()):
        for part in filter(None, (" ".join(part.split()) for part in line.split("..."))):
            if part not in rest:
                return line
            rest = rest.partition(part)[2]
    return None


def assert_opt_gives(text, expected, folder, capsys):
    (folder / "example.mlir").write_text(text, encoding="utf-8")
    flags = shlex.split(text.partition("\n")[0].removeprefix(COMMAND))
    status, output = main(["opt", str(folder / "example.mlir"), *flags]), "".join(capsys.readouterr())
    assert status == ("error:" in expected), output
    assert first_missing(expected.partition("\n")[2], output) is None, output
