"""Transformations: plain functions that check first, and then either change the IR or raise Refusal."""
