"""Changing IR: the rewriter and its listeners, folds, patterns, and the driver that applies them."""

from tilery.rewrite.driver import apply_patterns, canonicalize
from tilery.rewrite.rewriter import Listener, Rewriter
from tilery.rewrite.rules import CANONICAL, IN_PLACE, Folded, Patterns, canonicalizes, folds, materializes

__all__ = [
    "CANONICAL",
    "IN_PLACE",
    "Folded",
    "Listener",
    "Patterns",
    "Rewriter",
    "apply_patterns",
    "canonicalize",
    "canonicalizes",
    "folds",
    "materializes",
]
