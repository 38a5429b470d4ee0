"""Moved."""

from tilery.transforms.views import *  # noqa: F403
