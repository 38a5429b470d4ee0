"""The rows of the table from ATen to the builder, by subject. Importing a module adds its rows."""

from tilery.frontends.torch.operators import basics

__all__ = ["basics"]
