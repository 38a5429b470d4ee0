"""Measures Tilery against a corpus of public MLIR files: `python -m conformance CORPUS`."""
