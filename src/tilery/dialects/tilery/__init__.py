"""Tilery's own ops, which exist only between the passes of its pipeline."""

from tilery.dialects.tilery.addresses import *
from tilery.dialects.tilery.guards import *
from tilery.dialects.tilery.lifetimes import *
