import random

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import random_arguments, run
from helpers.scheduling import apply_steps, assert_refused, schedule_of, scheduled

import tilery
from tilery.analysis.winograd import Point, matrices, matrices_at
from tilery.dialects import linalg
from tilery.ir import verify

ANY = "!transform.any_op"
FORMS = [(2, 3), (4, 3), (2, 5)]
TRANSFORMS = [f"linalg.winograd_{kind}_transform" for kind in ("filter", "input", "output")]


def typed(shape, element="f32"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def convolution(images, filters, results, element="f32", attributes=""):
    x, w, y = (typed(shape, element) for shape in (images, filters, results))
    return f"""func.func @f(%x: {x}, %w: {w}, %y: {y}) -> {y} {{
      %r = linalg.conv_2d_nhwc_fhwc {attributes} ins(%x, %w : {x}, {w}) outs(%y : {y}) -> {y}
      return %r : {y}
    }}"""


def matching(handle, *names):
    listed = ", ".join(f'"{name}"' for name in names)
    return f"%{handle} = transform.structured.match ops{{[{listed}]}} in %root : ({ANY}) -> {ANY}\n"


def winograd(m, r):
    step = f"transform.structured.winograd_conv2d %c {{fmr = {FORMS.index((m, r))} : i32}} : ({ANY}) -> {ANY}"
    return matching("c", "linalg.conv_2d_nhwc_fhwc") + step


DECOMPOSE = matching("t", *TRANSFORMS) + f"transform.structured.decompose_winograd_op %t : ({ANY}) -> {ANY}"


def assert_close(actual, expected, tolerance=1e-5):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    np.testing.assert_allclose(actual, expected, atol=tolerance * abs(expected).max(), rtol=0)


@pytest.mark.parametrize(
    "found", [*(matrices(*form) for form in FORMS), matrices_at([*map(Point, (0, 1, -1, 3, 2))], 2)]
)
def test_the_matrices_convolve_exactly(found):
    weights, inputs = (
        np.array([3, -5, 7, 11, 2][: len(found.filter[0])]),
        np.arange(len(found.input)) ** 3 + 1,
    )
    filter, input, output = map(np.array, found)
    assert list(output @ ((filter @ weights) * (input @ inputs))) == list(np.correlate(inputs, weights))


@pytest.mark.parametrize("seed", range(24))
def test_a_convolution_keeps_its_answer_when_transformed_tiled_and_decomposed(seed):
    rng = random.Random(seed)
    m, r = rng.choice(FORMS)
    window = rng.choice([(r, r), (r, r), (r, 1), (1, r)])
    batch, height, width, channels, filters = (rng.randint(1, most) for most in (2, 9, 9, 3, 3))
    images = [batch, height + window[0] - 1 + rng.randint(0, 1), width + window[1] - 1, channels]
    shapes = [images, [filters, *window, channels], [batch, height, width, filters]]
    args = random_arguments(convolution(*shapes), seed)
    expected = run(convolution(*shapes), *args)
    for axis in rng.sample([0, *(d for d in (1, 2) if window[d - 1] != 1)], rng.randint(0, 2)):
        shapes[0][axis] = shapes[2][axis] = "?"
    module = scheduled(convolution(*shapes), winograd(m, r))
    assert_close(run(module, *args), expected)
    for name in TRANSFORMS:
        sizes = [rng.randint(1, 3) for _ in range(4)]
        sizes = [sizes[0], 0, 0, sizes[1]] if "filter" in name else [0, 0, *sizes]
        how = rng.choice(["tile_sizes", "num_threads"])
        step = f"transform.structured.tile_using_forall %t {how} {sizes} : ({ANY}) -> ({ANY}, {ANY})"
        apply_steps(module, matching("t", name) + step)
    assert_close(run(module, *args), expected)
    apply_steps(module, DECOMPOSE)
    assert not module.walk(linalg.WinogradTransform)
    assert_close(run(module, *args), expected)


@pytest.mark.parametrize(("element", "tolerance", "auto"), [("f32", 1e-5, True), ("f16", 4e-3, False)])
def test_the_transforms_compile(element, tolerance, auto):
    shapes = [2, 9, 12, 3], [4, 3, 3, 3], [2, 7, 10, 4]
    args = random_arguments(convolution(*shapes, element))
    expected = run(convolution(*shapes, "f64"), *(arg.astype(np.float64) for arg in args))
    program = tilery.compile(scheduled(convolution(*shapes, element), winograd(4, 3)), auto=auto)
    assert_close(program.f(*args), expected, tolerance)


def lone_transform(name, form, source, dest):
    return f"""func.func @f(%x: {typed(source)}, %y: {typed(dest)}) -> {typed(dest)} {{
      %r = {name} fmr(F_{form[0]}_{form[1]}) ins(%x : {typed(source)}) outs(%y : {typed(dest)}) -> {typed(dest)}
      return %r : {typed(dest)}
    }}"""


@needs_mlir
@pytest.mark.parametrize(("m", "r"), FORMS)
def test_each_transform_means_what_it_does_in_mlir(m, r):
    a = m + r - 1
    shapes = [
        ([2, r, r, 1], [a, a, 1, 2]),
        ([1, a + m, a, 2], [a, a, 2, 1, 1, 2]),
        ([a, a, 2, 1, 1, 2], [1, 2 * m, m, 2]),
    ]
    for name, pair in zip(TRANSFORMS, shapes):
        text = lone_transform(name, (m, r), *pair)
        theirs = tilery.parse(mlir_opt(f"{text}\n{schedule_of(DECOMPOSE)}", "--transform-interpreter"))
        verify(theirs)
        args = random_arguments(text)
        assert_close(run(text, *args), run(theirs, *args))


def test_sizes_that_do_not_fit_are_an_error():
    text = lone_transform(TRANSFORMS[1], (2, 3), [1, "?", 4, 1], [4, 4, "?", 1, 1, 1])
    args = np.ones((1, 4, 4, 1), np.float32), np.ones((4, 4, 2, 1, 1, 1), np.float32)
    with pytest.raises(tilery.Error, match="dimension 2 of its output to be 1"):
        tilery.compile(text, auto=False).f(*args)
    with pytest.raises(tilery.Error, match="an output"):
        run(text, *args)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (convolution([1, 6, 6, 1], [1, 3, 3, 1], [1, 4, 4, 1], "i32"), "must be floats"),
        (convolution([1, 6, 6, 1], [1, 2, 3, 1], [1, 4, 4, 1]), "must be 3x3, 3x1 or 1x3"),
        (
            convolution(
                [1, 6, 6, 1], [1, 3, 3, 1], [1, 2, 2, 1], "f32", "{strides = dense<2> : tensor<2xi64>}"
            ),
            "must be 1",
        ),
    ],
)
def test_other_convolutions_are_refused(text, reason):
    assert_refused(text, winograd(2, 3), reason)


def test_the_loops_within_a_tile_can_not_be_cut():
    step = f"transform.structured.tile_using_for %t tile_sizes [2] : ({ANY}) -> ({ANY}, {ANY})"
    text = lone_transform(TRANSFORMS[1], (2, 3), [1, 4, 4, 1], [4, 4, 1, 1, 1, 1])
    assert_refused(text, matching("t", TRANSFORMS[1]) + step, "runs within a tile")
