"""Finds the description of a processor, from its name or its features. Only this module knows names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tilery.target.processor import AVX2, AVX512, NEON, SSE, DotProduct, Target

_INT8, _BOTH = (DotProduct.INT8,), (DotProduct.INT8, DotProduct.BF16)

# By LLVM's names. It can't be asked what a processor has, and may abort on a name that it doesn't know.
_NAMES = {
    SSE: "x86-64 x86-64-v2",
    AVX2: "x86-64-v3 haswell broadwell skylake znver1 znver2 znver3",
    replace(AVX2, dot_products=_INT8): "alderlake",
    AVX512: "x86-64-v4 skylake-avx512",
    replace(AVX512, dot_products=_INT8): "cascadelake icelake-server",
    replace(AVX512, dot_products=_BOTH): "sapphirerapids znver4 znver5",
    NEON: "cortex-a72",
    replace(NEON, dot_products=_INT8): "cortex-a76 neoverse-n1",
    replace(NEON, dot_products=_BOTH): "neoverse-n2 neoverse-v1 neoverse-v2",
}
PROCESSORS = {
    name: replace(family, cpu=name) for family, names in _NAMES.items() for name in names.split()
} | {"aarch64": NEON}

_AVX512_FEATURES = ("avx512f", "avx512bw", "avx512dq", "avx512vl")
_DOT_PRODUCT_FEATURES = {
    DotProduct.INT8: ("avxvnni", "avx512vnni", "dotprod"),
    DotProduct.BF16: ("avx512bf16", "bf16"),
}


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
    dot_products = tuple(
        kind for kind, names in _DOT_PRODUCT_FEATURES.items() if any(map(features.get, names))
    )
    return replace(family, triple=triple, cpu=cpu, features=",".join(flags), dot_products=dot_products)
