"""The IR as it stands, and the text of the step that is being drawn for it."""

from __future__ import annotations

import random
from collections.abc import Sequence

from fuzz.programs.text import listed
from tilery.ir import Operation

ANY = "!transform.any_op"
VALUES = "!transform.any_value"


class Scene:
    """The IR as it stands, and the lines of the step being written."""

    def __init__(self, rng: random.Random, root: Operation, longest: int) -> None:
        self.rng, self.longest = rng, longest
        self.ops = [op for op in root.walk() if op is not root]
        self.lines: list[str] = []

    def names(self, count: int) -> list[str]:
        return [f"%h{len(self.lines)}_{i}" for i in range(count)]

    def step(self, text: str, results: int | Sequence[str], *operands: str) -> list[str]:
        """Adds `transform.{text}` with a functional type, in which handles have any type unless given."""
        types = [ANY] * results if isinstance(results, int) else results
        names = self.names(len(types))
        signature = f"({listed(operands or [ANY])}) -> ({listed(types)})"
        self.lines.append(f"{listed(names)}{' = ' * bool(names)}transform.{text} : {signature}")
        return names

    def line(self, text: str, results: int = 1) -> list[str]:
        """Adds a step whose text has its types."""
        names = self.names(results)
        self.lines.append(f"{listed(names)} = transform.{text}")
        return names

    def update(self, text: str) -> None:
        self.lines.append(f"transform.{text} : {ANY}")

    def handle(self, op: Operation, *, typed: bool = False) -> str:
        """Finds the op again by its name, and its place among the ops of that name."""
        peers = [other for other in self.ops if other.name == op.name]
        type = typed_handle(op.name) if typed else ANY
        (found,) = self.step(f'structured.match ops{{["{op.name}"]}} in %root', [type])
        if len(peers) == 1:
            return found
        peers.sort(key=_end_order(self.ops).__getitem__)
        return self.step(f"split_handle {found}", [type] * len(peers), type)[peers.index(op)]

    def flags(self, *names: str) -> str:
        return f"{{{listed(name for name in names if self.rng.random() < 0.35)}}}"

    def sizes(self, count: int, zeros: float = 0.3) -> list[int]:
        """Of tiles. One at least isn't zero."""
        choices = [1, 2, 2, 3, 4, 4, 5, 8] if self.longest < 100 else [4, 8, 16, 24, 32]
        sizes = [0 if self.rng.random() < zeros else self.rng.choice(choices) for _ in range(count)]
        return sizes if any(sizes) or not count else self.sizes(count, zeros)

    def order(self, count: int) -> list[int]:
        return self.rng.sample(range(count), count)


def typed_handle(name: str) -> str:
    return f'!transform.op<"{name}">'


def _end_order(ops: list[Operation]) -> dict[Operation, int]:
    """A match lists an op after those nested in it."""
    start = {op: i for i, op in enumerate(ops)}
    ordered = sorted(ops, key=lambda op: (max(start[nested] for nested in op.walk()), -start[op]))
    return {op: i for i, op in enumerate(ordered)}
