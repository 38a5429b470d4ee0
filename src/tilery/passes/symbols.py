"""The passes that work across functions."""

from __future__ import annotations

from tilery.ir import Error, Operation
from tilery.passes import register_pass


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
