"""Other libraries' arrays as NumPy's, through DLPack. `numpy.from_dlpack` knows no bfloat16."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array, numpy_dtype

_HOST_DEVICES = (1, 3, 11, 13)  # the CPU; CUDA's and ROCm's pinned memory; CUDA's managed memory
_DTYPE_NAMES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
_READ_ONLY, _COPIED = 1, 2
_VERSIONED, _UNVERSIONED = b"dltensor_versioned", b"dltensor"

_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),  # in elements; null for C order
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def from_dlpack(value: Any) -> Array:
    """The elements that `value` shows. The array is writable only if writing to it updates `value`.

    Raises whatever the exporter does, or a BufferError.
    """
    plain = _without_torch_state(value)
    try:
        capsule = plain.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = plain.__dlpack__()
    if not _is_named(capsule, _VERSIONED):  # the older protocol can't say that an array is immutable
        return _view(_Tensor.from_address(_pointer_in(capsule, _UNVERSIONED)), capsule, is_read_only=True)
    managed = _VersionedTensor.from_address(_pointer_in(capsule, _VERSIONED))
    if managed.major != 1:
        raise BufferError(f"it uses version {managed.major} of the protocol")
    is_read_only = plain is not value or bool(managed.flags & (_READ_ONLY | _COPIED))
    return _view(managed.tensor, capsule, is_read_only=is_read_only)


def _without_torch_state(value: Any) -> Any:
    """PyTorch negates and conjugates lazily, by flags that DLPack doesn't carry."""
    if hasattr(value, "resolve_neg") and (value.requires_grad or value.is_neg() or value.is_conj()):
        return value.detach().resolve_conj().resolve_neg()
    return value


def _view(tensor: _Tensor, capsule: object, *, is_read_only: bool) -> Array:
    """The capsule is left unconsumed, so it releases the memory when the array lets go of it."""
    if tensor.device_type not in _HOST_DEVICES:
        raise BufferError("it is not in the CPU's memory")
    if tensor.code not in _DTYPE_NAMES or tensor.lanes != 1 or tensor.bits % 8:
        raise BufferError(f"Tilery has no dtype for its {tensor.bits}-bit elements")
    dtype, shape = numpy_dtype(_DTYPE_NAMES[tensor.code].format(tensor.bits)), tensor.shape[: tensor.rank]
    if 0 in shape:
        return np.empty(shape, dtype)
    if not tensor.data:
        raise BufferError("it has no memory")
    strides = [step * dtype.itemsize for step in tensor.strides[: tensor.rank]] if tensor.strides else None
    interface = {
        "version": 3,
        "data": (tensor.data + tensor.byte_offset, is_read_only),
        "typestr": f"|V{dtype.itemsize}",
        "shape": tuple(shape),
        "strides": tuple(strides) if strides else None,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, capsule=capsule)).view(dtype)
