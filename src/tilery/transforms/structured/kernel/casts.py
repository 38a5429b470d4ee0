"""Plans for the casts that widening puts around an op which has its plan already."""

from __future__ import annotations

from tilery.affine import AffineMap
from tilery.dialects import linalg, scf, tensor
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_of_type
from tilery.transforms.structured.kernel.plan import PLAN, Plan
from tilery.transforms.sums.widening import ADDED_CAST, widen_accumulators


def widen_planned_ops(root: Operation) -> None:
    """The casts have no number by which a schedule could plan them, so they get their op's tiles."""
    rewriter = Rewriter()
    for op in root.walk(linalg.StructuredOp):
        if PLAN not in op.attrs:
            continue
        narrow_inits = list(op.inits)
        widen_accumulators(rewriter, op)
        for position, init in enumerate(op.inits):
            if not init.type.rank:
                continue
            casts: list[Operation] = []
            if op.on_tensors:  # an earlier split may have added these
                casts += (_as_copy(rewriter, cast) for cast in _added_casts(init, op.results[position]))
            elif init is not narrow_inits[position]:
                casts += (user for user in init.users if isinstance(user, linalg.Copy) and user is not op)
            for cast in casts:
                cast.attrs[PLAN] = _plan_for_output(Plan.of(op), op.init_maps[position]).attribute()


def _added_casts(init: Value, result: Value) -> list[Operation]:
    """They are outside the tiles of a group, and around the whole of which a split's remainder is a slice."""
    results = [result, *(user.result for user in result.users if isinstance(user, tensor.InsertSlice))]
    whole = init.op.source if isinstance(init.op, tensor.ExtractSlice) else init
    if whole.op is None and isinstance(group := whole.owner, scf.Forall):
        position = whole.index - group.rank
        whole, results = group.inits[position], [group.results[position]]
    neighbours = [whole.op, *(user for each in results for user in each.users)]
    casts = [op for op in neighbours if op is not None and ADDED_CAST in op.attrs]
    return [cast for cast in casts if cast.result.type.rank == init.type.rank]


def _as_copy(rewriter: Rewriter, cast: Operation) -> Operation:
    (source,), here = cast.operands, rewriter.before(cast)
    copy = linalg.copy(here, source, empty_of_type(here, tensor.sizes(here, source), cast.result.type))
    rewriter.replace(cast, copy.results)
    return copy


def _plan_for_output(plan: Plan, output: AffineMap) -> Plan:
    loops = [index.value if index.is_dim else None for index in output.results]

    def along_output(sizes: tuple[int, ...], otherwise: int) -> tuple[int, ...]:
        return tuple(otherwise if loop is None else sizes[loop] for loop in loops) if sizes else ()

    return Plan(
        order=tuple(range(len(loops))),
        registers=along_output(plan.registers, 1),
        lanes=len(loops) - 1,
        threads=along_output(plan.threads, 0),
        tasks=plan.tasks,
        least_task=plan.least_task,
    )
