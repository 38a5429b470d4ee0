"""Spells out what a program leaves implicit: its high-level ops, and the checks that keep it safe."""
