"""A measured share, and the cases that count against it."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from conformance.workers import Crash


class Verdict(NamedTuple):
    status: Literal["passed", "failed", "skipped"]
    reason: str = ""


PASSED = Verdict("passed")


@dataclass
class Figure:
    title: str
    floor: float  # a smaller share is a regression, and fails the run
    cases: list[tuple[str, Verdict]] = field(default_factory=list)

    def add(self, name: str, verdict: Verdict | Crash) -> None:
        self.cases.append(
            (name, Verdict("failed", f"crash: {verdict.reason}") if isinstance(verdict, Crash) else verdict)
        )

    def count(self, status: str) -> int:
        return sum(verdict.status == status for _, verdict in self.cases)

    @property
    def judged(self) -> int:
        return len(self.cases) - self.count("skipped")

    @property
    def share(self) -> float:
        """Measuring nothing reaches no floor."""
        return self.count("passed") / max(self.judged, 1)

    @property
    def holds(self) -> bool:
        return self.share >= self.floor

    def summary(self) -> str:
        measured = f"{self.count('passed')} of {self.judged}, {self.share:.1%}"
        skipped = f", {self.count('skipped')} skipped" if self.count("skipped") else ""
        return f"{'ok  ' if self.holds else 'FAIL'} {self.title}: {measured}{skipped}"

    def details(self, status: str, examples: int) -> str:
        """The cases with that status, grouped by reasons that differ only in numbers, types and names."""
        groups = defaultdict(list)
        for name, verdict in self.cases:
            if verdict.status == status:
                groups[re.sub(r"<.*>|\[.*\]|@\w+|-?\b\d[\w.]*", "", verdict.reason)].append(
                    (name, verdict.reason)
                )
        lines = []
        for group in sorted(groups.values(), key=len, reverse=True):
            lines += [f"  {status}: {name}: {reason}" for name, reason in group[:examples]]
            if len(group) > examples:
                lines.append(f"    and {len(group) - examples} more like it")
        return "".join(f"{line}\n" for line in lines)
