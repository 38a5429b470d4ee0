"""Attention as front ends write it, in several spellings, with NumPy's answer in f64."""

from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16

MINUS_INFINITY = "0xFF800000"


@dataclass(frozen=True)
class Attention:
    """Queries are (heads, group, queries, depth), and keys and values (heads, keys, depth)."""

    heads: int = 2
    group: int = 1
    queries: int = 20
    keys: int = 30
    depth: int = 8
    mask: str = ""  # causal, flags or bias
    level: str = MINUS_INFINITY  # of the scores that a causal mask or the flags hide
    divides_first: bool = False  # a softmax and then a product, as people write it
    is_guarded: bool = False  # a query that sees no key gives zeros
    is_dynamic: bool = False
    element: str = "f32"

    def _type(self, letters, element="f32"):
        sizes = {"h": self.heads, "g": self.group, "q": self.queries, "k": self.keys, "d": self.depth}
        shape = ["?" if self.is_dynamic and letter in "qk" else str(sizes[letter]) for letter in letters]
        return f"tensor<{'x'.join([*shape, element])}>"

    def _op(self, name, letters, inputs, body, start=None, element="f32"):
        """An input is a name, its letters and its element. The body has %x0..., %acc, and defines %y."""
        type = self._type(letters, element)
        sizes = ", ".join(f"%n{letter}" for letter in letters if self.is_dynamic and letter in "qk")
        lines, init = [f"%{name}_e = tensor.empty({sizes}) : {type}"], f"%{name}_e"
        if start:
            lines.append(f"%{name}_f = linalg.fill ins(%{start} : f32) outs({init} : {type}) -> {type}")
            init = f"%{name}_f"
        loops = list(dict.fromkeys(letters + "".join(own for _, own, _ in inputs)))
        maps = [f"affine_map<({', '.join(loops)}) -> ({', '.join(own)})>" for _, own, _ in inputs]
        maps.append(f"affine_map<({', '.join(loops)}) -> ({', '.join(letters)})>")
        iterators = ", ".join('"parallel"' if loop in letters else '"reduction"' for loop in loops)
        operands = ", ".join(f"%{source}" for source, _, _ in inputs)
        types = ", ".join(self._type(own, kind) for _, own, kind in inputs)
        arguments = "".join(f"%x{i}: {kind}, " for i, (_, _, kind) in enumerate(inputs))
        return [
            *lines,
            f"%{name} = linalg.generic {{indexing_maps = [{', '.join(maps)}], iterator_types = [{iterators}]}}",
            f"    ins({operands} : {types}) outs({init} : {type}) attrs = {{{name}}} {{",
            f"^bb0({arguments}%acc: {element}):",
            *body,
            f"linalg.yield %y : {element}",
            f"}} -> {type}",
        ]

    def _product(self, name, letters, inputs):
        body = [
            f"%w{i} = arith.extf %x{i} : {kind} to f32"
            for i, (_, _, kind) in enumerate(inputs)
            if kind != "f32"
        ]
        left, right = (f"%x{i}" if kind == "f32" else f"%w{i}" for i, (_, _, kind) in enumerate(inputs))
        body += [f"%p = arith.mulf {left}, {right} : f32", "%y = arith.addf %acc, %p : f32"]
        return self._op(name, letters, inputs, body, "zero")

    def _scores(self):
        inputs, scaled = [("products", "hgqk", "f32")], "%s = arith.mulf %x0, %scale : f32"
        if self.mask == "causal":
            indices = ["%i = linalg.index 2 : index", "%j = linalg.index 3 : index"]
            body = [
                *indices,
                "%shows = arith.cmpi sle, %j, %i : index",
                "%y = arith.select %shows, %s, %level : f32",
            ]
        elif self.mask == "flags":
            inputs.append(("mask", "qk", "i1"))
            body = ["%y = arith.select %x1, %s, %level : f32"]
        elif self.mask == "bias":
            inputs.append(("mask", "qk", "f32"))
            body = ["%y = arith.addf %s, %x1 : f32"]
        else:
            return self._op("scores", "hgqk", inputs, [scaled.replace("%s ", "%y ")])
        return self._op("scores", "hgqk", inputs, [scaled, *body])

    def _replacing(self, name, source, old, new):
        body = [f"%is = arith.cmpf oeq, %x0, %{old} : f32", f"%y = arith.select %is, %{new}, %x0 : f32"]
        return self._op(name, "hgq", [(source, "hgq", "f32")], body)

    @property
    def text(self):
        narrow, scores, weights = self.element, ("scores", "hgqk", "f32"), ("weights", "hgqk", "f32")
        top, total = ("shift", "divisor") if self.is_guarded else ("maximum", "total")
        divide, value = ["%y = arith.divf %x0, %x1 : f32"], ("value", "hkd", narrow)
        constants = {"zero": 0.0, "one": 1.0, "least": MINUS_INFINITY, "level": self.level, "scale": 0.25}
        lines = [f"%{name} = arith.constant {number} : f32" for name, number in constants.items()]
        lines += [
            "%c1 = arith.constant 1 : index",
            "%c2 = arith.constant 2 : index",
            f"%nq = tensor.dim %query, %c2 : {self._type('hgqd', narrow)}",
            f"%nk = tensor.dim %key, %c1 : {self._type('hkd', narrow)}",
            *self._product("products", "hgqk", [("query", "hgqd", narrow), ("key", "hkd", narrow)]),
            *self._scores(),
            *self._op("maximum", "hgq", [scores], ["%y = arith.maximumf %acc, %x0 : f32"], "least"),
        ]
        if self.is_guarded:
            lines += self._replacing("shift", "maximum", "least", "zero")
        exponential = ["%d = arith.subf %x0, %x1 : f32", "%y = math.exp %d : f32"]
        lines += self._op("weights", "hgqk", [scores, (top, "hgq", "f32")], exponential)
        lines += self._op("total", "hgq", [weights], ["%y = arith.addf %acc, %x0 : f32"], "zero")
        if self.is_guarded:
            lines += self._replacing("divisor", "total", "zero", "one")
        if self.divides_first:
            lines += self._op("shares", "hgqk", [weights, (total, "hgq", "f32")], divide)
            lines += self._product("result", "hgqd", [("shares", "hgqk", "f32"), value])
        else:
            lines += self._product("sums", "hgqd", [weights, value])
            lines += self._op("result", "hgqd", [("sums", "hgqd", "f32"), (total, "hgq", "f32")], divide)
        shapes = {"query": "hgqd", "key": "hkd", "value": "hkd"}
        arguments = [f"%{name}: {self._type(letters, narrow)}" for name, letters in shapes.items()]
        if self.mask in ("flags", "bias"):
            arguments.append(f"%mask: {self._type('qk', 'i1' if self.mask == 'flags' else 'f32')}")
        result = self._type("hgqd")
        head = f"func.func @main({', '.join(arguments)}) -> {result} {{"
        return "\n".join([head, *lines, f"return %result : {result}", "}"])

    def arguments(self, rng):
        """A mask that is given hides the later keys, as a causal one does."""
        dtype = {"f32": np.float32, "bf16": bfloat16}[self.element]
        query = rng.normal(size=(self.heads, self.group, self.queries, self.depth)).astype(dtype)
        key, value = (rng.normal(size=(self.heads, self.keys, self.depth)).astype(dtype) for _ in range(2))
        shows = np.tri(self.queries, self.keys, dtype=bool)
        masks = {"flags": [shows], "bias": [np.where(shows, 0, self._level).astype(np.float32)]}
        return [query, key, value, *masks.get(self.mask, [])]

    @property
    def _level(self):
        return -np.inf if self.level == MINUS_INFINITY else float(self.level)

    def answer(self, query, key, value, mask=None):
        query, key, value = (each.astype(np.float64) for each in (query, key, value))
        with np.errstate(all="ignore"):
            scores = np.einsum("hgqd,hkd->hgqk", query, key) * 0.25
            if self.mask == "bias":
                scores = (scores + mask).astype(np.float32).astype(np.float64)
            elif self.mask:
                shows = np.tri(*scores.shape[2:], dtype=bool) if mask is None else mask
                scores = np.where(shows, scores, self._level)
            top = scores.max(-1, keepdims=True, initial=-np.inf)
            weights = np.exp(scores - (np.where(top == -np.inf, 0, top) if self.is_guarded else top))
            total = weights.sum(-1, keepdims=True)
            total = np.where(total == 0, 1, total) if self.is_guarded else total
            if self.divides_first:
                return np.einsum("hgqk,hkd->hgqd", weights / total, value)
            return np.einsum("hgqk,hkd->hgqd", weights, value) / total


def random_attention(rng, longest):
    """`rng` is a `random.Random`."""
    return Attention(
        heads=rng.randint(1, 3),
        group=rng.choice([1, 1, 2]),
        queries=rng.choice([1, 3, *(rng.randint(8, longest) for _ in range(3))]),
        keys=rng.randint(longest // 3, longest),
        depth=rng.choice([3, 8, 17]),
        mask=rng.choice(["", "causal", "flags", "bias"]),
        level=rng.choice([MINUS_INFINITY, "-3.4028234e38", "-1.0e4"]),
        divides_first=rng.random() < 0.5,
        is_guarded=rng.random() < 0.5,
        is_dynamic=rng.random() < 0.3,
        element=rng.choice(["f32", "f32", "bf16"]),
    )


def spoiled(arguments, rng):
    """With a NaN or an infinity in the last key or value, or a query that a mask keeps from all keys."""
    query, key, value, *masks = (each.copy() for each in arguments)
    rng.choice([key, value])[0, -1, 0] = rng.choice([np.nan, np.inf, -np.inf])
    for mask in masks:
        mask[rng.randrange(len(mask))] = False if mask.dtype == bool else -np.inf
    return [query, key, value, *masks]
