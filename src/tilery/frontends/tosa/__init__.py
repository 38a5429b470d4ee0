"""Lowers the TOSA dialect to linalg, through the tensor builder. `passes` has the ways in."""
