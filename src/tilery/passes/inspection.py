"""The passes that report on the IR, or repeat others."""

from __future__ import annotations

import sys
from collections import Counter

from tilery.ir import Error, Operation
from tilery.passes import Size, register_pass
from tilery.passes.context import Context


@register_pass("print-ir")
def print_ir(root: Operation, *, label: str = "") -> None:
    """Prints the IR to standard error."""
    from tilery import syntax

    print(
        f"// -----// IR Dump{f' {label}' if label else ''} //----- //\n{syntax.print_ir(root)}",
        file=sys.stderr,
    )


@register_pass("print-op-stats")
def print_op_stats(root: Operation, *, json: bool = False) -> None:
    """Prints to standard error how many ops there are of each name."""
    from json import dumps

    counts = dict(sorted(Counter(op.name for op in root.walk()).items()))
    width = max(map(len, counts))
    rows = [f"  {name:{width}} , {count}" for name, count in counts.items()]
    table = "\n".join(["Operations encountered:", "-" * 23, *rows])
    print(dumps(counts, indent=2, separators=(",", " : ")) if json else table, file=sys.stderr)


@register_pass("strip-debuginfo")
def strip_debuginfo(root: Operation) -> None:
    """Forgets where each op came from."""
    for op in root.walk():
        op.loc = None


@register_pass("composite-fixed-point-pass")
def repeat_until_fixed(
    root: Operation,
    context: Context,
    *,
    pipeline: str = "",
    max_iterations: Size = 10,
    name: str = "composite",
) -> None:
    """Runs the passes of `pipeline` until they change nothing."""
    from tilery import syntax
    from tilery.ir.diagnostics import Diagnostic, emit
    from tilery.passes.runner import run_items

    if not pipeline:
        raise Error("--composite-fixed-point-pass needs a pipeline")
    for _ in range(max_iterations):
        before = syntax.print_ir(root, generic=True)
        run_items(root, pipeline, context)
        if syntax.print_ir(root, generic=True) == before:
            return
    emit(
        Diagnostic(
            "warning", f"the passes of '{name}' still change the IR after {max_iterations} rounds", root.loc
        )
    )
