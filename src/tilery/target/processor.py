"""The one description of a processor that scheduling and code generation read."""

from dataclasses import dataclass

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str  # LLVM's spelling: "+avx2,+fma"
    vector_bytes: int
    vector_registers: int
    has_fma: bool
    l1_bytes: int  # data cache, for one core
    l2_bytes: int
    l3_bytes: int  # shared between cores
    cache_line: int


_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"

SSE = Target(_X86, "x86-64", "", 16, 16, False, 32 * KIB, 512 * KIB, 16 * MIB, 64)
AVX2 = Target(_X86, "x86-64-v3", "", 32, 16, True, 32 * KIB, 512 * KIB, 16 * MIB, 64)
AVX512 = Target(_X86, "x86-64-v4", "-prefer-256-bit", 64, 32, True, 32 * KIB, MIB, 32 * MIB, 64)
NEON = Target(_ARM, "generic", "+neon", 16, 32, True, 64 * KIB, MIB, 16 * MIB, 64)
