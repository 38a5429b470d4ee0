import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilery.runtime import cache, compile_object, compiler
from tilery.target.processor import AVX2, NEON

KEY = cache.key("a")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TILERY_CACHE", str(tmp_path))
    return tmp_path


def test_keys_keep_their_parts_apart():
    assert cache.key("ab", "c") != cache.key("a", "bc")


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss(folder, damage):
    cache.put(KEY, b"data")
    assert cache.get(KEY) == b"data"
    path = folder / KEY[0] / KEY
    path.write_bytes(damage(path.read_bytes()))
    assert cache.get(KEY) is None


@pytest.mark.parametrize("setting", ["off", "file/below"])
def test_no_usable_folder_is_no_error(folder, monkeypatch, setting):
    (folder / "file").touch()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TILERY_CACHE", setting)
    cache.put(KEY, b"data")
    assert cache.get(KEY) is None and [path.name for path in folder.iterdir()] == ["file"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other folders")
def test_the_default_is_the_users_cache_folder(folder, monkeypatch):
    monkeypatch.delenv("TILERY_CACHE")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert cache.folder() == folder / ".cache" / "tilery"
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "elsewhere"))
    assert cache.folder() == folder / "elsewhere" / "tilery"
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert cache.folder() in (None, folder / ".cache" / "tilery")


def test_a_user_without_a_home_has_no_cache(monkeypatch):
    for name in ("TILERY_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert cache.folder() is None


def test_the_size_is_bounded_and_other_files_are_left(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 200_000)
    (folder / "a").mkdir()
    (folder / "a" / "notes").write_text("mine")
    for n in range(150):
        cache.put(cache.key(str(n)), bytes(5000))
    assert 100_000 < sum(path.stat().st_size for path in folder.glob("*/*")) <= 200_000
    assert (folder / "a" / "notes").read_text() == "mine"


def test_readers_see_whole_entries_while_others_write():
    def write_then_read(n):
        cache.put(KEY, bytes([n]) * 50_000)
        return len(set(cache.get(KEY)))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_then_read, range(40))) == {1}


def test_object_code_is_cached_by_text_and_target(monkeypatch):
    cases = [(f"define i32 @f() {{ ret i32 {n} }}", target) for n in (1, 2) for target in (AVX2, NEON)]
    objects = [compile_object(*case) for case in cases]
    monkeypatch.setattr(compiler, "_compile", None)
    assert len(set(objects)) == 4 and [compile_object(*case) for case in cases] == objects
