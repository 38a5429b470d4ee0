"""Chains of ops on tensors, compared with the interpreter."""
