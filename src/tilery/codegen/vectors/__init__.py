"""Vectors of any rank and size, emitted as pieces that fit the registers.

A vector is a recipe: asked for a run of lanes, it emits the code for just those. So a transpose or a
broadcast costs nothing until it is read, and whoever consumes a vector chooses the axis of the lanes.
"""
