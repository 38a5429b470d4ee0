import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache of compiled code."""
    os.environ["TILERY_CACHE"] = str(tmp_path_factory.mktemp("cache"))
