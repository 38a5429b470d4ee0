"""MLIR's conversions to the LLVM dialect. The code generator reads the dialects that they start from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from tilery.ir import UNIT, Error, Operation
from tilery.passes import Count, register_pass
from tilery.passes.context import Context

_SUMMARY = "Left to the code generator."


def _check_index_width(name: str, bits: int) -> None:
    if bits not in (0, 64):
        raise Error(f"--{name} can't take index-bitwidth={bits}: Tilery's indices have 64 bits")


def _refuse(name: str, option: str, reason: str) -> Error:
    return Error(f"--{name} can't take {option}: {reason}")


def _without_options(name: str) -> Callable[..., None]:
    def convert(root: Operation, context: Context) -> None:
        context.leave_to_code_generator(name)

    return convert


def _with_index_width(name: str) -> Callable[..., None]:
    def convert(root: Operation, context: Context, *, index_bitwidth: Count = 0) -> None:
        _check_index_width(name, index_bitwidth)
        context.leave_to_code_generator(name)

    return convert


def _register(make: Callable[[str], Callable[..., None]], *names: str) -> None:
    for name in names:
        convert = make(name)
        convert.__doc__ = _SUMMARY
        register_pass(name)(convert)


_register(_with_index_width, *(f"convert-{dialect}-to-llvm" for dialect in ("arith", "cf", "index", "ub")))
_register(
    _without_options,
    "convert-complex-to-libm",
    "convert-complex-to-llvm",
    "convert-complex-to-standard",
    "convert-math-to-libm",
    "convert-openmp-to-llvm",
    "llvm-legalize-for-export",
)


@register_pass("convert-to-llvm")
def convert_to_llvm(
    root: Operation,
    context: Context,
    *,
    filter_dialects: tuple[str, ...] = (),
    dynamic: bool = False,
    allow_pattern_rollback: bool = True,
) -> None:
    """Left to the code generator."""
    context.leave_to_code_generator("convert-to-llvm")


@register_pass("convert-math-to-llvm")
def convert_math_to_llvm(root: Operation, context: Context, *, approximate_log1p: bool = True) -> None:
    """Left to the code generator."""
    context.leave_to_code_generator("convert-math-to-llvm")


@register_pass("convert-math-to-funcs")
def convert_math_to_funcs(
    root: Operation, context: Context, *, convert_ctlz: bool = False, min_width_of_fpowi_exponent: Count = 1
) -> None:
    """Left to the code generator."""
    context.leave_to_code_generator("convert-math-to-funcs")


@register_pass("convert-func-to-llvm")
def convert_func_to_llvm(
    root: Operation,
    context: Context,
    *,
    index_bitwidth: Count = 0,
    use_bare_ptr_memref_call_conv: bool = False,
) -> None:
    """Left to the code generator."""
    name = "convert-func-to-llvm"
    _check_index_width(name, index_bitwidth)
    if use_bare_ptr_memref_call_conv:
        raise _refuse(name, "use-bare-ptr-memref-call-conv", "a memref is always passed with its sizes")
    context.leave_to_code_generator(name)


@register_pass("finalize-memref-to-llvm")
def finalize_memref_to_llvm(
    root: Operation,
    context: Context,
    *,
    index_bitwidth: Count = 0,
    use_aligned_alloc: bool = False,
    use_generic_functions: bool = False,
) -> None:
    """Left to the code generator."""
    name = "finalize-memref-to-llvm"
    _check_index_width(name, index_bitwidth)
    if use_generic_functions:
        raise _refuse(name, "use-generic-functions", "buffers always come from Tilery's allocator")
    context.leave_to_code_generator(name)


@register_pass("convert-vector-to-llvm")
def convert_vector_to_llvm(
    root: Operation,
    context: Context,
    *,
    reassociate_fp_reductions: bool = False,
    force_32bit_vector_indices: bool = True,
    use_vector_alignment: bool = False,
    enable_amx: bool = False,
    enable_arm_bf16: bool = False,
    enable_arm_i8mm: bool = False,
    enable_arm_neon: bool = False,
    enable_arm_sve: bool = False,
    enable_x86vector: bool = False,
    vector_contract_lowering: Literal["dot", "llvmintr", "outerproduct", "parallelarith"] = "dot",
    vector_transpose_lowering: Literal["eltwise", "llvmintr", "shuffle1d", "shuffle16x16"] = "eltwise",
) -> None:
    """Left to the code generator, as is the choice of instructions that its options make."""
    context.leave_to_code_generator("convert-vector-to-llvm")


@register_pass("convert-scf-to-openmp")
def convert_scf_to_openmp(root: Operation, context: Context) -> None:
    """Left to the code generator: a later --convert-scf-to-cf keeps each scf.parallel, to run on threads."""
    context.leave_to_code_generator("convert-scf-to-openmp")


@register_pass("convert-scf-to-cf")
def convert_scf_to_cf(root: Operation, context: Context) -> None:
    """Turns the loops and branches of scf into blocks and the branches of cf."""
    from tilery.dialects import scf
    from tilery.lowering.control_flow import lower_to_branches
    from tilery.passes.attempts import try_each

    ops = [op for op in reversed(root.walk(post_order=True)) if op.dialect == "scf"]
    if "convert-scf-to-openmp" in context.conversions:
        ops = [op for op in ops if not isinstance(op, scf.Parallel)]
    try_each(ops, lower_to_branches)


@register_pass("llvm-request-c-wrappers")
def llvm_request_c_wrappers(root: Operation) -> None:
    """Gives every function the attribute llvm.emit_c_interface."""
    from tilery.dialects import func

    for function in root.walk(func.Func):
        function.attrs["llvm.emit_c_interface"] = UNIT


@register_pass("reconcile-unrealized-casts")
def reconcile_unrealized_casts(root: Operation) -> None:
    """Removes the chains of unrealized_conversion_cast that come back to their first types, or are unused."""
    from tilery.transforms.cleanup.casts import reconcile_casts

    reconcile_casts(root)


@register_pass("test-lower-to-llvm")
def lower_to_llvm(root: Operation, context: Context, *, reassociate_fp_reductions: bool = False) -> None:
    """The pipeline of MLIR's integration tests: lowers to cf, and leaves the rest to the code generator."""
    from tilery.passes.runner import run_items

    passes = (
        "convert-vector-to-scf, convert-linalg-to-loops, lower-affine, convert-scf-to-cf, canonicalize, cse"
    )
    run_items(root, f"{passes}, expand-strided-metadata, lower-affine, convert-to-llvm", context)
