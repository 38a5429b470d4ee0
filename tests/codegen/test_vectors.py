"""Seeded random chains of vector ops, at odd sizes and at each target's register width."""

import math
import random
import re

import numpy as np
import pytest
from helpers.compiling import TARGETS, assert_agrees, compiled, generated
from helpers.running import random_arguments

from fuzz.programs.fences import fenced
from tilery import runtime

KINDS = "add mul and or xor minsi maxsi minui maxui".split()


def listed(items):
    return ", ".join(map(str, items))


class Chain:
    """Each method makes a vector from the latest one, `x`, or returns False if it doesn't suit the shape."""

    def __init__(self, rng):
        self.rng, self.lines, self.parameters, self.arguments = rng, [], [], []
        self.element = rng.choice(["i32", "i32", "i8", "i64"])
        self.sizes = [1, 2, 3, 4, 5, 8, 9, 16] if rng.random() < 0.7 else [2, 7, 16, 24, 33, 70]
        self.shape = [rng.choice(self.sizes) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3]))]
        while math.prod(self.shape) > 5000:
            self.shape.pop()
        self.x = self.input(self.shape)
        self.results = []

    def type(self, shape=None, element=None, kind="vector"):
        return f"{kind}<{''.join(f'{n}x' for n in (self.shape if shape is None else shape))}{element or self.element}>"

    def value(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def become(self, text, shape=None):
        self.x, self.shape = self.value(text), list(self.shape if shape is None else shape)

    def parameter(self, type, argument):
        self.parameters.append(f"%a{len(self.arguments)}: {type}")
        self.arguments.append(argument)
        return f"%a{len(self.arguments) - 1}"

    def array(self, shape, low=-9, high=10, element=None):
        dtype = bool if element == "i1" else f"int{(element or self.element)[1:]}"
        return np.random.default_rng(self.rng.getrandbits(32)).integers(low, high, shape).astype(dtype)

    def input(self, shape):
        if self.rng.random() < 0.15 and math.prod(shape) < 2000:
            return self.value(f"arith.constant dense<{self.array(shape).tolist()}> : {self.type(shape)}")
        return self.parameter(self.type(shape), self.array(shape))

    def scalar(self):
        return self.parameter(self.element, self.rng.randint(-9, 9))

    def index(self, number):
        return (
            self.parameter("index", number)
            if self.rng.random() < 0.6
            else self.value(f"arith.constant {number} : index")
        )

    def mask(self, shape):
        if self.rng.random() < 0.4 or not shape:
            return self.parameter(self.type(shape, "i1"), self.array(shape, 0, 2, "i1"))
        bounds = (self.rng.choice([n, n + 2, -1, *[self.rng.randint(0, n)] * 5]) for n in shape)
        return self.value(f"vector.create_mask {listed(map(self.index, bounds))} : {self.type(shape, 'i1')}")

    def masked(self, op, shape, result):
        """The op's text, half of the time under a mask."""
        if self.rng.random() < 0.5:
            return op
        return f"vector.mask {self.mask(shape)} {{ {op} }} : {self.type(shape, 'i1')}" + (
            f" -> {result}" if result else ""
        )

    def memory(self, shape, dynamic=False, layout=""):
        type = self.type(["?"] * len(shape) if dynamic else shape, self.element + layout, "memref")
        return self.parameter(type, self.array(shape)), type

    def order(self, count):
        return self.rng.sample(range(count), count)

    def arithmetic(self):
        self.become(
            f"arith.{self.rng.choice(['addi', 'muli', 'maxsi'])} {self.x}, {self.input(self.shape)} : {self.type()}"
        )

    def select(self):
        operands = listed([self.mask(self.shape), self.x, self.input(self.shape)])
        self.become(f"arith.select {operands} : {self.type(element='i1')}, {self.type()}")

    def transpose(self):
        order = self.order(len(self.shape))
        shape = [self.shape[i] for i in order]
        self.become(f"vector.transpose {self.x}, {order} : {self.type()} to {self.type(shape)}", shape)

    def broadcast(self):
        shape = [self.rng.choice([1, 2, 3]), *(self.rng.choice([1, 5]) if n == 1 else n for n in self.shape)]
        if len(shape) < 4:
            self.become(f"vector.broadcast {self.x} : {self.type()} to {self.type(shape)}", shape)

    def shape_cast(self):
        rest, shape = math.prod(self.shape), []
        for _ in range(self.rng.randint(0, 2)):
            shape.append(self.rng.choice([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= shape[-1]
        self.become(
            f"vector.shape_cast {self.x} : {self.type()} to {self.type([*shape, rest])}", [*shape, rest]
        )

    def position(self, count):
        numbers = [self.rng.randrange(n) for n in self.shape[:count]]
        return f"[{listed(self.index(n) if self.rng.random() < 0.5 else n for n in numbers)}]"

    def extract(self):
        count = self.rng.randint(min(1, len(self.shape)), len(self.shape))
        shape = self.shape[count:]
        part = self.type(shape) if shape else self.element
        value = self.value(f"vector.extract {self.x}{self.position(count)} : {part} from {self.type()}")
        self.become(f"vector.broadcast {value} : {part} to {self.type(shape)}", shape)

    def insert(self):
        count = self.rng.randint(min(1, len(self.shape)), len(self.shape))
        shape = self.shape[count:]
        part, type = (self.input(shape), self.type(shape)) if shape else (self.scalar(), self.element)
        self.become(f"vector.insert {part}, {self.x}{self.position(count)} : {type} into {self.type()}")

    def strided_slice(self):
        offsets = [self.rng.randrange(n) for n in self.shape]
        sizes = [self.rng.randint(1, n - offset) for n, offset in zip(self.shape, offsets)]
        place = f"offsets = {offsets}, strides = {[1] * len(sizes)}"
        if sizes and self.rng.random() < 0.5:
            self.become(
                f"vector.extract_strided_slice {self.x} {{{place}, sizes = {sizes}}} : {self.type()} to {self.type(sizes)}",
                sizes,
            )
        elif sizes:
            self.become(
                f"vector.insert_strided_slice {self.input(sizes)}, {self.x} {{{place}}} : {self.type(sizes)} into {self.type()}"
            )

    def shuffle(self):
        other = [self.rng.randint(1, 5), *self.shape[1:]] if self.shape else []
        picks = self.rng.choices(
            range(sum(s[0] if s else 1 for s in (self.shape, other))), k=self.rng.choice(self.sizes)
        )
        text = f"vector.shuffle {self.x}, {self.input(other)} {picks} : {self.type()}, {self.type(other)}"
        self.become(text, [len(picks), *self.shape[1:]])

    def interleave(self):
        last = self.shape[-1] if self.shape else 1
        if last % 2:
            shape = [*self.shape[:-1], 2 * last]
            self.become(
                f"vector.interleave {self.x}, {self.input(self.shape)} : {self.type()} -> {self.type(shape)}",
                shape,
            )
        else:
            shape, name = [*self.shape[:-1], last // 2], f"%v{len(self.lines)}"
            self.lines.append(
                f"{name}:2 = vector.deinterleave {self.x} : {self.type()} -> {self.type(shape)}"
            )
            self.become(f"arith.subi {name}#0, {name}#1 : {self.type(shape)}", shape)

    def bitcast(self):
        if self.shape:
            total = self.shape[-1] * int(self.element[1:])
            width = self.rng.choice([n for n in (1, 4, 8, 16, 24, 32, 64, 128) if total % n == 0])
            other = self.type([*self.shape[:-1], total // width], f"i{width}")
            value = self.value(f"vector.bitcast {self.x} : {self.type()} to {other}")
            self.become(
                f"vector.bitcast {self.value(f'arith.muli {value}, {value} : {other}')} : {other} to {self.type()}"
            )

    def elements(self):
        count, name = math.prod(self.shape), f"%v{len(self.lines)}"
        if count < 100:
            self.lines.append(f"{name}:{count} = vector.to_elements {self.x} : {self.type()}")
            self.become(
                f"vector.from_elements {listed(f'{name}#{i}' for i in self.order(count))} : {self.type()}"
            )

    def step(self):
        if self.shape:
            row = self.value(f"vector.step : {self.type(self.shape[-1:], 'index')}")
            row = self.value(
                f"arith.index_cast {row} : {self.type(self.shape[-1:], 'index')} to {self.type(self.shape[-1:])}"
            )
            steps = self.value(f"vector.broadcast {row} : {self.type(self.shape[-1:])} to {self.type()}")
            self.become(f"arith.addi {self.x}, {steps} : {self.type()}")

    def reduced(self, op, shape, mask_shape):
        """`op(acc, type)` gives a result of `shape`, which is a scalar if that is empty."""
        acc, type = (self.input(shape), self.type(shape)) if shape else (self.scalar(), self.element)
        value = self.value(self.masked(op(acc, type), mask_shape, type))
        self.become(f"vector.broadcast {value} : {type} to {self.type(shape)}", shape)

    def reduction(self):
        kind, rank = self.rng.choice(KINDS), len(self.shape)
        if rank == 1 and self.rng.random() < 0.5:
            self.reduced(
                lambda acc, t: f"vector.reduction <{kind}>, {self.x}, {acc} : {self.type()} into {t}",
                [],
                self.shape,
            )
        elif rank:
            dims = sorted(self.order(rank)[: self.rng.randint(1, rank)])
            kept = [n for i, n in enumerate(self.shape) if i not in dims]
            self.reduced(
                lambda acc, t: (
                    f"vector.multi_reduction <{kind}>, {self.x}, {acc} {dims} : {self.type()} to {t}"
                ),
                kept,
                self.shape,
            )

    def contraction(self):
        rank = len(self.shape)
        if not rank:
            return
        sizes = [*self.shape, self.rng.choice([1, 3, 8, 17])][: rank + self.rng.randint(0, 1)]
        summed = self.order(rank)[: self.rng.randint(1, rank)]
        rhs = [d for d in self.order(len(sizes)) if d in summed or d >= rank or self.rng.random() < 0.3]
        out = [d for d in self.order(len(sizes)) if d not in summed]
        loops = listed(f"d{d}" for d in range(len(sizes)))
        maps = listed(
            f"affine_map<({loops}) -> ({listed(f'd{d}' for d in each)})>" for each in (range(rank), rhs, out)
        )
        kinds = listed('"reduction"' if d in summed else '"parallel"' for d in range(len(sizes)))
        other = [sizes[d] for d in rhs]
        head = f"vector.contract {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {self.x}, {self.input(other)}"
        self.reduced(
            lambda acc, t: f"{head}, {acc} : {self.type()}, {self.type(other)} into {t}",
            [sizes[d] for d in out],
            sizes,
        )

    def outer_product(self):
        if len(self.shape) == 2:
            rows, columns = self.shape[:1], self.shape[1:]
            operands = f"{self.input(rows)}, {self.input(columns)}, {self.x} {{kind = #vector.kind<{self.rng.choice(KINDS)}>}}"
            op = f"vector.outerproduct {operands} : {self.type(rows)}, {self.type(columns)}"
            self.become(self.masked(op, self.shape, self.type()))

    def scan(self):
        if self.shape:
            axis, name = self.rng.randrange(len(self.shape)), f"%s{len(self.lines)}"
            rest = self.shape[:axis] + self.shape[axis + 1 :]
            options = f"{{inclusive = {self.rng.choice(['true', 'false'])}, reduction_dim = {axis}}}"
            self.lines.append(
                f"{name}:2 = vector.scan <{self.rng.choice(KINDS)}>, {self.x}, {self.input(rest)} {options} : {self.type()}, {self.type(rest)}"
            )
            self.x = f"{name}#0"
            self.results.append((f"{name}#1", self.type(rest)))

    def transfer(self):
        """Writes `x` into a window, then reads an overlapping one, which may be permuted and broadcast."""
        rng, rank = self.rng, len(self.shape) + self.rng.randint(0, 1)
        dims, inside = self.order(rank)[: len(self.shape)], [rng.random() < 0.5 for _ in self.shape]
        extents = [3] * rank
        for dim, n, fits in zip(dims, self.shape, inside):
            extents[dim] = n + 2 if fits else rng.randint(max(n - 3, 3), n + 2)
        layout = f", strided<[{listed('?' * rank)}], offset: ?>" if rank and rng.random() < 0.3 else ""
        base, type = self.memory(extents, rng.random() < 0.5, layout)

        def access(dims):
            results = listed("0" if d is None else f"d{d}" for d in dims)
            flags = listed(str(fits or d is None).lower() for d, fits in zip(dims, inside))
            options = f"permutation_map = affine_map<({listed(f'd{d}' for d in range(rank))}) -> ({results})>"
            used = [n for _, n in sorted((d, n) for d, n in zip(dims, self.shape) if d is not None)]
            mask = f", {self.mask(used)}" if used and rng.random() < 0.5 else ""
            return (
                f"{base}[{listed(self.index(rng.randint(0, 2)) for _ in range(rank))}]",
                f"{mask} {{{options}, in_bounds = [{flags}]}}",
            )

        for _ in range(rng.randint(1, 2)):
            self.lines.append(
                f"vector.transfer_write {self.x}, {''.join(access(dims))} : {self.type()}, {type}"
            )
            place, rest = access([None if rng.random() < 0.15 else d for d in dims])
            self.become(f"vector.transfer_read {place}, {self.scalar()}{rest} : {type}, {self.type()}")

    def load_and_store(self):
        if not self.shape:
            return
        base, type = self.memory([n + 2 for n in self.shape], self.rng.random() < 0.5)
        kinds = ["", "masked", "packed"] if len(self.shape) == 1 else ["", "masked"]
        for names in (
            ("store", "maskedstore", "compressstore"),
            ("load", "maskedload", "expandload"),
            ("store", "maskedstore", "compressstore"),
        ):
            name = names[kinds.index(self.rng.choice(kinds))]
            place = f"{base}[{listed(self.index(self.rng.randint(0, 2)) for _ in self.shape)}]"
            operands = f"{place}, {self.mask(self.shape)}, {self.x} : {type}, {self.type(element='i1')}, {self.type()}"
            if name == "load":
                self.become(f"vector.load {place} : {type}, {self.type()}")
            elif name == "store":
                self.lines.append(f"vector.store {self.x}, {place} : {type}, {self.type()}")
            elif name.endswith("load"):
                self.become(f"vector.{name} {operands} into {self.type()}")
            else:
                self.lines.append(f"vector.{name} {operands}")

    def gather(self):
        if not self.shape:
            return
        count = math.prod(self.shape)
        base, type = self.memory([2, count + 1])
        offsets = self.parameter(
            self.type(element="i32"), np.array(self.order(count), np.int32).reshape(self.shape)
        )
        types = f"{type}, {self.type(element='i32')}, {self.type(element='i1')}, {self.type()}"
        for name, start in (("gather", 0), ("scatter", 1)):
            operands = (
                f"{base}[{self.index(1)}, {self.index(start)}] [{offsets}], {self.mask(self.shape)}, {self.x}"
            )
            if name == "gather":
                self.become(f"vector.gather {operands} : {types} into {self.type()}")
            else:
                self.lines.append(f"vector.scatter {operands} : {types}")

    def loop(self):
        """Two carried vectors that swap places."""
        name, type = f"%l{len(self.lines)}", self.type()
        bounds = f"{self.index(0)} to {self.index(self.rng.randint(0, 3))} step {self.index(1)}"
        self.lines.append(f"""{name}:2 = scf.for {name}i = {bounds} iter_args({name}a = {self.x}, {name}b = {self.input(self.shape)}) -> ({type}, {type}) {{
          {name}c = arith.subi {name}a, {name}b : {type}
          {name}d = arith.addi {name}c, {self.x} : {type}
          scf.yield {name}d, {name}a : {type}, {type}
        }}""")
        self.x = f"{name}#1"

    def text(self):
        names, types = map(listed, zip((self.x, self.type()), *self.results))
        body = "\n".join(self.lines)
        return (
            f"func.func @f({listed(self.parameters)}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"
        )


OPS = """arithmetic select transpose broadcast shape_cast extract insert strided_slice shuffle interleave bitcast
elements step reduction contraction outer_product scan transfer load_and_store gather loop""".split()


def random_chain(seed, name):
    rng = random.Random(f"{name}{seed}")
    chain = Chain(rng)
    for op in (*rng.choices(OPS, k=rng.randint(0, 1)), name, *rng.choices(OPS, k=rng.randint(0, 2))):
        if math.prod(chain.shape) < 6000:
            if rng.random() < 0.2:
                chain.results.append((chain.x, chain.type()))
            getattr(chain, op)()
    return chain


def check_chain(seed, name):
    chain = random_chain(seed, name)
    assert_agrees(chain.text(), chain.arguments, registers=list(TARGETS)[seed % 3], optimize=seed == 1)


@pytest.mark.parametrize("name", OPS)
def test_chains(name):
    for seed in range(4):
        check_chain(seed, name)


@pytest.mark.parametrize("name", TARGETS)
def test_every_target_has_code_for_the_ops(name):
    text = "\n".join(random_chain(9, op).text().replace("@f", f"@{op}") for op in OPS[-8:])
    code = generated(text, TARGETS[name])
    assert not code.refused
    assert runtime.compile_object(code.native.llvm, TARGETS[name], optimize=False).startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("name", "instruction"),
    [("avx2", r"vfmadd\d+ps.*%ymm"), ("avx512", r"vfmadd\d+ps.*%zmm"), ("neon", r"fmla\s+v\d+\.4s")],
)
def test_a_contraction_is_fused_multiply_adds_on_whole_registers(name, instruction):
    text = """func.func @f(%a: vector<4x2xf32>, %b: vector<2x16xf32>, %c: vector<4x16xf32>) -> vector<4x16xf32> {
      %r = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                            iterator_types = ["parallel", "parallel", "reduction"]} %a, %b, %c : vector<4x2xf32>, vector<2x16xf32> into vector<4x16xf32>
      return %r : vector<4x16xf32>
    }"""
    assembly = runtime.assembly(generated(text, TARGETS[name]).native.llvm, TARGETS[name])
    assert len(re.findall(instruction, assembly)) == 4 * 16 * 2 * 4 // TARGETS[name].vector_bytes
    assert_agrees(text, registers=name)


@pytest.mark.parametrize("element", ["i1", "i8", "bf16", "f32", "f64"])
def test_lanes_out_of_bounds_touch_no_memory(element):
    text = f"""func.func @f(%t: tensor<?x?x{element}>, %pad: {element}) -> vector<11x3x{element}> {{
      %c0 = arith.constant 0 : index
      %r = vector.transfer_read %t[%c0, %c0], %pad {{permutation_map = affine_map<(i, j) -> (j, i)>}} : tensor<?x?x{element}>, vector<11x3x{element}>
      return %r : vector<11x3x{element}>
    }}"""
    function, (sample, pad) = compiled(text).f, random_arguments(text, sizes=(12, 12))
    for rows, columns in ((0, 0), (1, 1), (2, 7), (3, 9), (4, 12)):
        expected = np.full((12, 12), pad)
        expected[:rows, :columns] = sample[:rows, :columns]
        assert (function(fenced(sample[:rows, :columns], at_end=True), pad) == expected[:3, :11].T).all()


@pytest.mark.parametrize(
    "body",
    [
        "%p = vector.shape_cast %a : vector<512x128xi32> to vector<8x16x32x16xi32>\n"
        "%t = vector.transpose %p, [1, 2, 0, 3] : vector<8x16x32x16xi32> to vector<16x32x8x16xi32>\n"
        "%r = vector.shape_cast %t : vector<16x32x8x16xi32> to vector<512x128xi32>",
        "%b = vector.bitcast %a : vector<512x128xi32> to vector<512x512xi8>\n"
        "%c = math.absi %b : vector<512x512xi8>\n"
        "%r = vector.bitcast %c : vector<512x512xi8> to vector<512x128xi32>",
        f"%r = vector.shuffle %a, %a {[i * 7 % 1024 for i in range(512)]} : vector<512x128xi32>, vector<512x128xi32>",
    ],
    ids=["unpack", "bitcast", "shuffle"],
)
def test_large_vectors_become_loops(body):
    text = f"func.func @f(%a: vector<512x128xi32>) -> vector<512x128xi32> {{\n{body}\nreturn %r : vector<512x128xi32>\n}}"
    assert generated(text).native.llvm.count("\n") < 2000
    assert_agrees(text)


def test_a_transfer_obeys_both_of_its_masks():
    text = """func.func @f(%m: memref<4xi32>, %v: vector<4xi32>, %a: vector<4xi1>, %b: vector<4xi1>, %p: i32) -> vector<4xi32> {
      %0 = arith.constant 0 : index
      %r = vector.mask %a { vector.transfer_read %m[%0], %p, %b : memref<4xi32>, vector<4xi32> } : vector<4xi1> -> vector<4xi32>
      vector.mask %a { vector.transfer_write %v, %m[%0], %b : vector<4xi32>, memref<4xi32> } : vector<4xi1>
      return %r : vector<4xi32>
    }"""
    lanes = np.arange(4, dtype=np.int32)
    assert_agrees(text, [lanes + 10, lanes + 20, lanes < 2, lanes % 2 == 0, 7])
