"""The pdl dialect: patterns over ops, written as IR."""

from tilery.dialects.pdl.ops import *
from tilery.dialects.pdl.types import *
