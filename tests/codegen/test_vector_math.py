import functools
import itertools
import math
from dataclasses import replace

import mpmath
import numpy as np
import pytest

from tilery import runtime
from tilery.arrays.signature import Parameter, Signature
from tilery.codegen.abi import Entry, NativeModule
from tilery.codegen.vector_math import definition
from tilery.codegen.vector_math.coefficients import COEFFICIENTS
from tilery.target.processor import AVX2, AVX512, NEON
from tools.coefficients import fit, problems

NAMES = ["exp", "log", "tanh", "erf", "rsqrt", "sin", "cos", "pow"]
DTYPES = {"float": np.float32, "double": np.float64}
EXACT = {name: getattr(mpmath, name) for name in NAMES if name not in ("rsqrt", "pow")}
EXACT |= {"rsqrt": lambda x: 1 / mpmath.sqrt(x), "pow": mpmath.power}
NUMPY = {name: getattr(np, name) for name in NAMES if name not in ("rsqrt", "erf")}
NUMPY["rsqrt"] = lambda x: 1 / np.sqrt(x)
NUMPY["erf"] = np.vectorize(math.erf)
needs_fma = pytest.mark.skipif(not runtime.host_target().has_fma, reason="this processor uses libm")


def loops(element, lanes, target):
    """For each function, an entry that applies it to (x, y) and stores into a third array."""
    vector = element if lanes == 1 else f"<{lanes} x {element}>"
    text, declarations = [], {}
    for name in NAMES:
        symbol, body, needed = definition(name, element, lanes, target)
        declarations |= dict.fromkeys(needed)
        operands = f"{vector} %x, {vector} %y" if name == "pow" else f"{vector} %x"
        text.append(f"""{body}
define i32 @run_{name}(ptr %ctx, ptr %frame) {{
entry:
  %slots = load {{ptr, i64, ptr, i64, ptr}}, ptr %frame
  %xs = extractvalue {{ptr, i64, ptr, i64, ptr}} %slots, 0
  %n = extractvalue {{ptr, i64, ptr, i64, ptr}} %slots, 1
  %ys = extractvalue {{ptr, i64, ptr, i64, ptr}} %slots, 2
  %zs = extractvalue {{ptr, i64, ptr, i64, ptr}} %slots, 4
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %px = getelementptr {element}, ptr %xs, i64 %i
  %py = getelementptr {element}, ptr %ys, i64 %i
  %pz = getelementptr {element}, ptr %zs, i64 %i
  %x = load {vector}, ptr %px, align 4
  %y = load {vector}, ptr %py, align 4
  %z = call {vector} @{symbol}({operands})
  store {vector} %z, ptr %pz, align 4
  %next = add i64 %i, {lanes}
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 0
}}""")
    return "\n".join([*text, *declarations])


@functools.cache
def compiled(element, lanes):
    target, dtype = runtime.host_target(), np.dtype(DTYPES[element]).name
    parameters = tuple(Parameter(kind, dtype, (None,)) for kind in ("tensor", "tensor", "memref"))
    entries = {name: Entry(f"run_{name}", Signature(name, parameters, ())) for name in NAMES}
    module = NativeModule(loops(element, lanes, target), entries)
    return runtime.load(module, runtime.compile_object(module.llvm, target), threads=1, host=print)


def apply(name, element, x, y=None, lanes=8):
    count = len(x)
    x, y = (
        np.resize(np.asarray(v, DTYPES[element]), -(-count // lanes) * lanes)
        for v in (x, x if y is None else y)
    )
    result = np.empty_like(x)
    compiled(element, lanes)[name](x, y, result)
    return result[:count]


def samples(name, element, count, seed=0):
    """Random bit patterns, ordinary sizes, and each function's hard places."""
    rng, dtype = np.random.default_rng(seed), DTYPES[element]
    info = np.finfo(dtype)
    reach = np.log(float(info.max)) * 1.17
    hard = {
        "exp": rng.uniform(-reach, reach, count),
        "sin": np.round(2 ** rng.uniform(0, 32, count)) * np.pi,
        "cos": (np.round(2 ** rng.uniform(0, 32, count)) + 0.5) * np.pi,
        "tanh": rng.uniform(-1, 1, count) * float(info.smallest_normal) * 4,
        "erf": rng.uniform(-1, 1, count) * float(info.smallest_normal) * 4,
    }.get(name, 1 + rng.uniform(-0.3, 0.42, count) * rng.choice([1, 1e-4], count))
    with np.errstate(all="ignore"):
        patterns = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
        x = np.concatenate([patterns, rng.uniform(-7, 7, count), rng.uniform(-1, 1, count), hard]).astype(
            dtype
        )
        x = x[np.isfinite(x) & (x != 0)]
        if name in ("log", "rsqrt", "pow"):
            x = np.abs(x[np.abs(x) != 1])
        if name in ("exp", "erf", "tanh"):
            x = np.clip(x, -2000, 2000)
        return (x, (rng.uniform(-reach, reach, len(x)) / np.log(x)).astype(dtype)) if name == "pow" else (x,)


def float_ulps(name, operands):
    got = apply(name, "float", *operands)
    with np.errstate(all="ignore"):
        exact = NUMPY[name](*(operand.astype(np.float64) for operand in operands))
        ulp = np.exp2(np.clip(np.floor(np.log2(np.abs(exact))), -126, 127) - 23)
        return np.where(np.isinf(got) & (got == exact.astype(np.float32)), 0, np.abs(got - exact) / ulp)


def double_ulps(name, operands):
    errors = []
    with mpmath.workprec(100):
        for got, *point in zip(*(array.tolist() for array in (apply(name, "double", *operands), *operands))):
            exact = EXACT[name](*point)
            ulp = mpmath.ldexp(1, max(mpmath.frexp(exact)[1] - 53, -1074))
            errors.append(0.0 if np.isinf(got) and got == float(exact) else float(abs(got - exact) / ulp))
    return np.array(errors)


@needs_fma
@pytest.mark.parametrize("name", NAMES)
def test_floats_are_within_four_ulp(name):
    assert float_ulps(name, samples(name, "float", 50_000)).max() <= 4


@needs_fma
@pytest.mark.parametrize("name", NAMES)
def test_doubles_are_within_four_ulp(name):
    assert double_ulps(name, samples(name, "double", 400)).max() <= 4


@needs_fma
@pytest.mark.parametrize(("name", "element"), [("exp", "float"), ("exp", "double"), ("erf", "float")])
def test_the_same_bits_at_any_width(name, element):
    """With AVX-512, these use instructions on whole registers."""
    x = np.concatenate([*samples(name, element, 5000), [np.inf, -np.inf, np.nan, 0, -1e30, 1e30]])
    results = [apply(name, element, x, lanes=lanes) for lanes in (1, 8, 16)]
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


@needs_fma
@pytest.mark.parametrize(("name", "element", "lanes"), list(itertools.product(NAMES, DTYPES, [1, 8])))
def test_special_values(name, element, lanes):
    info = np.finfo(DTYPES[element])
    sizes = [
        0,
        info.smallest_subnormal,
        info.smallest_normal,
        0.5,
        1,
        2,
        2.5,
        3,
        2**23 + 1,
        1e30,
        info.max,
        np.inf,
        np.nan,
    ]
    values = np.array([sign * size for size in sizes for sign in (1, -1)], DTYPES[element])
    operands = [grid.ravel() for grid in np.meshgrid(values, values)] if name == "pow" else [values]
    got = apply(name, element, *operands, lanes=lanes)
    with np.errstate(all="ignore"):
        expected = NUMPY[name](*(operand.astype(np.float64) for operand in operands)).astype(got.dtype)
    np.testing.assert_allclose(got, expected, rtol=4 * info.eps, atol=info.smallest_subnormal)
    exact = np.isin(np.abs(expected), [0, 1, np.inf])
    assert got[exact].tobytes() == expected[exact].tobytes()


@pytest.mark.parametrize(
    ("target", "lanes", "instruction"), [(AVX2, 3, "vfmadd"), (AVX512, 16, "zmm"), (NEON, 4, "fmla")]
)
def test_every_target_gets_vector_code(target, lanes, instruction):
    text = runtime.assembly(loops("float", lanes, target), target)
    assert instruction in text
    assert not any(name in text for name in ("expf", "tanhf", "fmaf", "powf"))


def test_what_is_left_to_libm():
    assert definition("atan", "float", 8, AVX2) is None
    assert definition("exp", "half", 8, AVX2) is None
    assert definition("exp", "float", 4, replace(AVX2, has_fma=False)) is None


def test_the_stored_coefficients_are_the_fitted_ones():
    assert problems().keys() == COEFFICIENTS.keys()
    assert fit(problems()["log", "float"])[0] == COEFFICIENTS["log", "float"]
