"""Today's names of ops that were renamed."""

from __future__ import annotations

from tilery.affine import AffineMap, dim
from tilery.ir import AffineMapAttr, ArrayAttr

# The former standard ops that kept their names, by the dialect that took them.
_MOVED = {
    "arith": """addf addi bitcast cmpf cmpi constant divf fptosi fptoui index_cast mulf muli negf remf select
        sitofp subf subi trunci uitofp""",
    "cf": "assert br cond_br switch",
    "func": "call call_indirect func return",
    "math": "atan atan2 copysign cos exp exp2 log log10 log1p log2 powf rsqrt sin sqrt tanh",
    "memref": """alloc alloca assume_alignment atomic_rmw dealloc dim dma_start dma_wait generic_atomic_rmw
        atomic_yield load prefetch rank store subview transpose view""",
    "tensor": "splat",
}
_STANDARD = """
    absf=math.absf ceilf=math.ceil floorf=math.floor fmaf=math.fma and=arith.andi or=arith.ori xor=arith.xori
    zexti=arith.extui sexti=arith.extsi fpext=arith.extf fptrunc=arith.truncf shift_left=arith.shli
    shift_right_signed=arith.shrsi shift_right_unsigned=arith.shrui divi_signed=arith.divsi
    divi_unsigned=arith.divui remi_signed=arith.remsi remi_unsigned=arith.remui
    ceildivi_signed=arith.ceildivsi floordivi_signed=arith.floordivsi maxf=arith.maximumf minf=arith.minimumf
    maxsi=arith.maxsi minsi=arith.minsi maxui=arith.maxui minui=arith.minui
    extract_element=tensor.extract tensor_cast=tensor.cast tensor_from_elements=tensor.from_elements
    dynamic_tensor_from_elements=tensor.generate subtensor=tensor.extract_slice
    subtensor_insert=tensor.insert_slice tensor_load=bufferization.to_tensor
    tensor_to_memref=bufferization.to_buffer memref_cast=memref.cast memref_reshape=memref.reshape
    memref_reinterpret_cast=memref.reinterpret_cast global_memref=memref.global
    get_global_memref=memref.get_global tensor_store=bufferization.materialize_in_destination
"""
_QUALIFIED = """
    arith.maxf=arith.maximumf arith.minf=arith.minimumf math.abs=math.absf builtin.func=func.func
    memref.tensor_load=bufferization.to_tensor memref.buffer_cast=bufferization.to_buffer
    bufferization.to_memref=bufferization.to_buffer linalg.init_tensor=tensor.empty
    linalg.pad_tensor=tensor.pad
    linalg.tensor_expand_shape=tensor.expand_shape linalg.tensor_collapse_shape=tensor.collapse_shape
    linalg.expand_shape=memref.expand_shape linalg.collapse_shape=memref.collapse_shape
    tensor.pack=linalg.pack tensor.unpack=linalg.unpack linalg.matmul_transpose_a=linalg.matmul
    linalg.matmul_transpose_b=linalg.matmul linalg.batch_matmul_transpose_a=linalg.batch_matmul
    linalg.batch_matmul_transpose_b=linalg.batch_matmul loop.for=scf.for loop.if=scf.if loop.yield=scf.yield
    loop.parallel=scf.parallel scf.foreach_thread=scf.forall
    scf.foreach_thread.perform_concurrently=scf.forall.in_parallel vector.splat=vector.broadcast
    vector.extractelement=vector.extract vector.insertelement=vector.insert
    linalg.elemwise_unary=linalg.elementwise linalg.elemwise_binary=linalg.elementwise
    memref.tensor_store=bufferization.materialize_in_destination
"""
_STEPS = """
    structured.tile=structured.tile_using_for structured.tile_to_scf_for=structured.tile_using_for
    structured.tile_to_forall_op=structured.tile_using_forall
    structured.tile_to_foreach_thread_op=structured.tile_using_forall
    structured.tile_reduction_using_scf=structured.tile_reduction_using_for
    structured.masked_vectorize=structured.vectorize loop.get_parent_for=get_parent_op
    get_closest_isolated_parent=get_parent_op split_handles=split_handle
    test_print_remark_at_operand=debug.emit_remark_at
"""


def _pairs(table: str, prefix: str = "") -> dict[str, str]:
    pairs = (entry.partition("=") for entry in table.split())
    return {prefix + old: prefix + new for old, _, new in pairs}


_BARE = {name: f"{dialect}.{name}" for dialect, names in _MOVED.items() for name in names.split()}
_BARE |= _pairs(_STANDARD)
RENAMED = _BARE | {f"std.{old}": new for old, new in _BARE.items()}
RENAMED |= _pairs(_QUALIFIED) | _pairs(_STEPS, "transform.")

COMBINING_KINDS = _pairs("maxf=maxnumf minf=minnumf")
ATOMIC_KINDS = _pairs("maxf=maximumf minf=minimumf")


def _maps(*operands: str) -> ArrayAttr:
    loops = operands[-1] + "k"
    results = (tuple(dim(loops.index(letter)) for letter in operand) for operand in operands)
    return ArrayAttr(tuple(AffineMapAttr(AffineMap(len(loops), 0, each)) for each in results))


TRANSPOSED_MATMULS = {
    "linalg.matmul_transpose_a": _maps("km", "kn", "mn"),
    "linalg.matmul_transpose_b": _maps("mk", "nk", "mn"),
    "linalg.batch_matmul_transpose_a": _maps("bkm", "bkn", "bmn"),
    "linalg.batch_matmul_transpose_b": _maps("bmk", "bnk", "bmn"),
}
