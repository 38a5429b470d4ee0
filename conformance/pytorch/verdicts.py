"""Runs one case in eager mode and compiled, and says how they compare."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from conformance.pytorch.cases import Case, arguments_of, operators

_TOLERANCES = {torch.float64: 1e-7, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


class Kind(enum.Enum):
    COMPILED = "compiled"
    FELL_BACK = "fell back"
    RANDOM = "fell back only to draw random numbers"
    NOT_TRACED = "left to eager mode by Dynamo"
    THEIRS = "differ with aot_eager too"
    MISPREDICTED = (
        "right, but with the strides that PyTorch's fake tensors predict, which eager mode's are not"
    )
    WRONG = "wrong"
    RAISED = "raised what eager mode doesn't"


class Verdict(NamedTuple):
    kind: Kind
    detail: str = ""


class _Run(NamedTuple):
    arguments: list[Any]
    results: list[Any] | Exception


def judge(case: Case) -> Verdict:
    operator, graphs = operators()[case.operator], []

    def call(args: Any, kwargs: Any) -> Any:
        return operator.op(*args, **kwargs)

    def compiled_by(name: str) -> _Run:
        def backend(graph: Any, inputs: Any) -> Any:
            graphs.append(graph)
            return torch._dynamo.lookup_backend(name)(graph, inputs)

        torch._dynamo.reset()
        return _run(torch.compile(call, backend=backend, dynamic=case.variation == "dynamic"), case)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        eager = _run(call, case)
        ours = compiled_by("tilery")
        problem = _problem(case, ours, eager, lambda: _run(call, case, widens=True))
        if problem.startswith("the layouts") and graphs and _follows_prediction(graphs[-1], ours, eager):
            return Verdict(Kind.MISPREDICTED, problem)
        if problem and not _problem(case, compiled_by("aot_eager"), eager, lambda: eager):
            return Verdict(Kind.RAISED if isinstance(ours.results, Exception) else Kind.WRONG, problem)
    if problem:
        return Verdict(Kind.THEIRS, problem)
    said = [str(each.message) for each in caught if str(each.message).startswith("tilery")]
    if said and not isinstance(eager.results, Exception):
        reasons = ", ".join(each.partition("PyTorch")[2].split("graph: ")[-1] for each in said)
        return Verdict(Kind.RANDOM if all(map(_is_random, reasons.split(", "))) else Kind.FELL_BACK, reasons)
    return Verdict(Kind.COMPILED if graphs else Kind.NOT_TRACED)


def _is_random(name: str) -> bool:
    op = getattr(torch.ops.aten, name.removeprefix("aten."), None) if name.startswith("aten.") else None
    return op is not None and any(
        torch.Tag.nondeterministic_seeded in getattr(op, o).tags for o in op.overloads()
    )


def _follows_prediction(graph: Any, ours: _Run, eager: _Run) -> bool:
    predicted = [node.meta["example_value"] for node in graph.graph.output_node().all_input_nodes]
    strides = {tuple(map(int, each.stride())) for each in predicted if torch.is_tensor(each)}
    pairs = zip(tree_leaves(ours.results), tree_leaves(eager.results))
    others = [
        got.stride() for got, wanted in pairs if torch.is_tensor(got) and got.stride() != wanted.stride()
    ]
    return bool(others) and strides.issuperset(others) and not _difference(ours, eager)


def _run(function: Callable[..., Any], case: Case, *, widens: bool = False) -> _Run:
    arguments = arguments_of(case)
    if widens:
        arguments = tree_map(_in_f64, arguments)
    torch.manual_seed(1)
    try:
        return _Run(tree_leaves(arguments), tree_leaves(function(*arguments)))
    except Exception as error:
        return _Run([], error)


def _in_f64(item: Any) -> Any:
    if isinstance(item, torch.dtype):
        return torch.float64 if item.is_floating_point else item
    return item.double() if torch.is_tensor(item) and item.is_floating_point() else item


def _problem(case: Case, ours: _Run, eager: _Run, exact: Callable[[], _Run]) -> str:
    if isinstance(ours.results, Exception) or isinstance(eager.results, Exception):
        if isinstance(ours.results, Exception) and isinstance(eager.results, Exception):
            is_alike = isinstance(ours.results, type(eager.results))
            return "" if is_alike else f"{ours.results!r:.300}, not {eager.results!r:.100}"
        return (
            f"{ours.results!r:.300}" if isinstance(ours.results, Exception) else f"no {eager.results!r:.200}"
        )
    if _layouts(ours) != _layouts(eager):
        return f"the layouts are {_layouts(ours)}, not {_layouts(eager)}"
    if "empty" in case.operator or case.operator.startswith("resize"):
        return ""  # the elements are unspecified
    if case.operator in ("kthvalue", "topk", "median", "nanmedian", "mode") and len(ours.results) == 2:
        ours, eager = _with_elements_for_positions(ours, case), _with_elements_for_positions(eager, case)
    problem = _difference(ours, eager)
    # Eager mode rounds after some steps that are exact here.
    return problem if problem and _difference(ours, exact(), casts=True) else ""


def _with_elements_for_positions(run: _Run, case: Case) -> _Run:
    """Which of several equal elements these operators point at is unspecified."""
    assert isinstance(run.results, list)
    (x, *others), named = arguments_of(case)
    place = 1 if case.operator in ("kthvalue", "topk") else 0
    axis = others[place] if len(others) > place else named.get("dim", -1)
    values, positions = run.results
    found = x.gather(axis, positions if positions.dim() == x.dim() else positions.unsqueeze(axis))
    results = [values, found.reshape(values.shape)]
    if case.operator == "topk" and others[3:] == [False]:  # and so is the order, if it wasn't asked for
        results = [each.sort(axis).values for each in results]
    return _Run(run.arguments, results)


def _layouts(run: _Run) -> list[Any]:
    """With the first argument or result whose memory each one shares."""
    assert isinstance(run.results, list)
    dense = [x for x in (*run.arguments, *run.results) if torch.is_tensor(x) and x.layout == torch.strided]
    memories = [x.untyped_storage().data_ptr() for x in dense]
    return [
        (x.dtype, [*x.shape], [s for s, n in zip(x.stride(), x.shape) if n > 1], memories.index(memory))
        if x.numel()
        else (x.dtype, [*x.shape])
        for x, memory in zip(dense, memories)
    ]


def _difference(ours: _Run, theirs: _Run, *, casts: bool = False) -> str:
    if isinstance(ours.results, Exception) or isinstance(theirs.results, Exception):
        return "an exception"
    for got, wanted in zip([*ours.results, *ours.arguments], [*theirs.results, *theirs.arguments]):
        if not torch.is_tensor(wanted):
            if isinstance(wanted, int | float) and got != wanted and wanted == wanted:
                return f"{got}, not {wanted}"
            continue
        got, wanted = tree_map_only(torch.Tensor, torch.Tensor.to_dense, (got, wanted))
        tolerance = _TOLERANCES.get(got.real.dtype, 0)
        try:
            expected = wanted.to(got.dtype) if casts else wanted
            torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
        except AssertionError as error:
            return " ".join(str(error).split())
    return ""
