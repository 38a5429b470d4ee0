"""The limit on what can be allocated."""

import os
import sys

PHYSICAL_MEMORY = (
    os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else sys.maxsize
)
"""In bytes. Windows doesn't say."""
