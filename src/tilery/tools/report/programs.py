"""`tilery.explain`: reports on a program, or on those that a Python function has the front ends call."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tilery import api
from tilery.arrays.functions import defined_functions
from tilery.dialects.builtin import Module
from tilery.driver.options import Options
from tilery.frontends.recording import Called, recording_calls
from tilery.ir import Error, plural
from tilery.support.progress import showing_progress
from tilery.syntax import limits
from tilery.tools.report.explanation import Explanation
from tilery.tools.report.profile import Row, measured_rows, profile_lines
from tilery.tools.report.terminal import as_text, printable


@limits.deep_nesting
@showing_progress()
def explain(source: Any, *arguments: Any, profile: bool = False, **options: Any) -> str:
    """The kernels that the source compiles to or, with `profile`, the time of each on these arguments.

    The source is whatever `tilery.compile` takes, a PyTorch model, or a function that calls compiled models
    or `tilery.jit` functions. Those two are called once.
    """
    torch = sys.modules.get("torch")
    if torch and isinstance(source, torch.nn.Module) and not hasattr(source, "_orig_mod"):
        source, options = torch.compile(source, backend="tilery", options=options), {}
    if not callable(source) or (torch and isinstance(source, torch.export.ExportedProgram)):
        return _report([Called(api.parse(source), options, arguments, 1)], profile=profile)
    if options:
        raise Error(
            f"a function that is compiled already has its own options, so it can't take {min(options)}"
        )
    return explain_calls(partial(source, *arguments), profile=profile)


def explain_calls(run: Callable[[], object], *, profile: bool) -> str:
    with recording_calls() as called:
        run()
    if not called:
        raise Error('no compiled code was called: use torch.compile(..., backend="tilery") or tilery.jit')
    return _report(list(called.values()), profile=profile)


def _report(programs: Sequence[Called], *, profile: bool) -> str:
    rows: list[Row] = []
    texts, is_one = [], len(programs) == 1
    for number, called in enumerate(programs, 1):
        explanation = Explanation(called.module, _settings(called.options))
        if profile:
            prefix = "" if is_one else f"{number}."
            rows += measured_rows(explanation, _entry(called.module), called.arguments, called.count, prefix)
        elif is_one:
            texts.append(as_text(explanation))
        else:
            texts.append(f"Program {number}, called {plural(called.count, 'time')}\n{as_text(explanation)}")
    return printable(profile_lines(rows)) if profile else "\n".join(texts)


def _settings(options: Mapping[str, Any]) -> Options:
    given = dict(options)
    schedule = given.pop("schedule", None)
    if unknown := given.keys() - {"auto", "strict", "threads", "unchecked"}:
        raise Error(f"explain has no option {min(unknown)!r}")
    if schedule is not None:
        given["schedule"] = schedule if isinstance(schedule, bool) else api.parse(schedule)
    return Options.for_host(**given)


def _entry(module: Module) -> str:
    public = [name for name, function in defined_functions(module).items() if function.is_public]
    if "main" not in public and len(public) != 1:
        raise Error("a profile needs a function named main, or just one public function")
    return "main" if "main" in public else public[0]
