import os

import pytest

from tilery import api


@pytest.fixture(scope="session", autouse=True)
def private_cache_of_graphs(tmp_path_factory):
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("graphs"))


@pytest.fixture(autouse=True)
def fresh_dynamo():
    import torch

    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def programs(monkeypatch):
    """The source of each program that is compiled."""
    sources, compile = [], api.compile

    def recording(source, **options):
        sources.append(source)
        return compile(source, **options)

    monkeypatch.setattr(api, "compile", recording)
    return sources
