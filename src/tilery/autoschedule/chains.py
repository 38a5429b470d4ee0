"""Finds the chains: ops that read overlapping windows, and those that should share their tiles."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from tilery.analysis.linear_forms.subscripts import even_steps
from tilery.analysis.windows import windows_of
from tilery.autoschedule.workload import Workload, is_on_one_thread
from tilery.dialects import linalg, tensor
from tilery.ir import Operation, Value, program_order
from tilery.ir.remarks import Missed, remark
from tilery.target.processor import Target
from tilery.transforms.graph.links import Link, link_of
from tilery.transforms.graph.winograd import WINOGRAD
from tilery.transforms.structured.kernel import PLAN

_FEW_PLACES = 49  # fewer results of a window are a gradient of weights, whose inputs are both images
_MOST_MEMBERS = 16  # more would make one huge function for LLVM


class Chain(NamedTuple):
    root: linalg.StructuredOp
    producers: list[linalg.StructuredOp]
    tile: list[int]


def open_ops(module: Operation) -> list[linalg.StructuredOp]:
    """Those on tensors that have no plan, and may still use all the threads."""
    ops = (op for op in module.walk(linalg.StructuredOp) if op.on_tensors and PLAN not in op.attrs)
    return [op for op in ops if not is_on_one_thread(op) and not op.enclosing(linalg.StructuredOp)]


def find_chains(module: Operation, target: Target, threads: int) -> list[Chain]:
    chains, taken = [], set[Operation]()
    for root in reversed(open_ops(module)):
        last = link_of(root)
        if root in taken or last is None or isinstance(root, linalg.Fill) or not root.results[0].type.rank:
            continue
        links = _candidates(last, taken)
        if not any(_overlaps(link.op) for link in links):
            continue
        count, tile = _best_length(links, target, threads)
        members = [link.op for link in links[:count] if isinstance(link.op, linalg.StructuredOp)]
        taken.update(members)
        for link in links[count : count + 1]:
            remark(root, Missed.GROUP, "computing it in the same tiles is estimated to be slower", link.op)
        if not any(_overlaps(link.op) for link in links[:count]):
            continue
        sizes = dict(zip(last.written, tile))
        if not any(tile):
            remark(root, Missed.GROUP, "it and its producers would make just one tile")
        elif (
            any(isinstance(link.op, linalg.StructuredOp | tensor.Pad) for link in links[1:count])
            or WINOGRAD in root.attrs
        ):
            chains.append(Chain(root, members[1:], [sizes.get(loop, 0) for loop in range(root.num_loops)]))
    return chains


def _overlaps(op: Operation) -> bool:
    """Whether neighbouring tiles of the op need the same elements of a tensor, or padding."""
    if isinstance(op, tensor.Pad):
        return True
    if isinstance(op, linalg.StructuredOp):
        reads = [(value, map) for value, map in zip(op.inputs, op.input_maps) if value.op is not None]
        shifted = [value for value, map in reads if not map.is_projected_permutation(allow_zeros=True)]
        return windows_of(op) is not None or len(shifted) > len(set(shifted))
    if not isinstance(op, tensor.ExtractSlice) or op.source.op is None:
        return False
    return any(_meet(op, other) for other in op.source.users if isinstance(other, tensor.ExtractSlice))


def _meet(first: tensor.ExtractSlice, second: tensor.ExtractSlice) -> bool:
    """Whether they are different slices with static offsets, and may have elements in common."""
    if (
        first.static_offsets == second.static_offsets
        or min(*first.static_offsets, *second.static_offsets) < 0
    ):
        return False
    spans = zip(first.static_offsets, second.static_offsets, first.static_sizes, second.static_sizes)
    return all(min(m, n) < 0 or (a < b + n and b < a + m) for a, b, m, n in spans)


def _candidates(last: Link[Any], taken: Collection[Operation]) -> list[Link[Any]]:
    """The root, and each producer that only ops before it in the list use: the latest first."""
    links, waiting, members = {last.op: last}, dict[Operation, None](), 1
    link: Link[Any] | None = last
    while members < _MOST_MEMBERS:
        if link is not None:
            waiting.update(
                dict.fromkeys(value.op for value in _followed_sources(link) if value.op is not None)
            )
        if not waiting:
            break
        op = max(waiting, key=program_order)
        del waiting[op]
        users = (user for result in op.results for user in result.users if not isinstance(user, tensor.Dim))
        is_private = all(user in links for user in users) and op.parent is last.op.parent
        if isinstance(op, linalg.StructuredOp):
            is_wanted = (
                is_private and op not in taken and PLAN not in op.attrs and not isinstance(op, linalg.Fill)
            )
            is_wanted = is_wanted and all(
                _follows_all(links[user], op) for r in op.results for user in r.users if user in links
            )
        else:
            is_wanted = is_private or isinstance(op, tensor.Pad)
        link = link_of(op) if is_wanted else None
        if link is not None:
            links[op] = link
            members += isinstance(op, linalg.StructuredOp)
        if not is_private:  # then its source is needed whole in any case
            link = None
    return list(links.values())


def _followed_sources(link: Link[Any]) -> list[Value]:
    """Those of which a tile reads a box. Not a convolution's weights, which many tiles read."""
    if not isinstance(link.op, linalg.StructuredOp):
        return list(link.sources)
    windows = windows_of(link.op)
    positions = {slide.position for slide in windows.slides} if windows else set()
    if positions and math.prod(link.op.static_loop_sizes[loop] for loop in positions) in range(_FEW_PLACES):
        positions = set()
    return [
        value
        for value, map in zip(link.sources, link.op.indexing_maps)
        if linalg.is_array(value)
        and not (positions and positions.isdisjoint(map.used_dims()))
        and all(
            (steps := even_steps(expr)) is not None and min(steps.values(), default=1) > 0
            for expr in map.results
        )
    ]


def _follows_all(user: Link[Any], producer: Operation) -> bool:
    def count(values: Collection[Value]) -> int:
        return sum(value.op is producer for value in values)

    return count(_followed_sources(user)) == count(user.sources)


def _best_length(links: list[Link[Any]], target: Target, threads: int) -> tuple[int, list[int]]:
    """How many of the links to take, and their tile."""
    from tilery.autoschedule.chain_costs import ChainCosts

    root = links[0].op
    lanes = Workload(root, target, strict=False).vector_width
    is_of_images = any(link.op.results[0].type.rank > 3 for link in links)  # the root may have pooled them
    costs = ChainCosts(links[0], target, threads, lanes, is_of_images)
    estimates = {}
    for count, link in enumerate(links[1:], 1):
        if isinstance(link.op, linalg.StructuredOp) and _may_be_left_out(link.op):
            estimates[count] = costs.best()
        costs.add(link)
    estimates[len(links)] = costs.best()
    count = min(estimates, key=lambda count: estimates[count].overhead)
    return count, estimates[count].tile


def _may_be_left_out(op: linalg.StructuredOp) -> bool:
    """A convolution or a product always shares the tiles of the elementwise work after it."""
    users = [user for result in op.results for user in result.users if isinstance(user, linalg.StructuredOp)]
    is_plain = all(not user.reduction_dims and not _overlaps(user) for user in users)
    return not (op.reduction_dims and users and is_plain)
