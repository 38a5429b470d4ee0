"""What `tilery.compile` promises its callers."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers.compiling import error_of
from helpers.scheduling import schedule_of

import tilery
from tilery.dialects.builtin import Module

PAYLOAD = """func.func @matmul(%a: tensor<?x?xi32>, %b: tensor<?x8xi32>, %c: tensor<?x8xi32>) -> tensor<?x8xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xi32>, tensor<?x8xi32>) outs(%c : tensor<?x8xi32>) -> tensor<?x8xi32>
  return %r : tensor<?x8xi32>
}
"""
MATCH = '%m = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op\n'
THREADED = (
    MATCH
    + "%t:2 = transform.structured.tile_using_forall %m tile_sizes [3] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)"
)
BUFFERIZING = "%b = transform.bufferization.one_shot_bufferize %root {bufferize_function_boundaries = true} : (!transform.any_op) -> !transform.any_op"


def announcing(word):
    return str(schedule_of(f'transform.print {{name = "{word}", skip_regions}}'))


def operands(seed=0, rows=10):
    rng = np.random.default_rng(seed)
    return [rng.integers(-9, 9, shape, np.int32) for shape in ((rows, 5), (5, 8), (rows, 8))]


def is_right(program, seed=0, rows=10):
    a, b, c = operands(seed, rows)
    return np.array_equal(program.matmul(a, b, c), a @ b + operands(seed, rows)[2])


@pytest.fixture(scope="module")
def threaded():
    return tilery.compile(PAYLOAD, schedule_of(THREADED), auto=False)


def test_a_source_is_text_a_path_or_a_module(tmp_path):
    path = tmp_path / "matmul.mlir"
    path.write_text(PAYLOAD)
    assert isinstance(tilery.parse(path), Module)
    for source in (PAYLOAD, path, tilery.parse(PAYLOAD)):
        assert is_right(tilery.compile(source, auto=False))
        assert is_right(tilery.interpret(source))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": 3}, "expected MLIR text, a pathlib.Path or a Module, but got int"),
        ({"source": "matmul.mlir"}, "to read a file, pass pathlib.Path"),
        ({"source": "func.func @f( {"}, "<string>:1:15: error"),
        ({"schedule": 1.5}, "but got float"),
        ({"schedule": PAYLOAD}, "__transform_main"),
        *(({"threads": bad}, "expected threads to be a positive integer") for bad in (0, -1, 1.5, True, "2")),
    ],
)
def test_bad_options(arguments, message):
    with pytest.raises(tilery.Error, match=message):
        tilery.compile(**{"source": PAYLOAD} | arguments)


def test_which_schedule_applies(tmp_path, capsys):
    path = tmp_path / "schedule.mlir"
    path.write_text(announcing("given"))
    given = [announcing("given"), path, tilery.parse(path)]
    for schedule, printed in [
        (None, ["own"]),
        (True, ["own"]),
        (False, []),
        *((each, ["given"]) for each in given),
    ]:
        assert is_right(tilery.compile(PAYLOAD + announcing("own"), schedule, auto=False))
        output = "".join(capsys.readouterr())
        assert [word for word in ("own", "given") if f"printer: {word}" in output] == printed
    assert is_right(tilery.interpret(PAYLOAD + announcing("own")))
    assert capsys.readouterr() == ("", "")


def test_a_module_is_never_changed():
    module, schedule = tilery.parse(PAYLOAD + str(schedule_of(THREADED))), schedule_of(BUFFERIZING)
    before = str(module), str(schedule)
    programs = [tilery.compile(module), tilery.compile(module, schedule), tilery.interpret(module)]
    assert (str(module), str(schedule)) == before
    module.body.block.first.erase()
    assert all(map(is_right, programs))


@pytest.mark.parametrize("steps", ["", THREADED, BUFFERIZING])
def test_tensors_are_never_written_to_and_results_are_new(steps):
    arguments = operands()
    result = tilery.compile(PAYLOAD, schedule_of(steps), auto=False).matmul(*arguments)
    assert all(map(np.array_equal, arguments, operands()))
    assert not any(np.shares_memory(result, argument) for argument in arguments)


def test_a_returned_argument_is_a_copy():
    text = "func.func @f(%t: tensor<3xi32>) -> (tensor<3xi32>, tensor<3xi32>) { return %t, %t : tensor<3xi32>, tensor<3xi32> }"
    argument = np.int32([1, 2, 3])
    first, second = tilery.compile(text).f(argument)
    first[0], second[1] = 7, 8
    assert [each.tolist() for each in (argument, first, second)] == [[1, 2, 3], [7, 2, 3], [1, 8, 3]]


def test_any_layout_goes_in(threaded):
    a, b, c = operands()
    result = threaded["matmul"](np.asfortranarray(a), b.astype(">i4"), c[::-1].tolist())
    assert np.array_equal(result, a @ b + c[::-1])


def test_wrong_arguments_say_what_was_expected(threaded):
    a, b, c = operands()
    for arguments, message in [
        ((a, b), "@matmul takes 3 arguments"),
        (
            (a.astype(np.int64), b, c),
            "argument 1 of @matmul: expected tensor<?x?xi32>, but got an array of dtype int64",
        ),
        ((a, b[0], c), "its rank is 1, not 2"),
        ((a, b[:, :7], c), "dimension 1 is 7, not 8"),
        ((a, b[:4], c), "dimension 0 of operand #1 to be 5, but got 4"),
        ((a, b, c[:9]), "dimension 0 of operand #2 to be 10, but got 9"),
    ]:
        assert message in error_of(threaded.matmul, *arguments).message
    with pytest.raises(tilery.Error, match="no function @other; it has @matmul"):
        threaded.other()


def test_calls_from_several_threads(threaded):
    def call(seed):
        if seed % 5:
            return is_right(threaded, seed, rows=seed * 7)
        with pytest.raises(tilery.Error, match=f"to be 10, but got {seed}"):
            threaded.matmul(*operands()[:2], np.zeros((seed, 8), np.int32))
        return True

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call, range(11, 200)))


def test_compiling_from_several_threads():
    def compile_and_call(size):
        return is_right(
            tilery.compile(PAYLOAD, schedule_of(THREADED.replace("[3]", f"[{size}]")), auto=False)
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(compile_and_call, range(4, 10)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_calls_and_compiles(threaded):
    assert is_right(threaded, rows=500)
    child = os.fork()
    if not child:
        status = 1
        try:
            status = int(
                not (is_right(threaded, rows=500) and is_right(tilery.compile(PAYLOAD, strict=True)))
            )
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert is_right(threaded, rows=500)


def test_strict_keeps_the_order_of_a_sum():
    text = """func.func @dot(%a: tensor<5000xf32>, %b: tensor<5000xf32>, %c: tensor<f32>) -> tensor<f32> {
      %r = linalg.dot ins(%a, %b : tensor<5000xf32>, tensor<5000xf32>) outs(%c : tensor<f32>) -> tensor<f32>
      return %r : tensor<f32>
    }"""
    a, b = np.random.default_rng(0).standard_normal((2, 5000), np.float32)
    assert tilery.compile(text, strict=True).dot(a, b, 0) == np.cumsum(a * b)[-1]


def test_names_that_load_on_first_use_are_listed():
    assert {"compile", "interpret", "parse", "Error"} <= set(dir(tilery))
