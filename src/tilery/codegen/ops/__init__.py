"""The code for each op. Importing a module registers its emitters."""

from tilery.codegen.ops import calls, control, elementwise, memory, parallel, transfers, vectors

__all__ = ["calls", "control", "elementwise", "memory", "parallel", "transfers", "vectors"]
