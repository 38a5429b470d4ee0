"""The scalar code inside structured ops."""

from __future__ import annotations

from collections.abc import Sequence

from fuzz.programs.tensors.draft import Draft, Tensor
from fuzz.programs.text import is_float, listed, width

_INTEGER_OPS = "addi addi subi muli muli xori andi ori maxsi minsi maxui minui".split()
_INTEGER_COMBINERS = "addi addi addi subi muli xori andi ori maxsi minsi maxui minui".split()
_DIVISIONS = "divsi remsi divui floordivsi ceildivsi".split()
_ORDER_FREE = "maximumf minimumf maxnumf minnumf".split()


class Body:
    """Writes into the draft. `is_exact` stays true while no float can depend on how it was rounded."""

    def __init__(self, draft: Draft, is_exact: bool) -> None:
        self.draft, self.rng, self.is_exact = draft, draft.rng, is_exact

    def binary(self, op: str, a: str, b: str, element: str) -> str:
        self.is_exact &= not is_float(element) or op in _ORDER_FREE
        return self.draft.value(f"arith.{op} {a}, {b} : {element}")

    def converted(self, value: str, source: str, target: str) -> str:
        """A float never becomes an integer, since its last bit could decide the result."""
        if source == target:
            return value
        if is_float(source) and width(source) == width(target):
            return self.converted(self.converted(value, source, "f32"), "f32", target)
        if is_float(source):
            op = "extf" if width(source) < width(target) else "truncf"
        elif is_float(target):
            op = "sitofp"
        else:
            op = "trunci" if width(source) > width(target) else self.rng.choice(["extsi", "extui"])
        return self.draft.value(f"arith.{op} {value} : {source} to {target}")

    def position(self, loops: int, element: str) -> str:
        index = self.draft.value(f"linalg.index {self.rng.randrange(loops)} : index")
        narrow = self.draft.value(f"arith.index_cast {index} : index to i8")
        return self.converted(narrow, "i8", element)

    def lookup(self, loops: int, table: Tensor) -> str:
        """An element of a table whose dimensions aren't empty."""
        draft, indices = self.draft, []
        for dim in table.dims:
            index = draft.value(f"linalg.index {self.rng.randrange(loops)} : index")
            scaled = draft.value(
                f"arith.muli {index}, {draft.constant('index', self.rng.randint(0, 3))} : index"
            )
            indices.append(draft.value(f"arith.remui {scaled}, {draft.constant('index', dim.size)} : index"))
        return draft.value(f"tensor.extract {table.name}[{listed(indices)}] : {table.type}")

    def expression(self, values: Sequence[str], element: str) -> str:
        """Uses each of the values."""
        total = values[0]
        for value in (*values[1:], *[None] * self.rng.randint(len(values) == 1, 1)):
            if value is None and self.draft.chance(0.6):
                total = self._unary(total, element)
            else:
                total = self._joined(total, value or self.draft.constant(element), element)
        return total

    def _unary(self, x: str, element: str) -> str:
        draft = self.draft
        if not is_float(element):
            return draft.value(f"math.{self.rng.choice(['absi', 'ctpop', 'ctlz'])} {x} : {element}")
        op = self.rng.choice(["arith.negf", "math.absf", "math.tanh", "math.exp", "math.rsqrt", "math.log"])
        if op == "math.exp":
            x = self.binary("minimumf", x, draft.constant(element, 2), element)
        elif op in ("math.rsqrt", "math.log"):
            x = self._at_least_one(x, element)
        self.is_exact &= op in ("arith.negf", "math.absf")
        return draft.value(f"{op} {x} : {element}")

    def _at_least_one(self, x: str, element: str) -> str:
        magnitude = self.draft.value(f"math.absf {x} : {element}")
        return self.binary("addf", magnitude, self.draft.constant(element, 1), element)

    def _joined(self, a: str, b: str, element: str) -> str:
        draft, rng = self.draft, self.rng
        if draft.chance(0.1) and (self.is_exact or not is_float(element)):
            test = f"cmpf {rng.choice(['olt', 'uge'])}" if is_float(element) else "cmpi slt"
            return draft.value(
                f"arith.select {draft.value(f'arith.{test}, {a}, {b} : {element}')}, {b}, {a} : {element}"
            )
        if is_float(element):
            op = rng.choice(["addf", "addf", "subf", "mulf", "mulf", "mulf", "divf", rng.choice(_ORDER_FREE)])
            return self.binary(op, a, self._at_least_one(b, element) if op == "divf" else b, element)
        if draft.chance(0.1) and element != "i1":
            # The divisor is from 1 to 16 for real elements, and must not be 0 for any others.
            low_bits = self.binary("andi", b, draft.constant(element, 15), element)
            divisor = self.binary("addi", low_bits, draft.constant(element, 1), element)
            return self.binary(rng.choice(_DIVISIONS), a, divisor, element)
        return self.binary(rng.choice(_INTEGER_OPS), a, b, element)

    def accumulated(self, total: str, term: str, element: str, terms: int) -> str:
        draft, rng = self.draft, self.rng
        if is_float(element):
            sums = ["addf"] * 5 + ["subf"] if width(element) > 16 or terms <= 64 else []
            op = rng.choice(_ORDER_FREE + sums)
        else:
            op = rng.choice(_INTEGER_COMBINERS)
            if terms <= 200 and not draft.is_large and draft.chance(0.1):  # shows any change of order
                total = self.binary("muli", total, draft.constant(element, 3), element)
        if op.startswith("sub") and terms > 1000:  # the interpreter would take one term at a time
            op = op.replace("sub", "add")
        operands = (total, term) if op.startswith("sub") else draft.shuffled((total, term))
        return self.binary(op, operands[0], operands[1], element)
