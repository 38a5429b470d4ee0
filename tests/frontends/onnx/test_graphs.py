"""Whole graphs give ONNX Runtime's answers: symbolic sizes, control flow, idioms and older opsets."""

import random

import numpy as np
import pytest
from helpers.onnx_models import assert_matches, floats, model_of, rng

import tilery


def test_computed_shapes_become_symbolic_sizes():
    model = model_of(
        """(float[b, n, 12] x) => (float[?, ?, ?, ?] y) {
        shape = Shape<end = 2>(x)
        wanted = Concat<axis = 0>(shape, rest)
        heads = Reshape(x, wanted)
        y = Transpose<perm = [0, 2, 1, 3]>(heads) }""",
        rest=[-1, 4],
    )
    assert "-> tensor<?x3x?x4xf32>" in str(tilery.parse(model))
    assert_matches(model, [floats(2, 5, 12)], [floats(1, 1, 12)], build=tilery.compile)


def test_a_symbolic_size_of_one_stretches():
    model = model_of("(float[a, b] x, float[c, 3] y) => (float[?, ?] z) { s = Add(x, y) z = Mul(s, x) }")
    shapes = [((2, 3), (2, 3)), ((1, 3), (4, 3)), ((4, 1), (1, 3)), ((0, 3), (1, 3))]
    assert_matches(model, *([floats(*a), floats(*b)] for a, b in shapes), build=tilery.compile)
    with pytest.raises(tilery.Error, match="don't broadcast"):
        tilery.compile(model).main(floats(2, 3), floats(3, 3))


def test_sizes_of_one_name_must_agree():
    main = tilery.compile(model_of("(float[n] x, float[n] y) => (float[n] z) { z = Add(x, y) }")).main
    with pytest.raises(tilery.Error, match="sizes of one name differ, in the input 'y'"):
        main(floats(2), floats(3))


@pytest.mark.parametrize("seed", range(12))
def test_slices_and_pads_in_every_form(seed):
    """The bounds are constants or arguments, and the size is fixed or symbolic."""
    draw = random.Random(seed)
    ends = [-(2**63), -9, -3, -1, 0, 1, 2, 4, 9, 2**63 - 2]
    bounds = {name: np.int64([draw.choice(ends)]) for name in ("start", "end")}
    bounds |= {"step": np.int64([draw.choice([-3, -1, 1, 1, 2])]), "axis": np.int64([draw.choice([-1, 1])])}
    bounds["pads"] = np.int64([0, draw.randrange(-1, 3), 0, draw.randrange(3)])
    body = f"""=> (float[?, ?] y) {{
        padded = Pad<mode = "{draw.choice(["constant", "edge", "reflect"])}">(x, pads)
        y = Slice(padded, start, end, axis, step) }}"""
    x, declared = floats(2, 5), ", ".join(f"int64[{each.size}] {name}" for name, each in bounds.items())
    assert_matches(model_of(f"(float[2, 5] x) {body}", **bounds), [x])
    assert_matches(model_of(f"(float[2, n] x) {body}", **bounds), [x], [floats(2, 11)])
    assert_matches(model_of(f"(float[2, n] x, {declared}) {body}"), [x, *bounds.values()])


@pytest.mark.parametrize("seed", range(10))
def test_windows_on_symbolic_images(seed):
    draw = random.Random(seed)
    size, stride, low, high = (
        draw.choice([2, 3]),
        draw.choice([1, 2, 3]),
        draw.randrange(2),
        draw.randrange(2),
    )
    padding = draw.choice([f"pads = [{low}, {high}]", 'auto_pad = "SAME_UPPER"', 'auto_pad = "SAME_LOWER"'])
    shared = f"kernel_shape = [{size}], strides = [{stride}]"
    pool = f"{shared}, pads = [{low}, {high}], ceil_mode = {draw.randrange(2)}"
    model = model_of(
        f"""(float[1, 2, n] x) => (float[?, ?, ?] a, float[?, ?, ?] b, float[?, ?, ?] c, float[?, ?, ?] d) {{
        a = Conv<{shared}, {padding}>(x, w)
        b = ConvTranspose<{shared}, pads = [{low}, {high}]>(x, w)
        c = MaxPool<{pool}>(x)
        d = AveragePool<{pool}, count_include_pad = {draw.randrange(2)}>(x) }}""",
        opset=19,
        w=floats(2, 2, size),
    )
    assert_matches(model, *([floats(1, 2, n)] for n in (6, 7, 8)))


def test_integer_arithmetic_on_constants_is_that_of_the_program():
    body = """=> (int8[5] p, int8[5] q, int8[5] r, uint8[5] s) {
        p = Mul(a, b)  q = Div(a, b)  r = Mod(a, b)  s = Cast<to = 2>(a) }"""
    a, b = np.int8([100, -7, 7, -128, 0]), np.int8([3, 2, -2, 5, -1])
    assert_matches(model_of(f"() {body}", a=a, b=b), [])
    assert_matches(model_of(f"(int8[5] a, int8[5] b) {body}"), [a, b])


def test_if_with_branches_of_different_sizes():
    model = model_of(
        """(bool c, float[n] x) => (float[?] y) {
        y = If(c) <then_branch = yes () => (float[?] a) { a = Concat<axis = 0>(x, x) },
                   else_branch = no () => (float[?] b) { b = Neg(x) }> }"""
    )
    assert_matches(model, [np.True_, floats(3)], [np.False_, floats(2)], build=tilery.compile)


def test_a_loop_that_stops_early_grows_a_value_and_stacks_items():
    model = model_of(
        """(int64 most, float[n] x) => (float[?] last, float[?, ?] items) {
        last, items = Loop(most, yes, x) <body = step (int64 i, bool c, float[?] old) => (bool more, float[?] new, float[?] item) {
            new = Concat<axis = 0>(old, x)
            count = Size(new)
            more = Less(count, limit)
            factor = Cast<to = 1>(i)
            item = Mul(x, factor) }> }""",
        yes=True,
        limit=20,
    )
    assert_matches(model, [np.int64(3), floats(2)], [np.int64(99), floats(2)], build=tilery.compile)


def test_a_loop_that_builds_a_sequence():
    model = model_of(
        """(float[3, n] x) => (float[?, ?] y) {
        rows = SplitToSequence<keepdims = 0>(x)
        count = SequenceLength(rows)
        none = SequenceEmpty()
        all = Loop(count, yes, none) <body = step (int64 i, bool c, seq(float[?]) old) => (bool more, seq(float[?]) new) {
            more = Identity(c)
            row = SequenceAt(rows, i)
            new = SequenceInsert(old, row, zero) }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(all) }""",
        yes=True,
        zero=0,
    )
    assert_matches(model, [floats(3, 4)])


@pytest.mark.parametrize(
    ("operator", "gates"), [("RNN", 1), ("GRU", 3), ("GRU<linear_before_reset = 1>", 3), ("LSTM", 4)]
)
def test_recurrent_layers_with_lengths(operator, gates):
    name, _, own = operator.partition("<")
    model = model_of(
        f"""(float[t, b, 2] x, int32[b] lengths) => (float[?, ?, ?, ?] y, float[?, ?, ?] h) {{
        y, h = {name}<hidden_size = 3, direction = "bidirectional"{", " + own if own else ">"}(x, w, r, bias, lengths) }}""",
        w=floats(2, 3 * gates, 2),
        r=floats(2, 3 * gates, 3),
        bias=floats(2, 6 * gates),
    )
    build = tilery.compile if name == "LSTM" else tilery.interpret
    assert_matches(model, [floats(4, 3, 2), np.int32([4, 1, 2])], build=build)


def test_functions_with_attributes_and_nodes_in_any_order():
    model = model_of(
        """(float[n] x) => (float[n] y) {
        a = own.Leak<slope = 0.5>(x)
        y = own.Leak(a) }
        <domain: "own", opset_import: ["": 18]>
        Leak <slope: float = 0.25> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""
    )
    model.graph.node.reverse()
    assert tilery.interpret(model).main(np.float32([-8, 2])).tolist() == [-1, 2]


def test_opset_9():
    model = model_of(
        """(float[2, 3, 4] x) => (float[?, ?, ?] y) {
        a = Clip<min = -0.5>(x)
        b = Pad<pads = [0, 1, 0, 0, 0, 1], value = 2.0>(a)
        c = Slice<starts = [1], ends = [-1], axes = [2]>(b)
        d = Softmax<axis = 1>(c)
        e = Unsqueeze<axes = [0]>(d)
        f = Upsample(e, scales)
        g = ReduceSum<axes = [1]>(f)
        y = Squeeze<axes = [1]>(g) }""",
        opset=9,
        scales=np.float32([1, 1, 2, 1.5]),
    )
    assert_matches(model, [floats(2, 3, 4)])


_ATTENTION = """(float[b, 2, n, 4] q, float[b, 2, n, 4] k, float[b, 2, n, 4] v, float[b, 1, n, n] mask) => (float[?, ?, ?, ?] y) {{
    shape = Shape(k)
    tail = Shape<start = 2>(k)
    merged_shape = Concat<axis = 0>(any, tail)
    merged = Reshape(k, merged_shape)
    swapped = Transpose<perm = [0, 2, 1]>(merged)
    swapped_shape = Gather(shape, order)
    keys = Reshape(swapped, swapped_shape)
    left = Mul(q, root)
    right = Mul(keys, root)
    scores = MatMul(left, right)
    masked = Add(scores, mask)
    soft = Softmax(masked)
    bad = IsNaN(soft)
    safe = Where(bad, zero, soft)
    y = MatMul({weights}, v) }}"""


@pytest.mark.parametrize("weights", ["soft", "safe"])
def test_attention_keeps_its_answer_for_a_row_that_is_all_masked(weights):
    constants = {"any": [-1], "order": [0, 1, 3, 2], "root": np.float32(0.7), "zero": np.float32(0)}
    model = model_of(_ATTENTION.format(weights=weights), **constants)
    mask = np.where(rng.random((2, 1, 5, 5)) < 0.3, -np.inf, 0).astype(np.float32)
    mask[0, 0, 1] = -np.inf
    assert "collapse_shape" not in str(tilery.parse(model))
    assert_matches(model, [*floats(3, 2, 2, 5, 4), mask])


def test_a_norm_and_gelu_that_are_spelled_out():
    model = model_of(
        """(float[n, 8] x) => (float[n, 8] y) {
        mean = ReduceMean<axes = [-1]>(x)  centered = Sub(x, mean)  squares = Pow(centered, two)
        variance = ReduceMean<axes = [-1]>(squares)  safe = Add(variance, epsilon)  deviation = Sqrt(safe)
        normal = Div(centered, deviation)  scaled = Div(normal, root)  error = Erf(scaled)  y = Mul(normal, error) }""",
        opset=11,
        two=np.float32(2),
        epsilon=np.float32(1e-5),
        root=np.float32(2**0.5),
    )
    text = str(tilery.parse(model))
    assert "rsqrt" in text and "powf" not in text
    assert_matches(model, [floats(3, 8)])
