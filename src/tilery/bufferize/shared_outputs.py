"""Keeps each iteration of an scf.forall within its own part of the shared outputs.

Inside the loop, a shared output has the value of its init, whatever other iterations insert. So a use may
name either. Those that stay within a slice that the iteration inserts name the output, and can work in place.
All others name the init, which the analysis then knows to be read while the loop writes.
"""

from __future__ import annotations

from tilery.analysis.aliasing.boxes import Boxes, holds
from tilery.dialects import scf, tensor, vector
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter


def confine_shared_outputs(root: Operation, rewriter: Rewriter) -> None:
    ops = root.walk()
    loops = [op for op in ops if isinstance(op, scf.Forall) and op.outputs]
    boxes = Boxes(ops if loops else ())
    for loop in loops:
        for init, shared in zip(loop.outputs, loop.iter_args):
            _confine(rewriter, boxes, loop, init, shared)


def _confine(rewriter: Rewriter, boxes: Boxes, loop: scf.Forall, init: Value, shared: Value) -> None:
    insertions = [op for op in loop.in_parallel.body.block if op.operands[1] is shared]
    own = [box for op in insertions if (box := boxes.of(op)) is not None]

    def stays_within(user: Operation) -> bool:
        is_read = isinstance(user, tensor.ExtractSlice | tensor.Extract | vector.TransferRead)
        box = boxes.of(user) if is_read else None
        return box is not None and any(holds(outer, box) for outer in own)

    for user, position in shared.uses:
        if not (stays_within(user) or (position == 1 and user in insertions) or isinstance(user, tensor.Dim)):
            rewriter.set_operand(user, position, init)
    inside = [user for user in init.users if user is not loop and loop.contains(user)]
    if not isinstance(init.op, tensor.Empty) and all(
        stays_within(u) or isinstance(u, tensor.Dim) for u in inside
    ):
        for user in inside:
            rewriter.set_operand(user, 0, shared)
