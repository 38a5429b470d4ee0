"""`tilery.jit` for JAX: translates the jaxpr that `jax.jit` traces."""

from tilery.frontends.jax import (  # noqa: F401 (importing them fills the table)
    control,
    elementwise,
    indexing,
    random,
    reductions,
    shapes,
    windows,
)
from tilery.frontends.jax.function import JaxFunction as JaxFunction
