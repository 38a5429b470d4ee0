import re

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


def dumps(err):
    return re.findall(r"IR Dump (.*) //-----", err)


@pytest.mark.parametrize(
    ("flags", "titles"),
    [
        (["--mlir-print-ir-before-all"], ["Before cse", "Before canonicalize"]),
        (
            ["--mlir-print-ir-before=cse", "--mlir-print-ir-after=canonicalize"],
            ["Before cse", "After canonicalize"],
        ),
        (["--mlir-print-ir-after-all", "--mlir-print-ir-after-change"], ["After canonicalize"]),
        (["--mlir-print-ir-after-failure"], []),
    ],
)
def test_which_passes_are_dumped(opt, flags, titles):
    assert dumps(opt(SUM, "--cse", "--canonicalize", *flags)[2]) == titles


def test_a_dump_on_failure_and_of_the_whole_module(opt):
    pipeline = "--pass-pipeline=builtin.module(func.func(cse, canonicalize{max-num-rewrites=1}))"
    status, _, err = opt(SUM, pipeline, "--mlir-print-ir-after-failure", "--mlir-print-ir-module-scope")
    assert (status, dumps(err)) == (1, ["After canonicalize Failed ('func.func' operation: @f)"])
    assert '"builtin.module"' in err


def test_large_constants_are_shortened_on_request(opt):
    text = "%a = arith.constant dense<[1, 2, 3]> : tensor<3xi8>\n%b = arith.constant dense<7> : tensor<9xi8>"
    out = opt(text, "--mlir-elide-elementsattrs-if-larger=2")[1]
    assert "dense_resource<__elided__> : tensor<3xi8>" in out and "dense<7>" in out
    assert "[1, 2, 3]" in opt(text, "--mlir-elide-elementsattrs-if-larger=3")[1]
    assert '"0x010203"' in opt(text, "--mlir-print-elementsattrs-with-hex-if-larger=2")[1]
    assert opt(text, "--mlir-print-skip-regions")[1].strip() == "module {...}"


def test_conversions_get_one_remark_and_change_nothing(opt):
    status, out, err = opt(SUM, "--convert-arith-to-llvm", "--convert-func-to-llvm")
    assert (status, out) == (0, opt(SUM)[1])
    assert err.count("remark") == 1 and "--convert-arith-to-llvm, --convert-func-to-llvm" in err
    assert not opt(SUM, "--convert-to-llvm", "--mlir-diagnostic-verbosity-level=warnings")[2]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--linalg-bufferize", "'one-shot-bufferize' does its work"),
        ("--linalg-detensorize", "there is no flag"),
        ("--convert-func-to-llvm=index-bitwidth=32", "indices have 64 bits"),
        ("--convert-func-to-llvm=use-bare-ptr-memref-call-conv", "always passed with its sizes"),
        ("--affine-loop-tile=tile-size=0", "from 1 up"),
        ("--affine-loop-fusion=mode=all", "one of greedy, producer, sibling"),
        ("--affine-data-copy-generate=generate-dma", "copies with loops"),
        ("--mlir-elide-elementsattrs-if-larger=many", "needs a count"),
        ("--remarks-filter-missed=(", "faulty regular expression"),
    ],
)
def test_what_is_not_implemented_is_an_error(opt, flag, message):
    status, out, err = opt(SUM, flag)
    assert status and not out and message in err


def test_a_pass_says_why_it_leaves_an_op(opt):
    text = "func.func @f(%n: index) {\n  affine.for %i = 0 to %n {}\n  return\n}"
    flag = "--affine-loop-unroll=unroll-factor=-1"
    assert not opt(text, flag)[2]
    assert re.search(
        r"in.mlir:2:3: remark: .* isn't a constant", opt(text, flag, "--remarks-filter-missed=unroll")[2]
    )
