"""Questions about the IR, which change nothing. Each has one answer, in one of six subjects:

- `loop_roles`: which loops of a structured op are reduced, batched, or slide a window.
- `contractions`: whether an op multiplies and sums, and reads its inputs again and again.
- `reductions`: how a body updates its results, and whether they can be computed in parts.
- `linear_forms`: how subscripts move with the loops, and whether two indices are equal.
- `bounds`: how large an integer can be, and what divides it.
- `aliasing`: whether accesses may reach the same memory.

Smaller modules describe an op as a whole: `named_forms`, `graph_roles`, `statements` and `winograd`.
"""
