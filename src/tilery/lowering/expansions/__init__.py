"""Spells out ops in simpler ones of the same dialects, for the passes that ask for it."""
