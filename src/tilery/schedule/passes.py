"""The passes that apply schedules."""

from __future__ import annotations

from pathlib import Path

from tilery.ir import Operation
from tilery.passes import register_pass
from tilery.passes.context import Context
from tilery.schedule.entry import apply_schedule, remove_schedule, tagged_op


@register_pass("transform-interpreter")
def transform_interpreter(
    root: Operation,
    context: Context,
    *,
    entry_point: str | None = None,
    debug_payload_root_tag: str = "",
    disable_expensive_checks: bool = False,
) -> None:
    """Applies the schedule that the file or a preloaded library holds.

    Handles are checked even with `disable-expensive-checks`, since that costs little here.
    """
    payload = tagged_op(root, debug_payload_root_tag) if debug_payload_root_tag else root
    apply_schedule(payload, root, entry_point, context=context)


@register_pass("transform-preload-library")
def transform_preload_library(
    root: Operation, context: Context, *, transform_library_paths: tuple[str, ...] = ()
) -> None:
    """Reads named sequences, from files or from the .mlir files of folders, for later schedules to use."""
    from tilery.dialects.reader import read_module
    from tilery.syntax.sources import read_source

    for path in map(Path, transform_library_paths):
        for file in sorted(path.glob("*.mlir")) if path.is_dir() else [path]:
            context.libraries.append(read_module(read_source(file)))


@register_pass("test-transform-dialect-erase-schedule")
def erase_schedule(root: Operation) -> None:
    """Erases the schedule, and leaves the payload."""
    remove_schedule(root, unmark=False)


@register_pass("test-transform-dialect-interpreter")
def former_transform_interpreter(
    root: Operation, context: Context, *, debug_payload_root_tag: str = ""
) -> None:
    """The former name of --transform-interpreter."""
    transform_interpreter(root, context, debug_payload_root_tag=debug_payload_root_tag)
