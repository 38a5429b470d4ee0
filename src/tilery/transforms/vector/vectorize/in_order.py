"""Vectorizes a structured op whose points must keep their order, or whose outputs no vector write can follow.

The lanes run along the loops whose points are independent. The other loops stay loops.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap
from tilery.analysis.linear_forms.subscripts import even_steps
from tilery.dialects import linalg, scf
from tilery.dialects.vector import Extent
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.vector.vectorize.accesses import Access, check_inputs
from tilery.transforms.vector.vectorize.body import Body
from tilery.transforms.vector.vectorize.space import UNIT, Request, Space


def vectorize_in_order(
    rewriter: Rewriter, op: linalg.StructuredOp, request: Request, lanes: Sequence[Extent]
) -> list[Value]:
    """The values that replace the op's results."""
    stepped = [d for d in range(op.num_loops) if not all(_runs_along(map, d) for map in op.init_maps)]
    lanes = [UNIT if d in stepped else extent for d, extent in enumerate(lanes)]
    check_inputs(op, lanes)

    sizes = op.loop_sizes(rewriter)
    step = request.space(rewriter, lanes, [1 if d in stepped else n for d, n in enumerate(sizes)], "loop")
    whole = [d for d in step.dims if not step.partial[d]]
    first = Space(rewriter, lanes, sizes, [d for d in whole if d not in stepped])
    # An output that every step comes back to is carried in a vector. Each step writes to the others.
    held = {
        i: Access.following(first, init, map)
        for i, (init, map) in enumerate(zip(op.inits, op.init_maps))
        if not any(d in stepped for d in map.used_dims())
    }
    carried = [i for i in range(len(op.inits)) if i in held or op.on_tensors]

    def visit(here: Rewriter, indices: Sequence[Index], values: Sequence[Value]) -> list[Value]:
        at, state = dict(zip(stepped, indices)), dict(zip(carried, values))
        space = Space(here, lanes, step.sizes, whole, [at.get(d, 0) for d in step.dims])
        body = Body(space)
        for i, (argument, map) in enumerate(zip(op.init_args, op.init_maps)):
            if i in held:
                body.bind(argument, state[i])
            elif argument.users:
                body.read(argument, state.get(i, op.inits[i]), map)
        body.run_all(op)
        updated = []
        for i, (value, map) in enumerate(zip(op.yielded, op.init_maps)):
            if i in held:
                updated.append(body.lanes(value))
            else:
                output = Access.following(space, state.get(i, op.inits[i]), map)
                updated += output.write(output.own_lanes(body.lanes(value))).results
        return updated

    starts = [held[i].read() if i in held else op.inits[i] for i in carried]
    results: list[Value] = []
    for i, end in zip(carried, scf.loop_nest(rewriter, [sizes[d] for d in stepped], starts, visit)):
        results += held[i].write(held[i].own_lanes(end)).results if i in held else [end]
    return results


def _runs_along(map: AffineMap, loop: int) -> bool:
    """Whether the loop moves just one index, by 1 at a time, and is alone in that."""
    exprs = [expr for expr in map.results if loop in expr.used_dims()]
    return len(exprs) == 1 and even_steps(exprs[0]) == {loop: 1}
