import pytest

from tilery.runtime import assembly
from tilery.target.catalog import PROCESSORS, describe_processor
from tilery.target.processor import DotProduct

INT8, BF16 = DotProduct.INT8, DotProduct.BF16
AVX512 = "avx avx2 fma avx512f avx512bw avx512dq avx512vl"


@pytest.mark.parametrize(("triple", "features", "expected"), [
    ("x86_64-linux", "sse2", (16, 16, False, ())),
    ("x86_64-linux", "avx avx2 fma", (32, 16, True, ())),
    ("x86_64-linux", "avx avx2 fma avxvnni", (32, 16, True, (INT8,))),
    ("x86_64-linux", AVX512, (64, 32, True, ())),
    ("x86_64-linux", f"{AVX512} avx512bf16 avx512vnni avxvnni", (64, 32, True, (INT8, BF16))),
    ("arm64-apple-darwin", "", (16, 32, True, ())),
    ("aarch64-linux", "neon dotprod", (16, 32, True, (INT8,))),
])  # fmt: skip
def test_features_decide_the_vector_unit(triple, features, expected):
    absent = {"avx512vnni": False, "bf16": False}
    target = describe_processor(triple, "generic", absent | dict.fromkeys(features.split(), True))
    assert (target.vector_bytes, target.vector_registers, target.has_fma, target.dot_products) == expected


SUM_OF_BYTE_PRODUCTS = """define i32 @f(ptr %p, ptr %q) {{
  %a = load <16 x i8>, ptr %p
  %b = load <16 x i8>, ptr %q
  %x = zext <16 x i8> %a to <16 x i32>
  %y = {extend} <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}}"""


@pytest.mark.parametrize("name", PROCESSORS)
def test_llvm_agrees_on_which_processors_have_dot_products_of_bytes(name):
    target = PROCESSORS[name]
    extend, mnemonic = ("sext", "vpdpbusd") if target.triple.startswith("x86") else ("zext", "udot")
    text = assembly(SUM_OF_BYTE_PRODUCTS.format(extend=extend), target)
    assert (mnemonic in text) == (INT8 in target.dot_products)
