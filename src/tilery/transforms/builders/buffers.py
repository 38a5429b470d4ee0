"""Allocates a buffer where and how a schedule asks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery import ir
from tilery.dialects import arith, memref
from tilery.ir import Attribute, Index, Operation, Type, Value
from tilery.rewrite import Rewriter


class Storage(NamedTuple):
    on_stack: bool = False
    memory_space: Attribute | None = None
    alignment: int | None = None

    def check(self, op: Operation) -> None:
        """Refuses what no buffer for `op` can be."""
        if self.alignment is not None and (self.alignment < 1 or self.alignment & (self.alignment - 1)):
            raise op.refusal(f"an alignment must be a power of two, not {self.alignment}")
        if self.on_stack and not any(outer.name == "func.func" for outer in op.ancestors()):
            raise op.refusal("only a function has a stack")
        spaces = (ir.IntegerAttr, ir.StringAttr, ir.DictAttr, ir.OpaqueAttr)
        if self.memory_space is not None and not isinstance(self.memory_space, spaces):
            raise op.refusal(f"{self.memory_space} is not a memory space")

    def allocate(
        self, rewriter: Rewriter, sizes: Sequence[Index], element: Type, shape: Sequence[int] | None = None
    ) -> Value:
        """`shape` is that of the type, which is otherwise as static as the sizes are."""
        shape = ir.split_mixed(map(ir.as_static, sizes))[1] if shape is None else shape
        dynamic = arith.as_values(rewriter, (size for size, n in zip(sizes, shape) if n == ir.DYNAMIC))
        type = ir.MemRefType(tuple(shape), element, None, self.memory_space)
        kind = memref.Alloca if self.on_stack else memref.Alloc
        return rewriter.value(kind(dynamic, alignment=self.alignment, result=type))

    def free(self, rewriter: Rewriter, buffer: Value) -> None:
        if not self.on_stack:
            rewriter.insert(memref.Dealloc(buffer))
