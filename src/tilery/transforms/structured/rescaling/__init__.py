"""Computes the sums of a softmax in parts, so that its scores and weights are never stored whole."""
