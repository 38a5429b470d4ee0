"""Padding and packing: transformations that change where elements lie."""
