"""Cuts long blocks into functions, since LLVM's time grows faster than the length of a function."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile

from tilery.dialects import affine, func, memref, scf
from tilery.ir import Block, Operation, Trait, VectorType, is_memref
from tilery.rewrite import Rewriter
from tilery.transforms.loops.outline import can_become_a_call, copy_to_function

# Lengths are rough counts of LLVM's instructions.
_PART_LENGTH = 1000  # a call is cheap beside this
_LONGEST_BLOCK = 3 * _PART_LENGTH
_BRANCHING_LENGTH, _BUFFER_LENGTH, _OPERAND_LENGTH = 20, 12, 2
_LANES, _MOST_PIECES = 8, 64  # a vector op is one instruction for each piece, or a loop
_FEWEST_OPS_IN_A_LOOP = 100

_HOLDERS = (scf.If, scf.For, scf.While, scf.Forall)


def cut_long_blocks(root: Operation) -> None:
    """Each long block is left with calls of its parts, and the few ops that can't move."""
    for function in root.walk(func.Func):
        lengths: dict[Operation, int] = {}
        for op in function.walk(post_order=True):
            blocks = [block for region in op.regions for block in region.blocks]
            for block in blocks:
                if _is_worth_cutting(block, sum(lengths[nested] for nested in block)):
                    for part in list(_parts(block, lengths)):
                        call = _move_out(part)
                        lengths[call] = _own_length(call)
            lengths[op] = _own_length(op)
            if not isinstance(op, scf.Forall):  # whose body becomes a function anyway
                lengths[op] += sum(lengths[nested] for block in blocks for nested in block)


def _own_length(op: Operation) -> int:
    if isinstance(op, affine.MapOp):
        return sum(result.size for result in op.map.results)
    if isinstance(op, func.Call | memref.Copy):
        buffers = sum(is_memref(value.type) for value in (*op.operands, *op.results))
        return _BRANCHING_LENGTH + _BUFFER_LENGTH * buffers + _OPERAND_LENGTH * len(op.operands)
    if (op.dialect == "scf" and op.regions) or isinstance(op, memref.Alloc):
        return _BRANCHING_LENGTH
    types = [value.type for value in (*op.operands, *op.results) if isinstance(value.type, VectorType)]
    pieces = max((math.prod(type.shape) // _LANES for type in types), default=0)
    return _OPERAND_LENGTH * len(op.operands) + min(pieces, _MOST_PIECES)


def _is_worth_cutting(block: Block, length: int) -> bool:
    if length <= _LONGEST_BLOCK:
        return False
    *holders, _ = takewhile(lambda op: not op.traits & Trait.SYMBOL_TABLE, block.terminator.ancestors())
    if not all(isinstance(holder, _HOLDERS) for holder in holders):
        return False
    if all(isinstance(holder, scf.If) for holder in holders):
        return True
    ops = list(block)
    has_vectors = any(isinstance(result.type, VectorType) for op in ops for result in op.results)
    if has_vectors or len(ops) < _FEWEST_OPS_IN_A_LOOP:
        return False  # it is a kernel's own, and its tiles must stay in registers
    # In a function of its own, a nested parallel loop would ask for threads again.
    is_threaded = any(isinstance(holder, scf.Forall) for holder in holders)
    return not is_threaded or not any(op.walk(scf.Forall) or op.walk(scf.Parallel) for op in ops)


def _parts(block: Block, lengths: dict[Operation, int]) -> Iterator[list[Operation]]:
    part: list[Operation] = []
    length = 0
    for op in block.without_terminator():
        if op.traits & Trait.CONSTANT or (isinstance(op, memref.Alloca) and not op.operands):
            block.insert(op, part[0] if part else op)  # so that it stays behind
        elif not can_become_a_call(op):
            if length >= _PART_LENGTH // 2:
                yield part
            part, length = [], 0
        else:
            part.append(op)
            length += lengths[op]
            if length >= _PART_LENGTH:
                yield part
                part, length = [], 0


def _move_out(part: Sequence[Operation]) -> func.Call:
    rewriter = Rewriter()
    block, own = part[0].block, set(part)
    results = [
        result
        for op in part
        for result in op.results
        if any(block.ancestor_of(user) not in own for user in result.users)
    ]
    function, call = copy_to_function(rewriter, part, results, "part")
    function.sym_visibility, function.no_inline = "private", True
    rewriter.before(part[0]).insert(call)
    for old, new in zip(results, call.results):
        rewriter.replace_uses(old, new)
    for op in reversed(part):
        rewriter.erase(op)
    return call
