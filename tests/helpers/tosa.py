"""Draws a function of one TOSA operator, with arguments on which TOSA defines its result."""

import numpy as np

from tilery.arrays.dtypes import numpy_dtype

DTYPES = {"i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32"}
DTYPES |= {"f16": "float16", "bf16": "bfloat16", "f32": "float32"}
INTEGERS, FLOATS = ["i8", "i16", "i32"], ["f32", "f32", "f16"]
DRAWERS = {}


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def array(values, element="i64"):
    return f"array<{element}: {', '.join(map(str, values))}>"


class Case:
    """Operands are (name, type). With `is_dynamic`, the first size of each argument is left open."""

    def __init__(self, name, seed, is_dynamic=False):
        self.name, self.rng, self.is_dynamic = name, np.random.default_rng(seed), is_dynamic
        self.args, self._parameters, self._lines = [], [], []
        DRAWERS[name](self)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def ints(self, low, high, count):
        return self.rng.integers(low, high + 1, count).tolist()

    def int(self, low, high):
        return self.ints(low, high, 1)[0]

    def shape(self):
        return self.ints(1, 5, self.int(1, 3))

    def nan_mode(self):
        return f"nan_mode = {self.pick(['PROPAGATE', 'IGNORE'])}"

    def _type(self, shape, element, is_open=True):
        return tensor(["?", *shape[1:]] if self.is_dynamic and is_open and shape else shape, element)

    def argument(self, shape, element, low=None, high=None, nans=False, is_open=True):
        dtype = numpy_dtype(DTYPES[element])
        if element == "i1":
            values = self.rng.random(shape) < 0.6
        elif element in INTEGERS:
            reach = min(np.iinfo(dtype).max, 30000)
            values = self.rng.integers(-reach if low is None else low, (high or reach) + 1, shape)
        else:
            values = self.rng.uniform(-3 if low is None else low, high or 3, shape)
            values = np.where(nans & (self.rng.random(shape) < 0.3), np.nan, values)
        return self.given(np.asarray(values).astype(dtype), element, is_open)

    def given(self, values, element, is_open=True):
        self.args.append(values)
        self._parameters.append((f"%a{len(self.args)}", self._type(values.shape, element, is_open)))
        return self._parameters[-1]

    def constant(self, values, element):
        name, type = f"%c{len(self._lines)}", tensor([len(values)], element)
        values = [float(each) for each in values] if "f" in element else values
        self._lines.append(f'{name} = "tosa.const"() <{{values = dense<{values}> : {type}}}> : () -> {type}')
        return name, type

    def zero_point(self, element):
        return self.constant([self.pick([0, self.int(-128, 127)]) if element == "i8" else 0], element)

    def listed(self, values):
        name, type = f"%c{len(self._lines)}", f"!tosa.shape<{len(values)}>"
        dense = f"dense<{values}> : tensor<{len(values)}xindex>"
        self._lines.append(f"{name} = tosa.const_shape {{values = {dense}}} : () -> {type}")
        return name, type

    def finish(self, operands, attributes, shape, element, count=1):
        names, types = (", ".join(each) for each in zip(*operands))
        results = ", ".join([self._type(shape, element)] * count)
        returned = ", ".join(f"%r{i}" for i in range(count))
        parameters = ", ".join(f"{name}: {type}" for name, type in self._parameters)
        self._lines.append(
            f"{returned} = tosa.{self.name} {names} {{{attributes}}} : ({types}) -> ({results})"
        )
        body = "\n  ".join([*self._lines, f"return {returned} : {results}"])
        self.text = f"func.func @main({parameters}) -> ({results}) {{\n  {body}\n}}\n"


def draws(names):
    return lambda drawer: DRAWERS.update(dict.fromkeys(names.split(), drawer))


def _elementwise(names, elements, count, low=None, high=None, result=None, attributes=None):
    @draws(names)
    def draw(c):
        shape, element = c.shape(), c.pick(elements)
        shapes = [shape] + [[c.pick([size, size, 1]) for size in shape] for _ in range(count - 1)]
        c.rng.shuffle(shapes)
        operands = [c.argument(each, element, low, high, nans=True) for each in shapes]
        c.finish(operands, attributes(c) if attributes else "", shape, result or element)


_elementwise("ceil floor cos sin erf exp reciprocal sigmoid tanh", FLOATS, 1)
_elementwise("log rsqrt", FLOATS, 1, low=0.1)
_elementwise("abs identity", ["f32", "i32"], 1)
_elementwise("bitwise_not", INTEGERS, 1)
_elementwise("clz", ["i32"], 1)
_elementwise("logical_not", ["i1"], 1)
_elementwise("add sub", [*FLOATS, "i32"], 2)
_elementwise("pow", FLOATS, 2, low=0.1)
_elementwise("intdiv", ["i32"], 2, low=-40, high=-1)
_elementwise("bitwise_and bitwise_or bitwise_xor", INTEGERS, 2)
_elementwise("logical_and logical_or logical_xor", ["i1"], 2)
_elementwise("maximum minimum", ["f32", "i32"], 2, attributes=Case.nan_mode)
_elementwise("equal greater greater_equal", ["f32", "i32"], 2, low=-2, high=2, result="i1")


@draws("logical_left_shift logical_right_shift arithmetic_right_shift")
def _shift(c):
    shape, element = c.shape(), c.pick(INTEGERS)
    operands = [c.argument(shape, element), c.argument(shape, element, 1, 7)]
    c.finish(operands, f"round = {c.pick(['true', 'false'])}" if "arith" in c.name else "", shape, element)


@draws("mul")
def _mul(c):
    shape, element = c.shape(), c.pick(["f32", *INTEGERS])
    shift = c.constant([c.pick([0, c.int(2, 9)]) if element == "i32" else 0], "i8")
    operands = [c.argument(shape, element), c.argument(shape, element), shift]
    c.finish(operands, "", shape, "f32" if element == "f32" else "i32")


@draws("select")
def _select(c):
    shape, element = c.shape(), c.pick(["f32", "i8", "i1"])
    condition = c.argument([c.pick([size, 1]) for size in shape], "i1")
    c.finish([condition, c.argument(shape, element), c.argument(shape, element)], "", shape, element)


@draws("negate")
def _negate(c):
    shape, element = c.shape(), c.pick(["f32", "i8", "i8", "i32"])
    c.finish([c.argument(shape, element), c.zero_point(element), c.zero_point(element)], "", shape, element)


@draws("clamp")
def _clamp(c):
    shape, element = c.shape(), c.pick(["f32", "i8"])
    low, high = (-1.5, 2.0) if element == "f32" else (-60, 33)
    limits = f"min_val = {low} : {element}, max_val = {high} : {element}, {c.nan_mode()}"
    c.finish([c.argument(shape, element, nans=True)], limits, shape, element)


@draws("cast")
def _cast(c):
    shape, (source, target) = c.shape(), c.rng.choice(["i1", *INTEGERS, "f32", "f16"], 2, replace=False)
    x = c.argument(shape, source, -300, 300) if "f" in source else c.argument(shape, source)
    c.finish([x], "", shape, target)


@draws("table")
def _table(c):
    shape, element = c.shape(), c.pick(["i8", "i16"])
    table = c.argument([256 if element == "i8" else 513], element, -100, 100, is_open=False)
    c.finish([c.argument(shape, element), table], "", shape, "i8" if element == "i8" else "i32")


@draws("rescale")
def _rescale(c):
    shape, source, target = [2, *c.shape()], c.pick(INTEGERS), c.pick(INTEGERS)
    channels, is_wide = c.pick([1, shape[-1]]), c.pick([True, True, False])
    bits = 30 if is_wide else 14
    multiplier = c.constant(c.ints(2**bits, 2 ** (bits + 1) - 1, channels), "i32" if is_wide else "i16")
    shift = c.constant(c.ints(bits, bits + 6, channels), "i8")
    unsigned = c.pick(["", "input" if source == "i8" else "", "output" if target == "i8" else ""])
    flags = {"scale32": is_wide, "per_channel": channels > 1}
    flags |= {
        f"{side}_unsigned": side == unsigned and "i32" not in (source, target) for side in ("input", "output")
    }
    attributes = ", ".join(f"{name} = {str(value).lower()}" for name, value in flags.items())
    attributes += (
        f", rounding_mode = {c.pick(['SINGLE_ROUND', 'DOUBLE_ROUND' if is_wide else 'SINGLE_ROUND'])}"
    )
    operands = [c.argument(shape, source), multiplier, shift, c.zero_point(source), c.zero_point(target)]
    c.finish(operands, attributes, shape, target)


@draws("reduce_all reduce_any reduce_sum reduce_product reduce_max reduce_min argmax")
def _reduction(c):
    shape, is_ordered = c.shape(), c.name[-3:] in ("max", "min")
    element = "i1" if c.name[-3:] in ("all", "any") else c.pick(["f32", "i32"])
    axis = c.int(0, len(shape) - 1)
    x = c.argument(shape, element, -4, 4, nans=is_ordered)
    shape[axis : axis + 1] = [] if c.name == "argmax" else [1]
    attributes = f"axis = {axis} : i32" + (f", {c.nan_mode()}" if is_ordered else "")
    c.finish([x], attributes, shape, "i32" if c.name == "argmax" else element)


@draws("concat")
def _concat(c):
    shape = c.shape()
    axis, lengths = c.int(0, len(shape) - 1), c.ints(1, 3, c.int(1, 3))
    *parts, whole = ([*shape[:axis], n, *shape[axis + 1 :]] for n in (*lengths, sum(lengths)))
    c.finish([c.argument(part, "f32") for part in parts], f"axis = {axis} : i32", whole, "f32")


@draws("pad")
def _pad(c):
    shape, element = c.shape(), c.pick(["f32", "i8"])
    widths = c.ints(0, 2, 2 * len(shape))
    operands = [c.argument(shape, element), c.listed(widths), c.constant([7], element)]
    c.finish(operands, "", [n + sum(widths[2 * i : 2 * i + 2]) for i, n in enumerate(shape)], element)


@draws("reshape")
def _reshape(c):
    a, b, d = c.ints(1, 4, 3)
    before, after = (
        c.pick([[a, b, d], [a * b, d], [a, 1, b * d], [d, b * a], [a * b * d]]) for _ in range(2)
    )
    c.finish([c.argument(before, "f32"), c.listed([-1, *after[1:]])], "", after, "f32")


@draws("reverse")
def _reverse(c):
    shape = c.shape()
    c.finish([c.argument(shape, "f32")], f"axis = {c.int(0, len(shape) - 1)} : i32", shape, "f32")


@draws("slice")
def _slice(c):
    shape = c.shape()
    starts = [c.int(0, n - 1) for n in shape]
    sizes = [c.int(1, n - start) for n, start in zip(shape, starts)]
    c.finish([c.argument(shape, "f32"), c.listed(starts), c.listed(sizes)], "", sizes, "f32")


@draws("tile")
def _tile(c):
    shape = c.shape()
    counts = c.ints(1, 3, len(shape))
    c.finish([c.argument(shape, "f32"), c.listed(counts)], "", np.multiply(shape, counts).tolist(), "f32")


@draws("transpose")
def _transpose(c):
    shape = c.shape()
    order = c.rng.permutation(len(shape))
    c.finish([c.argument(shape, "f32")], f"perms = {array(order, 'i32')}", [shape[i] for i in order], "f32")


@draws("gather scatter")
def _rows(c):
    (batch, count, channels), rows = c.ints(1, 4, 3), c.int(4, 6)
    indices = np.array([c.rng.permutation(rows)[:count] for _ in range(batch)], np.int32)
    operands = [c.argument([batch, rows, channels], "f32"), c.given(indices, "i32")]
    if c.name == "scatter":
        operands.append(c.argument([batch, count, channels], "f32"))
    c.finish(operands, "", [batch, count if c.name == "gather" else rows, channels], "f32")


@draws("resize")
def _resize(c):
    element, mode = c.pick(["f32", "i8"]), c.pick(["NEAREST_NEIGHBOR", "BILINEAR"])
    image, scale, offsets, borders, sizes = c.ints(2, 5, 2), [], [], [], []
    for size in image:
        up, down = c.pick([(2, 1), (4, 2), (1, 2), (8, 3)])
        offset = c.pick([0, -(up // 4)]) if element == "f32" else 0  # MLIR 22 extrapolates integers
        border = -((size - 1) * up - offset) % down
        scale, offsets, borders = [*scale, up, down], [*offsets, offset], [*borders, border]
        sizes.append(((size - 1) * up - offset + border) // down + 1)
    operands = [c.argument([2, *image, 3], element), *map(c.listed, (scale, offsets, borders))]
    c.finish(
        operands,
        f"mode = {mode}",
        [2, *sizes, 3],
        "i32" if (element, mode) == ("i8", "BILINEAR") else element,
    )


def _elements_of_product(c):
    return c.pick([("f32", "f32"), ("i8", "i32")])


@draws("matmul")
def _matmul(c):
    (b, m, n, k), (element, total) = c.ints(1, 5, 4), _elements_of_product(c)
    operands = [c.argument([b, m, k], element), c.argument([b, k, n], element)]
    c.finish([*operands, c.zero_point(element), c.zero_point(element)], "", [b, m, n], total)


def _sliding(c, rank, most_dilation):
    """The image, the window, the places, and the attributes. The last window ends where the padding does."""
    window, places = c.ints(1, 3, rank), c.ints(3, 4, rank)
    strides, dilations = c.ints(1, 2, rank), c.ints(1, most_dilation, rank)
    pads = [c.ints(0, min(taps - 1, 1), 2) for taps in window]
    axes = zip(places, strides, window, dilations, pads)
    image = [(count - 1) * step + (taps - 1) * gap + 1 - sum(pad) for count, step, taps, gap, pad in axes]
    attributes = f"pad = {array(np.ravel(pads))}, stride = {array(strides)}"
    return (
        image,
        window,
        places,
        attributes + (f", dilation = {array(dilations)}" if most_dilation > 1 else ""),
    )


def _finish_convolution(c, image, weight, result, attributes):
    element, total = _elements_of_product(c)
    operands = [c.argument(image, element), c.argument(weight, element, is_open=False)]
    operands.append(c.argument([c.pick([result[-1], result[-1], 1])], total, is_open=False))
    operands += [c.zero_point(element), c.zero_point(element)]
    c.finish(operands, f"{attributes}, acc_type = {total}", result, total)


@draws("conv2d conv3d depthwise_conv2d")
def _convolution(c):
    image, window, places, attributes = _sliding(c, 3 if c.name == "conv3d" else 2, 2)
    batch, channels, filters = c.ints(1, 2, 3)
    is_depthwise = c.name == "depthwise_conv2d"
    weight = [*window, channels, filters] if is_depthwise else [filters, *window, channels]
    result = [batch, *places, channels * filters if is_depthwise else filters]
    _finish_convolution(c, [batch, *image, channels], weight, result, attributes)


@draws("transpose_conv2d")
def _transposed_convolution(c):
    image, window, strides, pads = c.ints(2, 3, 2), c.ints(2, 3, 2), c.ints(1, 2, 2), c.ints(-1, 1, 4)
    sizes = [(image[i] - 1) * strides[i] + window[i] + sum(pads[2 * i : 2 * i + 2]) for i in range(2)]
    attributes = f"out_pad = {array(pads)}, stride = {array(strides)}"
    _finish_convolution(c, [1, *image, 2], [3, *window, 2], [1, *sizes, 3], attributes)


@draws("max_pool2d avg_pool2d")
def _pool(c):
    (image, window, places, attributes), (element, total) = _sliding(c, 2, 1), _elements_of_product(c)
    operands, attributes = [c.argument([2, *image, 2], element)], f"{attributes}, kernel = {array(window)}"
    if c.name == "avg_pool2d":
        operands += [c.zero_point(element), c.zero_point(element)]
        attributes += f", acc_type = {total}"
    c.finish(operands, attributes, [2, *places, 2], element)


@draws("fft2d rfft2d")
def _fourier(c):
    shape = [2, c.pick([2, 4]), c.pick([2, 4, 8])]
    if c.name == "rfft2d":
        c.finish([c.argument(shape, "f32")], "", [*shape[:2], shape[2] // 2 + 1], "f32", count=2)
    else:
        operands = [c.argument(shape, "f32") for _ in range(2)]
        c.finish(operands, f"inverse = {c.pick(['true', 'false'])}", shape, "f32", count=2)
