"""Indices as weighted sums. `tilery.affine.Linear` is the normal form of one expression, on which these rest.

- `subscripts`: how a subscript of an operand moves with the loops.
- `indices`: whether a few index values are equal, looking through divisions, extremes and sizes.
- `index_sums`: how far apart any two index values of a function are, looking through sums alone.
"""
