"""Decides where a reduction is split across threads, because its parallel loops can't keep them busy."""

from __future__ import annotations

from tilery.autoschedule.sizes import ceil_div
from tilery.autoschedule.tasks import keeps_threads_busy
from tilery.autoschedule.wide_rows import parts_of_the_rows, wide_matrix
from tilery.autoschedule.workload import Workload
from tilery.ir.remarks import Missed, remark

_PARTS_PER_THREAD = 8  # the tuner preferred this to fewer
_MATMUL_PARTS_PER_THREAD = 4  # each has a whole matrix of partial results
_FEWEST_TERMS_PER_MATMUL_PART = 1024  # where there is a choice, so that combining the parts costs little
_LEAST_WORK = 4  # times that from which threads pay, since the parts must also be combined
_FEWEST_TERMS_PER_THREAD = 64
LEAST_ROW_PER_TASK = 1024  # elements, a page of f32: threads should take whole pages of each row

_ENOUGH_BATCHES_PER_THREAD = 2
_LEAST_MATMUL_DEPTH = 16  # times the result's longest side
_ENOUGH_MATMUL_RESULTS_PER_THREAD = 64 * 128  # of one batch entry; a smaller task mostly reads its inputs

_ENOUGH_RESULTS = "its results are enough to share between the threads"
_TOO_SHORT = "the reduction is too short"


def can_split(workload: Workload, threads: int) -> bool:
    return threads > 1 and _obstacle(workload) is None


def split_factor(workload: Workload, threads: int) -> int:
    """1 to leave the op as it is."""
    if threads == 1 or not workload.reduced:
        return 1
    if not _obstacle(workload) and (matrix := wide_matrix(workload)):
        return parts_of_the_rows(workload, matrix, threads)
    if reason := _obstacle(workload) or _why_it_would_not_pay(workload, threads):
        remark(workload.op, Missed.SPLIT, reason)
        return 1
    choose = _matmul_parts_per_thread if workload.is_matmul_like else _parts_per_thread
    return threads * choose(workload, threads)


def _matmul_parts_per_thread(workload: Workload, threads: int) -> int:
    """If possible, a number that leaves no terms over, since one thread would have to add those."""
    depth = workload.sizes[workload.longest_reduced_loop]
    wanted = min(max(depth // (threads * _FEWEST_TERMS_PER_MATMUL_PART), 1), _MATMUL_PARTS_PER_THREAD)
    near = sorted(range(ceil_div(wanted, 2), 2 * wanted), key=lambda parts: abs(parts - wanted))
    return next((parts for parts in near if depth % (threads * parts) == 0), wanted)


def _parts_per_thread(workload: Workload, threads: int) -> int:
    """Fewer where the results give tasks too, or where the parts would be hardly longer than their number."""
    largest = workload.largest_input
    rows = workload.volume(workload.parallel) if largest and largest.contiguous in workload.reduced else 1
    longest = workload.volume(workload.reduced) // (_FEWEST_TERMS_PER_THREAD * threads)
    return max(min(_PARTS_PER_THREAD // rows, longest), 1)


def _obstacle(workload: Workload) -> str | None:
    if not workload.op.on_tensors:
        return "only an op on tensors is split"
    return workload.order_obstacle


def _why_it_would_not_pay(workload: Workload, threads: int) -> str | None:
    if workload.cycles < _LEAST_WORK * workload.target.least_parallel_cycles:
        return "too little work to pay for combining the parts"
    depth, results = workload.volume(workload.reduced), workload.volume(workload.parallel)
    if workload.is_matmul_like:
        # Without a split, each thread reads the whole of one input. That matters only for a small result.
        sides = workload.row_and_column_loops
        batches = results // workload.volume(sides)
        is_large = workload.volume(sides) > _ENOUGH_MATMUL_RESULTS_PER_THREAD * threads
        if batches >= _ENOUGH_BATCHES_PER_THREAD * threads or is_large:
            return _ENOUGH_RESULTS
        longest_side = max(workload.sizes[loop] for loop in sides)
        least_depth = max(_LEAST_MATMUL_DEPTH, threads) * longest_side
    else:
        largest = workload.largest_input
        cuts_rows = largest is not None and largest.contiguous in workload.parallel
        if keeps_threads_busy(results // LEAST_ROW_PER_TASK if cuts_rows else results, threads):
            return _ENOUGH_RESULTS
        least_depth = _FEWEST_TERMS_PER_THREAD * threads
    return _TOO_SHORT if depth < least_depth else None
