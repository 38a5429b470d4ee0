import pytest

from tilery import Error
from tilery.cli.files import write_together


def test_no_file_changes_if_a_later_one_cannot_be_written(tmp_path):
    first = tmp_path / "first"
    first.write_text("earlier")
    with pytest.raises(Error, match=r"can't write .*second: No such file"):
        write_together({first: "new", tmp_path / "no" / "second": "new"})
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(first, "earlier")]
