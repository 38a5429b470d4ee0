"""Every arith, index and math op, on scalars and on vectors of an odd size, with extreme values."""

import itertools
import re

import numpy as np
import pytest
from helpers.compiling import TARGETS, compiled, generated

import tilery
from tilery import interpreter, runtime
from tilery.arrays.dtypes import float_info, numpy_dtype
from tilery.codegen.arithmetic import RULES
from tilery.ir import registry

FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
BINARY = "addi subi muli andi ori xori maxsi maxui minsi minui shli shrsi shrui"
DIVISIONS = "divsi divui remsi remui ceildivsi ceildivui floordivsi"
INDEX = (
    "add sub mul and or xor maxs maxu mins minu shl shrs shru divs divu rems remu ceildivs ceildivu floordivs"
)
COMPARISONS = "eq ne slt sle sgt sge ult ule ugt uge".split()
ORDERS = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()
MODES = "to_nearest_even downward upward toward_zero to_nearest_away".split()
EXACT = "absf ceil floor round roundeven trunc sqrt".split()
ROUNDED = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 rsqrt sin sinh tan tanh".split()


def bits(type):
    return 64 if type == "index" else int(type.lstrip("bfi"))


class Kernel:
    """Applies ops to the columns of its input, an element or a vector at a time, and stores each result.

    In an op's text `<T>` is the scalar or the vector of T. Integers travel as i64, wider ones as two.
    """

    def __init__(self, vectors):
        self.vectors, self.lines, self.outputs = vectors, [], []

    def value(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def constant(self, number, type):
        return self.value(f"arith.constant {f'dense<{number}>' if self.vectors else number} : <{type}>")

    def resized(self, value, source, target):
        op = (
            "index_cast"
            if "index" in (source, target)
            else "extsi"
            if bits(source) < bits(target)
            else "trunci"
        )
        return value if source == target else self.value(f"arith.{op} {value} : <{source}> to <{target}>")

    def load(self, row, type):
        def word(offset):
            place = f"%in[{self.value(f'arith.constant {2 * row + offset} : index')}, %i] : memref<6x?xi64>"
            return self.value(f"vector.load {place}, <i64>" if self.vectors else f"memref.load {place}")

        if type in FLOATS:
            return self.value(
                f"arith.bitcast {self.load(row, f'i{bits(type)}')} : <i{bits(type)}> to <{type}>"
            )
        if bits(type) <= 64:
            return self.resized(word(0), "i64", type)
        low, high = (self.value(f"arith.extui {word(i)} : <i64> to <{type}>") for i in (0, 1))
        high = self.value(f"arith.shli {high}, {self.constant(64, type)} : <{type}>")
        return self.value(f"arith.ori {low}, {high} : <{type}>")

    def store(self, value, type, label):
        if type in FLOATS:
            integer = f"i{bits(type)}"
            word = self.resized(
                self.value(f"arith.bitcast {value} : <{type}> to <{integer}>"), integer, "i64"
            )
        else:
            if bits(type) > 64:
                high = self.value(f"arith.shrsi {value}, {self.constant(64, type)} : <{type}>")
                self.store(self.resized(high, type, "i64"), "i64", label)
            word = self.resized(value, type, "i64")
        place = (
            f"{word}, %out[{self.value(f'arith.constant {len(self.outputs)} : index')}, %i] : memref<?x?xi64>"
        )
        self.lines.append(f"vector.store {place}, <i64>" if self.vectors else f"memref.store {place}")
        self.outputs.append((label, type))

    def check(self, text, *types):
        name = f"%r{len(self.lines)}"
        self.lines.append(f"{name}:{len(types)} = {text}")
        for i, type in enumerate(types):
            self.store(f"{name}#{i}", type, text)

    def text(self, lanes=11):
        shaped = rf"vector<{lanes}x\1>" if self.vectors else r"\1"
        body = re.sub(r"(?<!\w)<(\w+)>", shaped, "\n".join(self.lines))
        return f"""func.func @f(%in: memref<6x?xi64>, %out: memref<?x?xi64>, %n: index) {{
          affine.for %i = 0 to %n step {lanes if self.vectors else 1} {{\n{body}\n}}
          return
        }}"""


def integer_kernel(type, vectors):
    k, T = Kernel(vectors), f"<{type}>"
    a, b = k.load(0, type), k.load(1, type)
    is_zero = k.value(f"arith.cmpi eq, {b}, {k.constant(0, type)} : {T}")
    divisor = k.value(f"arith.select {is_zero}, {k.constant(1, type)}, {b} : <i1>, {T}")
    for name in BINARY.split():
        k.check(f"arith.{name} {a}, {b} : {T}", type)
    for name, by in itertools.product(
        DIVISIONS.split(), (divisor, k.constant(3 if bits(type) > 2 else 1, type))
    ):
        k.check(f"arith.{name} {a}, {by} : {T}", type)
    for predicate in COMPARISONS:
        k.check(f"arith.cmpi {predicate}, {a}, {b} : {T}", "i1")
    for name in ("absi", "ctlz", "cttz", "ctpop"):
        k.check(f"math.{name} {a} : {T}", type)
    k.check(f"math.ipowi {divisor}, {a} : {T}", type)
    for name in ("mulsi_extended", "mului_extended"):
        k.check(f"arith.{name} {a}, {b} : {T}", type, type)
    if type == "index":
        for name in ("index_cast", "index_castui"):
            k.check(f"arith.{name} {a} : {T} to <i128>", "i128")
        # The index dialect has no vectors, so its twins in arith stand in.
        for name in INDEX.split():
            k.check(
                f"arith.{name}i {a}, {divisor} : {T}" if vectors else f"index.{name} {a}, {divisor}", type
            )
        for p in COMPARISONS:
            k.check(f"arith.cmpi {p}, {a}, {b} : {T}" if vectors else f"index.cmp {p}({a}, {b})", "i1")
        for name, twin in (("index.casts", "arith.index_cast"), ("index.castu", "arith.index_castui")):
            k.check(f"{twin if vectors else name} {a} : {T} to <i77>", "i77")
        return k
    k.check(f"arith.addui_extended {a}, {b} : {T}, <i1>", type, "i1")
    for name in ("index_cast", "index_castui"):
        k.check(f"arith.{name} {a} : {T} to <index>", "index")
    for name in ("extsi", "extui") if bits(type) < 128 else ():
        k.check(f"arith.{name} {a} : {T} to <i128>", "i128")
    for name, target in itertools.product(("sitofp", "uitofp"), FLOATS):
        k.check(f"arith.{name} {a} : {T} to <{target}>", target)
    return k


def float_kernel(type, vectors):
    k, T = Kernel(vectors), f"<{type}>"
    a, b, c = (k.load(row, type) for row in range(3))
    for name in "addf subf mulf divf remf maximumf minimumf maxnumf minnumf".split():
        k.check(f"arith.{name} {a}, {b} : {T}", type)
    for name in ("copysign", "atan2", "powf"):
        k.check(f"math.{name} {a}, {b} : {T}", type)
    for name in ["arith.negf", *(f"math.{name}" for name in EXACT + ROUNDED)]:
        k.check(f"{name} {a} : {T}", type)
    for name in ("isnan", "isinf", "isfinite", "isnormal"):
        k.check(f"math.{name} {a} : {T}", "i1")
    for predicate in ORDERS:
        k.check(f"arith.cmpf {predicate}, {a}, {b} : {T}", "i1")
    k.check(f"math.sincos {a} : {T}", type, type)
    k.check(f"{'vector' if vectors else 'math'}.fma {a}, {b}, {c} : {T}", type)
    low, high = (k.value(f"arith.{name} {b}, {c} : {T}") for name in ("minimumf", "maximumf"))
    k.check(f"math.clampf {a} to [{low}, {high}] : {T}", type)
    for power in (k.load(1, "i3"), k.constant(3, "i3")):
        k.check(f"math.fpowi {a}, {power} : {T}, <i3>", type)
    for name, target in itertools.product(("fptosi", "fptoui"), ("i1", "i8", "i37", "i64", "i128")):
        k.check(f"arith.{name} {a} : {T} to <{target}>", target)
    for target in FLOATS:
        if bits(target) > bits(type):
            k.check(f"arith.extf {a} : {T} to <{target}>", target)
        for mode in ["", *MODES] if bits(target) < bits(type) else ():
            k.check(f"arith.truncf {a} {mode} : {T} to <{target}>", target)
    return k


def patterns(type, rng):
    """Bit patterns of the values that ops most often get wrong."""
    n = bits(type)
    if type not in FLOATS:
        # The last lie just past halfway between two floats, where rounding twice goes wrong.
        ties = [(1 << n - 2) + (1 << max(n - 2 - digits, 0)) + 1 for digits in (8, 11, 24)] if n > 2 else []
        return [
            0,
            1,
            2,
            3,
            -1,
            -2,
            -7,
            n - 1,
            n,
            1 << n - 1,
            (1 << n - 1) - 1,
            int.from_bytes(rng.bytes(16)),
            *ties,
        ]
    info = float_info(numpy_dtype(FLOATS[type]))
    values = [
        0,
        1,
        0.5,
        2.5,
        1 + 2**-8,
        1 + 2**-11,
        1 + 2**-8 + 2**-40,
        127.5,
        np.inf,
        info.max,
        info.smallest_normal,
    ]
    values += [info.smallest_subnormal, 0.5 - float(info.eps) / 4]
    values = [*values, *(-float(value) for value in values), np.nan, *rng.normal(0, 3, 4)]
    return np.array(list(map(float, values)), info.dtype).view(f"u{n // 8}").tolist()


def assert_row_agrees(label, type, actual, expected, operands):
    wrong = actual != expected
    if type in FLOATS:
        dtype, name = numpy_dtype(FLOATS[type]), label.split()[0].partition(".")[2]
        x, y = (
            words.astype(f"i{dtype.itemsize}").view(dtype).astype(np.float64) for words in (actual, expected)
        )
        wrong &= ~(np.isnan(x) & np.isnan(y))
        if name in (*ROUNDED, "sincos", "atan2", "powf", "fpowi"):
            wrong &= ~((abs(actual - expected) <= 4) & (np.isfinite(x) == np.isfinite(y)))
        if name in ("maxnumf", "minnumf", "clampf"):  # either zero will do
            wrong &= x != y
    assert not wrong.any(), (
        f"{label} on {operands[:, wrong][:, 0]}: {actual[wrong][0]}, not {expected[wrong][0]}"
    )


def assert_kernel_agrees(kernel, type, lanes=1):
    rng = np.random.default_rng(0)
    values = patterns(type, rng)
    columns = [(a, b, values[rng.integers(len(values))]) for a, b in itertools.product(values, values)]
    columns += columns[: -len(columns) % lanes]
    words = [[number >> shift & 2**64 - 1 for number in column for shift in (0, 64)] for column in columns]
    operands = np.array(words, np.uint64).view(np.int64).T.copy()

    def results(program):
        out = np.zeros((len(kernel.outputs), len(columns)), np.int64)
        program.f(operands, out, len(columns))
        return out

    # Lanes mean what scalars do, and one vector is far quicker to interpret.
    module = tilery.parse(KERNELS[type](type, True).text(len(columns)))
    expected, *others = (
        results(interpreter.load(module, interpreter.Options(undefined=i))) for i in range(3)
    )
    is_defined = (others[0] == expected) & (others[1] == expected)
    actual = np.where(is_defined, results(compiled(kernel.text(lanes))), expected)
    assert is_defined.any(axis=1).all()
    for (label, result), got, wanted in zip(kernel.outputs, actual, expected, strict=True):
        assert_row_agrees(label, result, got, wanted, operands)


KERNELS = dict.fromkeys("i1 i5 i8 i16 i32 i37 i64 i77 i128 index".split(), integer_kernel) | dict.fromkeys(
    FLOATS, float_kernel
)


@pytest.mark.parametrize("type", KERNELS)
def test_scalars(type):
    assert_kernel_agrees(KERNELS[type](type, False), type)


@pytest.mark.parametrize("type", ["i1", "i5", "i32", "index", "i128", *FLOATS])
def test_vectors(type):
    assert_kernel_agrees(KERNELS[type](type, True), type, {"i32": 11, "f32": 11, "i128": 2}.get(type, 3))


def test_the_kernels_cover_every_op():
    text = "".join(
        KERNELS[type](type, vectors).text() for type in ("i32", "index", "f32") for vectors in (False, True)
    )
    covered = set(re.findall(r"\b(?:arith|math|index|vector)\.\w+", text))
    declared = {name for name in registry.OPS if name.startswith(("arith.", "math.", "index."))}
    constants = {"index.constant", "index.bool.constant", "index.sizeof"}
    assert declared - covered == {"arith.scaling_extf", "arith.scaling_truncf", *constants}
    assert set(RULES) <= covered


@pytest.mark.parametrize("name", TARGETS)
def test_every_target_has_code_for_the_ops(name):
    for type in ("i32", "bf16"):
        llvm = generated(KERNELS[type](type, True).text(), TARGETS[name]).native.llvm
        assert runtime.compile_object(llvm, TARGETS[name], optimize=False).startswith(b"\x7fELF")
