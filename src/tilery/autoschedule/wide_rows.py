"""Plans a few rows times a large matrix whose rows are too long for a tile, as `x @ w` is for a few tokens.

Panels would be read in short pieces that lie far apart. So each thread takes whole rows, a few at a time,
and its sums wait in the cache meanwhile.
"""

from __future__ import annotations

from tilery.autoschedule.registers import ranked_tiles
from tilery.autoschedule.sizes import ceil_div, round_up
from tilery.autoschedule.streams import keeps_the_core_busy
from tilery.autoschedule.workload import AccessPattern, Workload
from tilery.transforms.structured.kernel import Plan

_MOST_REUSE_PER_LANE = 2  # with more rows, the arithmetic outweighs the packing
_BLOCK_ROWS = 16  # that the tiles take in turn
_TERMS_PER_PARTIAL_ROW = 4  # so that the partial results are little traffic beside the matrix


def wide_matrix(workload: Workload) -> AccessPattern | None:
    matrix, target = workload.largest_input, workload.target
    if not workload.is_contraction or not workload.may_reorder or len(workload.reduced) != 1:
        return None
    if matrix is None or matrix.is_constant or matrix.is_window or len(matrix.order) < 2:
        return None
    depth, columns = matrix.order[-2:]
    if [depth] != workload.reduced or not matrix.contiguous == workload.outputs[0].contiguous == columns:
        return None
    if not all(workload.is_static) or workload.footprint(matrix) <= target.l2_bytes:
        return None
    rows, width = workload.reuse(matrix), workload.sizes[columns]
    is_wide = width == matrix.row_length and matrix.row_bytes > target.prefetcher.longest_stride_bytes
    sums_fit = rows * width * workload.outputs[0].item_bytes <= target.l2_bytes / 2
    return matrix if is_wide and sums_fit and rows <= _MOST_REUSE_PER_LANE * workload.vector_width else None


def parts_of_the_rows(workload: Workload, matrix: AccessPattern, threads: int) -> int:
    """Into how many parts the reduction is split, so that the threads needn't cut the rows."""
    wanted = ceil_div(threads, workload.volume(matrix.order[:-2]))
    shortest = max(_TERMS_PER_PARTIAL_ROW * workload.reuse(matrix), 2 * _BLOCK_ROWS)
    most = workload.volume(workload.reduced) // shortest
    return max((parts for parts in range(1, min(wanted, most) + 1) if wanted % parts == 0), default=1)


def plan_wide_rows(workload: Workload, matrix: AccessPattern, threads: int) -> Plan:
    *batches, depth, columns = matrix.order
    tile = next(
        each
        for each in ranked_tiles(workload)
        if each.lanes == columns and all(each.sizes[loop] == 1 for loop in (*batches, depth))
    )
    rows = [loop for loop in workload.parallel if loop not in matrix.loops]
    tasks = [1 if loop in batches else 0 for loop in range(len(workload.sizes))]
    if (cuts := ceil_div(threads, workload.volume(batches))) > 1:
        tasks[columns] = round_up(ceil_div(workload.sizes[columns], cuts), tile.sizes[columns])
    return Plan(
        order=(*batches, columns, *rows, depth),
        registers=tile.sizes,
        lanes=columns,
        threads=tuple(tasks) if threads > 1 else (),
        cache=tuple(
            _BLOCK_ROWS if loop == depth else int(threads == 1 and loop in batches)
            for loop in range(len(tasks))
        ),
        prefetched=(matrix.position,) if not tasks[columns] and keeps_the_core_busy(workload, matrix) else (),
    )
