"""Ways into Tilery that do not start from MLIR text."""
