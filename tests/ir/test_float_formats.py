"""Float formats, against NumPy and ml_dtypes."""

import math
import random

import ml_dtypes
import numpy as np
import pytest

from tilery.ir.float_formats import FLOAT_FORMATS

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    **{
        name: getattr(ml_dtypes, f"float{name[1]}_{name[2:].lower()}")
        for name in FLOAT_FORMATS
        if "E" in name
    },
}


def patterns(name):
    width = FLOAT_FORMATS[name].width
    return np.arange(0, 2**width, 1 if width <= 8 else 7).astype(np.uint8 if width <= 8 else np.uint16)


@pytest.mark.parametrize("name", DTYPES)
def test_patterns_decode_and_encode(name):
    format = FLOAT_FORMATS[name]
    with np.errstate(invalid="ignore"):
        values = patterns(name).view(DTYPES[name]).astype(np.float64)
    for bits, value in zip(patterns(name).tolist(), values.tolist()):
        assert format.decode(bits).hex() == value.hex()
        assert (
            math.isnan(format.decode(format.encode(value)))
            if math.isnan(value)
            else format.encode(value) == bits
        )


@pytest.mark.parametrize("name", [name for name in DTYPES if FLOAT_FORMATS[name].signed])
def test_rounding_at_and_beside_ties(name):
    format = FLOAT_FORMATS[name]
    bits = patterns(name).tolist()[::3]
    ties = np.array([(format.decode(b) + format.decode(b ^ 1)) / 2 for b in bits], np.float32)
    ties = ties[np.isfinite(ties)]
    values = np.concatenate(
        [ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, 2 * ties.clip(-1e38, 1e38))]
    )
    assert [format.encode(v) for v in values.tolist()] == values.astype(DTYPES[name]).view(
        patterns(name).dtype
    ).tolist()


def test_single_precision_on_random_doubles():
    rng = random.Random(0)
    values = np.array([rng.uniform(-2, 2) * 2.0 ** rng.randint(-155, 130) for _ in range(2000)])
    with np.errstate(over="ignore"):
        expected = values.astype(np.float32).view(np.uint32).tolist()
    assert [FLOAT_FORMATS["f32"].encode(value) for value in values.tolist()] == expected


def test_an_integer_is_rounded_once():
    f32 = FLOAT_FORMATS["f32"]
    assert f32.decode(f32.encode(2**60 + 2**36 + 1)) == 2**60 + 2**37


@pytest.mark.parametrize(("name", "bits"), [("f80", 0xBFFF_C000 << 48), ("f128", 0xBFFF_8000 << 96)])
def test_formats_wider_than_a_double(name, bits):
    assert FLOAT_FORMATS[name].encode(-1.5) == bits
    assert FLOAT_FORMATS[name].decode(bits) == -1.5
