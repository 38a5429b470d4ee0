"""The table of the kinds of step, and what they ask of their targets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from fuzz.programs.steps.scene import Scene
from tilery.dialects import func, linalg, tensor

Writer = Callable[[Scene, Any], None]


class Kind(NamedTuple):
    name: str
    weight: float
    suits: Callable[[Any], object]
    write: Writer
    after: str = ""  # kinds that will probably leave a target for this one
    ops: str = ""  # writers of the payload's ops that will probably make one; any, if empty


KINDS: list[Kind] = []


def kind(weight: float, suits: Callable[[Any], object], **hints: str) -> Callable[[Writer], Writer]:
    def register(write: Writer) -> Writer:
        KINDS.append(Kind(write.__name__.lstrip("_"), weight, suits, write, **hints))
        return write

    return register


def plain(
    name: str, weight: float, suits: Callable[[Any], object], results: int | None = 1, **hints: str
) -> None:
    """A step that takes only its target. Without `results`, its type is only the target's."""

    def write(scene: Scene, op: Any) -> None:
        text = f"{name} {scene.handle(op)}"
        if results is None:
            scene.update(text)
        else:
            scene.step(text, results)

    KINDS.append(Kind(name.removesuffix(" to").rpartition(".")[2], weight, suits, write, **hints))


def kinds_named(names: str) -> list[Kind]:
    by_name = {kind.name: kind for kind in KINDS}
    return [by_name[name] for name in names.split()]


def is_a(*classes: type) -> Callable[[Any], bool]:
    return lambda op: isinstance(op, classes)


def loop_count(op: Any) -> int:
    """How many loops tiling sees in the op."""
    if isinstance(op, linalg.StructuredOp):
        return op.num_loops
    if isinstance(op, linalg.Pack):
        return op.source.type.rank
    return (
        op.results[0].type.rank
        if isinstance(op, linalg.UnPack | linalg.Softmax | tensor.Pad) and op.results
        else 0
    )


def is_structured(op: Any) -> bool:
    return isinstance(op, linalg.StructuredOp) and op.num_loops > 0


def reduces(op: Any) -> bool:
    return is_structured(op) and bool(op.reduction_dims)


def is_named(*parts: str) -> Callable[[Any], bool]:
    return lambda op: is_structured(op) and any(part in op.name for part in parts)


def has_dialect(dialect: str) -> Callable[[Any], bool]:
    return lambda op: isinstance(op, func.Func) and any(inner.dialect == dialect for inner in op.walk())
