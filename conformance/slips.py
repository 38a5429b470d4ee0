"""Does Tilery refuse the one-token slips that MLIR refuses?"""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence

from conformance import oracle
from conformance.corpus import Chunk
from conformance.figures import PASSED, Figure, Verdict
from conformance.workers import Crash, run_each
from tilery.ir import Error

_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//.*')
_VALUE = r"%[\w$.]+"

# For each kind of slip: the tokens that it can hit, and what may replace one, given it and the whole text.
_KINDS: dict[str, tuple[str, Callable[[str, str], Sequence[str]]]] = {
    "size": (
        r"(?<=[<x])\d+(?=x)|(?<=[<x])\?",
        lambda old, _: ["?", "1", str(int(old) + 1) if old != "?" else "7"],
    ),
    "number": (r"(?<=[\[ ])\d{1,9}(?=[,\]])", lambda old, _: ["0", str(int(old) + 1)]),
    "element type": (r"(?<=[x <(])(?:[fi]\d+|bf16|index)\b", lambda *_: ["f16", "f32", "i1", "i32", "index"]),
    "value name": (_VALUE, lambda _, text: re.findall(_VALUE, text)),
    "dimension": (r"\b[ds]\d\b", lambda old, _: [f"{old[0]}{i}" for i in range(4)]),
    "punctuation": (r"->|[,:=()\[\]{}]", lambda *_: ["", "", ",", ":"]),
}


def measure(chunks: Sequence[Chunk], per_chunk: int, seed: int) -> list[Figure]:
    slips = [slip for chunk in chunks for i in range(per_chunk) if (slip := with_slip(chunk, f"{seed} {i}"))]
    forms = oracle.generic_forms([slip.text for slip in slips])
    refused = [slip for slip, form in zip(slips, forms) if form == ""]
    figure = Figure("slips refused, of those that MLIR refuses", 0.99)
    for slip, answer in zip(refused, run_each(_is_refused, refused)):
        if isinstance(answer, Crash):
            figure.add(slip.name, answer)
        else:
            figure.add(
                slip.name, PASSED if answer else Verdict("failed", f"MLIR says {oracle.complaint(slip.text)}")
            )
    return [figure]


def with_slip(chunk: Chunk, seed: str) -> Chunk | None:
    rng = random.Random(f"{seed} {chunk.name}")
    text = _COMMENT.sub(lambda match: match[1] or "", chunk.text)
    for pattern, replacements in rng.sample(list(_KINDS.values()), len(_KINDS)):
        if matches := list(re.finditer(pattern, text)):
            match = rng.choice(matches)
            if choices := [new for new in replacements(match[0], text) if new != match[0]]:
                new, line = rng.choice(choices), text.count("\n", 0, match.start()) + 1
                name = f"{chunk.name}, with '{new}' for '{match[0]}' in its line {line}"
                return Chunk(name, text[: match.start()] + new + text[match.end() :])
    return None


def _is_refused(slip: Chunk) -> bool:
    try:
        slip.read()
    except Error:
        return True
    return False
