"""Sizes that are equal only because a guard has said so."""

from __future__ import annotations

from tilery.affine import Expr
from tilery.analysis.linear_forms.indices import IndexForms
from tilery.dialects.tilery import Guard
from tilery.ir import Index, Operation


class GuardedForms:
    """Like `IndexForms`, for the ops that run only after the guards before `op` have passed."""

    def __init__(self, op: Operation) -> None:
        self._forms, self._equals = IndexForms(), dict[Expr, Expr]()
        for outer in (op, *op.ancestors()):
            earlier = outer.prev
            while earlier is not None:
                if isinstance(earlier, Guard) and earlier.predicate == "eq" and len(earlier.indices) == 2:
                    first, second = map(self.of, earlier.indices)
                    if first != second:
                        self._equals[second] = first
                earlier = earlier.prev

    def of(self, index: Index) -> Expr:
        form = self._forms.of(index)
        while form in self._equals:
            form = self._equals[form]
        return form
