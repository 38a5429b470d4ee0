"""The passes that clean up."""

from __future__ import annotations

from tilery.ir import Error, Operation
from tilery.passes import register_pass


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
