"""Finds the nodes that a graph's outputs need. Tools that edit models leave them in any order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Any

from tilery.ir import Error


def subgraphs_of(node: Any) -> Iterator[Any]:
    return (each.g for each in node.attribute if each.type == each.GRAPH)


def _names_read(node: Any) -> list[str]:
    """Its subgraphs may read names from outside."""
    names = list(node.input)
    for graph in subgraphs_of(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in _names_read(inner)]
        names += [name for name in (*read, *(each.name for each in graph.output)) if name not in own]
    return names


def needed_nodes(nodes: Sequence[Any], outputs: Iterable[str]) -> list[tuple[int, Any]]:
    """With their numbers, from 1. Each comes after those that it reads, and otherwise as early as it was."""
    makers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if makers.setdefault(name, position) != position:
                raise Error(f"two nodes give a value to '{name}'")
    sources: dict[int, list[int]] = {}
    waiting = [makers[name] for name in outputs if name in makers]
    while waiting:
        if (position := waiting.pop()) not in sources:
            sources[position] = [makers[name] for name in _names_read(nodes[position]) if name in makers]
            waiting += sources[position]
    sorter = TopologicalSorter(sources)
    try:
        sorter.prepare()
    except CycleError as error:
        raise Error(f"the value '{nodes[error.args[1][0]].output[0]}' depends on itself") from None
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heappush(ready, position)
        sorter.done(position := heappop(ready))
        ordered.append((position + 1, nodes[position]))
    return ordered
