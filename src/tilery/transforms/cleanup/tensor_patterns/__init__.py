"""Sets of patterns on tensor ops that a schedule asks for by name, since they don't always pay."""
