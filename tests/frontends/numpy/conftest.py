import pytest
from helpers.jitting import count_programs


@pytest.fixture
def programs(monkeypatch):
    return count_programs(monkeypatch)


@pytest.fixture
def compiled_programs(monkeypatch):
    return count_programs(monkeypatch, interpreted=False)
