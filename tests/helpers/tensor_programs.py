"""Seeded random programs that update, slice and pass around small tensors in every way that can alias."""

import math
import random
import re

_SHAPES = [(4, 4), (4, 4), (2, 4), (4, 2), (2, 2), (4,), (8,), (16,)]
_PARALLEL = '"parallel"'
_CALLEES = """
func.func private @same(%a: tensor<4x4xi32>) -> (tensor<4x4xi32>, tensor<4x4xi32>) {
  return %a, %a : tensor<4x4xi32>, tensor<4x4xi32>
}
func.func private @doubled(%a: tensor<4x4xi32>) -> (tensor<4x4xi32>, tensor<4x4xi32>) {
  %b = arith.addi %a, %a : tensor<4x4xi32>
  return %b, %a : tensor<4x4xi32>, tensor<4x4xi32>
}
"""


def _type(shape, container="tensor", element="i32"):
    return f"{container}<{''.join(f'{size}x' for size in shape)}{element}>"


def _listed(items):
    return ", ".join(map(str, items))


def _types(shapes):
    return _listed(map(_type, shapes))


def _map(rank, order=None):
    return f"affine_map<({_listed(f'd{i}' for i in range(rank))}) -> ({_listed(f'd{i}' for i in order or range(rank))})>"


class _Writer:
    def __init__(self, rng):
        self.rng, self.lines, self.count, self.depth = rng, [], 0, 0
        self.tensors = [("%a", (4, 4)), ("%b", (4, 4)), ("%v", (16,))]
        self.scalars, self.counters = ["%s"], ["%c0", "%c1"]
        self.is_parallel = False
        statements = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        self.statements = [*rng.sample(statements, rng.randint(3, len(statements))), self.do_generic]

    def name(self):
        self.count += 1
        return f"%x{self.count}"

    def emit(self, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def define(self, text, shape):
        self.tensors.append((self.emit(text), shape))
        return self.tensors[-1][0]

    def define_all(self, text, shapes):
        """Returns what to add to the tensors once the op's regions have been written."""
        names = [self.name() for _ in shapes]
        self.lines.append(f"{_listed(names)} = {text}")
        return list(zip(names, shapes))

    def recent(self, items):
        return items[-1 - min(int(self.rng.expovariate(0.6)), len(items) - 1)]

    def any(self):
        return self.recent(self.tensors)

    def of(self, shape):
        found = [name for name, own in self.tensors if own == shape]
        return self.recent(found) if found else self.filled(shape)

    def filled(self, shape, dest=None):
        dest = dest or self.emit(f"tensor.empty() : {_type(shape)}")
        type = _type(shape)
        return self.define(
            f"linalg.fill ins({self.recent(self.scalars)} : i32) outs({dest} : {type}) -> {type}", shape
        )

    def index(self, limit):
        """An index from 0 to `limit`. The counters stay below 4."""
        return self.emit(f"arith.remui {self.recent(self.counters)}, %c{limit + 1} : index")

    def condition(self):
        if self.rng.random() < 0.5:
            return self.rng.choice(["%p", "%q"])
        return self.emit(f"arith.cmpi eq, {self.recent(self.counters)}, %c1 : index")

    def block(self, arguments=(), counter=None, finish=lambda: None):
        """Writes a few statements that see `arguments`, and then whatever `finish` writes."""
        saved = list(self.tensors), list(self.scalars), list(self.counters)
        self.tensors += arguments
        self.counters += [counter] if counter else []
        self.depth += 1
        self.run(self.rng.randint(0, 3))
        finish()
        self.depth -= 1
        self.tensors, self.scalars, self.counters = saved

    def run(self, count):
        for _ in range(count):
            self.rng.choice(self.statements if self.depth < 3 else [self.do_generic, self.do_insert])()

    def yields(self, shapes, keyword="scf.yield"):
        return lambda: self.lines.append(
            f"{keyword} {_listed([self.of(s) for s in shapes])} : {_types(shapes)}"
        )

    def some_tensors(self):
        return list(zip(*(self.any() for _ in range(self.rng.randint(1, 3)))))

    def box(self, whole, part):
        strides = [
            2 if 2 * size <= extent and self.rng.random() < 0.2 else 1 for extent, size in zip(whole, part)
        ]
        room = [extent - (size - 1) * stride - 1 for extent, size, stride in zip(whole, part, strides)]
        offsets = [self.rng.choice([0, most, self.rng.randint(0, most), self.index(most)]) for most in room]
        return f"[{_listed(offsets)}] [{_listed(part)}] [{_listed(strides)}]"

    def part_of(self, whole):
        """The sizes of a slice, and the shape of its type."""
        sizes = self.rng.choice(
            [s for s in _SHAPES if len(s) == len(whole) and all(map(int.__le__, s, whole))] or [whole]
        )
        if len(whole) == 2 and 4 in whole and self.rng.random() < 0.25:
            return ((1, 4) if whole[1] == 4 else (4, 1)), (4,)
        return sizes, sizes

    def do_fill(self):
        dest, shape = self.any()
        self.filled(shape, self.rng.choice([dest, None]))

    def do_constant(self):
        shape = self.rng.choice([(4,), (8,)])
        elements = self.rng.choice([7, list(range(shape[0]))])
        self.define(f"arith.constant dense<{elements}> : {_type(shape)}", shape)

    def do_generic(self):
        first, shape = self.any()
        type, rank, rng = _type(shape), len(shape), self.rng
        order = (1, 0) if shape in ((4, 4), (2, 2)) and rng.random() < 0.3 else None
        inputs, reads = [first, self.of(shape)], rng.random() < 0.5
        inits = [
            self.of(shape) if reads or rng.random() < 0.6 else self.emit(f"tensor.empty() : {type}")
            for _ in range(rng.choice([1, 1, 1, 2]))
        ]
        captured = self.of((4,)) if rng.random() < 0.15 else None
        count, (x, y, z, w, product, total) = len(inits), (self.name() for _ in range(6))
        maps = [_map(rank, order), *[_map(rank)] * (1 + count)]
        results = self.define_all(
            f"linalg.generic {{indexing_maps = [{_listed(maps)}], iterator_types = [{_listed([_PARALLEL] * rank)}]}} "
            f"ins({_listed(inputs)} : {type}, {type}) outs({_listed(inits)} : {_types([shape] * count)}) {{",
            [shape] * count,
        )
        self.lines.append(f"^bb0({_listed(f'{name}: i32' for name in (x, y, z, w)[: 2 + count])}):")
        factor = self.emit(f"tensor.extract {captured}[%c1] : tensor<4xi32>") if captured else "%three"
        self.lines += [
            f"{product} = arith.muli {x}, {factor} : i32",
            f"{total} = arith.subi {product}, {z if reads else y} : i32",
        ]
        self.lines.append(
            f"linalg.yield {_listed((total, y)[:count])} : {_listed(['i32'] * count)} }} -> ({_types([shape] * count)})"
        )
        self.tensors += results

    def do_elementwise(self):
        first, shape = self.any()
        self.define(f"arith.subi {first}, {self.of(shape)} : {_type(shape)}", shape)

    def do_insert(self):
        dest, shape = self.any()
        point = _listed([self.index(size - 1) for size in shape])
        self.define(f"tensor.insert {self.recent(self.scalars)} into {dest}[{point}] : {_type(shape)}", shape)

    def do_extract(self):
        source, shape = self.any()
        point = _listed([self.index(size - 1) for size in shape])
        element = self.emit(f"tensor.extract {source}[{point}] : {_type(shape)}")
        self.scalars.append(self.emit(f"arith.addi {element}, {self.scalars[-1]} : i32"))

    def do_transfer(self):
        source, dest = self.of((16,)), self.of((16,))
        start, end = (f"%c{self.rng.choice([0, 4, 6, 14])}" for _ in range(2))
        vector = self.emit(f"vector.transfer_read {source}[{start}], %s : tensor<16xi32>, vector<4xi32>")
        write = f"vector.transfer_write {vector}, {dest}[{end}] : vector<4xi32>, tensor<16xi32>"
        masked = f"vector.mask %mask {{ {write} }} : vector<4xi1> -> tensor<16xi32>"
        self.define(self.rng.choice([write, masked]), (16,))

    def do_extract_slice(self):
        source, whole = self.any()
        sizes, shape = self.part_of(whole)
        self.define(
            f"tensor.extract_slice {source}{self.box(whole, sizes)} : {_type(whole)} to {_type(shape)}", shape
        )

    def do_insert_slice(self):
        dest, whole = self.any()
        sizes, shape = self.part_of(whole)
        self.insert_slice(self.of(shape), shape, dest, whole, self.box(whole, sizes))

    def insert_slice(self, source, shape, dest, whole, box):
        return self.define(
            f"tensor.insert_slice {source} into {dest}{box} : {_type(shape)} into {_type(whole)}", whole
        )

    def do_update_slices(self):
        dest, whole = self.any()
        parts = []
        for _ in range(self.rng.randint(1, 2)):
            sizes, shape = self.part_of(whole)
            box = self.box(whole, sizes)
            self.define(f"tensor.extract_slice {dest}{box} : {_type(whole)} to {_type(shape)}", shape)
            self.depth += 1
            self.run(self.rng.randint(1, 2))
            self.depth -= 1
            parts.append((self.of(shape), shape, box))
        for source, shape, box in parts:
            dest = self.insert_slice(source, shape, dest, whole, box)

    def do_reshape(self):
        source, shape = self.any()
        size = math.prod(shape)
        if len(shape) == 2:
            self.define(
                f"tensor.collapse_shape {source} [[0, 1]] : {_type(shape)} into {_type([size])}", (size,)
            )
        else:
            split = self.rng.choice([s for s in _SHAPES if len(s) == 2 and math.prod(s) == size])
            self.define(
                f"tensor.expand_shape {source} [[0, 1]] output_shape {list(split)} : {_type(shape)} into {_type(split)}",
                split,
            )

    def do_cast(self):
        source, shape = self.any()
        vague = _type(self.rng.choice([["*"], ["?"] * len(shape)]))
        middle = self.emit(f"tensor.cast {source} : {_type(shape)} to {vague}")
        if self.rng.random() < 0.5:
            middle = self.emit(f"arith.addi {middle}, {middle} : {vague}")
        self.define(f"tensor.cast {middle} : {vague} to {_type(shape)}", shape)

    def do_pad(self):
        source, low = self.of((2, 2)), [self.rng.randint(0, 2) for _ in range(2)]
        body = f"{{ ^bb0({self.name()}: index, {self.name()}: index): tensor.yield {self.recent(self.scalars)} : i32 }}"
        self.define(
            f"tensor.pad {source} low{low} high{[2 - n for n in low]} {body} : tensor<2x2xi32> to tensor<4x4xi32>",
            (4, 4),
        )

    def do_concat(self):
        dim, part = self.rng.choice([(0, (2, 4)), (1, (4, 2))])
        self.define(
            f"tensor.concat dim({dim}) {self.of(part)}, {self.of(part)} : ({_types([part] * 2)}) -> tensor<4x4xi32>",
            (4, 4),
        )

    def do_select(self):
        first, shape = self.any()
        self.define(f"arith.select {self.condition()}, {first}, {self.of(shape)} : {_type(shape)}", shape)

    def do_call(self):
        callee, shapes = self.rng.choice(["same", "doubled"]), [(4, 4)] * 2
        self.tensors += self.define_all(
            f"func.call @{callee}({self.of((4, 4))}) : (tensor<4x4xi32>) -> ({_types(shapes)})", shapes
        )

    def do_memref(self):
        source, kind = self.of((4, 4)), self.rng.randrange(4)
        types = "tensor<4x4xi32>", "memref<4x4xi32>"
        buffer = (
            "%m" if kind < 2 else self.emit(f"bufferization.to_buffer {source} : {types[0]} to {types[1]}")
        )
        if kind == 0 and not self.is_parallel:
            self.lines.append(
                f"bufferization.materialize_in_destination {source} in writable %m : ({_listed(types)}) -> ()"
            )
        elif kind == 3:
            self.lines.append(f"memref.store {self.recent(self.scalars)}, {buffer}[%c1, %c0] : {types[1]}")
        self.define(f"bufferization.to_tensor {buffer} : {types[1]} to {types[0]}", (4, 4))
        self.depth += 1
        self.run(self.rng.randint(0, 1))
        self.depth -= 1
        self.scalars.append(self.emit(f"memref.load {buffer}[%c1, %c0] : {types[1]}"))

    def do_if(self):
        _, shapes = self.some_tensors()
        is_switch = self.rng.random() < 0.2
        head = (
            f"scf.index_switch {self.index(1)} -> {_types(shapes)} case 1 {{"
            if is_switch
            else f"scf.if {self.condition()} -> ({_types(shapes)}) {{"
        )
        results = self.define_all(head, shapes)
        for closing in ("} default {" if is_switch else "} else {", "}"):
            self.block(finish=self.yields(shapes))
            self.lines.append(closing)
        self.tensors += results

    def do_for(self):
        inits, shapes = self.some_tensors()
        counter, arguments, trips = self.name(), [self.name() for _ in inits], self.rng.choice([0, 1, 3, 3])
        dialect, bounds = self.rng.choice(
            [("scf", f"%c0 to %c{trips} step %c1"), ("affine", f"0 to {trips}")]
        )
        carried = _listed(f"{argument} = {init}" for argument, init in zip(arguments, inits))
        results = self.define_all(
            f"{dialect}.for {counter} = {bounds} iter_args({carried}) -> ({_types(shapes)}) {{", shapes
        )
        self.block(list(zip(arguments, shapes)), counter, self.yields(shapes, f"{dialect}.yield"))
        self.lines.append("}")
        self.tensors += results

    def do_while(self):
        inits, shapes = self.some_tensors()
        forwarded = self.rng.sample(shapes, self.rng.randint(1, len(shapes)))
        before, after = [self.name() for _ in shapes], [self.name() for _ in forwarded]
        counter, again = self.name(), self.name()
        carried = _listed(f"{argument} = {init}" for argument, init in zip(before, inits))
        head = f"scf.while ({counter} = %c0, {carried}) : (index, {_types(shapes)}) -> (index, {_types(forwarded)}) {{"
        results = self.define_all(head, [None, *forwarded])

        def decide():
            more = self.emit(f"arith.cmpi ult, {counter}, %c{self.rng.randint(0, 2)} : index")
            values = _listed([self.of(shape) for shape in forwarded])
            self.lines.append(f"scf.condition({more}) {counter}, {values} : index, {_types(forwarded)}")

        def repeat():
            following, values = (
                self.emit(f"arith.addi {again}, %c1 : index"),
                _listed([self.of(s) for s in shapes]),
            )
            self.lines.append(f"scf.yield {following}, {values} : index, {_types(shapes)}")

        self.block(list(zip(before, shapes)), counter, decide)
        self.lines.append(
            f"}} do {{ ^bb0({again}: index, {_listed(f'{a}: {_type(s)}' for a, s in zip(after, forwarded))}):"
        )
        self.block(list(zip(after, forwarded)), again, repeat)
        self.lines.append("}")
        self.tensors += results[1:]

    def do_tiled(self):
        init, whole = self.any()
        counter, shared, is_parallel = self.name(), self.name(), self.rng.random() < 0.6
        part, step = (whole[0] // 2, *whole[1:]), whole[0] // 2
        if part not in _SHAPES:
            return
        box = f"[{_listed([counter, 0][: len(whole)])}] {list(part)} {[1] * len(whole)}"
        head = (
            f"scf.forall ({counter}) = (0) to ({whole[0]}) step ({step}) shared_outs"
            if is_parallel
            else f"scf.for {counter} = %c0 to %c{whole[0]} step %c{step} iter_args"
        )
        results = self.define_all(f"{head}({shared} = {init}) -> ({_type(whole)}) {{", [whole])
        tile = self.emit(
            f"tensor.extract_slice {self.rng.choice([shared, shared, init])}{box} : {_type(whole)} to {_type(part)}"
        )

        def finish():
            source = self.of(part)
            if is_parallel:
                self.lines.append(
                    f"scf.forall.in_parallel {{ tensor.parallel_insert_slice {source} into {shared}{box} : {_type(part)} into {_type(whole)} }}"
                )
            else:
                self.lines.append(
                    f"scf.yield {self.insert_slice(source, part, shared, whole, box)} : {_type(whole)}"
                )

        outer, self.is_parallel = self.is_parallel, self.is_parallel or is_parallel
        self.block([(shared, whole), (tile, part)], counter, finish)
        self.is_parallel = outer
        self.lines.append("}")
        self.tensors += results

    def do_blocks(self):
        """A loop of blocks with a choice inside it."""
        first, shape = self.any()
        type, (counter, carried, joined) = _type(shape), (self.name() for _ in range(3))
        results = self.define_all(f"scf.execute_region -> {type} {{", [shape])
        saved = list(self.tensors), list(self.scalars)
        self.do_generic()
        self.lines += [
            f"cf.br ^head(%c0, {first} : index, {type})",
            f"^head({counter}: index, {carried}: {type}):",
        ]
        self.tensors.append((carried, shape))
        self.do_insert()
        self.lines += [
            f"cf.cond_br {self.emit(f'arith.cmpi ult, {counter}, %c2 : index')}, ^body, ^exit",
            "^body:",
        ]
        self.block(
            [],
            counter,
            lambda: self.lines.append(
                f"cf.cond_br {self.condition()}, ^join({self.of(shape)} : {type}), ^join({self.of(shape)} : {type})"
            ),
        )
        self.lines.append(f"^join({joined}: {type}):")
        following = self.emit(f"arith.addi {counter}, %c1 : index")
        self.block(
            [(joined, shape)],
            counter,
            lambda: self.lines.append(f"cf.br ^head({following}, {self.of(shape)} : index, {type})"),
        )
        self.lines.append("^exit:")
        self.block(finish=self.yields([shape]))
        self.lines.append("}")
        self.tensors, self.scalars = saved[0] + results, saved[1]


def random_tensor_program(seed):
    """The text of a module whose @main has no undefined results, and never faults."""
    writer = _Writer(random.Random(seed))
    for shape in ((4, 4), (16,)):
        writer.define(f"arith.muli {writer.of(shape)}, {writer.of(shape)} : {_type(shape)}", shape)
    writer.run(writer.rng.randint(2, 7))
    returned = [writer.tensors[-1], *(writer.any() for _ in range(writer.rng.randint(0, 2)))]
    types = _types(shape for _, shape in returned)
    lines = [
        "func.func @main(%a: tensor<4x4xi32>, %b: tensor<4x4xi32>, %v: tensor<16xi32>, %m: memref<4x4xi32>,",
        f"    %s: i32, %p: i1, %q: i1) -> ({types}, i32) {{",
        *(f"%c{n} = arith.constant {n} : index" for n in range(17)),
        "%three = arith.constant 3 : i32",
        "%mask = vector.constant_mask [3] : vector<4xi1>",
        *writer.lines,
        f"return {_listed(name for name, _ in returned)}, {writer.scalars[-1]} : {types}, i32",
        "}",
    ]
    return "\n".join(lines) + _CALLEES


def with_dynamic_sizes(text):
    """A program from `random_tensor_program` in which no type gives a size. The arguments stay the same."""

    def values(sizes):
        return re.sub(r"\d+", lambda size: size[0] if size[0] == "1" else f"%c{size[0]}", sizes)

    for pattern, replacement in (
        (r"empty\(\)( : tensor<([\dx]+)xi32)", lambda m: f"empty({values(m[2].replace('x', ', '))}){m[1]}"),
        (r"(?<=\] )\[[\d, ]+\](?= \[)|output_shape \[.*?\]", lambda m: values(m[0])),
        (
            r"(%\w+) = (arith.constant dense.*: )tensor(<.*>)",
            r"\1_ = \2KEPT\3\n\1 = tensor.cast \1_ : KEPT\3 to tensor\3",
        ),
        (r"(?<=tensor<|memref<)[\dx]+(?=i32)", lambda m: re.sub(r"\d+", "?", m[0])),
        ("KEPT", "tensor"),
    ):
        text = re.sub(pattern, replacement, text)
    return text
