"""Reads the MLIR of 2020 to 2024 into today's ops. Only the reader knows of this package."""

from tilery.dialects.older_spellings.parser import OlderParser
from tilery.dialects.older_spellings.upgrade import upgrade

__all__ = ["OlderParser", "upgrade"]
