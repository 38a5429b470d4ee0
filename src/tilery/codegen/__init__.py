"""Loops, buffers and vectors to LLVM IR."""
