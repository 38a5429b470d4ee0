"""Transformations that keep affine loops affine."""
