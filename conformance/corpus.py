"""The chunks that a corpus's `index.tsv` lists."""

from __future__ import annotations

import csv
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tilery.dialects.builtin import Module
from tilery.dialects.reader import read_module
from tilery.ir import Source

MARKER = "// -----"


class Chunk(NamedTuple):
    name: str
    text: str
    schedule: str = ""  # "core" or "other" if MLIR applies one, by the steps that it uses

    def read(self) -> Module:
        return read_module(Source(self.name, self.text), allow_unregistered=True)


def read_corpus(folder: Path) -> list[Chunk]:
    @cache
    def parts(file: str) -> list[str]:
        text = (folder / file).read_text(encoding="utf-8")
        # What merely resembles a marker must not split the oracle's batches.
        return [part.replace(MARKER, "//") for part in re.split(rf"(?m)^{MARKER}[ \t]*$", text)]

    with open(folder / "index.tsv", encoding="utf-8", newline="") as index:
        return [
            Chunk(
                f"{row['file']}#{row['chunk']}",
                parts(row["file"])[int(row["chunk"])],
                row["schedule"],
            )
            for row in csv.DictReader(index, delimiter="\t")
        ]
