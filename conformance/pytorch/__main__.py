"""Prints each case that is wrong or raises, the reasons for falling back, and the totals."""

from __future__ import annotations

import argparse
import logging
import os
import random
import sys
from collections import Counter

import torch

from conformance.pytorch.cases import DTYPES, VARIATIONS, Case, cases_of, operators
from conformance.pytorch.verdicts import Kind, Verdict, judge
from conformance.workers import CORES, Crash, run_each


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="operators, or cases as they are printed")
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    parser.add_argument("--variations", nargs="+", choices=VARIATIONS, default=VARIATIONS[:2])
    parser.add_argument("--samples", type=int, help="at most so many for each operator, dtype and variation")
    parser.add_argument("--cases", type=int, help="at most so many of those for each operator")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=CORES)
    options = parser.parse_args()
    os.environ["TILERY_CACHE"] = "off"
    logging.disable()
    torch.set_num_threads(1)
    cases = []
    for name in options.names or operators():
        if ":" in name:
            operator, dtype, variation, number = name.split(":")
            cases.append(Case(operator, dtype, variation, int(number)))
        else:
            own = list(cases_of(name, options.dtypes, options.variations, options.samples, options.seed))
            count = min(options.cases or len(own), len(own))
            cases += sorted(random.Random(f"{name} {options.seed}").sample(own, count))
    answers = run_each(_judged_aloud, cases, options.processes)
    for case, answer in zip(cases, answers):
        if isinstance(answer, Crash):
            print(f"{case} crashed: {answer.reason}")
    verdicts = [Verdict(Kind.RAISED) if isinstance(each, Crash) else each for each in answers]
    for reason, count in Counter(v.detail for v in verdicts if v.kind is Kind.FELL_BACK).most_common():
        print(f"{count} fell back: {reason}")
    totals = Counter(each.kind for each in verdicts)
    for kind in Kind:
        print(f"{totals[kind]:6} {totals[kind] / len(cases):6.1%}  {kind.value}")
    return int(totals[Kind.WRONG] + totals[Kind.RAISED] > 0)


def _judged_aloud(case: Case) -> Verdict:
    verdict = judge(case)
    if verdict.kind in (Kind.WRONG, Kind.RAISED, Kind.THEIRS, Kind.MISPREDICTED):
        print(f"{case} {verdict.kind.name.lower()}: {verdict.detail}", flush=True)
    return verdict


if __name__ == "__main__":
    sys.exit(main())
