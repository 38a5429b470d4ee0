"""The rows of the table from ATen to the builder, by subject. Importing a module adds its rows."""

from tilery.frontends.torch.operators import (
    activations,
    arithmetic,
    convolutions,
    copies,
    creation,
    indexing,
    losses,
    normalization,
    ordering,
    pooling,
    products,
    reductions,
    resampling,
    scattering,
    views,
)
