"""Packages that only some tests need. Without them those tests skip, except in CI, where they fail."""

import os
from importlib import import_module

import pytest


def optional_package(name):
    return import_module(name) if os.environ.get("TILERY_REQUIRE_INTEGRATION") else pytest.importorskip(name)
