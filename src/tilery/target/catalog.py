"""Finds the description of a processor, from its name or its features. Only this module knows names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tilery.target.processor import AVX2, AVX512, NEON, SSE, DotProduct, Target

# By the kind and the bytes of a vector: for each of LLVM's features that has it, its intrinsic.
_DOT_INTRINSICS = {
    (DotProduct.INT8, 16): {"dotprod": "llvm.aarch64.neon.sdot.v4i32.v16i8"},
    (DotProduct.UINT8, 16): {"dotprod": "llvm.aarch64.neon.udot.v4i32.v16i8"},
    (DotProduct.UINT8_BY_INT8, 16): {"i8mm": "llvm.aarch64.neon.usdot.v4i32.v16i8"},
    (DotProduct.UINT8_BY_INT8, 32): {"avxvnni": "llvm.x86.avx512.vpdpbusd.256"},
    (DotProduct.UINT8_BY_INT8, 64): {"avx512vnni": "llvm.x86.avx512.vpdpbusd.512"},
    (DotProduct.INT16, 16): {"sse2": "llvm.x86.sse2.pmadd.wd"},
    (DotProduct.INT16, 32): {"avx2": "llvm.x86.avx2.pmadd.wd"},
    (DotProduct.INT16, 64): {"avx512bw": "llvm.x86.avx512.pmaddw.d.512"},
    (DotProduct.BF16, 16): {"bf16": "llvm.aarch64.neon.bfdot.v4f32.v8bf16"},
    (DotProduct.BF16, 64): {"avx512bf16": "llvm.x86.avx512bf16.dpbf16ps.512"},
}


def dot_intrinsic(target: Target, kind: DotProduct) -> str | None:
    """LLVM's name for the instruction on whole vectors. None unless LLVM is told of a feature that has it."""
    told = target.features.split(",")
    intrinsics = _DOT_INTRINSICS.get((kind, target.vector_bytes), {})
    return next((name for feature, name in intrinsics.items() if f"+{feature}" in told), None)


def _with_its_dot_products(target: Target) -> Target:
    return replace(target, dot_products=tuple(kind for kind in DotProduct if dot_intrinsic(target, kind)))


def _extended(family: Target, *features: str) -> Target:
    flags = [family.features, *(f"+{feature}" for feature in features)]
    return _with_its_dot_products(replace(family, features=",".join(flags)))


# By LLVM's names. It can't be asked what a processor has, and may abort on a name that it doesn't know.
_NAMES = {
    SSE: "x86-64 x86-64-v2",
    AVX2: "x86-64-v3 haswell broadwell skylake znver1 znver2 znver3",
    _extended(AVX2, "avxvnni"): "alderlake",
    AVX512: "x86-64-v4 skylake-avx512",
    _extended(AVX512, "avx512vnni"): "cascadelake icelake-server",
    _extended(AVX512, "avx512vnni", "avx512bf16"): "sapphirerapids znver4 znver5",
    NEON: "cortex-a72",
    _extended(NEON, "dotprod"): "cortex-a76 neoverse-n1",
    _extended(NEON, "dotprod", "i8mm", "bf16"): "neoverse-n2 neoverse-v1 neoverse-v2",
}
PROCESSORS = {
    name: replace(family, cpu=name) for family, names in _NAMES.items() for name in names.split()
} | {"aarch64": NEON}

_AVX512_FEATURES = ("avx512f", "avx512bw", "avx512dq", "avx512vl")


def describe_processor(triple: str, cpu: str, features: Mapping[str, bool]) -> Target:
    """`features` are by LLVM's names. The caches are those of the family."""
    flags = [("+" if present else "-") + name for name, present in sorted(features.items())]
    if triple.startswith(("aarch64", "arm64")):
        family = NEON
    elif all(features.get(name) for name in _AVX512_FEATURES):
        family = AVX512
        flags.append(AVX512.features)
    else:
        family = replace(AVX2 if features.get("avx") else SSE, has_fma=features.get("fma", False))
    return _with_its_dot_products(replace(family, triple=triple, cpu=cpu, features=",".join(flags)))
