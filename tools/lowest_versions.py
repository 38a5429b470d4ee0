"""Prints each dependency pinned to the lowest version that pyproject.toml allows, for pip to install."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    floor = re.match(r"([\w-]+)>=([\d.]+)", requirement)
    if floor is None:
        raise SystemExit(f"the dependency '{requirement}' declares no lowest version")
    print(f"{floor[1]}=={floor[2]}")
