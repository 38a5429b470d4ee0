"""Rewrites of one structured op, or of a pair, into other structured ops."""
