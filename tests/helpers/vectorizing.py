"""Small programs for the tests of vectorization, and the steps that act on them."""

import re

import numpy as np

from helpers.running import assert_preserves
from helpers.scheduling import apply_steps

ANY = "!transform.any_op"
MAC = "%p = arith.muli %a, %b : i32 %s = arith.addi %c, %p : i32 linalg.yield %s"


def match(name, handle="%op"):
    return f'{handle} = transform.structured.match ops{{["{name}"]}} in %root : ({ANY}) -> {ANY}\n'


def vectorizing(name="linalg.generic", sizes=None, attrs=""):
    given = "" if sizes is None else f"vector_sizes {sizes}"
    return match(name) + f"transform.structured.vectorize %op {given} {{{attrs}}} : {ANY}\n"


def on_function(step, attrs=""):
    handle = f"%for_{step}"
    return (
        match("func.func", handle) + f"transform.structured.{step} {handle} {{{attrs}}} : ({ANY}) -> {ANY}\n"
    )


def applying(*patterns):
    listed = "\n".join(f"transform.apply_patterns.{pattern}" for pattern in patterns)
    return f"transform.apply_patterns to %root {{ {listed} }} : {ANY}\n"


def checked(text, steps, *args):
    """The scheduled module, once it computes what the text did: on `args`, or else on seeded inputs."""
    return assert_preserves(text, lambda module: apply_steps(module, steps), args=args or None)


def shaped(shape, element="i32", kind="tensor"):
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"


def numbers(shape, dtype=np.int32, seed=0):
    """None is zero, so that any can be a divisor and a lane that was dropped shows."""
    rng = np.random.default_rng(seed)
    return np.array(rng.integers(1, 20, shape) * rng.choice([-1, 1], shape), dtype)


def generic(types, maps, body, *, outputs=1, loops="i, j, k", others=""):
    """@f runs a linalg.generic on its arguments, whose elements the body calls %a, %b, ... in order.

    The loops are those of `loops` that the maps name. `others` declares more arguments.
    """
    words = [re.findall(r"\w+", map) for map in maps]
    names = [name for name in loops.split(", ") if any(name in used for used in words)]
    iterators = [
        "parallel" if any(name in used for used in words[-outputs:]) else "reduction" for name in names
    ]
    operands = [f"%arg{i}" for i in range(len(types))]
    elements = [re.search(r"index|[if]\d+", type)[0] for type in types]
    results = ", ".join(type for type in types[-outputs:] if type.startswith("tensor"))
    inputs = f"ins({', '.join(operands[:-outputs])} : {', '.join(types[:-outputs])})" * (len(types) > outputs)
    return f"""func.func @f({", ".join(map(": ".join, zip(operands, types)))}{others}) -> ({results}) {{
      {f"%r:{outputs} =" if results else ""} linalg.generic {{
          indexing_maps = [{", ".join(f"affine_map<({', '.join(names)}) -> ({map})>" for map in maps)}],
          iterator_types = [{", ".join(f'"{iterator}"' for iterator in iterators)}]}}
          {inputs} outs({", ".join(operands[-outputs:])} : {", ".join(types[-outputs:])}) {{
        ^bb0({", ".join(f"%{name}: {element}" for name, element in zip("abcdefgh", elements))}):
          {body} : {", ".join(elements[-outputs:])}
      }} {f"-> ({results})" if results else ""}
      return {f"{', '.join(f'%r#{i}' for i in range(outputs))} : {results}" if results else ""}
    }}"""


def matmul(m, n, k, kind="tensor"):
    return generic(
        [shaped(shape, kind=kind) for shape in ((m, k), (k, n), (m, n))], ["i, k", "k, j", "i, j"], MAC
    )
