"""Where building starts and ends: a whole function, or a stretch of one that exists."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Self

from tilery import ir
from tilery.arrays.functions import UNSIGNED
from tilery.dialects import bufferization, builtin, func, tensor
from tilery.frontends.tensors.dtypes import I64, DType, element_type
from tilery.frontends.tensors.emission import Emitter, tensor_type
from tilery.frontends.tensors.inlining import Inlining
from tilery.frontends.tensors.nodes import Array, Pointwise, Scope, building
from tilery.frontends.tensors.sizes import Size
from tilery.frontends.tensors.tensor import Tensor, as_size, opaque, parameters
from tilery.ir import Block, Location, Source, Value
from tilery.rewrite import Rewriter
from tilery.syntax import limits


@lru_cache(maxsize=4096)
def python_line(path: str, line: int) -> Location:
    """For `located`."""
    text = linecache.getline(path, line).rstrip()
    return Location(Source(path, text, line), len(text) - len(text.lstrip()))


def _attributes(dtype: DType) -> dict[str, ir.Attribute]:
    return {UNSIGNED: ir.UNIT} if dtype.kind == "u" else {}


class Function:
    """Build within `with Function() as function:`, and then call `function.module(results)`."""

    def __init__(self, name: str = "main") -> None:
        self._name, self._scope, self._body = name, Scope(), Block()
        self._building: AbstractContextManager[Scope] = building(self._scope)
        self._values: dict[Array, Value] = {}
        self._buffers: dict[Tensor, Value] = {}
        self._argument_attributes: list[dict[str, ir.Attribute]] = []

    def __enter__(self) -> Self:
        self._building.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._building.__exit__(None, None, None)

    def _add_argument(self, type: ir.Type, attributes: dict[str, ir.Attribute]) -> Value:
        self._argument_attributes.append(attributes)
        return self._body.add_arg(type)

    def argument(self, shape: Sequence[Size | None], dtype: DType) -> Tensor:
        """A size of None is a new unknown. One that is symbolic is the caller's promise."""
        (result,) = parameters([(shape, dtype)])
        self._values[result] = self._add_argument(tensor_type(result), _attributes(dtype))
        return result

    def scalar_argument(self, dtype: DType) -> Tensor:
        """Callers pass a number."""
        (result,) = parameters([((), dtype)])
        self._values[result] = self._add_argument(element_type(dtype), _attributes(dtype))
        return result

    def size_argument(self, *, may_be_negative: bool = False) -> Size:
        return as_size(self.scalar_argument(I64), may_be_negative=may_be_negative)

    def strided_argument(
        self, shape: Sequence[Size | None], strides: Sequence[int | None], dtype: DType
    ) -> Tensor:
        """An array that is read where it lies, with these strides in elements. None is any stride."""
        layout = ir.StridedLayout(tuple(ir.DYNAMIC if each is None else each for each in strides), 0)
        return self._buffer_argument(shape, dtype, layout, is_mutable=False)

    def mutable_argument(self, shape: Sequence[Size | None], dtype: DType) -> Tensor:
        """What an array holds at first, which `update` may replace. It overlaps no other argument."""
        return self._buffer_argument(shape, dtype, None, is_mutable=True)

    def _buffer_argument(
        self, shape: Sequence[Size | None], dtype: DType, layout: ir.StridedLayout | None, *, is_mutable: bool
    ) -> Tensor:
        def build(emitter: Emitter) -> list[Value]:
            return [emitter.rewriter.value(bufferization.ToTensor(buffer, True, is_mutable, result=type))]

        (result,) = opaque("argument", [], [(shape, dtype)], build)
        type = tensor_type(result)
        attributes = _attributes(dtype) | ({"llvm.noalias": ir.UNIT} if is_mutable else {})
        buffer = self._buffers[result] = self._add_argument(
            ir.MemRefType(type.shape, type.element, layout), attributes
        )
        return result

    def update(self, argument: Tensor, new: Tensor) -> None:
        """Writes to a mutable argument: in place, if the result is read no more. So call it last."""
        buffer = self._buffers[argument]
        if isinstance(new.node, Pointwise):
            new.node.destination = argument

        def build(emitter: Emitter) -> list[Value]:
            source = tensor.cast(emitter.rewriter, emitter.tensor(new), tensor_type(argument))
            emitter.rewriter.insert(bufferization.MaterializeInDestination(source, buffer, True, True))
            return []

        opaque("update", [new], [], build, has_effects=True)

    def module(self, results: Sequence[Tensor]) -> builtin.Module:
        """Call it once."""
        function = func.Func(self._name, ir.FunctionType(ir.types_of(self._body.args), ()), body=self._body)
        module = builtin.Module(body=Block())
        module.body.block.insert(function)
        rewriter = Rewriter().at_end(self._body)
        values = _emit(rewriter, self._scope, self._values, results)
        rewriter.insert(func.Return(values))
        function.function_type = ir.FunctionType(ir.types_of(self._body.args), ir.types_of(values))
        if any(self._argument_attributes):
            function.arg_attrs = self._argument_attributes
        if any(attributes := [_attributes(each.dtype) for each in results]):
            function.res_attrs = attributes
        return module


@limits.deep_nesting
def _emit(
    rewriter: Rewriter, scope: Scope, given: dict[Array, Value], results: Sequence[Tensor]
) -> list[Value]:
    emitter = Emitter(rewriter, Inlining(scope, results), given)
    emitter.emit(scope)
    return [emitter.tensor(each) for each in results]


def build_at(
    rewriter: Rewriter, operands: Sequence[tuple[Value, DType]], body: Callable[..., Sequence[Tensor]]
) -> list[Value]:
    """Writes what `body(*operands)` computes into IR that exists. Operands are ranked tensors or scalars."""
    shapes = [value.type.shape if ir.is_tensor(value.type) else () for value, _ in operands]
    with building(Scope()) as scope:
        given = parameters(
            ([None if size == ir.DYNAMIC else size for size in shape], dtype)
            for shape, (_, dtype) in zip(shapes, operands)
        )
        results = body(*given)
    return _emit(rewriter, scope, {x: value for x, (value, _) in zip(given, operands)}, results)
