"""Writes the graph as linalg on tensors. What has rank 0 is a scalar wherever it can be."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from tilery import ir
from tilery.affine import AffineMap, Expr, dim, dims
from tilery.dialects import affine, arith, linalg, tensor
from tilery.frontends.tensors.dtypes import element_type
from tilery.frontends.tensors.inlining import Inlining, is_free, loops_of, without_unit_loops
from tilery.frontends.tensors.nodes import (
    Array,
    Iota,
    Literal,
    Node,
    Opaque,
    Pointwise,
    Reduction,
    Region,
    ScalarFunction,
    Scope,
    Subscripts,
    View,
)
from tilery.frontends.tensors.scalars import as_index
from tilery.frontends.tensors.sizes import Atom, Size
from tilery.ir import Block, Index, Value
from tilery.rewrite import Rewriter


def tensor_type(array: Array) -> ir.Type:
    shape = tuple(size if isinstance(size, int) else ir.DYNAMIC for size in array.shape)
    return ir.TensorType(shape, element_type(array.dtype))


def carried_type(array: Array) -> ir.Type:
    """The type with which it enters or leaves a region."""
    return tensor_type(array) if array.rank else element_type(array.dtype)


class Emitter:
    """What `Opaque.build` gets. It adds ops at `rewriter`, so ask it for sizes before you open a loop."""

    def __init__(self, rewriter: Rewriter, inlining: Inlining, values: dict[Array, Value]) -> None:
        self.rewriter, self.inlining, self.values = rewriter, inlining, values
        self._sizes: ChainMap[Size | Atom, Index] = ChainMap()

    def tensor(self, array: Array) -> Value:
        value = self.values[array]
        if ir.is_tensor(value.type):
            return value
        return self.rewriter.value(tensor.FromElements([value], result=tensor_type(array)))

    def scalar(self, array: Array) -> Value:
        value = self.values[array]
        return self.rewriter.value(tensor.Extract(value, [])) if ir.is_tensor(value.type) else value

    def carried(self, array: Array) -> Value:
        return self.tensor(array) if array.rank else self.scalar(array)

    def empty(self, shape: Iterable[Size], array: Array) -> Value:
        """Of that array's dtype."""
        return tensor.empty(self.rewriter, self.sizes(shape), element_type(array.dtype))

    def sizes(self, sizes: Iterable[Size]) -> list[Index]:
        return [self.size(size) for size in sizes]

    def size(self, size: Size) -> Index:
        if isinstance(size, int):
            return size
        if size not in self._sizes:
            rewriter = self.rewriter
            terms = (affine.product(rewriter, [*map(self._atom, atoms), n]) for atoms, n in size.terms)
            self._sizes[size] = reduce(lambda total, term: affine.add(rewriter, total, term), terms)
        return self._sizes[size]

    def _atom(self, atom: Atom) -> Index:
        if atom not in self._sizes:
            self._sizes[atom] = self._computed_atom(atom.kind, *atom.operands)
        return self._sizes[atom]

    def _computed_atom(self, kind: str, *operands: Array | Size) -> Index:
        rewriter, source = self.rewriter, operands[0]
        if isinstance(source, Array):
            if kind == "scalar":
                return as_index(rewriter, self.scalar(source), source.dtype)
            assert isinstance(operands[1], int)
            return tensor.dim(rewriter, self.tensor(source), operands[1])
        first, second = self.sizes(each for each in operands if not isinstance(each, Array))
        if kind != "floordiv":
            return (affine.minimum if kind == "min" else affine.maximum)(rewriter, dims(2), first, second)
        if isinstance(second, int) and second > 0:
            return affine.floordiv(rewriter, first, second)
        return rewriter.value(arith.FloorDivSI(*arith.as_values(rewriter, (first, second))))

    def region(self, region: Region, rewriter: Rewriter, arguments: Sequence[Value]) -> list[Value]:
        """Writes its nodes at the rewriter, and returns its results."""
        outer = self.rewriter, self._sizes
        self.rewriter, self._sizes = rewriter, self._sizes.new_child()
        self.values.update(zip(region.parameters, arguments, strict=True))
        self.emit(region.scope)
        results = [self.carried(each) for each in region.results]
        self.rewriter, self._sizes = outer
        return results

    def scalar_function(self, function: ScalarFunction) -> Callable[..., list[Value]]:
        """It takes a rewriter in some body, and a value for each parameter."""
        captured = {each: self.scalar(each) for each in function.captured}

        def write(rewriter: Rewriter, *arguments: Value) -> list[Value]:
            known = captured | dict(zip(function.parameters, arguments, strict=True))
            for node in function.scope.nodes:
                if isinstance(node, Literal):
                    known[node.results[0]] = _literal(rewriter, node)
                elif isinstance(node, Pointwise):
                    known[node.results[0]] = node.compute(rewriter, *(known[each] for each in node.operands))
            return [known[each] for each in function.results]

        return write

    def emit(self, scope: Scope) -> None:
        for node in scope.nodes:
            if node not in self.inlining.emitted:
                continue
            self.rewriter = _placed(self.rewriter, node)
            if isinstance(node, Opaque):
                values = node.build(self)
            elif isinstance(node, Reduction):
                values = self._reduction(node)
            else:
                values = [self._formula(node)]
            for result, value in zip(node.results, values, strict=True):
                if ir.is_tensor(value.type):
                    value = tensor.cast(self.rewriter, value, tensor_type(result))
                self.values[result] = value

    def _formula(self, node: Node) -> Value:
        (result,) = node.results
        if result.rank == 0:
            return _Kernel(self, node).computed(result, ())
        if isinstance(node, View) and node.source.rank == 0:
            element = _Kernel(self, node, is_scalar=True).element(node.source, ())
            return linalg.fill(self.rewriter, element, self.empty(result.shape, result)).result
        kernel = _Kernel(self, node)
        element = kernel.computed(result, tuple(dims(result.rank)))
        destination = node.destination if isinstance(node, Pointwise) else None
        init = self.empty(result.shape, result) if destination is None else self.tensor(destination)
        return kernel.finish([init], range(result.rank), lambda _: [element])[0]

    def _reduction(self, node: Reduction) -> Sequence[Value]:
        kernel, combine = _Kernel(self, node), self.scalar_function(node.combine)
        terms = [kernel.element(*term) for term in node.terms]
        if not node.loops:
            return combine(self.rewriter, *map(self.scalar, node.starts), *terms)
        inits = [
            linalg.fill(self.rewriter, self.scalar(start), self.empty(result.shape, result)).result
            for start, result in zip(node.starts, node.results)
        ]
        return kernel.finish(inits, node.kept, lambda totals: combine(kernel.inside, *totals, *terms))


def _placed(rewriter: Rewriter, node: Node) -> Rewriter:
    return Rewriter(rewriter.listeners, rewriter.block, rewriter.anchor, node.location or rewriter.loc)


def _literal(rewriter: Rewriter, node: Literal) -> Value:
    return arith.constant(rewriter, node.number, element_type(node.results[0].dtype))


class _Kernel:
    """One `linalg.generic`, whose inputs are found as its body is written. With no loops, scalar code."""

    def __init__(self, emitter: Emitter, node: Node, *, is_scalar: bool = False) -> None:
        self._emitter, self._loops = emitter, () if is_scalar else loops_of(node)
        self._body = Block()
        self.inside = emitter.rewriter.at_end(self._body) if self._loops else emitter.rewriter
        self._inputs: list[tuple[Value, Subscripts]] = []
        self._elements: dict[tuple[Array, Subscripts], Value] = {}

    def element(self, array: Array, subscripts: Subscripts) -> Value:
        key = array, without_unit_loops(array, subscripts)
        if key not in self._elements:
            is_stored = array in self._emitter.values and not is_free(array.node)
            self._elements[key] = (self._loaded if is_stored else self.computed)(array, subscripts)
        return self._elements[key]

    def computed(self, array: Array, subscripts: Subscripts) -> Value:
        node = array.node
        if isinstance(node, Literal):
            return _literal(self._emitter.rewriter, node)
        if isinstance(node, View):
            return self.element(node.source, node.source_subscripts(subscripts))
        if isinstance(node, Iota):
            return self.inside.value(arith.IndexCast(self._position(subscripts[0]), result=ir.I64))
        if not isinstance(node, Pointwise):
            raise ir.Error("a traced value was used outside the function or the loop that made it")
        operands = [self.element(each, node.operand_subscripts(each, subscripts)) for each in node.operands]
        return node.compute(_placed(self.inside, node), *operands, *map(self._emitter.tensor, node.tables))

    def _position(self, subscript: Expr) -> Value:
        used = subscript.dim_positions
        loops = [self.inside.value(linalg.Index(i)) if i in used else 0 for i in range(len(self._loops))]
        return arith.as_value(self.inside, affine.apply(self.inside, subscript, *loops))

    def _loaded(self, array: Array, subscripts: Subscripts) -> Value:
        if array.rank == 0:
            return self._emitter.scalar(array)
        value = self._emitter.tensor(array)
        if not self._loops:
            return self.inside.value(tensor.Extract(value, [self._position(each) for each in subscripts]))
        self._inputs.append((value, subscripts))
        return self._body.add_arg(value.type.element)

    def finish(
        self, inits: Sequence[Value], kept: Iterable[int], results: Callable[[list[Value]], Sequence[Value]]
    ) -> Sequence[Value]:
        """`results` takes the inits' elements, and returns what the body yields."""
        written = tuple(map(dim, kept))
        self._give_sizes_to_loops(written)
        totals = [self._body.add_arg(init.type.element) for init in inits]
        self.inside.insert(linalg.Yield(results(totals)))
        count = len(self._loops)
        every = [*(subscripts for _, subscripts in self._inputs), *(written for _ in inits)]
        maps = tuple(AffineMap(count, 0, subscripts) for subscripts in every)
        iterators = tuple("parallel" if loop in written else "reduction" for loop in dims(count))
        inputs = [value for value, _ in self._inputs]
        return self._emitter.rewriter.insert(
            linalg.Generic(inputs, inits, self._body, maps, iterators)
        ).results

    def _give_sizes_to_loops(self, written: Subscripts) -> None:
        """A loop that is the subscript of no operand, such as one over a window, gets an empty operand."""
        sized = {*written, *(each for _, subscripts in self._inputs for each in subscripts)}
        if others := tuple(loop for loop in dims(len(self._loops)) if loop not in sized):
            sizes = self._emitter.sizes(self._loops[loop.value] for loop in others)
            self._inputs.append((tensor.empty(self._emitter.rewriter, sizes, ir.F32), others))
            self._body.add_arg(ir.F32)
