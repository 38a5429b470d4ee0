"""The scf dialect: loops and branches with regions."""

from tilery.dialects.scf.branches import *
from tilery.dialects.scf.builders import *
from tilery.dialects.scf.loops import *
