"""Reads a model's file, and its tensors from wherever they are stored."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tilery.arrays.dtypes import Array
from tilery.frontends import tensors as t
from tilery.ir import Error

DTYPES = (t.BOOL, t.I8, t.I16, t.I32, t.I64, t.U8, t.U16, t.U32, t.U64, t.F16, t.BF16, t.F32, t.F64)
"""Those that a program can compute with."""


class Model(NamedTuple):
    proto: Any
    path: Path | None

    @property
    def name(self) -> str:
        return "<model>" if self.path is None else str(self.path)


def model_from(source: Any) -> Model:
    if isinstance(source, onnx.ModelProto):
        model = Model(source, None)
    else:
        path = Path(os.fsdecode(source))
        try:
            model = Model(onnx.ModelProto.FromString(path.read_bytes()), path)
        except OSError as error:
            raise Error(f"can't read {path}: {error.strerror}") from None
        except DecodeError:
            raise Error(f"{path} is not an ONNX model, or it is cut or damaged") from None
    if not (model.proto.graph.output and model.proto.opset_import):
        lack = "opset" if model.proto.graph.output else "graph with outputs"
        raise Error(f"{model.name} is not a whole ONNX model: it has no {lack}")
    return model


def any_dtype(code: int) -> t.DType:
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise Error(f"there is no element type with the number {code}")
    dtype: t.DType = onnx.helper.tensor_dtype_to_np_dtype(code)
    return dtype


def dtype_for(code: int) -> t.DType:
    if (dtype := any_dtype(code)) not in DTYPES:
        raise Error(f"values of type {onnx.TensorProto.DataType.Name(code).lower()} are not supported")
    return dtype


def array_of(tensor: Any, model: Model) -> Array:
    """Of a dense or a sparse tensor."""
    if isinstance(tensor, onnx.SparseTensorProto):
        return _dense(array_of(tensor.values, model), array_of(tensor.indices, model), tuple(tensor.dims))
    dtype = any_dtype(tensor.data_type)
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("a size is negative")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = _external_bytes(tensor, model, math.prod(tensor.dims) * dtype.itemsize)
            if dtype in DTYPES:
                return np.frombuffer(data, dtype).reshape(tuple(tensor.dims))
            tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
        array: Array = onnx.numpy_helper.to_array(tensor)
    except ValueError as error:
        raise Error(f"the tensor '{tensor.name}' of shape {list(tensor.dims)} is damaged: {error}") from None
    return array


def _dense(values: Array, positions: Array, shape: tuple[int, ...]) -> Array:
    array = np.zeros(shape, values.dtype)
    array.flat[positions if positions.ndim == 1 else np.ravel_multi_index(tuple(positions.T), shape)] = values
    return array


def _external_bytes(tensor: Any, model: Model, most: int) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    subject = f"the tensor '{tensor.name}' has its data in '{location}'"
    if model.path is None:
        raise Error(f"{subject}: pass the model's path, or load it with its external data")
    path = Path(os.path.realpath(model.path.parent / location))
    # In a download cache, the model and its data are both links into one other folder.
    if not (path.is_relative_to(model.path.parent.resolve()) or path.parent == model.path.resolve().parent):
        raise Error(f"{subject}, which is outside the model's folder")
    offset, length = int(entries.get("offset", 0)), int(entries.get("length", most))
    try:
        if not path.is_file():
            raise Error(f"{subject}, which is not a file in {model.path.parent}")
        size = path.stat().st_size
        if not 0 <= offset <= offset + length <= size:
            raise Error(f"{subject}, from byte {offset} to {offset + length}, but that file has {size} bytes")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise Error(f"{subject}, which can't be read: {error.strerror}") from None
