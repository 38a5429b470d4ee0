"""The passes that clean up."""

from __future__ import annotations

from tilery.ir import Error, Operation
from tilery.passes import register_pass
from tilery.passes.attempts import try_each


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


@register_pass("sccp")
def sccp(root: Operation) -> None:
    """Replaces the values that are constant on every path that a function can take."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.cleanup.constants import propagate_constants

    propagate_constants(root)
    apply_patterns(root, [])


@register_pass("int-range-optimizations")
def fold_by_integer_ranges(root: Operation) -> None:
    """Folds the integer ops and comparisons that the ranges of their operands decide."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.cleanup.integer_ranges import fold_by_ranges

    fold_by_ranges(root)
    apply_patterns(root, [])


@register_pass("arith-unsigned-when-equivalent")
def unsigned_when_equivalent(root: Operation) -> None:
    """Replaces signed ops by unsigned ones where no operand can be negative."""
    from tilery.transforms.cleanup.integer_ranges import make_unsigned

    make_unsigned(root)


@register_pass("sroa")
def split_stack_buffers(root: Operation) -> None:
    """Splits each memref.alloca whose subscripts are all constants into one for each element."""
    from tilery.dialects import memref
    from tilery.transforms.cleanup.slots import split_into_elements

    try_each(root.walk(memref.Alloca), split_into_elements)


@register_pass("mem2reg")
def promote_stack_buffers(root: Operation, *, region_simplify: bool = True) -> None:
    """Turns each memref.alloca of one element into values."""
    from tilery.dialects import memref
    from tilery.rewrite import Rewriter
    from tilery.transforms.cleanup import branches
    from tilery.transforms.cleanup.slots import promote_to_value

    def promote(rewriter: Rewriter, op: memref.Alloca) -> None:
        region = op.block.parent
        promote_to_value(rewriter, op)
        if region_simplify and region is not None and len(region.blocks) > 1:
            branches.replace_arguments_of_one_value(region, rewriter)
            branches.drop_dead_arguments(region, rewriter)

    try_each(root.walk(memref.Alloca), promote)
