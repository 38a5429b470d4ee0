"""Fuzzes the parser, the verifier and the printer with atheris: only `tilery.Error` may come out.

    python -m fuzz.parser [--seconds 120] [--corpus ../shared/corpus] [libFuzzer's flags]

It starts from the MLIR in docs/ and examples/, and from the corpus if one is given. Text that is accepted
must print as text that is accepted too. An input that fails is saved under build/fuzz/, and giving that file
as the argument runs it again.
"""

from __future__ import annotations

import argparse
import random
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tilery"]):
    import tilery
    from tilery.dialects import older_spellings  # noqa: F401  (imported now, so that it is instrumented)
    from tilery.dialects.reader import read_module
    from tilery.ir import registry
    from tilery.syntax import print_ir
    from tilery.syntax.sources import decode_source

    for dialect in list(registry.DIALECTS):
        registry.load_dialect(dialect)

ROOT = Path(__file__).resolve().parents[1]
LONGEST = 700
MOST_SEEDS = 400
_TOKEN = re.compile(rb"[%#!^@]?[\w$.]+|->|\S")
_ODD_TOKENS = (
    b"0 -1 ? 9223372036854775807 -9223372036854775808 1.5 i0 i1 index f16 none () [] {} <> unit".split()
)
_ODD_TOKENS += [b"", b'""', b"tensor<*xf32>", b"vector<[2]xi1>", b"memref<f32>", b"affine_map<() -> ()>"]


def check(data: bytes) -> None:
    try:
        module = read_module(decode_source("<fuzz>", data), allow_unregistered=True)
    except tilery.Error as error:
        assert str(error)
        return
    for generic in (False, True):
        read_module(print_ir(module, generic=generic, debug_info=generic), allow_unregistered=True)


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Mostly swaps whole tokens, since few changes of single bytes get past the lexer."""
    rng, tokens = random.Random(seed), list(_TOKEN.finditer(data))
    if not tokens or rng.random() < 0.2:
        return bytes(atheris.Mutate(data, max_size))
    first = rng.randrange(len(tokens))
    last = min(first + rng.choice([0, 0, 0, 1, 2]), len(tokens) - 1)
    alike = [token[0] for token in tokens if token[0][:1] == tokens[first][0][:1]]
    new = rng.choice(rng.choice([alike, _ODD_TOKENS, [token[0] for token in tokens]]))
    return (data[: tokens[first].start()] + new + data[tokens[last].end() :])[:max_size]


def seeds(corpus: Path | None) -> list[str]:
    texts = [path.read_text() for path in sorted(ROOT.glob("examples/*.mlir"))]
    for page in sorted(ROOT.glob("docs/**/*.md")):
        texts += re.findall(r"```mlir\n(.*?)```", page.read_text(), re.DOTALL)
    for path in sorted(corpus.rglob("*.mlir")) if corpus else ():
        texts += path.read_text(errors="replace").split("// -----")
    bare = (re.sub(r"(?m)^\s*(//.*\n)?", "", text) for text in texts)
    short = [text for text in bare if 0 < len(text) <= LONGEST]
    return random.sample(short, min(len(short), MOST_SEEDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--corpus", type=Path, help="a folder of .mlir files to start from")
    options, others = parser.parse_known_args()
    findings = ROOT / "build" / "fuzz"
    findings.mkdir(parents=True, exist_ok=True)
    flags = [f"-max_total_time={options.seconds}", f"-max_len={LONGEST}", f"-artifact_prefix={findings}/"]
    flags += ["-timeout=10", "-rss_limit_mb=4096", *others]
    if all(argument.startswith("-") for argument in others):
        folder = tempfile.mkdtemp(prefix="inputs-", dir=findings)  # libFuzzer exits without cleaning up
        for i, text in enumerate(seeds(options.corpus)):
            Path(folder, f"seed-{i}").write_text(text)
        flags.append(folder)
    atheris.Setup([sys.argv[0], *flags], check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
