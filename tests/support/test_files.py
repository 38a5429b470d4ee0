import os
import stat

import pytest

from tilery.support.files import replace_files


def permissions(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(("private", "kept", "fresh"), [(False, 0o660, 0o644), (True, 0o600, 0o600)])
def test_permissions(tmp_path, usual_umask, private, kept, fresh):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_bytes(b"earlier")
    old.chmod(0o660)
    replace_files({str(old): b"a", str(new): b"b"}, private=private)
    found = {path: (path.read_bytes(), permissions(path)) for path in tmp_path.iterdir()}
    assert found == {old: (b"a", kept), new: (b"b", fresh)}


def test_a_failure_names_its_file_and_leaves_no_draft(tmp_path):
    missing = str(tmp_path / "no" / "second")
    with pytest.raises(FileNotFoundError) as raised:
        replace_files({str(tmp_path / "first"): b"a", missing: b"b"})
    assert raised.value.filename == missing and not os.listdir(tmp_path)
