"""Every integer rule, on every value of small widths, against the interpreter."""

from itertools import product

import numpy as np
import pytest
from helpers.running import run
from helpers.text import canonicalized, op_names

from tilery.dialects.reader import read_module
from tilery.ir import Error, wrap_signed

FLAGS = ["", "overflow<nsw>", "overflow<nuw>", "overflow<nsw, nuw>"]
TOTAL = "addi subi muli andi ori xori maxsi maxui minsi minui shli shrsi shrui".split()
DIVISIONS = "divsi divui ceildivsi ceildivui floordivsi remsi remui".split()
PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge".split()


def every(bits):
    return [wrap_signed(value, bits) for value in range(2**bits)]


class Program:
    """A function that returns each value in it. Its arguments' lanes hold every combination of values."""

    def __init__(self, *widths):
        columns = zip(*product(*map(every, widths)))
        self.arguments = [
            np.array(column, bool if bits == 1 else np.int8) for column, bits in zip(columns, widths)
        ]
        self.inputs = [f"%a{i}" for i in range(len(widths))]
        self.elements = {name: f"i{bits}" for name, bits in zip(self.inputs, widths)}
        self.lines, self.operands = [], {}

    def type(self, value):
        return self.tensor(self.elements[value])

    def tensor(self, element):
        return f"tensor<{len(self.arguments[0])}x{element}>"

    def add(self, text, element, *operands):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        self.elements[name], self.operands[name] = element, operands
        return name

    def constant(self, value, element):
        literal = ("true" if value else "false") if element == "i1" else value
        return self.add(f"arith.constant dense<{literal}> : {self.tensor(element)}", element)

    def binary(self, name, a, b, flags=""):
        return self.add(f"arith.{name} {a}, {b} {flags} : {self.type(a)}", self.elements[a], a, b)

    def compare(self, predicate, a, b, kind="cmpi"):
        return self.add(f"arith.{kind} {predicate}, {a}, {b} : {self.type(a)}", "i1", a, b)

    def cast(self, name, a, element, flags=""):
        return self.add(f"arith.{name} {a} {flags} : {self.type(a)} to {self.tensor(element)}", element, a)

    def select(self, c, a, b):
        return self.add(
            f"arith.select {c}, {a}, {b} : {self.type(c)}, {self.type(a)}", self.elements[a], c, a, b
        )

    def check(self):
        """Each lane that is no poison keeps its value, and doesn't become poison."""
        names = list(self.operands)
        types = ", ".join(map(self.type, names))
        signature = ", ".join(f"{name}: {self.type(name)}" for name in self.inputs)
        body = "\n".join(self.lines)
        text = f"func.func @f({signature}) -> ({types}) {{\n{body}\nreturn {', '.join(names)} : {types}\n}}"
        original, folded = read_module(text), canonicalized(text)
        assert str(folded) != str(original)
        before, after = ([run(m, *self.arguments, undefined=u) for u in (1, 2)] for m in (original, folded))
        defined = dict.fromkeys(self.inputs, True)
        for i, name in enumerate(names):
            defined[name] = before[0][i] == before[1][i]
            for operand in self.operands[name]:
                defined[name] &= defined[operand] | (self.elements[operand] == "f32")  # a NaN is no poison
            for outcome in after:
                assert (outcome[i] == before[0][i])[defined[name]].all(), self.lines[i]


@pytest.mark.parametrize("bits", [1, 2, 3])
def test_a_constant_on_either_side(bits):
    p = Program(bits)
    x = p.inputs[0]
    values = {value: p.constant(value, f"i{bits}") for value in every(bits)}
    for a, b in product([x, *values.values()], repeat=2):
        for name in TOTAL + (DIVISIONS if b not in (x, values[0]) else []):
            p.binary(name, a, b)
        for predicate in PREDICATES:
            p.compare(predicate, a, b)
    p.check()


@pytest.mark.parametrize("flags", [(FLAGS[3], FLAGS[3]), (FLAGS[1], FLAGS[2]), (FLAGS[0], FLAGS[3])])
def test_constants_merge_and_flags_stay_true(flags):
    p = Program(3)
    constants = [p.constant(value, "i3") for value in every(3)]

    def steps(value, flag, names):
        for name, constant in product(names, constants):
            yield p.binary(name, value, constant, flag)
            if name == "subi":
                yield p.binary(name, constant, value, flag)

    for names in (["addi", "subi"], ["muli"]):
        for inner in list(steps(p.inputs[0], flags[0], names)):
            list(steps(inner, flags[1], names))
    p.check()


@pytest.mark.parametrize("bits", [1, 3])
def test_pairs_of_ops_on_two_unknowns(bits):
    p = Program(bits, bits)
    x, y = p.inputs
    names, ones = TOTAL[:10], p.constant(-1, f"i{bits}")
    for first, (a, b) in product(names, [(x, y), (x, ones)]):
        inner = p.binary(first, a, b, FLAGS[3] if first == "subi" else "")
        for second, other in product(names, (x, y)):
            p.binary(second, inner, other, FLAGS[3] if second == "subi" else "")
            p.binary(second, other, inner)
    p.check()


def resizes(p, value, widths):
    bits = 64 if p.elements[value] == "index" else int(p.elements[value][1:])
    if p.elements[value] == "index":
        return [p.cast(name, value, f"i{to}") for name in ("index_cast", "index_castui") for to in widths]
    wider = [p.cast(name, value, f"i{to}") for name in ("extsi", "extui") for to in widths if to > bits]
    narrower = [p.cast("trunci", value, f"i{to}", flag) for flag in FLAGS for to in widths if to < bits]
    return [*wider, *narrower, *(p.cast(name, value, "index") for name in ("index_cast", "index_castui"))]


@pytest.mark.parametrize("bits", [1, 2, 4, 6])
def test_cast_chains(bits):
    p, widths = Program(bits), (1, 2, 3, 4, 6, 7)
    for start in (p.inputs[0], p.constant(-1, f"i{bits}")):
        for middle in resizes(p, start, widths):
            resizes(p, middle, widths)
    p.check()


@pytest.mark.parametrize("bits", [1, 3])
def test_extensions_selects_and_comparisons(bits):
    p, element = Program(bits, bits, 1), f"i{bits}"
    x, y, c = p.inputs
    true, zero, one = p.constant(1, "i1"), p.constant(0, element), p.constant(1, element)
    for first, second in product(("extsi", "extui"), repeat=2):
        a, b = p.cast(first, x, "i5"), p.cast(second, y, "i5")
        for name in ("andi", "ori", "xori"):
            p.binary(name, a, b)
        for predicate, other in product(PREDICATES, (b, p.constant(0, "i5"), p.constant(1, "i5"))):
            p.binary("xori", p.compare(predicate, a, other), true)
        for amount, to in product(range(5), range(1, 5)):
            p.cast("trunci", p.binary("shrsi", a, p.constant(amount, "i5")), f"i{to}")
    conditions = [
        c,
        true,
        p.binary("xori", c, true),
        *(p.compare(name, x, y) for name in ("eq", "ne", "slt")),
    ]
    for condition, a, b in product(conditions, *[[x, y, zero, one, p.select(c, y, x)]] * 2):
        p.select(condition, a, b)
    p.check()


@pytest.mark.parametrize("conversion", ["sitofp", "uitofp"])
def test_comparing_a_converted_integer(conversion):
    p = Program(3)
    converted = p.cast(conversion, p.inputs[0], "f32")
    for value in (
        "-4.5",
        "-4.0",
        "-2.5",
        "-0.5",
        "-0.0",
        "2.5",
        "3.0",
        "7.0",
        "7.5",
        "0x7F800000",
        "0xFF800000",
        "0x7FC00000",
    ):
        constant = p.constant(value, "f32")
        for predicate in "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split():
            p.compare(predicate, converted, constant, "cmpf")
    p.check()


@pytest.mark.parametrize("name", ["addui_extended", "mulsi_extended", "mului_extended"])
@pytest.mark.parametrize("bits", [1, 3])
def test_extended_arithmetic(name, bits):
    type, high = f"i{bits}", "i1" if name == "addui_extended" else f"i{bits}"
    for a, b in product(every(bits), repeat=2):
        text = f"""func.func @f(%x: {type}) -> ({type}, {high}, {type}, {high}) {{
          %a = arith.constant {a} : {type}
          %b = arith.constant {b} : {type}
          %0:2 = arith.{name} %x, %b : {type}{", i1" * (name == "addui_extended")}
          %1:2 = arith.{name} %a, %b : {type}{", i1" * (name == "addui_extended")}
          return %0#0, %0#1, %1#0, %1#1 : {type}, {high}, {type}, {high}
        }}"""
        x, folded = bool(a) if bits == 1 else a, canonicalized(text)
        assert op_names(folded).count(f"arith.{name}") <= 1
        assert run(folded, x) == run(text, x)


@pytest.mark.parametrize("name", DIVISIONS)
@pytest.mark.parametrize("operands", ["%zero, %zero", "%x, %zero", "%x, %x", "%zero, %x", "%poison, %zero"])
def test_a_division_by_zero_still_faults(name, operands):
    folded = canonicalized(f"""func.func @f(%x: i8) -> i8 {{
      %zero = arith.constant 0 : i8
      %poison = ub.poison : i8
      %r = arith.{name} {operands} : i8
      return %r : i8
    }}""")
    with pytest.raises(Error, match="divides by zero"):
        run(folded, 0)
