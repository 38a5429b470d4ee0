"""How small and how large an integer can be, and what divides it.

- `tilery.dialects.bounds` answers at once, with a number or a proof, for indices that are linear in their
  unknowns. Ask it first. It is with the dialects because their folds need it.
- `loop_sizes` puts that question for a loop of a structured op.
- `multiples` tells what divides an index, and what remainder it leaves.
- `integers`, `polynomials` and `prover` are for a program's own accesses, whose integers may have any width,
  wrap around, and be multiplied. Their answer is a condition for run time, so each unknown comes with a
  function that would compute it. They read sizes and divisions by the rules of `tilery.dialects.bounds`.
"""
