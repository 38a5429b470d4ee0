"""Writes docs/reference/ops.md from the declarations of ops, transforms and passes."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from tilery.cli.files import write_atomically
from tilery.dialects import transform
from tilery.ir import Op, registry
from tilery.passes import PASSES, Pass
from tilery.schedule.state import STEPS
from tilery.schedule.wiring import PATTERN_SETS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference" / "ops.md"
INTRODUCTION = """# Reference

Every op, transform and pass. The syntax is MLIR 22's. `python tools/reference.py` writes this page from their
declarations."""
FIELDS = """Names follow `transform.`. The fields are those of a handle's
[`apply`](../schedules/python.md#any-other-step): the operands after the first, the attributes, and after the
arrow the results, where there are several."""
CLASSES = """The [classes](ir.md#ops) are in `tilery.dialects`. Each has its operands, attributes and regions,
in the order of its constructor, and after the arrow its results. Where an op's name stands for its class, use
`lookup_op`."""
PUBLIC_DIALECTS = "affine arith bufferization cf func linalg math memref scf tensor vector".split()


def reference() -> str:
    for dialect in list(registry.DIALECTS):
        registry.load_dialect(dialect)
    ops: dict[str, list[type[Op]]] = {}
    for name, op in sorted(registry.OPS.items()):
        ops.setdefault(name.partition(".")[0], []).append(op)
    transforms, passes = ops.pop("transform"), sorted(PASSES.everything().items())
    implemented = STEPS.everything().keys() | PATTERN_SETS.everything().keys()
    runnable = [op for op in transforms if issubclass(op, transform.Step | transform.Descriptor)]
    steps = [op for op in runnable if op in implemented and issubclass(op, transform.Step)]
    sets = [op for op in runnable if op in implemented and op not in steps]
    ops["transform"] = [op for op in transforms if op not in runnable]
    inert = [op.name.removeprefix("transform.") for op in runnable if op not in implemented]
    parts = [
        INTRODUCTION,
        "## Transforms",
        FIELDS,
        table(("Step", "Job", "Fields"), (step_row(op, "transform.") for op in steps)),
        "### Sets of patterns",
        "Names follow `transform.apply_patterns.`.",
        table(("Set", "Job", "Options"), (step_row(op, "transform.apply_patterns.") for op in sets)),
        "### Read and printed, but not applied",
        names(inert),
        "## Passes",
        table(("Flag", "Job", "Options"), (pass_row(definition) for _, definition in passes)),
        "## Ops",
        CLASSES,
    ]
    for dialect, members in sorted(ops.items()):
        heads = ("Op", "Meaning", "In Python") if dialect in PUBLIC_DIALECTS else ("Op", "Meaning")
        parts += [f"### {dialect}", table(heads, (row[: len(heads)] for row in op_rows(members)))]
    return "\n\n".join(parts) + "\n"


def summary(name: str, doc: str | None) -> str:
    """The first line, with what Markdown would take for markup escaped, outside code."""
    if not doc:
        raise SystemExit(f"error: {name} has no docstring")
    line = doc.strip().partition("\n")[0]
    return re.sub(r"`[^`]*`|([<*])", lambda match: f"\\{match[1]}" if match[1] else match[0], line)


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items)


def step_row(op: type[Op], prefix: str) -> Sequence[str]:
    schema = op.schema
    given = [field.name for field in schema.operands[1:]] + [field.name for field in schema.attrs]
    results = [field.name for field in schema.results] if len(schema.results) > 1 else []
    fields = f"{names(given)} → {names(results)}" if results else names(given)
    return f"`{op.name.removeprefix(prefix)}`", summary(op.name, op.__doc__), fields.strip()


def pass_row(definition: Pass) -> Sequence[str]:
    return f"`--{definition.name}`", summary(definition.name, definition.summary), names(definition.options)


def op_rows(ops: Sequence[type[Op]]) -> Iterable[Sequence[str]]:
    """Ops with the same summary share a row."""
    groups: dict[str, list[type[Op]]] = {}
    for op in ops:
        groups.setdefault(summary(op.name, op.__doc__), []).append(op)
    for text, members in groups.items():
        yield names(op.name.partition(".")[2] for op in members), text, constructors(members)


def constructors(ops: Sequence[type[Op]]) -> str:
    """Classes with the same fields share them."""
    groups: dict[str, list[str]] = {}
    for op in ops:
        package = sys.modules.get(f"tilery.dialects.{op.name.partition('.')[0]}")
        results = ", ".join(field.name for field in op.schema.results)
        fields = f"({', '.join(op.schema.positional)})" + (f" → {results}" if results else "")
        is_exported = getattr(package, op.__name__, None) is op
        groups.setdefault(fields, []).append(op.__name__ if is_exported else f'"{op.name}"')
    return "; ".join(f"{names(classes)}: `{fields}`" for fields, classes in groups.items())


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (heads, ["---"] * len(heads), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", "-o", default=PAGE, help="another file, or - for standard output")
    write_atomically(parser.parse_args().output, reference())
