import pytest
from helpers.compiling import generated
from helpers.products import Product

from tilery.runtime import assembly
from tilery.target.catalog import PROCESSORS, describe_processor
from tilery.target.processor import DotProduct

INT8, UINT8, MIXED, INT16, BF16 = DotProduct
AVX512 = "avx avx2 fma avx512f avx512bw avx512dq avx512vl"


@pytest.mark.parametrize(("triple", "features", "expected"), [
    ("x86_64-linux", "sse2", (16, 16, False, (INT16,))),
    ("x86_64-linux", "avx avx2 fma", (32, 16, True, (INT16,))),
    ("x86_64-linux", "avx avx2 fma avxvnni", (32, 16, True, (MIXED, INT16))),
    ("x86_64-linux", AVX512, (64, 32, True, (INT16,))),
    ("x86_64-linux", f"{AVX512} avx512bf16 avx512vnni avxvnni", (64, 32, True, (MIXED, INT16, BF16))),
    ("arm64-apple-darwin", "", (16, 32, True, ())),
    ("aarch64-linux", "neon dotprod", (16, 32, True, (INT8, UINT8))),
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
    assert (mnemonic in text) == ((MIXED if extend == "sext" else UINT8) in target.dot_products)


@pytest.mark.parametrize(
    ("name", "types", "mnemonic"),
    [
        ("x86-64", "i16", "pmaddwd"),
        ("znver3", "i8", "vpmaddwd"),
        ("alderlake", "i8", "vpdpbusd"),
        ("icelake-server", "u8 by i8", "vpdpbusd"),
        ("znver4", "bf16", "vdpbf16ps"),
        ("neoverse-n1", "i8", "sdot"),
        ("neoverse-n1", "u8", "udot"),
        ("neoverse-v1", "i8 by u8", "usdot"),
        ("neoverse-v1", "bf16", "bfdot"),
    ],
)
def test_a_product_compiles_to_the_instruction(name, types, mnemonic):
    code = generated(Product(16, 32, 32, types).text(), PROCESSORS[name], auto=True)
    assert mnemonic in assembly(code.native.llvm, PROCESSORS[name])
