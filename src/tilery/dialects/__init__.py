"""The dialects. Each package declares ops; its `canonical` module, loaded on first need, simplifies them."""

from tilery.ir.registry import register_dialect

_WITH_RULES = "affine arith bufferization builtin cf func index linalg math memref scf shape tensor vector"

for _name in _WITH_RULES.split():
    register_dialect(_name, f"{__name__}.{_name}", f"{__name__}.{_name}.canonical")
for _name in ("iree_linalg_ext", "ml_program", "pdl", "tilery", "tm_tensor", "tosa", "transform", "ub"):
    register_dialect(_name, f"{__name__}.{_name}")
