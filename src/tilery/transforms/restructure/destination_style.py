"""Moved."""

from tilery.transforms.destination_style import *  # noqa: F403
