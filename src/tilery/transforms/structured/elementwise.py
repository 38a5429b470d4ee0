"""Fuses an elementwise op into the body of the structured op that reads its result."""

from __future__ import annotations

from tilery import ir
from tilery.affine import AffineMap
from tilery.analysis.loop_roles import writes_each_element_once
from tilery.dialects import linalg
from tilery.dialects.linalg.accesses import Access, accesses, necessary_inputs, sized_loops, with_accesses
from tilery.ir import Operation, Refusal
from tilery.rewrite import CANONICAL, Rewriter, apply_patterns
from tilery.transforms.cleanup.tensor_patterns.contents import parts_of_empty_tensors
from tilery.transforms.structured import operands
from tilery.transforms.structured.loop_order import fitted_to_loops, index_at, newly_plain
from tilery.transforms.structured.reshapes import RESHAPES_OUTWARDS


def fusable_producer(consumer: linalg.StructuredOp, position: int) -> linalg.StructuredOp:
    """The op that computes an operand. Raises a Refusal that says why, if it can't be fused."""
    producer = consumer.operands[position].defined_by(linalg.StructuredOp)
    if position >= len(consumer.inputs):
        raise consumer.refusal(
            f"operand #{position} is an init, and only the producer of an input can be fused"
        )
    if producer is None:
        raise consumer.refusal(f"operand #{position} is not the result of a structured op")
    if not writes_each_element_once(producer):
        raise producer.refusal("the producer is not elementwise: it doesn't write each element exactly once")
    if not ir.is_effect_free(producer):
        raise producer.refusal("the producer's body touches memory, so it can't run later or more often")
    return producer


def fuse_elementwise(
    rewriter: Rewriter, consumer: linalg.StructuredOp, position: int, *, keep_results: bool = False
) -> linalg.Generic:
    """Computes input `position` in the consumer's body. The consumer may be any structured op.

    A producer that has other users stays, unless `keep_results` makes the fused op serve them too, with
    results that follow the consumer's own.
    """
    producer = fusable_producer(consumer, position)
    inputs, inits = accesses(consumer)
    read = inputs[position]
    point = _producer_point(producer, read)
    fused = [a for a in inputs if a.value.op is producer and _producer_point(producer, a) is point]
    kept = _results_to_keep(producer, consumer, point, fused) if keep_results else []

    here, block = rewriter.before(consumer), consumer.body.block
    added, mapping = [], {}
    for value, indexing, argument in (a for side in accesses(producer) for a in side if a.argument.users):
        composed = indexing.compose(point)
        fitted = fitted_to_loops(here, consumer, value, newly_plain(indexing, composed))
        mapping[argument] = block.add_arg(argument.type)
        added.append(Access(fitted, composed, mapping[argument]))
    elements = linalg.body_at(rewriter.at_start(block), producer, mapping, index_at(point.results))
    for access in fused:
        rewriter.replace_uses(access.argument, elements[access.value.index])
    for i in kept:
        argument = block.add_arg(elements[i].type)
        inits.append(Access(producer.inits[i], producer.init_maps[i].compose(point), argument))
        block.terminator.set_operands([*block.terminator.operands, elements[i]])
    inputs = [a for a in (*inputs[:position], *added, *inputs[position:]) if a not in fused]
    if len(sized_loops(inputs + inits)) < consumer.num_loops:
        inputs.append(read._replace(value=producer.inits[read.value.index]))  # only for its sizes

    count = len(consumer.results)
    new = with_accesses(rewriter, consumer, necessary_inputs(rewriter, inputs, inits), inits)
    rewriter.replace(consumer, new.results[:count])
    for i, result in zip(kept, new.results[count:]):
        rewriter.replace_uses(producer.results[i], result)
    rewriter.erase_if_dead(producer)
    return new


def _producer_point(producer: linalg.StructuredOp, read: Access) -> AffineMap:
    """The map from the consumer's loops to the iteration of the producer that gives the element."""
    inverse = producer.init_maps[read.value.index].inverse()
    assert inverse is not None
    return inverse.compose(read.map)


def _results_to_keep(
    producer: linalg.StructuredOp, consumer: linalg.StructuredOp, point: AffineMap, fused: list[Access]
) -> list[int]:
    positions = [access.argument.index for access in fused]
    others = [
        (result.index, user)
        for result in producer.results
        for user, position in result.uses
        if user is not consumer or position not in positions
    ]
    if others and not point.is_permutation:
        raise consumer.refusal(
            "the consumer doesn't visit each element once, so it can't serve the other users"
        )
    for _, user in others:
        sibling = consumer.block.ancestor_of(user)
        if sibling is None or not consumer.is_before(sibling):
            raise user.refusal("this user of the producer doesn't come after the consumer")
    return list(dict.fromkeys(i for i, _ in others))


def fuse_single_use_producers(root: Operation, rewriter: Rewriter) -> bool:
    """Fuses each linalg.generic that only one other reads into that one. Says whether any was fused."""
    changed = False
    for op in reversed(root.walk(linalg.Generic)):  # consumers first, so that each body is copied once
        position = 0
        while op.parent is not None and position < len(op.inputs):
            producer = op.inputs[position].defined_by(linalg.Generic)
            if producer is None or not _is_only_reader(op, producer):
                position += 1
                continue
            try:
                op, position, changed = fuse_elementwise(rewriter, op, position), 0, True
            except Refusal:
                position += 1
    return changed


def _is_only_reader(consumer: linalg.Generic, producer: linalg.Generic) -> bool:
    """Whether the producer would go, and its body be copied only once."""
    inputs, inits = accesses(consumer)
    if any(user is not consumer for result in producer.results for user in result.users):
        return False
    maps = {access.map for access in inputs if access.value.op is producer}
    return len(maps) == 1 and not any(access.value.op is producer for access in inits)


def fuse_elementwise_ops(root: Operation) -> None:
    """Fuses linalg.generic ops into their only readers, through reshapes too."""
    rewriter = Rewriter()
    tidying = [operands.UNIFORM_INPUTS, operands.UNNECESSARY_INPUTS, operands.OVERWRITTEN_INITS, CANONICAL]
    fuse_single_use_producers(root, rewriter)
    while True:
        apply_patterns(root, [*tidying, parts_of_empty_tensors(), RESHAPES_OUTWARDS], rewriter)
        if not fuse_single_use_producers(root, rewriter):
            return
