"""What is known to divide an index."""

from __future__ import annotations

import math

from tilery.affine import Linear, dim, symbol
from tilery.dialects import affine, scf
from tilery.ir import Index, Value, constant_int

_DEPTH = 8


def known_divisor(index: Index, depth: int = _DEPTH) -> int:
    """A number that always divides the index; 0 if the index is 0."""
    constant = constant_int(index)
    if constant is not None or isinstance(index, int):
        return abs(constant or 0)
    owner = index.owner
    if depth and index.op is None and isinstance(owner, scf.Loop) and index.index < owner.rank:
        lower, _, step = owner.ranges[index.index]
        return math.gcd(known_divisor(lower, depth - 1), known_divisor(step, depth - 1))
    if depth and isinstance(owner, affine.Apply | affine.Min | affine.Max):
        divisors = [known_divisor(operand, depth - 1) for operand in owner.operands]
        count = owner.map.num_dims
        loops = [dim(i) * divisor for i, divisor in enumerate(divisors[:count])]
        symbols = [symbol(i) * divisor for i, divisor in enumerate(divisors[count:])]
        return math.gcd(*(expr.replace(loops, symbols).known_divisor() for expr in owner.map.results))
    return 1


def known_remainder(index: Index, divisor: int) -> int | None:
    """The one remainder other than 0 that the index can leave; 0 if there is none, and None if unknown.

    The size of a tile has one, if the loop's size is static: all tiles but the last are full.
    """
    remainders = _remainders(index, divisor, _DEPTH)
    return None if remainders is None or len(remainders - {0}) > 1 else max(remainders)


def _remainders(index: Index, divisor: int, depth: int) -> set[int] | None:
    if (constant := constant_int(index)) is not None:
        return {constant % divisor}
    if known_divisor(index) % divisor == 0:
        return {0}
    op = index.op if isinstance(index, Value) else None
    if not depth or not isinstance(op, affine.Apply | affine.Min | affine.Max):
        return None
    found: set[int] = set()
    for expr in op.map.results:
        form = Linear.of(expr)
        sums = {form.constant % divisor}
        for atom, weight in form.terms.items():
            if weight % divisor == 0:
                continue
            operand = None if atom.depth else op.operands[op.map.used_inputs(atom)[0]]
            parts = None if operand is None else _remainders(operand, divisor, depth - 1)
            if parts is None:
                return None
            sums = {(total + weight * part) % divisor for total in sums for part in parts}
        found |= sums
    return found
