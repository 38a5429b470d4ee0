"""The cost model: how many cycles an op takes with a given register tile.

What describes the machine is in the target. The constants here describe the code that Tilery generates.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from tilery.autoschedule.sizes import ceil_div, round_up
from tilery.autoschedule.workload import AccessPattern, Workload

_LEAST_REUSE_TO_TRANSPOSE = 8  # reads of each element, from which copying it into a panel pays
_LEAST_REUSE_TO_CONVERT_A_CONSTANT = 256  # with less, its narrow panels are widened in registers
_USUAL_ROWS = 4  # of each input, in a tile whose lanes run along the reduction
_SUSTAINED_LOADS = 0.8  # of the load ports' rate, beside a product's arithmetic
_MOST_TEMPORARIES = 6  # registers; a longer body uses the same ones again
_LEAST_SPARE_REGISTERS = 4  # that a plain reduction leaves beside its accumulators

# So many instructions in a tile double its estimate, so that the smaller of two equally fast tiles wins.
_LONG_MATMUL_TILE, _LONG_TILE = 20000, 2000

# What a partial tile costs, in whole ones.
_MASKED_TILE = 1.5
_PARTIAL_TILE_OVERHEAD = 0.05  # so that a tile which divides its loop wins a tie
_LEAST_PARTIAL_REDUCTION = 0.7  # it has too few accumulators to hide their latency
_LEAST_PARTIAL_ELEMENTWISE = 0.3


def must_pack(workload: Workload, operand: AccessPattern, lanes: int) -> bool:
    """Whether the lanes would be scattered in the operand, and it is read often enough to be copied first."""
    is_scattered = lanes in operand.loops and operand.contiguous != lanes and not operand.is_window
    if not is_scattered or lanes in workload.reduced:
        return False
    if operand.is_constant and workload.reduced:
        return True
    return workload.is_matmul_like and workload.reuse(operand) >= _LEAST_REUSE_TO_TRANSPOSE


def is_converted_first(workload: Workload, operand: AccessPattern, lanes: int) -> bool:
    """Whether the operand is copied, and converted on the way, so that the tiles needn't do it."""
    if operand.conversion is None or operand.is_window or lanes in workload.reduced:
        return False
    is_packed_already = operand.is_constant and lanes in operand.loops
    least = _LEAST_REUSE_TO_CONVERT_A_CONSTANT if is_packed_already else _LEAST_REUSE_TO_TRANSPOSE
    return workload.is_matmul_like and workload.reuse(operand) >= least


def estimate_cycles(workload: Workload, lanes: int, sizes: tuple[int, ...]) -> float:
    """Infinite for a tile that doesn't fit the registers."""
    return _Estimate(workload, lanes, sizes).cycles()


class _Estimate:
    """A step is one run of the innermost loop's body, which computes the tile once."""

    def __init__(self, workload: Workload, lanes: int, sizes: tuple[int, ...]) -> None:
        self.workload, self.lanes, self.sizes = workload, lanes, sizes
        self.core = workload.target.core
        self.vectors_along = list(sizes)
        self.vectors_along[lanes] = ceil_div(sizes[lanes], workload.vector_width)
        self.tile_vectors = math.prod(self.vectors_along)
        self.arithmetic = self.tile_vectors * workload.step_cost + sum(
            self._vectors(operand) * operand.conversion.cost
            for operand in workload.inputs
            if operand.conversion and not is_converted_first(workload, operand, lanes)
        )

    def cycles(self) -> float:
        workload = self.workload
        if workload.reduced and not self._fits_the_registers():
            return math.inf
        loads = sum(map(self._accesses, workload.inputs))
        stores = sum(map(self._accesses, workload.outputs))
        if workload.reduced:
            step = self._reducing_step(loads) + sum(map(self._scattering, workload.inputs))
            finish = self._finish(stores)
        else:
            scattering = sum(map(self._scattering, (*workload.inputs, workload.outputs[0])))
            step = self._elementwise_step(loads, stores) + scattering
            finish = 0.0
        tile = self._trips(workload.reduced) * step + finish
        long_tile = _LONG_MATMUL_TILE if workload.is_matmul_like else _LONG_TILE
        code_size = 1 + (self.arithmetic + self.tile_vectors) / long_tile
        return (self._trips(workload.parallel) * tile + self._packing()) * code_size

    def _vectors(self, operand: AccessPattern) -> int:
        """How many registers the operand's part of the tile would fill."""
        return math.prod([self.vectors_along[loop] for loop in operand.loops])

    def _elements(self, loops: Iterable[int]) -> int:
        return math.prod([self.sizes[loop] for loop in loops])

    def _accesses(self, operand: AccessPattern) -> float:
        """The loads or stores of a step."""
        workload, lanes, vectors = self.workload, self.lanes, self._vectors(operand)
        width, length = workload.vector_width, self.sizes[lanes]
        if lanes not in operand.loops or length == 1:
            return vectors
        along = operand.contiguous
        if along == lanes or (operand in workload.inputs and must_pack(workload, operand, lanes)):
            is_ragged = length.bit_count() > 1 and length % width != 0  # then each row takes one more
            return vectors * (1 + 1 / self.vectors_along[lanes]) if is_ragged else vectors
        if along is not None and self.sizes[along] % width == 0 and length % width == 0:
            return vectors * self.core.transposed_access
        return vectors * self.core.lane_access * min(length, width)

    def _fits_the_registers(self) -> bool:
        """Rows are computed in turn, so registers hold what they share, and one value for the row at hand."""
        workload, lanes = self.workload, self.lanes
        if self.tile_vectors == 1:
            return True
        shared = [operand for operand in workload.inputs if self._vectors(operand) < self.tile_vectors]
        if lanes in workload.reduced and len(shared) > 1:
            innermost = max(shared, key=lambda operand: max(operand.loops - {lanes}, default=0))
            spare = self._vectors(innermost) + 1
        else:
            spare = sum(self._vectors(operand) if lanes in operand.loops else 1 for operand in shared)
            spare += min(int(workload.step_cost) - 1, _MOST_TEMPORARIES)
        spare = max(spare, 0 if workload.is_matmul_like else _LEAST_SPARE_REGISTERS)
        return self.tile_vectors * len(workload.outputs) + spare <= workload.target.vector_registers

    def _elementwise_step(self, loads: float, stores: float) -> float:
        core = self.core
        busiest_unit = max(
            self.arithmetic / core.vector_pipes,
            loads / core.load_ports,
            stores / core.store_ports,
            (self.arithmetic + loads + stores + core.loop_instructions) / core.issue_width,
        )
        return busiest_unit + core.loop_cycles

    def _reducing_step(self, loads: float) -> float:
        core, memory = self.core, self.workload.target.memory
        busiest_unit = max(
            self.arithmetic / core.vector_pipes,
            loads / core.load_ports / (_SUSTAINED_LOADS if self.workload.is_matmul_like else 1),
            (self.arithmetic + loads + core.loop_instructions) / core.issue_width,
            core.accumulate_latency,
        )
        vector_loads = sum(self._vectors(each) for each in self.workload.inputs if self.lanes in each.loops)
        traffic = loads + memory.vector_load_traffic * vector_loads
        cycles = busiest_unit + traffic / memory.loads_per_stall_cycle
        if self._rereads_long_rows():
            return max(cycles, loads * self.workload.target.vector_bytes / memory.l2_bytes_per_cycle)
        return cycles

    def _rereads_long_rows(self) -> bool:
        """Whether the first cache can't keep a few rows of an input from one tile to the next."""
        workload = self.workload
        if not workload.is_matmul_like or self.lanes not in workload.reduced:
            return False
        if min(map(workload.footprint, workload.inputs)) <= workload.target.l2_bytes / 2:
            return False  # then the larger input's traffic counts for more, and these tiles overlap it best
        item_bytes = max(each.item_bytes for each in workload.inputs)
        return _USUAL_ROWS * item_bytes * workload.volume(workload.reduced) > workload.target.l1_bytes

    def _finish(self, stores: float) -> float:
        """What a reduction's tile costs beside its steps: its accumulators are set, combined and stored."""
        core = self.core
        cycles = core.reduction_setup_cycles + stores / core.store_ports
        cycles += self.tile_vectors / core.vector_pipes
        if self.lanes in self.workload.reduced:
            cycles += core.horizontal_sum_cycles * self._elements(self.workload.parallel)
        return cycles

    def _scattering(self, operand: AccessPattern) -> float:
        """Cycles a step. Data that is used just once comes quickest as one run of whole cache lines."""
        workload, along = self.workload, operand.contiguous
        if workload.reuse(operand) > 1:
            return self._scattering_of_reused(operand) if workload.is_matmul_like else 0
        if along is None:
            return 0
        if self.sizes[along] >= workload.sizes[along]:  # whole rows follow each other in memory
            streams = self._elements(operand.order[:-2])
        else:
            streams = self._elements(operand.loops - {along})
        prefetcher = workload.target.prefetcher
        is_partial_line = self.sizes[along] * operand.item_bytes < workload.target.cache_line_bytes
        # The rest of a half-read line is soon read too, but a half-written one may be evicted first.
        is_wasteful = is_partial_line and (operand in workload.outputs or workload.reduced)
        each = prefetcher.partial_line_cycles if is_wasteful else prefetcher.stream_cycles
        return (streams - 1) * each + max(streams - prefetcher.streams, 0) * prefetcher.lost_stream_cycles

    def _scattering_of_reused(self, operand: AccessPattern) -> float:
        """Vectors that lie side by side are better than as many from rows or batches apart."""
        workload, lanes = self.workload, self.lanes
        apart = [loop for loop in workload.parallel if loop in operand.loops and loop != lanes]
        if lanes not in operand.loops or lanes in workload.reduced:
            apart = [loop for loop in apart if all(loop in other.loops for other in workload.inputs)]
        return self._elements(apart) - 1

    def _packing(self) -> float:
        workload = self.workload
        return sum(
            workload.volume(operand.loops) * workload.target.memory.packing_cycles / workload.vector_width
            for operand in workload.inputs
            if not operand.is_constant and must_pack(workload, operand, self.lanes)
        )

    def _trips(self, loops: list[int]) -> float:
        return math.prod([self._trips_of(loop) for loop in loops])

    def _trips_of(self, loop: int) -> float:
        """A partial tile of static size costs less than a whole one, but more than its share."""
        workload, step = self.workload, self.sizes[loop]
        whole, rest = divmod(workload.sizes[loop], step)
        if not rest:
            return whole
        if not workload.is_static[loop]:
            return whole + _MASKED_TILE
        if loop in workload.reduced:
            return whole + 1
        share = round_up(rest, workload.vector_width if loop == self.lanes else 1) / step
        least = _LEAST_PARTIAL_REDUCTION if workload.reduced else _LEAST_PARTIAL_ELEMENTWISE
        return whole + min(max(share + _PARTIAL_TILE_OVERHEAD, least), 1 + _PARTIAL_TILE_OVERHEAD)
