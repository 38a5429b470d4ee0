"""Whether two names may stand for one memory, and whether accesses to it may change places.

- `views`: what a memref is a view of.
- `memory`: whether two roots may share memory.
- `overlaps`: whether the iterations of a linalg op meet in the views of one buffer.
- `requirements`: what that leaves for run time to test.
- `dependences`: whether the bodies of sequential loops may change places.
- `footprints` and `collisions`: whether two iterations of a parallel loop reach one element.
- `places`: where an element of a view lies, for both kinds of proof.
- `boxes`: whether two slices of a tensor meet, for bufferization.
- `partitions`: whether loops update a tensor in separate slices.
- `assumptions`: what transformations have taken for granted.
"""
