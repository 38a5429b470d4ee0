"""What a kernel's plan holds, and its form as an attribute."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from tilery.affine import invert_permutation, is_permutation
from tilery.dialects import linalg
from tilery.ir import Attribute, DictAttr, Error
from tilery.syntax import kinds
from tilery.transforms.structured.schedule_attributes import SIZES

PLAN = "tilery.kernel"
_SCALARS = ("lanes", "tasks", "least_task", "dot", "ahead")
_INPUT_LISTS = {"packed": "packs", "converted": "converts", "prefetched": "prefetches"}
_SIZE_LIMIT = 2**31  # of a block or a task along one loop, so that products of two fit an index
_LARGEST_TILE = 2**16  # elements


@dataclass(frozen=True)
class Plan:
    """Each size is for one of the op's loops, and 0 leaves that loop whole."""

    order: tuple[int, ...]  # of the loops, outermost first; the reduced ones go inside the others in any case
    registers: tuple[int, ...]  # the tile that one step of the innermost loop computes
    lanes: int  # the loop along which the vector lanes run
    threads: tuple[int, ...] = ()  # the tile that one thread takes at a time
    cache: tuple[int, ...] = ()  # blocks within that
    packed: tuple[int, ...] = ()  # the inputs that each block first copies into the order of their reading
    # For dynamic sizes: the first loop's thread tiles merge into so many, of at least so many iterations.
    tasks: int = 0
    least_task: int = 0
    converted: tuple[int, ...] = ()  # the packed inputs that are widened or scaled as they are copied
    prefetched: tuple[int, ...] = ()  # the inputs whose next part is asked for while this one is in use
    prefetch_output: bool = False  # whether a tile first asks for the memory that it will store to
    streamed: tuple[int, ...] = ()  # the operands of which each step asks for what lies `ahead` bytes on
    ahead: int = 0
    dot: int = 1  # so many neighbouring terms of the innermost loop go into each lane in one step
    epilogue: bool = False  # whether the tiles also compute the elementwise op that follows

    def permuted(self, former: Sequence[int]) -> Plan:
        """For the op whose loop i was loop `former[i]`."""
        new = invert_permutation(former)

        def moved(sizes: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(sizes[loop] for loop in former) if sizes else ()

        return replace(
            self,
            order=tuple(new[loop] for loop in self.order),
            lanes=new[self.lanes],
            registers=moved(self.registers),
            threads=moved(self.threads),
            cache=moved(self.cache),
        )

    def attribute(self) -> Attribute:
        given = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return DictAttr(tuple((name, _kind(name).encode(getattr(self, name))) for name in given))

    @staticmethod
    def of(op: linalg.StructuredOp) -> Plan:
        return Plan.parse(op.attrs[PLAN], op, f"a '{PLAN}' attribute")

    @staticmethod
    def parse(attribute: Attribute, op: linalg.StructuredOp, noun: str = "been given a plan") -> Plan:
        def malformed(reason: str) -> Error:
            return op.error(f"has {noun} that {reason}")

        entries = dict(attribute.entries) if isinstance(attribute, DictAttr) else {}
        if not {"order", "registers", "lanes"} <= entries.keys():
            raise malformed("is not a dictionary with order, registers and lanes")
        for name, value in entries.items():
            if name not in Plan.__dataclass_fields__:
                raise malformed(f"has '{name}', but takes only {', '.join(Plan.__dataclass_fields__)}")
            if not _kind(name).accepts(value):
                raise malformed(f"needs {name} to be {_kind(name).description}")
        plan = Plan(**{name: _kind(name).decode(value) for name, value in entries.items()})
        if min(plan.tasks, plan.least_task) < 0:
            raise malformed("has a negative number of tasks or iterations")
        count = op.num_loops
        if not is_permutation(plan.order, count) or plan.lanes not in range(count):
            raise malformed(f"doesn't name the op's {count} loops in its order and its lanes")
        if (
            len(plan.registers) != count
            or min(plan.registers) < 1
            or math.prod(plan.registers) > _LARGEST_TILE
        ):
            raise malformed(
                f"needs {count} positive register sizes, of at most {_LARGEST_TILE} elements together"
            )
        for name, sizes in (("threads", plan.threads), ("cache", plan.cache)):
            fits = all(
                0 <= size < _SIZE_LIMIT and size % step == 0 for size, step in zip(sizes, plan.registers)
            )
            if len(sizes) not in (0, count) or not fits:
                raise malformed(f"needs {count} sizes for {name}, each 0 or a multiple of the register size")
        for name, verb in _INPUT_LISTS.items():
            if not set(getattr(plan, name)) <= set(range(len(op.inputs))):
                raise malformed(f"{verb} an input that the op doesn't have")
        if not set(plan.converted) <= set(plan.packed):
            raise malformed("converts an input that it doesn't pack")
        if not set(plan.streamed) <= set(range(len(op.operands))) or not 0 <= plan.ahead < _SIZE_LIMIT:
            raise malformed("streams an operand that the op doesn't have, or by a distance out of range")
        if plan.dot not in (1, 2, 4):
            raise malformed("needs dot to be 1, 2 or 4")
        return plan


def _kind(field: str) -> kinds.Kind[Any]:
    if field in ("epilogue", "prefetch_output"):
        return kinds.BOOL
    return kinds.I64 if field in _SCALARS else SIZES
