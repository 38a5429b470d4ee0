import pytest

from tilery.cli.main import main

SUM = """func.func @f() -> i32 {
  %a = arith.constant 2 : i32
  %b = arith.addi %a, %a : i32
  return %b : i32
}
"""
BAD = "func.func @g() {\n  return %missing : i32\n}\n"


@pytest.fixture
def opt(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *flags):
        (tmp_path / "in.mlir").write_text(text)
        return main(["opt", "in.mlir", *flags]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "flags",
    [
        ["--canonicalize"],
        ["-cse", "-canonicalize=top-down=false"],
        ["--pass-pipeline=builtin.module(func.func(cse, canonicalize{top-down=true}))"],
        ["-pass-pipeline", "builtin.module(canonicalize)"],
    ],
)
def test_passes(opt, flags):
    status, out, err = opt(SUM, *flags)
    assert (status, err) == (0, "")
    assert "arith.constant 4" in out and "addi" not in out


def test_printing_flags(opt):
    text = "func.func @f(%i: index) { %0 = affine.apply affine_map<(d) -> (d + 1)>(%i)\n return }"
    assert "#map = " in opt(text)[1]
    assert "#map" not in opt(text, "--mlir-print-local-scope")[1]
    assert '"func.return"()' in opt(text, "-mlir-print-op-generic")[1]
    assert '"func.return"()' not in opt(text, "-mlir-print-op-generic=false")[1]
    assert 'loc("in.mlir":2:2)' in opt(text, "--mlir-print-debuginfo")[1]


def test_dumps_and_timing_go_to_standard_error(opt):
    _, out, err = opt(SUM, "--cse", "--canonicalize", "--mlir-print-ir-after-all", "--mlir-timing")
    assert out == opt(SUM, "--canonicalize")[1]
    marks = [
        "IR Dump After cse",
        "arith.addi",
        "IR Dump After canonicalize",
        "arith.constant 4",
        "%  canonicalize",
    ]
    assert sorted(marks, key=err.index) == marks


def test_unregistered_dialects(opt):
    assert "--allow-unregistered-dialect" in opt('"my.op"() : () -> ()')[2]
    assert '"my.op"()' in opt('"my.op"() : () -> ()', "--allow-unregistered-dialect")[1]


def test_split_parts_fail_alone_and_keep_their_lines(opt):
    status, out, err = opt(f"{SUM}// -----\n{BAD}// -----\n// ----------\n{SUM}", "--split-input-file")
    assert (status, [part.count("@f") for part in out.split("// -----\n")]) == (1, [1, 0, 1])
    assert err.startswith("in.mlir:8:10: error: ")


def test_the_output_file_is_written_only_on_success(opt, tmp_path):
    assert opt(SUM, "-o", "in.mlir") == (0, "", "")
    assert (tmp_path / "in.mlir").read_text().startswith("module {")
    assert opt(BAD, "-o=in.mlir")[0] == 1
    assert (tmp_path / "in.mlir").read_text() == BAD
    assert "can't write no/out.mlir" in opt(SUM, "-o", "no/out.mlir")[2]


@pytest.mark.parametrize(
    ("before", "beside", "after", "complaints"),
    [
        ("", "// expected-error {{%missing}}", "", []),
        ("// expected-error@+1 {{%missing}}", "", "", []),
        (
            "// expected-error @below {{}}\n// expected-error @below {{miss}}",
            "",
            "",
            ['"miss" was not produced'],
        ),
        ("", "", "// expected-error-re @above {{%m{{[a-z]+}}g}}", []),
        ("", "", "", ["3:10: error: unexpected error"]),
        (
            "",
            "// expected-error {{other}}",
            "",
            ["unexpected error", 'expected error "other" was not produced'],
        ),
        ("", "// expected-warning {{%missing}}", "", ["unexpected error", "expected warning"]),
        ("", "// expected-error-re {{{{(}}}}", "", ["faulty regular expression"]),
    ],
)
def test_verify_diagnostics(opt, before, beside, after, complaints):
    text = f"func.func @g() {{\n{before}\n  return %missing : i32 {beside}\n{after}\n}}"
    status, _, err = opt(text, "--verify-diagnostics")
    assert (status, err.count(": error: ")) == (bool(complaints), len(complaints))
    assert all(complaint in err for complaint in complaints)


def test_remarks_can_be_expected(opt):
    text = """// expected-remark @below {{here}}
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @other(%root: !transform.any_op {transform.readonly}) {
        transform.debug.emit_remark_at %root, "here" : !transform.any_op
        transform.yield
      }
    }"""
    assert opt(text, "--transform-interpreter=entry-point=other", "--verify-diagnostics")[::2] == (0, "")
    assert "remark: here" in opt(text, "--transform-interpreter=entry-point=other")[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--canonicalise"], "did you mean '--canonicalize'?"),
        (["-split-inputs"], "did you mean '--split-input-file'?"),
        (["--cse=fast"], "has no option 'fast'"),
        (["-o"], "-o needs a value"),
        (["-o", "a", "-o", "b"], "only once"),
        (["--mlir-timing=maybe"], "needs a value: true|false"),
        (["other.mlir"], "expected one input file"),
        (["--pass-pipeline=builtin.module(cse"], "lacks a closing ')'"),
        (["--pass-pipeline=builtin.module(cse)", "--cse"], "can't be combined"),
    ],
)
def test_wrong_command_lines(opt, flags, message):
    status, out, err = opt(SUM, *flags)
    assert (status, out) == (2, "")
    assert message in err


def test_help_lists_flags_and_passes(opt):
    out = opt("", "--help")[1]
    assert "--split-input-file" in out and "--transform-interpreter" in out and "entry-point" in out
