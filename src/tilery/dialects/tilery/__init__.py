"""Tilery's own ops, which exist only between the passes of its pipeline."""
