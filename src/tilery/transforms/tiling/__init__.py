"""Tiling and fusion, written once against the interface in `interface.py`."""
