"""Chooses the names of values and blocks, as MLIR would."""

from __future__ import annotations

from collections import defaultdict

from tilery.ir import Block, Op, Operation, Region, Value


class Naming:
    """Sibling regions reuse names; a nested region goes on from the end of the one around it."""

    def __init__(self, root: Operation, *, use_hints: bool) -> None:
        self.values: dict[Value, str] = defaultdict(lambda: "%<outside>")
        self.blocks: dict[Block, str] = {}
        self._use_hints = use_hints
        self._taken: dict[str, None] = {}
        self._next_result = self._next_argument = self._next_suffix = 0
        self._name_results(root)
        for region in root.regions:
            self._name_region(region)

    def _unique(self, hint: str) -> str:
        name = hint
        while name in self._taken:
            name = f"{hint}_{self._next_suffix}"
            self._next_suffix += 1
        self._taken[name] = None
        return f"%{name}"

    def _numbered(self) -> str:
        self._next_result += 1
        return f"%{self._next_result - 1}"

    def _name_results(self, op: Operation) -> None:
        results = op.results
        if not results:
            return
        # A result without a name joins the group of the one before it: %loops:2.
        groups: list[tuple[str, list[Value]]] = []
        for result in results:
            hint = op.result_name(result) if self._use_hints and isinstance(op, Op) else None
            if hint in self._taken and isinstance(op, Op) and not op.repeats_result_name:
                hint = None
            if hint or not groups:
                groups.append((self._unique(hint) if hint else self._numbered(), []))
            groups[-1][1].append(result)
        for name, group in groups:
            for position, result in enumerate(group):
                self.values[result] = name if len(group) == 1 else f"{name}#{position}"

    def _name_region(self, region: Region) -> None:
        saved = (self._next_result, self._next_argument, self._next_suffix, len(self._taken))
        holder = region.parent
        nested: list[Region] = []
        for i, block in enumerate(region.blocks):
            self.blocks[block] = f"^bb{i}"
            for argument in block.args:
                hint = holder.argument_name(argument) if self._use_hints and isinstance(holder, Op) else None
                if hint is None and i == 0:
                    hint = f"arg{self._next_argument}"
                    self._next_argument += 1
                self.values[argument] = self._unique(hint) if hint else self._numbered()
            for op in block:
                self._name_results(op)
                nested += op.regions
        for inner in nested:
            self._name_region(inner)
        self._next_result, self._next_argument, self._next_suffix, taken = saved
        while len(self._taken) > taken:
            self._taken.popitem()
