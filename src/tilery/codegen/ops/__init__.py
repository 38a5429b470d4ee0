"""The code for each op. Importing a module registers its emitters."""

from tilery.codegen.ops import (  # noqa: F401
    affine,
    allocations,
    calls,
    constants,
    control,
    elementwise,
    memory,
    memref_views,
    overlap,
    parallel,
    tracking,
    transfers,
    vectors,
)
