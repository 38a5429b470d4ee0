"""Rewrites of a whole graph of structured ops, such as a front end emits for a network."""
