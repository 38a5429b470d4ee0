import codecs

import pytest

from tilery.dialects.reader import read_module
from tilery.ir import Error
from tilery.syntax import print_ir
from tilery.syntax.sources import decode_source

TEXT = '// größe\nfunc.func @f() attributes {note = "é"} {\n\treturn\n}'


def printed(data):
    return print_ir(read_module(decode_source("a.mlir", data)), debug_info=True)


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        (TEXT + "\n").replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-32"),
        TEXT[:8].encode("latin-1") + TEXT[8:].encode(),
    ],
)
def test_every_encoding_reads_as_the_clean_file_does(data):
    assert printed(data) == printed(TEXT.encode())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ML\xefR\x0dMLIR22", "convert it with `mlir-opt a.mlir"),
        (TEXT.encode("utf-16")[:-1], "damaged at byte"),
        (b"\x89PNG\r\n\x1a\n\0\0", "a.mlir:1:1: error"),
    ],
)
def test_what_is_not_text(data, message):
    with pytest.raises(Error) as raised:
        printed(data)
    assert message in str(raised.value)
