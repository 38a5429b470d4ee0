import copy

import numpy as np
import pytest

from tilery import ir
from tilery.arrays.constants import to_array
from tilery.arrays.dtypes import dtype_of
from tilery.arrays.functions import defined_functions, signature_of
from tilery.arrays.program import Program
from tilery.dialects.reader import read_module
from tilery.ir import Error


def parameter(type):
    return signature_of(read_module(f"func.func private @f({type})").body.block.first).parameters[0]


@pytest.mark.parametrize(
    ("type", "expected"),
    [
        ("i1", ("scalar", "bool", (), None, 1)),
        ("vector<2xui12>", ("tensor", "uint16", (2,), None, 12)),
        ("tensor<?x3xbf16>", ("tensor", "bfloat16", (None, 3), None, 0)),
        ("tensor<*xindex>", ("tensor", "int64", None, None, 64)),
        ("memref<2x?xf64, strided<[?, 2], offset: 4>>", ("memref", "float64", (2, None), (None, 2), 0)),
        ("!shape.shape", ("tensor", "int64", (None,), None, 64)),
        ("!shape.size", ("scalar", "int64", (), None, 64)),
    ],
)
def test_parameters(type, expected):
    found = parameter(type)
    assert (found.kind, found.dtype, found.shape, found.strides, found.bits) == expected
    assert found.text == type


@pytest.mark.parametrize(
    "type",
    [
        "i65",
        "complex<f32>",
        "vector<[2]xf32>",
        "memref<2xvector<2xf32>>",
        "() -> ()",
        "memref<4xi8, affine_map<(d) -> (d mod 2)>>",
    ],
)
def test_types_that_cannot_cross(type):
    with pytest.raises(Error, match=r"1:1: error: @f can't be called from Python: argument 1 is a "):
        parameter(type)


def test_functions_of_nested_modules():
    module = read_module(
        "module { func.func @a() { return } func.func @b() { return } } func.func @b() { return }"
    )
    functions = defined_functions(module)
    assert sorted(functions) == ["a", "b"] and functions["b"].parent_op is module


def constant(text, resources=""):
    module = read_module(
        f"%0 = arith.constant {text}\n{{-# dialect_resources: {{ builtin: {{ {resources} }} }} #-}}"
    )
    return module.body.block.first.value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dense<[[1.5], [-2.0]]> : tensor<2x1xbf16>", [[1.5], [-2]]),
        ("dense<[true, false]> : vector<2xi1>", [True, False]),
        ("dense<[-3, 3]> : tensor<2xi3>", [-3, 3]),
        ("dense<[-70000, 5]> : tensor<2xi24>", [-70000, 5]),
        ("dense<[-1, 1180591620717411303424]> : tensor<2xi72>", [-1, 2**70]),
        ("dense<> : tensor<0x2xf32>", []),
        ("-7 : index", -7),
    ],
)
def test_constants(text, expected):
    attribute = constant(text)
    array = to_array(attribute)
    assert (array.tolist(), array.dtype) == (expected, dtype_of(attribute.type.element))
    assert not array.flags.writeable


def test_a_splat_is_not_expanded():
    array = to_array(constant("dense<2.0> : tensor<1000000x1000000xf32>"))
    assert (array.strides, array[-1, -1]) == ((0, 0), 2)


def test_resources():
    attribute = constant("dense_resource<w> : tensor<2xi16>", 'w: "0x020000000100FFFF"')
    assert to_array(attribute).tolist() == [1, -1]
    assert np.shares_memory(to_array(attribute), np.frombuffer(attribute.resource.data, np.uint8))
    with pytest.raises(Error, match="the resource 'w' has 4 bytes, but a tensor<3xi16> has 6"):
        to_array(ir.DenseResource(attribute.resource, attribute.type.with_shape([3])))


def test_programs():
    program = Program({"matmul": min, "_start": max, "a.b": abs})
    assert (program.matmul, program._start, program["a.b"], copy.copy(program).matmul) == (min, max, abs, min)
    assert "matmul" in program and not hasattr(program, "other")
    for missing in (lambda: program.other, lambda: program["other"]):
        with pytest.raises(Error, match=r"no function @other; it has @matmul, @_start, @a\.b"):
            missing()
