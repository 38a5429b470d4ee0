"""Replaces calls by the bodies of their callees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from tilery.dialects import affine, builtin, cf, func
from tilery.dialects.affine.validity import Scope
from tilery.ir import Block, Op, Operation, Trait, types_of
from tilery.ir.symbols import symbol_references
from tilery.rewrite import Rewriter

# A module may grow by this many ops, and by this many times its size.
_FREE_GROWTH, _GROWTH_FACTOR = 10_000, 4

_CallGraph = dict[func.Func, list[func.Func]]


def inline_calls(root: Operation, rewriter: Rewriter | None = None, *, erase_unused: bool = False) -> None:
    """Inlines every call that it can, until the module has grown too much.

    Calls stay if they are marked `no_inline`, or go to an external or a recursive function. With
    `erase_unused`, private functions that nothing refers to any more are erased.
    """
    for module in root.walk(builtin.Module):
        _inline_in(module, rewriter or Rewriter(), erase_unused)


def _referred_names(ops: Iterable[Operation]) -> list[str]:
    return [reference.path[-1] for op in ops for reference in symbol_references(op)]


def _inline_in(module: builtin.Module, rewriter: Rewriter, erase_unused: bool) -> None:
    functions = [op for op in module.body.block if isinstance(op, func.Func)]
    graph = {function: [call.function for call in _calls(function)] for function in functions}
    components = _components(graph)
    recursive = {f for group in components for f in group if len(group) > 1 or f in graph[f]}
    ops = module.walk()
    references = Counter(_referred_names(ops))
    budget = _FREE_GROWTH + _GROWTH_FACTOR * len(ops)
    # Callers go first, so that a body is copied as it was written, once for each place where it ends up.
    for function in (function for group in components for function in group):
        if erase_unused and function.sym_visibility == "private" and not references[function.sym_name]:
            references.subtract(_referred_names(function.walk()))
            rewriter.erase(function)
            continue
        calls = _calls(function)
        while calls and budget > 0:
            call = calls.pop()
            if call.function not in recursive and _can_inline(call):
                references[call.callee] -= 1
                copied = [nested for op in _inline(call, rewriter) for nested in op.walk()]
                references.update(_referred_names(copied))
                calls += (
                    op for op in copied if isinstance(op, func.Call) and op.enclosing(func.Func) is function
                )
                budget -= len(copied) + 1


def _calls(function: func.Func) -> list[func.Call]:
    return [call for call in function.walk(func.Call) if call.enclosing(func.Func) is function]


def _components(graph: _CallGraph) -> list[list[func.Func]]:
    """The groups of functions that can reach each other, with callers before callees (Kosaraju's method)."""
    callers: _CallGraph = {function: [] for function in graph}
    for caller, callees in graph.items():
        for callee in callees:
            callers.setdefault(callee, []).append(caller)
    seen: set[func.Func] = set()
    finished = [function for start in graph for function in _post_order(graph, start, seen)]
    seen.clear()
    return [group for start in reversed(finished) if (group := _post_order(callers, start, seen))]


def _post_order(graph: _CallGraph, start: func.Func, seen: set[func.Func]) -> list[func.Func]:
    if start in seen:
        return []
    order = []
    stack = [(start, iter(graph[start]))]
    seen.add(start)
    while stack:
        following = next(
            (function for function in stack[-1][1] if function in graph and function not in seen), None
        )
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(graph[following])))
    return order


def _is_straight(function: func.Func) -> bool:
    return len(function.body.blocks) == 1 and isinstance(function.body.block.terminator, func.Return)


def _can_inline(call: func.Call) -> bool:
    callee, holder = call.function, call.parent_op
    assert isinstance(holder, Op)
    if call.no_inline or callee.no_inline or callee.is_external:
        return False
    if not _is_straight(callee) and not (holder.schema.regions and holder.schema.regions[0].blocks is None):
        return False
    if isinstance(holder, func.Func) and call.block is holder.body.block:
        return True
    # Stack memory would pile up in a loop, and affine ops take their symbols from the top of a function.
    inner = callee.walk()
    if any(op.name == "memref.alloca" for op in inner):
        return False
    has_symbols = any(isinstance(op, affine.Apply) and op.map.num_symbols for op in inner)
    if has_symbols and any(map(Scope.of(call).is_only_dim, call.arguments)):
        return False
    is_affine = any(op.dialect == "affine" and not isinstance(op, affine.MapOp) for op in inner)
    return holder.has(Trait.AFFINE_SCOPE) or not is_affine


def _inline(call: func.Call, rewriter: Rewriter) -> list[Operation]:
    """Returns the ops that took the place of the call."""
    body, home = call.function.body.clone(), call.block
    copied = [op for block in body.blocks for op in block if not isinstance(op, func.Return)]
    if _is_straight(call.function):
        rewriter.replace(call, rewriter.before(call).inline_body(body.block, call.arguments))
        return copied
    assert home.parent is not None
    rest, region = Block(types_of(call.results)), home.parent
    position = region.blocks.index(home) + 1
    for block in (*body.blocks[1:], rest):
        block.parent = region
    region.blocks[position:position] = [*body.blocks[1:], rest]
    while call.next is not None:
        rewriter.at_end(rest).insert(call.next)
    for argument, value in zip(body.block.args, call.arguments):
        rewriter.replace_uses(argument, value)
    for block in body.blocks:
        for op in block:
            place = rewriter.at_end(home) if block is body.block else rewriter.after(op)
            place.insert(op)
            if isinstance(op, func.Return):
                rewriter.replace(op, cf.Branch(rest, op.values))
    rewriter.replace(call, rest.args)
    return copied
