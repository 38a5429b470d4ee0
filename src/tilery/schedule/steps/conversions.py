"""Steps that lower ops as MLIR's conversions do. Those to the LLVM dialect are left to the code generator."""

from __future__ import annotations

from collections.abc import Container

from tilery.dialects import memref, transform
from tilery.ir import Operation, Trait
from tilery.lowering.control_flow import allows_blocks, lower_to_branches
from tilery.lowering.expansions.memref_ops import expand_reshape
from tilery.lowering.expansions.strided_metadata import EXPANDED_VIEWS
from tilery.rewrite import Patterns, Rewriter
from tilery.schedule.state import State
from tilery.schedule.wiring import applies_to_each, pattern_set

_WITH_A_CONVERSION = ("arith", "cf", "complex", "func", "index", "math", "memref", "ub", "vector")
_RESHAPES = Patterns()


@_RESHAPES.on(memref.Reshape)
def _expand_ranked_reshape(op: memref.Reshape, rewriter: Rewriter) -> None:
    if op.result.type.has_rank:
        expand_reshape(rewriter, op)


@pattern_set(transform.ApplyExpandOpsPatterns)
def expand_ops(descriptor: transform.PatternSet) -> Patterns:
    return _RESHAPES


@pattern_set(transform.ApplyExpandStridedMetadataPatterns)
def expand_strided_metadata(descriptor: transform.PatternSet) -> Patterns:
    return EXPANDED_VIEWS


@applies_to_each(transform.ApplyConversionPatterns)
def convert(step: transform.ApplyConversionPatterns, target: Operation, state: State) -> None:
    """`scf.structural_conversions` finds nothing to do, since no type changes before the code generator."""
    for converter in (op for block in step.type_converter.blocks for op in block):
        _check_type_converter(converter)
    descriptors = list(step.patterns.block)
    left = [dialect for dialect in map(_dialect_for_llvm, descriptors) if dialect is not None]
    to_branches = any(isinstance(each, transform.ApplySCFToControlFlowPatterns) for each in descriptors)
    lowered: dict[Operation, None] = {}  # outer ops first
    for op in reversed(target.walk(post_order=True)[:-1]):
        if _is_legal(step, op) or op.dialect in left:
            continue
        if to_branches and op.dialect == "scf" and _can_become_blocks(op, lowered):
            lowered[op] = None
        elif _is_legal(step, op) is False or not step.partial_conversion:
            raise op.refusal(f"'{op.name}' is not legal, and none of these conversions applies to it")
    for op in lowered:
        if op.parent is not None:
            lower_to_branches(state.rewriter.before(op), op)
    for dialect in left:
        name = "finalize-memref-to-llvm" if dialect == "memref" else f"convert-{dialect}-to-llvm"
        state.context.leave_to_code_generator(name)


def _is_legal(step: transform.ApplyConversionPatterns, op: Operation) -> bool | None:
    """None if the step doesn't say. What it says of the op counts before what it says of its dialect."""
    for name, illegal, legal in (
        (op.name, step.illegal_ops, step.legal_ops),
        (op.dialect, step.illegal_dialects, step.legal_dialects),
    ):
        if name in (illegal or ()) or name in (legal or ()):
            return name not in (illegal or ())
    return None


def _can_become_blocks(op: Operation, lowered: Container[Operation | None]) -> bool:
    return op.parent_op in lowered or (not op.has(Trait.TERMINATOR) and allows_blocks(op))


def _dialect_for_llvm(descriptor: Operation) -> str | None:
    if isinstance(descriptor, transform.ApplyToLLVMConversionPatterns):
        if descriptor.dialect_name not in _WITH_A_CONVERSION:
            raise descriptor.refusal(f"the dialect '{descriptor.dialect_name}' has no conversion to LLVM")
        return descriptor.dialect_name
    if isinstance(descriptor, transform.ApplyFuncToLLVMConversionPatterns):
        return "func"
    return "vector" if isinstance(descriptor, transform.ApplyVectorToLLVMConversionPatterns) else None


def _check_type_converter(converter: Operation) -> None:
    if not isinstance(converter, transform.MemrefToLLVMTypeConverter):
        raise converter.refusal(f"'{converter.name}' only makes casts for a call")
    fixed = {
        "index_bitwidth": (converter.index_bitwidth not in (0, 64), "Tilery's indices have 64 bits"),
        "use_bare_ptr_call_conv": (
            converter.use_bare_ptr_call_conv,
            "a memref is always passed with its sizes",
        ),
        "use_generic_functions": (converter.use_generic_functions, "buffers come from Tilery's allocator"),
        "data_layout": (converter.data_layout, "the layout is that of the target processor"),
    }
    for option, (is_changed, reason) in fixed.items():
        if is_changed:
            raise converter.refusal(f"'{option}' can't be changed: {reason}")
