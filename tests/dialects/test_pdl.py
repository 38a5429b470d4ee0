"""The syntax and the verifiers of PDL's ranges."""

import pytest
from helpers.oracle import needs_mlir
from helpers.text import assert_mlir_reads_the_same, assert_rejected, assert_round_trips


def rewriting(lines):
    return f"""pdl.pattern : benefit(1) {{
      %types = types
      %op = operation -> (%types : !pdl.range<type>)
      rewrite %op {{
        %all = results of %op
        {lines}
      }}
    }}"""


RANGES = rewriting("""%second = results 1 of %op -> !pdl.value
  %joined = range %second, %all : !pdl.value, !pdl.range<value>
  %same = range %types : !pdl.range<type>
  %empty = range : !pdl.range<type>""")


def test_round_trip():
    assert_round_trips(RANGES)


@needs_mlir
def test_mlir_reads_the_same():
    assert_mlir_reads_the_same(RANGES)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%x = range %all, %types : !pdl.range<value>, !pdl.range<type>", "can't put a !pdl.range<type>"),
        ('%x = "pdl.results"(%op) : (!pdl.operation) -> !pdl.value', "when it has no index"),
    ],
)
def test_what_mixes_kinds_is_rejected(line, message):
    assert_rejected(rewriting(line), message)
