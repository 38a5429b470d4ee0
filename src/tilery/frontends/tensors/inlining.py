"""Decides which elementwise results get an op of their own, and which are computed where they are read.

The compiler would fuse the same ops later. Never making them saves much of its time on a graph.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from tilery.affine import const, dims
from tilery.frontends.tensors.dtypes import is_float
from tilery.frontends.tensors.nodes import (
    Array,
    Iota,
    Literal,
    Node,
    Opaque,
    Pointwise,
    Reduction,
    Scope,
    Subscripts,
    View,
)
from tilery.frontends.tensors.sizes import Shape

_LONGEST_BODY = 120  # nodes; a kernel repeats its body for each vector of a tile
_LONGEST_MASK = 6  # nodes of a formula of positions that are cheaper to repeat than its result is to load


def without_unit_loops(array: Array, subscripts: Subscripts) -> Subscripts:
    """The same for all reads of the same elements."""
    return tuple(const(0) if size == 1 else each for size, each in zip(array.shape, subscripts))


def loops_of(kernel: Node) -> Shape:
    return kernel.loops if isinstance(kernel, Reduction) else kernel.results[0].shape


def is_free(node: Node) -> bool:
    """Whether its readers compute it even if it is stored for another."""
    if isinstance(node, View):
        return not any(part.is_division for each in node.subscripts for part in each.walk())
    if isinstance(node, Pointwise):
        return node.operation == "widen" and node.results[0].rank > 0
    return isinstance(node, Literal | Iota)


class Inlining:
    """`emitted` are the nodes that need IR of their own."""

    def __init__(self, scope: Scope, results: Iterable[Array]) -> None:
        self.emitted: set[Node] = set()
        self._wanted_whole = set(results)
        self._reads: dict[Array, dict[tuple[Node, Subscripts], None]] = defaultdict(dict)
        self._body_length: Counter[Node] = Counter()
        self._visit(scope)

    def _visit(self, scope: Scope) -> None:
        self._wanted_whole.update(scope.measured)
        for node in reversed(scope.nodes):
            is_used = any(each in self._wanted_whole or each in self._reads for each in node.results)
            if isinstance(node, Opaque) and (is_used or node.has_effects):
                self.emitted.add(node)
                self._wanted_whole.update(node.operands)
                for region in node.regions:
                    self._wanted_whole.update(region.results)
                    self._visit(region.scope)
            elif isinstance(node, Reduction) and is_used:
                self.emitted.add(node)
                self._wanted_whole.update((*node.starts, *node.combine.captured))
                for term, subscripts in node.terms:
                    self._read(term, node, subscripts)
            elif isinstance(node, Pointwise | View | Iota | Literal) and is_used:
                self._place(node)

    def _read(self, array: Array, kernel: Node, subscripts: Subscripts) -> None:
        self._reads[array][kernel, without_unit_loops(array, subscripts)] = None

    def _place(self, node: Node) -> None:
        (result,) = node.results
        reads = list(self._reads.get(result, ()))
        is_whole = result in self._wanted_whole
        if not is_free(node) and (is_whole or not self._pays_to_inline(node, reads)):
            is_whole, reads = True, []
        if is_whole:
            self.emitted.add(node)
            reads.append((node, tuple(dims(result.rank))))
            if isinstance(node, Pointwise) and node.destination is not None:
                self._wanted_whole.add(node.destination)
        for kernel, subscripts in reads:
            self._body_length[kernel] += 1
            if isinstance(node, View):
                self._read(node.source, kernel, node.source_subscripts(subscripts))
            elif isinstance(node, Pointwise):
                self._wanted_whole.update(node.tables)
                for operand in node.operands:
                    self._read(operand, kernel, node.operand_subscripts(operand, subscripts))

    def _pays_to_inline(self, node: Node, reads: list[tuple[Node, Subscripts]]) -> bool:
        if node.results[0].rank == 0 or any(self._body_length[each] >= _LONGEST_BODY for each, _ in reads):
            return False
        if _is_short_mask(node) and not any(_is_product(kernel) for kernel, _ in reads):
            return True
        (kernel, subscripts), *others = reads
        return not others and kernel.scope is node.scope and _reads_each_once(kernel, subscripts)


def _reads_each_once(kernel: Node, subscripts: Subscripts) -> bool:
    long_loops = {loop for loop, size in enumerate(loops_of(kernel)) if size != 1}
    plain = {each.value for each in subscripts if each.is_dim}
    return all(each.is_dim or each.is_constant for each in subscripts) and long_loops <= plain


def _is_product(kernel: Node) -> bool:
    return isinstance(kernel, Reduction) and len(kernel.terms) > 1


def _is_short_mask(node: Node) -> bool:
    """Whether a few steps compute it from positions and scalars alone."""
    steps, waiting = 0, [node]
    while waiting and steps <= _LONGEST_MASK:
        each = waiting.pop()
        if isinstance(each, View):
            waiting.append(each.source.node)
        elif isinstance(each, Pointwise) and each.results[0].rank:
            if each.tables or each.operation in ("divide", "floor_divide", "fmod", "power"):
                return False
            if is_float(each.results[0].dtype) and each.operation != "where":
                return False
            steps += 1
            waiting += (operand.node for operand in each.operands)
        elif not isinstance(each, Iota) and any(result.rank for result in each.results):
            return False
    return steps <= _LONGEST_MASK
