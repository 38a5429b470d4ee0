"""Tilery's own ops, which only its front ends and the passes of its pipeline make."""

from tilery.dialects.tilery.addresses import *
from tilery.dialects.tilery.guards import *
from tilery.dialects.tilery.lifetimes import *
from tilery.dialects.tilery.sequences import *
