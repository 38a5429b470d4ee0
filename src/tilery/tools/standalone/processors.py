"""The processors that can be named in place of this one."""

from __future__ import annotations

from dataclasses import replace

from tilery import runtime
from tilery.ir import Error, suggestion
from tilery.target.processor import AVX2, AVX512, NEON, SSE, Target

# By LLVM's names. It can't be asked what a processor has, and may abort on a name that it doesn't know.
_FAMILIES = {
    SSE: "x86-64 x86-64-v2",
    AVX2: "x86-64-v3 haswell broadwell skylake alderlake znver1 znver2 znver3",
    AVX512: "x86-64-v4 skylake-avx512 cascadelake icelake-server sapphirerapids znver4 znver5",
    NEON: "cortex-a72 cortex-a76 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2",
}
PROCESSORS = {
    name: replace(family, cpu=name) for family, names in _FAMILIES.items() for name in names.split()
} | {"aarch64": NEON}


def target_named(name: str) -> Target:
    if name == "native":
        return runtime.host_target()
    if name not in PROCESSORS:
        hint = suggestion(name, PROCESSORS) or f"; the names are native, {', '.join(PROCESSORS)}"
        raise Error(f"there is no processor '{name}'{hint}")
    return PROCESSORS[name]
