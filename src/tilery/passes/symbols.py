"""The passes that work across functions."""

from __future__ import annotations

from tilery.ir import Error, Operation, StringAttr, Trait, symbol_name
from tilery.passes import register_pass
from tilery.passes.attempts import once, try_each


@register_pass("inline")
def inline(root: Operation, *, default_pipeline: str = "canonicalize") -> None:
    """Replaces calls by their callees' bodies, erases unused private functions, and canonicalizes."""
    from tilery.rewrite import canonicalize
    from tilery.transforms.cleanup.inline import inline_calls

    if default_pipeline not in ("canonicalize", ""):
        raise Error(
            f"--inline takes canonicalize or nothing as its default-pipeline, not {default_pipeline!r}"
        )
    if default_pipeline:
        canonicalize(root)  # makes the calls of function constants direct
    inline_calls(root, erase_unused=True)
    if default_pipeline:
        canonicalize(root)


@register_pass("symbol-dce")
def symbol_dce(root: Operation) -> None:
    """Erases the private symbols that nothing reaches."""
    from tilery.transforms.cleanup.symbol_dce import eliminate_dead_symbols

    eliminate_dead_symbols(root)


@register_pass("symbol-privatize")
def symbol_privatize(root: Operation, *, exclude: tuple[str, ...] = ()) -> None:
    """Makes the module's symbols private, but those in `exclude`."""
    for op in root.regions[0].block if root.has(Trait.SYMBOL_TABLE) else ():
        if symbol_name(op) not in (None, *exclude):
            op.attrs["sym_visibility"] = StringAttr("private")


@register_pass("duplicate-function-elimination")
def eliminate_duplicate_functions(root: Operation) -> None:
    """Erases each function that differs from an earlier one only in its name, even if it is public."""
    from tilery.dialects.builtin import Module
    from tilery.transforms.cleanup.callers import merge_equal_functions

    for module in root.walk(Module):
        merge_equal_functions(module)


@register_pass("remove-dead-values")
def remove_dead_values(root: Operation) -> None:
    """Drops the unused arguments and results of private functions, and whatever only fed them."""
    from tilery.dialects import func, scf
    from tilery.rewrite import CANONICAL, Patterns, apply_patterns
    from tilery.transforms.cleanup.branches import REGION_SIMPLIFICATIONS
    from tilery.transforms.cleanup.callers import drop_unused_parts

    control, functions = (
        Patterns(),
        [op for op in root.walk(func.Func) if not op.is_public and op is not root],
    )
    control.on(scf.Loop, scf.While, scf.If, scf.IndexSwitch)(
        lambda op, rewriter: once(CANONICAL)(rewriter, op)
    )
    types = None
    while types != (types := [function.function_type for function in functions]):
        apply_patterns(root, [control, *REGION_SIMPLIFICATIONS["normal"]])
        try_each(functions, drop_unused_parts)
