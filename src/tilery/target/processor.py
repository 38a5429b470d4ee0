"""The one description of a processor that scheduling and code generation read."""

from dataclasses import dataclass, field
from enum import Enum

from tilery.target.costs import Core, Memory, OpCosts, Prefetcher

KIB = 1024
MIB = 1024 * KIB


class DotProduct(Enum):
    """Instructions that add several narrow products into each 32-bit lane. The values say of what."""

    INT8 = "i8"  # NEON's sdot
    UINT8 = "u8"  # NEON's udot
    UINT8_BY_INT8 = "u8 by i8"  # x86's vpdpbusd (VNNI), NEON's usdot
    INT16 = "i16"  # x86's pmaddwd and an addition
    BF16 = "bf16"  # AVX-512's vdpbf16ps, NEON's bfdot

    @property
    def terms(self) -> int:
        """How many products go into a lane."""
        return 2 if self in (DotProduct.INT16, DotProduct.BF16) else 4


@dataclass(frozen=True, kw_only=True)
class Target:
    # What LLVM is told.
    triple: str
    cpu: str
    features: str = ""  # in its spelling: "+avx2,+fma"

    # Facts of the instruction set. The host's come from the features that LLVM finds.
    vector_bytes: int
    vector_registers: int
    has_fma: bool = True
    dot_products: tuple[DotProduct, ...] = ()

    # The host's are read from the operating system. Those of a preset are typical of its family.
    l1_bytes: int  # the data cache of one core
    l2_bytes: int  # also of one core
    cache_line_bytes: int = 64
    l1_way_bytes: int = 4096  # addresses that lie so far apart compete for one set
    cores: int | None = None  # logical CPUs, of which a process may get fewer; a preset doesn't say

    # Cycles of work from which threads pay, a few times what a fork and a join take. Fitted: see costs.py.
    least_parallel_cycles: float = 8000

    core: Core = field(default_factory=Core)
    op_costs: OpCosts = field(default_factory=OpCosts)
    memory: Memory = field(default_factory=Memory)
    prefetcher: Prefetcher = field(default_factory=Prefetcher)

    @property
    def has_masked_loads(self) -> bool:
        """Whether leaving out some lanes of a load costs next to nothing, as it does from AVX on."""
        return self.vector_bytes >= 32


_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"

SSE = Target(
    triple=_X86,
    cpu="x86-64",
    features="+sse2",
    vector_bytes=16,
    vector_registers=16,
    has_fma=False,
    dot_products=(DotProduct.INT16,),
    l1_bytes=32 * KIB,
    l2_bytes=512 * KIB,
)
AVX2 = Target(
    triple=_X86,
    cpu="x86-64-v3",
    features="+avx2",
    vector_bytes=32,
    vector_registers=16,
    dot_products=(DotProduct.INT16,),
    l1_bytes=32 * KIB,
    l2_bytes=512 * KIB,
)
AVX512 = Target(
    triple=_X86,
    cpu="x86-64-v4",
    features="+avx512bw,-prefer-256-bit",
    vector_bytes=64,
    vector_registers=32,
    dot_products=(DotProduct.INT16,),
    l1_bytes=32 * KIB,
    l2_bytes=MIB,
    memory=Memory(
        panel_share=0.25, streamed_block_rows=256, packing_rows=48, prepacked_rows=12, sweeping_columns=8
    ),
)
NEON = Target(
    triple=_ARM,
    cpu="generic",
    features="+neon",
    vector_bytes=16,
    vector_registers=32,
    l1_bytes=64 * KIB,
    l2_bytes=MIB,
)
