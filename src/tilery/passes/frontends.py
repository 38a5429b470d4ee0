"""The passes that lower what only front ends emit."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import register_pass
from tilery.passes.context import Context


def has_tosa(root: Operation) -> bool:
    """Its passes are in `frontends/tosa`, beside the tensor builder."""
    return any(op.dialect == "tosa" for op in root.walk())


@register_pass("tilery-lower-tm-tensor")
def lower_tm_tensor(root: Operation, context: Context) -> None:
    """Turns tm_tensor ops, `tilery.accumulate` and `tilery.argsort` into loops and structured ops."""
    from tilery.dialects.tm_tensor import TensorOp
    from tilery.lowering import tm_tensor

    if root.walk(TensorOp):
        from tilery import runtime

        target, threads = context.target or runtime.host_target(), context.threads or runtime.available_cpus()
        tm_tensor.lower_tm_tensor(root, target.vector_bytes, threads)


@register_pass("tilery-lower-ml-program")
def lower_ml_program(root: Operation) -> None:
    """Turns ml_program globals into constants and memref globals, as compiling does."""
    from tilery.lowering import ml_program

    ml_program.lower_ml_program(root)
