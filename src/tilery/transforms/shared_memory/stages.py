"""What is done about overlapping memory at each stage of compiling a module."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tilery.dialects import linalg
from tilery.ir import Location, Operation
from tilery.transforms.kernels import PLAN
from tilery.transforms.kernels.fills import leading_fills
from tilery.transforms.reductions import revisiting_loops
from tilery.transforms.shared_memory.assumptions import checking_assumptions
from tilery.transforms.shared_memory.races import order_racing_loops, parallel_loops_in
from tilery.transforms.shared_memory.snapshots import snapshot_copy_sources, snapshot_whole_inputs
from tilery.transforms.shared_memory.versions import add_in_order_version


class SharedMemory:
    """No stage adds a structured op before the schedules have run, since they name those by number."""

    def __init__(self, module: Operation) -> None:
        self._module = module
        self._parallel_loops: set[Location | None] = set()
        self._checked: set[Location | None] = set()
        self._on_memrefs: list[linalg.StructuredOp] = []

    def before_schedules(self) -> None:
        self._parallel_loops = parallel_loops_in(self._module)
        snapshot_whole_inputs(self._module)

    @contextmanager
    def around_users_schedule(self) -> Iterator[None]:
        with checking_assumptions(self._module) as self._checked:
            yield

    def before_bufferizing(self) -> None:
        """What is still on tensors will get buffers that need no tests."""
        order_racing_loops(self._module, self._parallel_loops)
        snapshot_copy_sources(self._module)
        self._on_memrefs = [
            op for op in self._module.walk(linalg.StructuredOp, post_order=True) if op.on_buffers
        ]

    def before_kernels(self) -> None:
        for op in self._on_memrefs:
            if op.parent is None:
                continue
            fills = list(leading_fills(op).values())[::-1] if PLAN in op.attrs else []
            # Even as plain loops, a reduction keeps its running values out of memory.
            reorders = PLAN in op.attrs or any(revisiting_loops(op, i) for i in range(len(op.inits)))
            if fills or (reorders and op.loc not in self._checked):
                add_in_order_version(op, fills)
