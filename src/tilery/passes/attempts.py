"""For passes that transform the ops that they can, and leave the others with a reason."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tilery.ir import Operation, Refusal
from tilery.rewrite import Patterns, Rewriter

OpT = TypeVar("OpT", bound=Operation)

_report: ContextVar[Callable[[Refusal], None] | None] = ContextVar("report of refusals", default=None)


@contextmanager
def reporting_refusals(report: Callable[[Refusal], None]) -> Iterator[None]:
    token = _report.set(report)
    try:
        yield
    finally:
        _report.reset(token)


def report_refusal(refusal: Refusal) -> None:
    if (report := _report.get()) is not None:
        report(refusal)


def try_each(ops: Iterable[OpT], transform: Callable[[Rewriter, OpT], object]) -> None:
    """Skips the ops that have been erased meanwhile. The rewriter inserts before the op."""
    for op in ops:
        if op.parent is not None:
            try:
                transform(Rewriter().before(op), op)
            except Refusal as refusal:
                report_refusal(refusal)


def once(patterns: Patterns) -> Callable[[Rewriter, Operation], None]:
    """A transformation that tries the patterns on one op, and folds nothing."""

    def apply(rewriter: Rewriter, op: Operation) -> None:
        for rule in patterns.rules_for(op):
            if op.parent is not None:
                rule(op, rewriter.before(op))

    return apply
