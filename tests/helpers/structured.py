"""Structured ops as text: written in a line, or drawn at random with inputs that fit."""

import re
from typing import NamedTuple

import numpy as np

from helpers.running import assert_preserves
from tilery.dialects import linalg
from tilery.dialects.reader import read_module
from tilery.ir import Refusal
from tilery.rewrite import Rewriter

DTYPES = {"i32": np.int32, "i8": np.int8, "i64": np.int64, "f32": np.float32}


def generic(loops, inputs, outputs, body, reductions="", kind="tensor"):
    """A function of one linalg.generic. An operand is (subscripts, "4x?xf32").

    The body's arguments are %x0, %x1... and %a0, %a1..., and it yields %y0, %y1...
    """
    operands = [*inputs, *outputs]
    types = [f"{kind}<{type}>" for _, type in operands]
    elements = [re.sub(r"^([\d?]+x)*", "", type) for _, type in operands]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({subscripts})>" for subscripts, _ in operands)
    iterators = ", ".join('"reduction"' if loop in reductions else '"parallel"' for loop in loops)
    names = [f"x{i}" for i in range(len(inputs))] + [f"a{i}" for i in range(len(outputs))]
    split, count = len(inputs), len(outputs) if kind == "tensor" else 0

    def listed(keyword, chosen):
        values = ", ".join(f"%t{name}" for name in names[chosen])
        return f"{keyword}({values} : {', '.join(types[chosen])})" if values else ""

    results = f"({', '.join(types[split:])})" if count else "()"
    returned = f"{', '.join(f'%r#{i}' for i in range(count))} : {', '.join(types[split:])}" if count else ""
    return f"""func.func @f({", ".join(f"%t{n}: {t}" for n, t in zip(names, types))}) -> {results} {{
  {f"%r:{count} = " if count else ""}linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}
      {listed("ins", slice(split))} {listed("outs", slice(split, None))} {{
  ^bb0({", ".join(f"%{name}: {element}" for name, element in zip(names, elements))}):
    {body}
    linalg.yield {", ".join(f"%y{i}" for i in range(len(outputs)))} : {", ".join(elements[split:])}
  }} -> {results}
  return {returned}
}}"""


def last_op(module, kind=linalg.DestinationStyle):
    return [op for op in module.walk(kind) if op.dialect == "linalg"][-1]


def transformed(text, change, **options):
    """Applies `change(rewriter, last linalg op)`, checks that the results stay, and returns what it gave."""
    outcome = []
    module = assert_preserves(text, lambda m: outcome.append(change(Rewriter(), last_op(m))), **options)
    return module, outcome[0]


def refusal_of(text, change):
    """The reason that `change` gives, having left the IR as it was; None if it is not refused."""
    module = read_module(text)
    before = str(module)
    try:
        change(Rewriter(), last_op(module))
    except Refusal as refusal:
        assert str(module) == before
        return refusal.message
    return None


class Program(NamedTuple):
    text: str
    args: list
    loops: str
    reductions: str


_COMBINERS = ("addi", "subi", "muli", "xori", "ori", "andi", "maxsi", "minsi", "maxui", "minui")
_SUBSCRIPTS = (
    "{0} + {1}",
    "{0} * 2 + {1} + 1",
    "{0} floordiv 2",
    "{0} mod 3",
    "7 - {0}",
    "{0} - {1} + 7",
    "({0} + {1}) ceildiv 3",
    "1",
)


def _extent(subscript, sizes):
    grid = dict(zip(sizes, np.ix_(*(np.arange(max(size, 1)) for size in sizes.values()))))
    python = re.sub(r"ceildiv 3", "// 3 + 1", subscript).replace("floordiv", "//").replace("mod", "%")
    return int(np.max(eval(python, {}, grid))) + 1


def random_program(rng, *, kind="tensor", ordered=False):
    """An integer op with at least one reduction. With `ordered`, its first result shows any change of order."""
    loops = "".join(rng.sample("ijkl", rng.randint(1, 4)))
    reductions = "".join(rng.sample(loops, rng.randint(1, min(2, len(loops)))))
    is_dynamic = {loop: rng.random() < 0.3 for loop in loops}
    sizes = {loop: rng.choice([0, 1, 3, 5] if is_dynamic[loop] else [1, 2, 3, 4, 6, 7]) for loop in loops}
    values = np.random.default_rng(rng.getrandbits(32))
    args = []

    def operand(subscripts):
        shape = [sizes[s] if s in sizes else _extent(s, sizes) for s in subscripts]
        args.append(values.integers(-9, 10, shape, dtype=np.int32))
        hidden = [any(is_dynamic[loop] for loop in re.findall(r"\b[ijkl]\b", s)) for s in subscripts]
        return ", ".join(subscripts), "".join("?x" if h else f"{n}x" for n, h in zip(shape, hidden)) + "i32"

    def subscript():
        pair = rng.choices(loops, k=2)
        return rng.choice(_SUBSCRIPTS).format(*pair) if rng.random() < 0.6 else pair[0]

    inputs = [
        operand(rng.sample(loops, len(loops))),
        operand([subscript() for _ in range(rng.randint(0, 2))]),
    ]
    body = [
        f"%n = linalg.index {rng.randrange(len(loops))} : index",
        "%w = arith.index_cast %n : index to i32",
        "%p = arith.muli %x0, %x1 : i32",
        "%v = arith.addi %p, %w : i32",
    ]
    parallel, outputs = [loop for loop in loops if loop not in reductions], []
    for i in range(rng.randint(1, 2)):
        own = loops if i and rng.random() < 0.3 else parallel
        outputs.append(operand(rng.sample(own, len(own))))
        if ordered and not i:
            body += ["%twice = arith.addi %a0, %a0 : i32", "%y0 = arith.addi %twice, %v : i32"]
        else:
            body.append(f"%y{i} = arith.{rng.choice(_COMBINERS)} %a{i}, %v : i32")
    return Program(
        generic(loops, inputs, outputs, "\n    ".join(body), reductions, kind), args, loops, reductions
    )


def share_applied(programs_and_changes):
    """Checks each change that is not refused, and returns the share of those."""
    applied = []
    for program, change in programs_and_changes:
        applied.append(refusal_of(program.text, change) is None)
        if applied[-1]:
            transformed(program.text, change, args=program.args)
    return sum(applied) / len(applied)
