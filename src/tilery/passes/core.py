"""The passes that clean up, and those that apply schedules."""

from __future__ import annotations

from pathlib import Path

from tilery.ir import Error, Operation
from tilery.passes import Context, register_pass


@register_pass("canonicalize")
def canonicalize(
    root: Operation,
    *,
    top_down: bool = True,
    region_simplify: str = "normal",
    max_iterations: int = 10,
    max_num_rewrites: int = -1,
    test_convergence: bool = False,
) -> None:
    """Folds ops and brings them into their canonical forms.

    `region-simplify` is disabled, normal (drops dead block arguments) or aggressive (also merges blocks).
    """
    from tilery.rewrite import CANONICAL, apply_patterns
    from tilery.transforms.cleanup.branches import REGION_SIMPLIFICATIONS

    if region_simplify not in REGION_SIMPLIFICATIONS:
        levels = ", ".join(REGION_SIMPLIFICATIONS)
        raise Error(f"--canonicalize needs region-simplify to be one of {levels}, not '{region_simplify}'")
    if max_num_rewrites != -1:
        raise Error("--canonicalize can't stop after a number of rewrites: bound max-iterations instead")
    if max_iterations < -1:
        raise Error(f"--canonicalize needs max-iterations to be a count or -1, not {max_iterations}")
    patterns = [CANONICAL, *REGION_SIMPLIFICATIONS[region_simplify]]

    def run() -> bool:
        return apply_patterns(root, patterns, top_down=top_down, max_iterations=max_iterations)

    if run() and test_convergence and run():
        raise root.error("still changes after it has been canonicalized")


@register_pass("cse")
def cse(root: Operation) -> None:
    """Merges equal ops."""
    from tilery.transforms.cleanup.cse import eliminate_common_subexpressions

    eliminate_common_subexpressions(root)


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
    from tilery.schedule.entry import apply_schedule, tagged_op

    payload = tagged_op(root, debug_payload_root_tag) if debug_payload_root_tag else root
    apply_schedule(payload, root, entry_point, libraries=context.libraries)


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
    from tilery.schedule.entry import remove_schedule

    remove_schedule(root, unmark=False)


@register_pass("test-transform-dialect-interpreter")
def former_transform_interpreter(
    root: Operation, context: Context, *, debug_payload_root_tag: str = ""
) -> None:
    """The former name of --transform-interpreter."""
    transform_interpreter(root, context, debug_payload_root_tag=debug_payload_root_tag)
