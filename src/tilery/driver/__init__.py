"""The default pipeline, its options, and the cache of its results."""
