"""Indices as weighted sums. `tilery.affine.Linear` is the normal form of one expression, on which these rest.

- `subscripts`: how a subscript of an operand moves with the loops.
- `indices`: whether index values that were computed separately are equal.
"""
