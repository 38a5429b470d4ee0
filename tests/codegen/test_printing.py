"""The helpers that print memrefs, with the text that mlir-runner 22 gives."""

import re

import pytest

import tilery

HEADER = "Memref base@ = ADDRESS rank = 1 offset = 0 sizes = [2] strides = [1]"
UNSIGNED = " data = \n[18446744073709551615,  5]\n"


@pytest.mark.parametrize("build", [tilery.compile, tilery.interpret])
@pytest.mark.parametrize(
    ("helper", "type", "expected"),
    [
        ("printMemrefInd", "*xindex", f"Unranked {HEADER}{UNSIGNED}"),
        ("printMemref1dInd", "?xindex", f"{HEADER}{UNSIGNED}"),
        ("printMemrefI64", "*xi64", f"Unranked {HEADER} data = \n[-1,  5]\n"),
        ("printMemrefShapeInd", "*xindex", f"Unranked {HEADER}\n"),
    ],
)
def test_text(build, helper, type, expected, capsys):
    whole = f"memref<2{type[1:]}>"
    build(f"""
    memref.global "private" constant @m : {whole} = dense<[-1, 5]>
    func.func private @{helper}(memref<{type}>)
    func.func @main() {{
      %m = memref.get_global @m : {whole}
      %any = memref.cast %m : {whole} to memref<{type}>
      call @{helper}(%any) : (memref<{type}>) -> ()
      return
    }}""").main()
    assert re.sub("0x[0-9a-f]+", "ADDRESS", capsys.readouterr().out) == expected
