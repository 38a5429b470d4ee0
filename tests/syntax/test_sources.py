import codecs

import pytest

from tilery.dialects.reader import read_module
from tilery.ir import Error
from tilery.syntax import print_ir
from tilery.syntax.sources import decode_source, decoded_blobs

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
        TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        codecs.BOM_UTF32_BE + TEXT.encode("utf-32-be"),
        TEXT.encode("utf-32-le"),
        codecs.BOM_UTF8 + TEXT[:8].encode("latin-1") + TEXT[8:].encode(),
        TEXT[:8].encode("latin-1") + TEXT[8:].encode(),
    ],
)
def test_every_encoding_reads_as_the_clean_file_does(data):
    assert printed(data) == printed(TEXT.encode())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ML\xefR\x0dMLIR22", "convert it with `mlir-opt a.mlir"),
        (TEXT.encode("utf-16")[:-1], "starts as utf-16 text, but is damaged at byte 118: truncated"),
        ("//".encode("utf-16-le") + b"\x80\xd8 \0", "damaged at byte 4: illegal UTF-16 surrogate"),
        (TEXT.encode("utf-32")[:-2], "starts as utf-32 text, but is damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0", "a.mlir:1:1: error"),
    ],
)
def test_what_is_not_text(data, message):
    with pytest.raises(Error) as raised:
        printed(data)
    assert message in str(raised.value)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_long_resource_is_the_same_in_every_encoding(encoding, line_end):
    data = bytes(range(256)) * 4
    text = f"""module attributes {{test.a = dense_resource<r> : tensor<1024xi8>}} {{}}
{{-# dialect_resources: {{builtin: {{r: "0x04000000{data.hex()}"}}}} #-}}"""
    source = decode_source("a.mlir", text.replace("\n", line_end).encode(encoding))
    assert read_module(source).attrs["test.a"].resource.data == data
    assert bool(decoded_blobs(source)) == (encoding != "utf-16")
