"""Long and narrow sums, products and scans, compared with NumPy in a wider type."""
