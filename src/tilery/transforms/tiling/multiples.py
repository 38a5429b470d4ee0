"""What is known to divide an index."""

from __future__ import annotations

import math

from tilery.affine import dim, symbol
from tilery.dialects import affine, scf
from tilery.ir import Index, constant_int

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
