"""A saved schedule gives its answers at its speed, or says that it was made for something else."""

import re
from pathlib import Path

import pytest
from helpers.explaining import matmul
from helpers.kernels import automatic_schedule
from helpers.oracle import ROOT, mlir_opt, needs_mlir
from helpers.running import assert_same_results, random_arguments

import tilery
from fuzz.programs.families import start_case
from tilery.cli.main import main
from tilery.dialects import linalg
from tilery.driver.pipeline import passes_for, run_passes
from tilery.interpreter.comparison import observe
from tilery.ir import IntegerAttr
from tilery.passes.context import Context, Watcher
from tilery.passes.record import stages_done
from tilery.passes.saved_ops import CHECK_OPS
from tilery.target.processor import AVX2
from tilery.transforms.graph import groups
from tilery.transforms.structured.kernel import PLAN, Plan, obstacle
from tilery.transforms.structured.schedule_attributes import NUMBER, schedulable_ops

# What the first release printed for the golden kernel of that name, with that type in place of f32.
V1_SCHEDULES = sorted((Path(__file__).parent / "v1").glob("*.*.mlir"))
CHECK = 'transform.apply_registered_pass "tilery-check-ops"'


def kernel(name, element="f32"):
    return (ROOT / "tests" / "golden" / "kernels" / f"{name}.mlir").read_text().replace("f32", element)


def v1_schedule(name):
    return next(path for path in V1_SCHEDULES if path.name.startswith(f"{name}.")).read_text()


def printed(text, **options):
    return automatic_schedule(text, AVX2, 2, **options)


def replaced(text, old, new):
    edited, count = re.subn(old, new, text)
    assert count
    return edited


def without_lines(schedule, pattern):
    return replaced(schedule, rf"(?m)^.*{pattern}.*\n", "")


class Replay(Watcher):
    """As far as bufferization, where it can be seen which ops would be slow."""

    def __init__(self, text, schedule, *, auto=False, threads=2, **options):
        self.module, self.warnings, self.unplanned = tilery.parse(text), [], None
        names = passes_for(auto=auto, **options)
        context = Context([], tilery.parse(schedule), AVX2, threads, self, auto)
        run_passes(self.module, names[: names.index("tilery-bufferize") + 1], context)

    def warn(self, warning):
        self.warnings.append(warning.message)

    def after_bufferizing(self, copies):
        ops = self.module.walk(linalg.StructuredOp)
        self.unplanned = [op.name for op in ops if PLAN not in op.attrs or obstacle(op, Plan.of(op))]


def assert_plans_every_op(text, schedule, **options):
    replay = Replay(text, schedule, **options)
    assert (replay.unplanned, replay.warnings) == ([], [])


def assert_gives_the_answers(text, schedule, **options):
    arguments = random_arguments(text)
    actual = observe(tilery.compile(text, schedule=schedule, **options).main, arguments)
    expected = observe(tilery.compile(text).main, arguments)
    for part in expected:
        assert_same_results(actual[part], expected[part])


def error_of(text, schedule, **options):
    with pytest.raises(tilery.Error) as caught:
        Replay(text, schedule, **options)
    return caught.value


PRODUCT = matmul(64, 64, 64)
TRANSPOSED = """linalg.matmul indexing_maps = [
    affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]"""
OTHERS = {
    "sizes": (PRODUCT, matmul(64, 64, 65), r"op 1 it expects .*64x64xf32.* but found .*64x65xf32"),
    "dynamic sizes": (PRODUCT, PRODUCT.replace("64x64", "?x?"), r"but found .*\?x\?xf32"),
    "types": (PRODUCT, PRODUCT.replace("f32", "f64"), r"expects .*f32.* but found .*f64"),
    "maps": (PRODUCT, PRODUCT.replace("linalg.matmul", TRANSPOSED), r"\[d2, d1\].* but found .*\[d1, d2\]"),
    "body": (kernel("sum_rows"), kernel("sum_rows").replace("addf", "mulf"), "{addf}, but found .*{mulf}"),
    "more ops": (
        PRODUCT,
        PRODUCT + matmul(8, 8, 8, "second"),
        "expects no further op, but found linalg.fill",
    ),
    "fewer ops": (PRODUCT + matmul(8, 8, 8, "second"), PRODUCT, "but found no further op"),
    "no ops": ("func.func @main() { return }", PRODUCT, "op 0 it expects no further op"),
    "relayout": (kernel("pack"), kernel("unpack"), "expects linalg.pack.* but found linalg.unpack"),
    "layout": (
        kernel("matmul_memref"),
        kernel("matmul_memref").replace("320x256xf32", "320x256xf32, strided<[1, 320]>"),
        r"but found .* strides \[1, 320\]",
    ),
}


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("difference", OTHERS)
def test_another_program_is_an_error(difference, auto):
    text, other, message = OTHERS[difference]
    error = error_of(other, printed(text), auto=auto)
    assert re.search(message, error.message)
    assert CHECK in error.location.excerpt()
    assert "tilery tune" in error.notes[-1].message


def test_names_places_and_constants_make_no_difference(tmp_path):
    text = kernel("rms_norm")
    (tmp_path / "moved.mlir").write_text("\n\n" + text.replace("@main", "@norm").replace("1.0e-6", "1.0e-3"))
    assert printed(tmp_path / "moved.mlir") == printed(text)
    assert_plans_every_op(tmp_path / "moved.mlir", printed(text))


def test_a_change_in_numbering_is_an_error_even_between_ops_that_differ_only_in_size(monkeypatch):
    text = kernel("softmax") + kernel("softmax").replace("@main", "@second").replace("1000", "600")
    schedule = printed(text)

    def number_the_second_function_first(root):
        ops = schedulable_ops(root)
        for position, op in enumerate(ops):
            op.attrs[NUMBER] = IntegerAttr((position + len(ops) // 2) % len(ops))

    monkeypatch.setattr(groups, "number_ops", number_the_second_function_first)
    assert "was made for other ops" in error_of(text, schedule).message


@pytest.mark.parametrize(
    "options", [{"strict": True}, {"unchecked": True}, {"threads": 1}, {"threads": 7}], ids=str
)
@pytest.mark.parametrize(
    ("name", "element"), [("softmax", "bf16"), ("matmul_split_k", "f16"), ("matmul_memref", "bf16")]
)
def test_it_replays_under_other_options(name, element, options):
    text = kernel(name, element)
    assert_plans_every_op(text, printed(text), **options)


@pytest.mark.parametrize("seed", range(24))
def test_the_checks_pass_on_the_program_itself_under_any_options(seed):
    text = start_case(seed)[0].payload.text
    schedule = printed(text)
    replay = Replay(text, schedule, strict=True, unchecked=True, threads=5)
    assert CHECK_OPS in stages_done(replay.module) and replay.warnings == []


def test_one_that_was_printed_as_strict_replays_without():
    text = kernel("layer_dynamic_batch", "bf16")
    assert_plans_every_op(text, printed(text, strict=True))
    assert_gives_the_answers(text, printed(text, strict=True), auto=False)


SCAN = """func.func @main(%x: tensor<6x9xf16>, %y: tensor<6x9xf16>, %last: tensor<6xf16>) -> tensor<6x9xf16> {
  %sums:2 = tm_tensor.scan dimension(1) inclusive(true)
      ins(%x : tensor<6x9xf16>) outs(%y, %last : tensor<6x9xf16>, tensor<6xf16>) {
  ^bb0(%a: f16, %b: f16):
    %sum = arith.addf %a, %b : f16
    tm_tensor.yield %sum : f16
  } -> tensor<6x9xf16>, tensor<6xf16>
  %r = linalg.softmax dimension(1) ins(%sums#0 : tensor<6x9xf16>) outs(%y : tensor<6x9xf16>) -> tensor<6x9xf16>
  return %r : tensor<6x9xf16>
}"""
SMALL = {
    "product": matmul(5, 20, 9).replace("f32", "bf16"),
    "scan": SCAN,
    "memrefs": re.sub(r"320|256|384", "6", kernel("matmul_memref")),
    "dynamic": kernel("sum_dynamic"),
}


@pytest.mark.parametrize("name", SMALL)
def test_opt_replays_it(name, tmp_path):
    source, schedule, output = (tmp_path / f"{each}.mlir" for each in ("source", "schedule", "output"))
    source.write_text(SMALL[name])
    schedule.write_text(printed(SMALL[name]))
    library = f"--transform-preload-library=transform-library-paths={schedule}"
    assert main(["opt", str(source), library, "--transform-interpreter", "-o", str(output)]) == 0
    assert "vector.transfer_write" in output.read_text()
    arguments = random_arguments(SMALL[name])
    actual, expected = (observe(tilery.compile(each).main, arguments) for each in (output, source))
    for part in expected:
        assert_same_results(actual[part], expected[part])


@pytest.mark.parametrize("name", SMALL)
def test_check_follows_it_to_the_kernels(name):
    report = tilery.check(SMALL[name], printed(SMALL[name]), trials=2)
    assert report and (report.trials, report.notes) == (2, []), str(report)


@needs_mlir
@pytest.mark.parametrize("name", ["matmul_bf16", "pack", "sum_dynamic"])
def test_it_survives_mlir_opt(name):
    assert_plans_every_op(kernel(name), mlir_opt(printed(kernel(name))))


EDITS = {
    "plan": ("matmul_small", r"registers = \[\d+, \d+, \d+\]", "registers = [2, 8, 1]"),
    "group tile": ("softmax", r"constant \[\d+, 0\]", "constant [7, 0]"),
    "split factor": ("matmul_split_k", r"split_factor = \d+", "split_factor = 16"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_decision_can_be_changed(edit):
    name, old, new = EDITS[edit]
    schedule = replaced(printed(kernel(name)), old, new)
    assert_plans_every_op(kernel(name), schedule)
    assert_gives_the_answers(kernel(name), schedule, auto=False)


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("attribute", [r"tilery\.kernel", r"tilery\.group"])
def test_plans_and_groups_can_be_deleted(attribute, auto):
    text = kernel("rms_norm")
    schedule = without_lines(printed(text), f'annotate %\\d+ "{attribute}')
    assert_gives_the_answers(text, schedule, auto=auto)
    if auto:
        assert_plans_every_op(text, schedule, auto=True)


def test_an_edited_plan_that_its_op_cannot_follow_is_a_warning():
    schedule = replaced(
        printed(PRODUCT),
        r"order = \[0, 1, 2\],.*}",
        "order = [0, 1, 2], registers = [1, 8, 1], threads = [0, 0, 8]}",
    )
    (warning,) = Replay(PRODUCT, schedule).warnings
    assert "can't follow its plan" in warning


def test_deleting_a_split_says_what_else_to_delete_and_that_works():
    text = kernel("matmul_split_k")
    schedule = without_lines(printed(text), "split_reduction")
    error = error_of(text, schedule)
    assert "delete this step and all after it" in error.notes[-1].message
    kept = schedule.splitlines()[: error.location.line - 1]
    assert_plans_every_op(text, "\n".join([*kept, "transform.yield }}"]), auto=True)


@pytest.mark.parametrize("path", V1_SCHEDULES, ids=lambda path: path.stem)
def test_a_v1_schedule_plans_every_op_and_gives_the_answers(path):
    text, schedule = kernel(*path.stem.split(".")), path.read_text()
    for options in ({}, {"auto": True}, {"strict": True}):
        assert_plans_every_op(text, schedule, **options)
    assert_gives_the_answers(text, schedule, auto=False)


def test_a_v1_split_in_a_group_gets_plans_for_the_casts_around_its_tiles():
    text = """func.func @main(%x: tensor<2048x1x?xf16>, %init: tensor<1x?xf16>) -> tensor<1x?xf16> {
      %r = linalg.reduce { arith.addf } ins(%x : tensor<2048x1x?xf16>) outs(%init : tensor<1x?xf16>) dimensions = [0]
      return %r : tensor<1x?xf16>
    }"""
    schedule = (Path(__file__).parent / "v1" / "split_in_a_group.mlir").read_text()
    assert_plans_every_op(text, schedule)
    assert_gives_the_answers(text, schedule, auto=False)


def test_a_v1_number_that_finds_nothing_is_an_error():
    error = error_of(kernel("sum_dynamic"), replaced(v1_schedule("sum_dynamic"), r"op = 1 :", "op = 99 :"))
    assert re.search(r"expects an op with tilery.op = 99.* only \d+ numbered ops", error.message)
    assert "op = 99" in error.location.excerpt() and "tilery tune" in error.notes[-1].message


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (kernel("transpose"), "doesn't name the op's 2 loops"),
        (kernel("pack"), "expects a structured op"),
    ],
    ids=["loops", "relayout"],
)
def test_a_v1_plan_for_another_kind_of_op_is_an_error(other, reason):
    error = error_of(other, v1_schedule("matmul_memref"), auto=True)
    assert reason in error.message and "transform.annotate" in error.location.excerpt()


def test_a_v1_plan_that_the_op_cannot_follow_is_an_error():
    schedule = replaced(
        v1_schedule("matmul_memref"), r"threads = \[(\d+), (\d+), 0\]", r"threads = [\1, \2, 64]"
    )
    assert "gives a reduced loop to the threads" in error_of(kernel("matmul_memref"), schedule).message


def test_a_v1_schedule_that_leaves_ops_out_says_so_unless_they_are_scheduled():
    text, schedule = kernel("matmul_memref") + matmul(8, 8, 8, "second"), v1_schedule("matmul_memref")
    (warning,) = Replay(text, schedule).warnings
    assert "no plan for 2 ops" in warning
    assert_plans_every_op(text, schedule, auto=True)
