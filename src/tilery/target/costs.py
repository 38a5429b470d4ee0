"""How fast a processor is, as far as the cost model asks.

Each field's comment gives its unit, and then its source, which is one of two:

- Zen 3: the published figure for that core.
- Fitted: an estimate that was kept because the schedules it leads to did well in the benchmark, on two cores
  of an AMD EPYC (Zen 3, AVX2). It was never measured by itself.

For AVX-512, `processor.py` has other figures for `Memory`, fitted on two cores of an Intel Xeon (Ice Lake).
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Core:
    """Throughputs and latencies."""

    vector_pipes: float = 2  # vector additions or FMAs a cycle; Zen 3
    load_ports: float = 2  # vector loads a cycle; Zen 3
    store_ports: float = 1  # vector stores a cycle; Zen 3
    issue_width: float = 4  # instructions a cycle that a loop sustains; fitted
    accumulate_latency: float = 5  # cycles from one update of a sum to the next; fitted (an FMA takes 4)
    loop_instructions: float = 3  # instructions that count a loop's iterations and branch; fitted
    loop_cycles: float = 0.5  # cycles that each step of an elementwise loop adds; fitted
    reduction_setup_cycles: float = 8  # cycles to enter and leave a register tile's reduction; fitted
    horizontal_sum_cycles: float = 3  # cycles to combine the lanes of one vector; fitted
    transposed_access: float = 4  # plain accesses for each vector of a square that is transposed; fitted
    lane_access: float = 2  # plain accesses for each lane that is moved by itself; fitted


@dataclass(frozen=True)
class OpCosts:
    """The unit is the time of one vector addition, and all are fitted."""

    widen: float = 0.25  # of an element just loaded, which several results may share
    convert: float = 1  # the same, where it is counted once for each vector that is loaded
    round_to_half: float = 6  # added to any op whose result is f16 or bf16
    float_min_max: float = 3  # with the handling of NaNs
    float_divide: float = 8
    square_root: float = 10
    reciprocal_square_root: float = 18
    math_function: float = 20  # exp, tanh and the like
    permutation: float = 8  # to check a vector of indices into a row, and make it ready to permute the row
    gathered_lane: float = 3  # for each lane of a vector that is looked up by itself
    integer_divide: float = 60
    power: float = 115


@dataclass(frozen=True)
class Memory:
    """The traffic between the caches and one core."""

    bytes_per_cycle: float = 24  # that a structured op reads and writes; fitted
    l2_bytes_per_cycle: float = 24  # that a tile reads from long rows in the second cache; fitted
    weight_bytes_per_cycle: float = 3  # of constants that come from main memory; measured on Ice Lake
    relayout_bits_per_cycle: float = 100  # of its source that a pack or unpack moves; fitted
    loads_per_stall_cycle: float = 8  # loads of a reduction that add a cycle of waiting; fitted
    vector_load_traffic: float = 1.3  # loads that a whole vector adds to that count; fitted
    packing_cycles: float = 4  # cycles for each vector that is transposed into a panel; fitted
    panel_share: float = 0.5  # of the L2 cache, that a block's panels may fill; fitted
    streamed_block_rows: int = 64  # of a long reduction, that a product's tiles take in turn; fitted
    # The next two are in the time that a product spends on one row of a block; fitted.
    packing_rows: float = 16  # to pack a block
    prepacked_rows: float = 6  # to fetch a block that was packed at compile time
    # This one is in the time that it spends on one column of a block; fitted.
    sweeping_columns: float = 4  # to read the other input's rows


@dataclass(frozen=True)
class Prefetcher:
    """A stream is a run of neighbouring addresses, which the prefetcher follows by itself."""

    streams: int = 16  # that are followed at once; fitted
    stream_cycles: float = 1.5  # cycles a step for each stream after the first; fitted
    partial_line_cycles: float = 4  # in place of that, if a step takes less than a cache line; fitted
    lost_stream_cycles: float = 4  # more cycles a step for each stream that isn't followed; fitted
    longest_stride_bytes: int = 1024  # rows that lie further apart are separate streams; fitted
    page_bytes: int = 4096  # a stream isn't followed past one; 1,024 to 4,096 did alike on an Ice Lake Xeon
    long_stream_bytes: int = 16384  # from this length, two streams are read faster than one; fitted
