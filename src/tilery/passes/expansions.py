"""The passes that spell out ops of arith, math and memref in simpler ones."""

from __future__ import annotations

from typing import Literal

from tilery.ir import F32, F64, Error, FloatType, Operation, Trait, Type
from tilery.ir.float_formats import FLOAT_FORMATS
from tilery.passes import Size, register_pass
from tilery.passes.attempts import once, try_each


@register_pass("arith-expand")
def expand_arith(root: Operation, *, include_bf16: bool = False) -> None:
    """Spells out rounding divisions, minimums and maximums, and on request the casts of bf16."""
    from tilery.lowering.expansions.arith_ops import BF16_CASTS, EXPANSIONS

    try_each(root.walk(), once(EXPANSIONS))
    if include_bf16:
        try_each(root.walk(), once(BF16_CASTS))


@register_pass("math-expand-ops")
def expand_math(root: Operation, *, ops: tuple[str, ...] = ()) -> None:
    """Spells out hyperbolic functions, roundings, small powers and others in more basic math ops."""
    from tilery.lowering.expansions.math_ops import FORMULAS, expand, expandable

    for name in ops:
        if name not in FORMULAS:
            raise Error(f"--math-expand-ops can't expand '{name}'; it expands {', '.join(FORMULAS)}")
    try_each(expandable(root, ops or FORMULAS), expand)


@register_pass("math-uplift-to-fma")
def uplift_to_fma(root: Operation) -> None:
    """Turns a product and a sum that both have the flag `contract` into a math.fma."""
    from tilery.lowering.expansions.math_ops import FUSED_PRODUCTS
    from tilery.rewrite import apply_patterns

    apply_patterns(root, [FUSED_PRODUCTS])


def _float_type(name: str) -> FloatType:
    if name not in FLOAT_FORMATS:
        raise Error(f"'{name}' is not a float type; those are {', '.join(FLOAT_FORMATS)}")
    return FloatType(name)


@register_pass("arith-emulate-unsupported-floats")
def emulate_unsupported_floats(
    root: Operation, *, source_types: tuple[str, ...] = (), target_type: str = "f32"
) -> None:
    """Does the arithmetic of narrow float types in a wider one."""
    from tilery.dialects import arith, vector
    from tilery.lowering.expansions.narrow_floats import compute_in

    wide, narrow = _float_type(target_type), set(map(_float_type, source_types))
    if any(type.bits >= wide.bits for type in narrow):
        raise Error(
            "--arith-emulate-unsupported-floats needs a target-type that is wider than the source-types"
        )
    kinds = (arith.FloatBinary, arith.NegF, arith.CmpF, arith.IntegerToFloat, arith.FloatToInteger)
    products = (
        vector.Contraction,
        vector.Reduction,
        vector.MultiDimReduction,
        vector.OuterProduct,
        vector.FMA,
    )
    ops = [
        op
        for op in root.walk()
        if (isinstance(op, kinds) and op.dialect == "arith")
        or (isinstance(op, products) and not isinstance(op.parent_op, vector.Mask))
    ]
    compute_in(wide, ops, narrow.__contains__)


@register_pass("math-extend-to-supported-types")
def extend_math(root: Operation, *, extra_types: tuple[str, ...] = (), target_type: str = "f32") -> None:
    """Computes the math ops of narrow float types, but math.fma, in a wider one."""
    from tilery.lowering.expansions.narrow_floats import compute_in

    wide = _float_type(target_type)
    supported = {F32, F64, *map(_float_type, extra_types)}

    def is_narrow(type: Type) -> bool:
        return isinstance(type, FloatType) and type not in supported and type.bits < wide.bits

    ops = [
        op
        for op in root.walk()
        if op.dialect == "math" and op.has(Trait.ELEMENTWISE) and op.name != "math.fma"
    ]
    compute_in(wide, ops, is_narrow)


@register_pass("arith-emulate-wide-int")
def emulate_wide_arithmetic(root: Operation, *, widest_int_supported: Size = 32) -> None:
    """Turns integers of twice the supported width into vectors of their two halves, in signatures too."""
    _emulate_wide_integers(root, widest_int_supported, in_memrefs=False)


@register_pass("memref-emulate-wide-int")
def emulate_wide_memrefs(root: Operation, *, widest_int_supported: Size = 32) -> None:
    """Turns integers of twice the supported width into vectors of their two halves, in memrefs too."""
    _emulate_wide_integers(root, widest_int_supported, in_memrefs=True)


def _emulate_wide_integers(root: Operation, bits: int, *, in_memrefs: bool) -> None:
    from tilery.lowering.expansions.wide_integers import emulate_wide_integers

    if bits.bit_count() != 1 or not 2 <= bits <= 2**20:
        raise Error(f"widest-int-supported must be a power of two from 2 to 2^20, not {bits}")
    emulate_wide_integers(root, bits, in_memrefs=in_memrefs)


@register_pass("expand-strided-metadata")
def expand_strided_metadata(root: Operation) -> None:
    """Turns subviews and reshapes of memrefs into arithmetic on strides and a memref.reinterpret_cast."""
    from tilery.lowering.expansions.strided_metadata import EXPANDED_VIEWS
    from tilery.rewrite import apply_patterns

    apply_patterns(root, [EXPANDED_VIEWS])


@register_pass("memref-expand")
def expand_memref(root: Operation) -> None:
    """Turns each memref.reshape to a known rank into a memref.reinterpret_cast."""
    from tilery.dialects import memref
    from tilery.lowering.expansions.memref_ops import expand_reshape

    try_each(root.walk(memref.Reshape), expand_reshape)


@register_pass("expand-realloc")
def expand_reallocs(root: Operation, *, emit_deallocs: bool = True) -> None:
    """Turns each memref.realloc into an allocation and a copy, for when the buffer grows."""
    from tilery.dialects import memref
    from tilery.lowering.expansions.memref_ops import expand_realloc

    try_each(
        root.walk(memref.Realloc), lambda rewriter, op: expand_realloc(rewriter, op, frees=emit_deallocs)
    )


@register_pass("flatten-memref")
def flatten_memrefs(root: Operation) -> None:
    """Makes each memref.load and memref.store index a view of one dimension."""
    from tilery.dialects import memref
    from tilery.lowering.expansions.memref_ops import flatten_access
    from tilery.rewrite import apply_patterns

    try_each([op for op in root.walk() if isinstance(op, memref.Load | memref.Store)], flatten_access)
    apply_patterns(root, [])


@register_pass("normalize-memrefs")
def normalize_memrefs(root: Operation) -> None:
    """Moves the affine layout of each buffer that a function keeps to itself into its subscripts."""
    from tilery.dialects import memref
    from tilery.lowering.expansions.memref_ops import normalize_layout

    try_each(root.walk(memref.Allocation), normalize_layout)


@register_pass("generate-runtime-verification")
def generate_runtime_verification(root: Operation, *, verbose_level: Literal["0", "1"] = "1") -> None:
    """Inserts a cf.assert for each size, slice and subscript that isn't known to be valid."""
    from tilery.dialects import tilery
    from tilery.lowering.expansions.assertions import guard_to_assertion
    from tilery.lowering.guards import insert_guards
    from tilery.lowering.safety.accesses import guard_accesses

    insert_guards(root)
    guard_accesses(root)
    says_why = verbose_level == "1"
    try_each(
        root.walk(tilery.Guard), lambda rewriter, op: guard_to_assertion(rewriter, op, says_why=says_why)
    )
