import html
import random
import re

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import assert_preserves

import tilery
from tilery.schedule import apply_schedule


def matmul(m=12, n=32, k=16):
    a, b, c = (f"tensor<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %zero = arith.constant 0.0 : f32
      %zeros = linalg.fill ins(%zero : f32) outs(%c : {c}) -> {c}
      %first = linalg.matmul ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
      %sum = linalg.add {{tag = "last"}} ins(%first, %c : {c}, {c}) outs(%c : {c}) -> {c}
      return %sum : {c}
    }}"""


def applied(schedule, text=None):
    return str(
        assert_preserves(
            text or matmul(), lambda module: apply_schedule(module, schedule.to_module()), seeds=[0]
        )
    )


def split_tile_vectorize(s):
    s.match("linalg.matmul").split_reduction(8).partial.tile(6, 16).vectorize()


def packed_panels(s):
    columns = s.match("linalg.matmul").parallelize(0, 16)
    s.match("linalg.fill").fuse_into(columns.loops[0])
    tile = columns.tile(5, 8)
    padded = tile.pad(1, copy=[False, True, False])
    padded.producer(1).hoist_pad(1)
    padded.tile(0, 0, 1).vectorize(5, 8, 1)
    tile.loops[0].peel()
    s.match("func.func").hoist_vectors()


def fused(s):
    outer = s.match(attributes={"tag": "last"}).parallelize(6, fuse=True)
    inner = outer.tile(2, 16, interchange=[1, 0], fuse=True)
    inner.loops[1].unroll(3)


def by_name(s):
    tiled = s.match("linalg.matmul").apply("structured.tile_reduction_using_for", tile_sizes=[0, 0, 4])
    tiled.split_op.parent("func.func").apply_patterns("canonicalization", "linalg.tiling_canonicalization")
    assert s.root.run_pass("linalg-generalize-named-ops").apply("transform.verify") is None
    s.root.run_pass("cse")


def separated(s):
    product, total = s.match("linalg.matmul", "linalg.add").separate(2)
    product.pack(np.int64(4), 8, 4)
    total.apply("structured.generalize").apply(
        "structured.interchange", iterator_interchange=range(1, -1, -1)
    )


def built(write):
    schedule = tilery.Schedule()
    write(schedule)
    return schedule


SCHEDULES = {
    split_tile_vectorize: ["scf.for", "vector.transfer_read", "linalg.generic"],
    packed_panels: ["scf.forall", "linalg.fill", "tensor.pad", "vector.transfer_read"],
    fused: ["scf.forall", "scf.for", *["linalg.matmul"] * 3],
    by_name: ["scf.for", "tensor<12x32x4xf32>"],
    separated: ["linalg.pack", "linalg.unpack", "linalg.generic"],
}


@pytest.mark.parametrize("write", SCHEDULES)
def test_steps_change_the_program_and_keep_its_answer(write):
    schedule = built(write)
    text = applied(schedule)
    assert re.search(".*".join(SCHEDULES[write]), text, re.DOTALL), text
    payload = tilery.parse(matmul())
    apply_schedule(payload, tilery.parse(str(schedule)))
    assert str(payload) == text


@needs_mlir
def test_mlir_reads_and_runs_what_it_prints(tmp_path):
    mlir_opt("\n// -----\n".join(str(built(write)) for write in SCHEDULES), "--split-input-file")
    (tmp_path / "schedule.mlir").write_text(str(built(lambda s: s.match("linalg.matmul").tile(6, 16))))
    library = f"--transform-preload-library=transform-library-paths={tmp_path / 'schedule.mlir'}"
    assert mlir_opt(matmul(), library, "--transform-interpreter").count("scf.for") == 2


def test_compile_and_check_take_a_schedule():
    schedule, rng = built(packed_panels), np.random.default_rng(0)
    a, b, c = (rng.integers(-4, 5, shape).astype(np.float32) for shape in ((12, 16), (16, 32), (12, 32)))
    np.testing.assert_array_equal(tilery.compile(matmul(), schedule=schedule).f(a, b, c), a @ b + c)
    report = tilery.check(matmul(), schedule, trials=1, compiled=False)
    assert report and report.steps >= 7
    schedule.match("linalg.matvec")
    with pytest.raises(tilery.Error, match="nothing matches"):
        tilery.compile(matmul(), schedule=schedule)


@pytest.mark.parametrize("seed", range(6))
def test_random_chains(seed):
    rng, schedule = random.Random(seed), tilery.Schedule()
    handle, loops = schedule.match("linalg.matmul"), 0
    for _ in range(2):
        sizes = [rng.randint(2, 5), rng.choice([0, 3, 4])]
        handle = (handle.tile if rng.random() < 0.7 else handle.parallelize)(*sizes, fuse=rng.random() < 0.5)
        loops += len(handle.loops)
    assert applied(schedule, matmul(7, 6, 3)).count("= scf.for") == loops


def test_a_refusal_points_at_the_call_in_a_chain():
    s = tilery.Schedule()
    s.match("linalg.add").tile(2).split_reduction(4).partial.tile(2)
    with pytest.raises(tilery.Error) as caught:
        applied(s)
    first, line, caret, *notes = str(caught.value).splitlines()
    assert first.startswith(f"{__file__}:") and "'transform.structured.split_reduction' can't" in first
    assert line[caret.index("^") :].startswith("split_reduction(4)")
    assert "linalg.add" in "".join(notes)


def test_a_match_must_find_something():
    with pytest.raises(
        tilery.Error, match=r"nothing matches; there are linalg.add, linalg.fill, linalg.matmul"
    ):
        applied(built(lambda s: s.match("linalg.matvec").tile(4)))


def test_numpy_values_are_as_good_as_lists_and_numbers():
    def text(convert):
        s = tilery.Schedule()
        (op,) = s.match("linalg.matmul").separate(convert(1))
        tiled = op.tile(*convert([4, 0, 2]), interchange=convert([2, 0, 1]))
        tiled.pad(0, multiples=convert([8]), copy=convert([True, False]))
        return str(s)

    assert text(lambda value: np.array(value)[()]) == text(lambda value: value)


def use_twice(s):
    op = s.match("linalg.matmul")
    op.tile(4)
    op.vectorize()


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda s: s.match("linalg.matmull"), "no op 'linalg.matmull'; did you mean 'linalg.matmul'"),
        (lambda s: s.match("matmul"), "did you mean 'linalg.matmul'"),
        (lambda s: s.match(["linalg.matmul"]), "expected the op's name"),
        (lambda s: s.match(attributes={"a": object()}), "can't be the value of an attribute"),
        (lambda s: s.match(attributes="a"), "expected a dict"),
        (lambda s: s.root.tile(2.5), r"but got \(2.5,\)"),
        (lambda s: s.root.tile("4"), r"but got \('4',\)"),
        (lambda s: s.root.tile([4, 4]), r"integers of 64 bits, but got .*; pass a list of sizes as \*sizes"),
        (lambda s: s.root.tile(np.array([4, 4])), r"as \*sizes"),
        (lambda s: s.root.tile(2**64), "but got"),
        (lambda s: s.root.tile(-(2**63)), "dynamic entry"),
        (lambda s: s.root.parallelize(), "needs 'num_threads' or 'tile_sizes'"),
        (lambda s: s.root.unroll(0), "a positive i64, but got 0"),
        (lambda s: s.root.split_reduction(None), "but got None"),
        (lambda s: s.root.separate(0), "a count from 1"),
        (lambda s: s.root.fuse_into(3), "expected a handle"),
        (lambda s: s.root.fuse_into(tilery.Schedule().root), "another schedule"),
        (lambda s: s.root.apply_patterns("canonicalisation"), "did you mean 'canonicalization'"),
        (lambda s: s.root.run_pass("csee"), "no pass 'csee'"),
        (lambda s: s.root.apply("generalize"), "did you mean 'structured.generalize'"),
        (lambda s: s.root.apply("arith.addi"), "no transform 'arith.addi'"),
        (lambda s: s.root.apply("loop.unroll"), "needs factor"),
        (lambda s: s.root.apply("loop.unroll", factr=2), "did you mean 'factor'"),
        (lambda s: s.root.apply("structured.interchange", iterator_interchange=[1, 1]), "a permutation"),
        (lambda s: s.root.apply("get_result", raw_position_list=[0]).peel(), "any_value"),
        (use_twice, r"(?s)op.vectorize\(\).*rewrote them here.*op.tile\(4\)"),
    ],
)
def test_mistakes_are_errors_at_the_line_and_leave_the_schedule_valid(write, message):
    s = tilery.Schedule()
    with pytest.raises(tilery.Error, match=message) as caught:
        write(s)
    assert caught.value.location.source.name == __file__
    tilery.parse(str(s))


def test_code_without_a_source_file_has_a_line_number():
    s = tilery.Schedule()
    with pytest.raises(tilery.Error, match=r"^<typed>:2:1: error"):
        exec(compile("\ns.match('no.such')", "<typed>", "exec"), {"s": s})


def test_notebooks_get_escaped_html():
    schedule = built(lambda s: s.match(attributes={"tag": "</pre><script>&amp;"}))
    for shown in (schedule, schedule.to_module()):
        page = shown._repr_html_()
        assert set(re.findall(r"</?(\w+)", page)) == {"pre", "span"}
        assert html.unescape(re.sub("<[^>]*>", "", page)) == str(schedule)
