import pytest

from tilery.runtime import assembly
from tilery.target.processor import AVX2, AVX512, NEON


@pytest.mark.parametrize(("target", "mnemonic"), [(AVX2, "vfmadd"), (AVX512, "vfmadd"), (NEON, "fmla")])
def test_a_presets_vector_is_one_register(target, mnemonic):
    def count(lanes):
        vector = f"<{lanes} x float>"
        llvm = f"""define void @f(ptr %p) {{
          %x = load {vector}, ptr %p
          %y = call {vector} @llvm.fma.v{lanes}f32({vector} %x, {vector} %x, {vector} %x)
          store {vector} %y, ptr %p
          ret void
        }}"""
        return assembly(llvm, target).count(mnemonic)

    assert (count(target.vector_bytes // 4), count(target.vector_bytes // 2)) == (1, 2)
