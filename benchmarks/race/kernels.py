"""The kernels of the race: each as MLIR, and as a function of an array library."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

FAMILIES = ("Dense", "Split-K", "Reductions", "Fused", "Layout")


@dataclass(frozen=True, eq=False)
class Kernel:
    family: str
    name: str
    shapes: list
    result: tuple
    body: Callable  # (argument types, result type, type_of) -> ops that compute %result from %a, %b, %c
    formula: Callable  # (library, *arrays) -> the result
    result_sizes: tuple = ()  # for each dimension of the result, the argument and dimension that it equals
    flops: int = 0

    @property
    def bytes(self):
        return 4 * sum(map(math.prod, [*self.shapes, self.result]))

    def mlir(self, dynamic=False):
        def type_of(shape, fixed=0):
            count = len(shape) - fixed
            sizes = ["?" if dynamic and i < count else str(size) for i, size in enumerate(shape)]
            return f"tensor<{'x'.join([*sizes, 'f32'])}>"

        types = [type_of(shape, 2 if len(shape) == 4 else 0) for shape in self.shapes]
        lines = [
            "%zero = arith.constant 0.0 : f32",
            *(f"%c{i} = arith.constant {i} : index" for i in range(3)),
        ]
        for i, size in enumerate(self.result_sizes if dynamic else ()):
            if isinstance(size, tuple):
                lines.append(f"%size{i} = tensor.dim %{'abc'[size[0]]}, %c{size[1]} : {types[size[0]]}")
            else:  # known only at run time, like the others
                lines.append(f"%tiles{i} = tensor.dim %a, %c{1 - i} : {types[0]}")
                lines.append(f"%size{i} = affine.apply affine_map<()[n] -> ({size})>()[%tiles{i}]")
        sizes = ", ".join(f"%size{i}" for i in range(len(self.result))) if dynamic else ""
        result = type_of(self.result)
        lines += [f"%empty = tensor.empty({sizes}) : {result}", self.body(types, result, type_of)]
        arguments = ", ".join(f"%{name}: {type}" for name, type in zip("abc", types))
        return "\n  ".join(
            [f"func.func @main({arguments}) -> {result} {{", *lines, f"return %result : {result}\n}}"]
        )


def _fill(name, value, dest, type):
    return f"%{name} = linalg.fill ins(%{value} : f32) outs(%{dest} : {type}) -> {type}\n  "


def _generic(name, loops, inputs, output, body):
    """Each operand is (name, type, indices). The body's arguments are %x0, %x1... and %acc; it defines %y."""
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(o[2])})>" for o in (*inputs, output))
    iterators = ", ".join('"parallel"' if loop in output[2] else '"reduction"' for loop in loops)
    ins = f"{', '.join('%' + o[0] for o in inputs)} : {', '.join(o[1] for o in inputs)}"
    arguments = "".join(f"%x{i}: f32, " for i in range(len(inputs)))
    return (
        f"%{name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}\n"
        f"      ins({ins}) outs(%{output[0]} : {output[1]}) {{\n  ^bb0({arguments}%acc: f32):\n"
        + "".join(f"    {line} : f32\n" for line in (*body, "linalg.yield %y"))
        + f"  }} -> {output[1]}\n  "
    )


def _product(name, op, types, result):
    fill = _fill("zeros", "zero", "empty", result)
    operands = f"ins(%a, %b : {types[0]}, {types[1]}) outs(%zeros : {result})"
    return f"{fill}%{name} = linalg.{op} {operands} -> {result}\n  "


def matmul(family, m, n, k, batch=None):
    lead, op = ((), "matmul") if batch is None else ((batch,), "batch_matmul")
    name = f"matmul {m}x{n}x{k}" if batch is None else f"{batch} matmuls {m}x{n}x{k}"
    sizes = ((0, 0), (1, 1)) if batch is None else ((0, 0), (0, 1), (1, 2))
    return Kernel(
        family,
        name,
        [(*lead, m, k), (*lead, k, n)],
        (*lead, m, n),
        lambda types, result, _: _product("result", op, types, result),
        lambda lib, a, b: a @ b,
        sizes,
        2 * m * n * k * (batch or 1),
    )


def _reduction(name, shapes, kept, body, formula, start="0.0"):
    loops = "ij"[: len(shapes[0])]

    def ops(types, result, _):
        inputs = [(argument, type, loops) for argument, type in zip("ab", types)]
        prefix = f"%start = arith.constant {start} : f32\n  " + _fill("init", "start", "empty", result)
        return prefix + _generic("result", loops, inputs, ("init", result, kept), body)

    axes = [loops.index(loop) for loop in kept]
    shape = tuple(shapes[0][axis] for axis in axes)
    return Kernel("Reductions", name, shapes, shape, ops, formula, tuple((0, axis) for axis in axes))


_ADD = ["%y = arith.addf %acc, %x0"]


def total(n):
    return _reduction(f"sum {n}", [(n,)], "", _ADD, lambda lib, a: a.sum())


def greatest(n):
    body = ["%y = arith.maximumf %acc, %x0"]
    return _reduction(f"max {n}", [(n,)], "", body, lambda lib, a: a.max(), start="0xFF800000")


def distance(n):
    body = ["%d = arith.subf %x0, %x1", "%s = arith.mulf %d, %d", "%y = arith.addf %acc, %s"]
    return _reduction(
        f"squared distance {n}", [(n,), (n,)], "", body, lambda lib, a, b: lib.square(a - b).sum()
    )


def row_sums(m, n):
    return _reduction(f"row sums {m}x{n}", [(m, n)], "i", _ADD, lambda lib, a: a.sum(1))


def column_sums(m, n):
    return _reduction(f"column sums {m}x{n}", [(m, n)], "j", _ADD, lambda lib, a: a.sum(0))


def softmax(m, n):
    def ops(types, result, _):
        return f"%result = linalg.softmax dimension(1) ins(%a : {result}) outs(%empty : {result}) -> {result}"

    return Kernel(
        "Fused", f"softmax {m}x{n}", [(m, n)], (m, n), ops, lambda lib, a: lib.softmax(a), ((0, 0), (0, 1))
    )


def rms_norm(m, n):
    def ops(types, result, type_of):
        rows = type_of((m,))
        scale = ["%mean = arith.divf %x0, %count", "%v = arith.addf %mean, %epsilon", "%y = math.rsqrt %v"]
        return (
            f"%epsilon = arith.constant 1.0e-6 : f32\n  %n = tensor.dim %a, %c1 : {result}\n  "
            "%n64 = arith.index_cast %n : index to i64\n  %count = arith.sitofp %n64 : i64 to f32\n  "
            f"%rows = tensor.empty({'%size0' if '?' in rows else ''}) : {rows}\n  "
            + _fill("zeros", "zero", "rows", rows)
            + _generic("sums", "ij", [("a", result, "ij")], ("zeros", rows, "i"), _SQUARES)
            + _generic("scales", "i", [("sums", rows, "i")], ("rows", rows, "i"), scale)
            + _generic(
                "result",
                "ij",
                [("a", result, "ij"), ("scales", rows, "i"), ("b", types[1], "j")],
                ("empty", result, "ij"),
                ["%p = arith.mulf %x0, %x1", "%y = arith.mulf %p, %x2"],
            )
        )

    name, sizes = f"RMS norm {m}x{n}", ((0, 0), (0, 1))
    return Kernel("Fused", name, [(m, n), (n,)], (m, n), ops, lambda lib, a, b: lib.rms_norm(a, b), sizes)


_SQUARES = ["%s = arith.mulf %x0, %x0", "%y = arith.addf %acc, %s"]


def dense_layer(m, n, k):
    def ops(types, result, _):
        inputs = [("product", result, "ij"), ("c", types[2], "j")]
        body = ["%s = arith.addf %x0, %x1", "%y = math.tanh %s"]
        return _product("product", "matmul", types, result) + _generic(
            "result", "ij", inputs, ("empty", result, "ij"), body
        )

    return Kernel(
        "Fused",
        f"tanh(matmul + bias) {m}x{n}x{k}",
        [(m, k), (k, n), (n,)],
        (m, n),
        ops,
        lambda lib, a, b, c: lib.tanh(lib.affine(a, b, c)),
        ((0, 0), (1, 1)),
        2 * m * n * k,
    )


def unpack(m, n):
    rows, columns = -(-m // 32), -(-n // 16)

    def ops(types, result, _):
        layout = "outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [32, 16]"
        return f"%result = linalg.unpack %a {layout} into %empty : {types[0]} -> {result}"

    def formula(lib, a):
        return lib.contiguous(lib.permute(a, (1, 2, 0, 3)).reshape(rows * 32, columns * 16)[:m, :n])

    sizes = (f"n * 32 - {rows * 32 - m}", f"n * 16 - {columns * 16 - n}")
    return Kernel("Layout", f"unpack {m}x{n}", [(columns, rows, 32, 16)], (m, n), ops, formula, sizes)


def transpose(m, n):
    def ops(types, result, _):
        return f"%result = linalg.transpose ins(%a : {types[0]}) outs(%empty : {result}) permutation = [1, 0]"

    name, sizes = f"transpose {m}x{n}", ((0, 1), (0, 0))
    return Kernel("Layout", name, [(m, n)], (n, m), ops, lambda lib, a: lib.contiguous(a.T), sizes)


def kernels(seed=None):
    """The 16 kernels. A seed redraws each size between half and twice its own; about half are primes."""
    draw = random.Random(seed)

    def sized(*sizes):
        if seed is None:
            return sizes
        drawn = [round(size * 2 ** draw.uniform(-1, 1)) for size in sizes]
        return [_next_prime(size) if draw.random() < 0.5 else size for size in drawn]

    return [
        matmul("Dense", *sized(1024, 1024, 1024)),
        matmul("Dense", *sized(128, 1536, 384)),
        matmul("Dense", *sized(128, 128, 32, 12)),
        matmul("Split-K", *sized(16, 32, 256)),
        matmul("Split-K", *sized(16, 32, 65536)),
        matmul("Split-K", *sized(4, 4, 2**20)),
        total(*sized(2**20)),
        greatest(*sized(2**20)),
        distance(*sized(2**20)),
        row_sums(*sized(8, 2**18)),
        column_sums(*sized(2**18, 8)),
        softmax(*sized(1024, 1024)),
        rms_norm(*sized(2048, 768)),
        dense_layer(*sized(256, 1024, 256)),
        unpack(*sized(1000, 1000)),
        transpose(*sized(1024, 1024)),
    ]


def _next_prime(number):
    while number < 2 or any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number
