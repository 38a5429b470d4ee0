"""Programs that sum, with their exact answers."""

import numpy as np
from ml_dtypes import bfloat16

import tilery
from tilery import runtime
from tilery.driver import compiler
from tilery.driver.options import Options

DTYPES = {"f16": np.float16, "bf16": bfloat16, "f32": np.float32, "f64": np.float64}


def einsum_text(subscripts, sizes, element, *, dynamic=False, kind="tensor", combiner="addf"):
    """A function of the inputs and then the output, as one linalg.generic."""
    inputs, output = subscripts.split("->")
    operands, loops = [*inputs.split(","), output], list(sizes)

    def type_of(letters):
        return f"{kind}<{''.join('?x' if dynamic else f'{sizes[x]}x' for x in letters)}{element}>"

    types, names = [type_of(each) for each in operands], [f"%a{i}" for i in range(len(operands))]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in operands)
    iterators = ", ".join('"parallel"' if loop in output else '"reduction"' for loop in loops)
    arguments = ", ".join(f"%x{i}: {element}" for i in range(len(operands) - 1))
    product = f"%x2 = arith.mulf %x0, %x1 : {element}" if len(operands) == 3 else ""
    result, arrow = ("%r = ", f"-> {types[-1]}") if kind == "tensor" else ("", "")
    return f"""
    func.func @f({", ".join(f"{name}: {type}" for name, type in zip(names, types))}) {arrow} {{
      {result}linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}
          ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]}) {{
      ^bb0({arguments}, %total: {element}):
        {product}
        %sum = arith.{combiner} %total, {"%x2" if product else "%x0"} : {element}
        linalg.yield %sum : {element}
      }} {arrow}
      return {f"%r : {types[-1]}" if arrow else ""}
    }}"""


def compiled_for(text, threads=2, schedule=None, **options):
    """`threads` may be more than the machine has."""
    steps = True if schedule is None else tilery.parse(schedule)
    settings = Options(runtime.host_target(), threads, steps, **options)
    return compiler.load(compiler.lower(tilery.parse(text), settings), settings).f


def relative_error(actual, exact):
    actual, exact = (np.asarray(each).astype(np.longdouble) for each in (actual, exact))
    return float(np.max(np.abs(actual - exact) / np.abs(exact)))


def error_of_einsum(function, subscripts, sizes, element, make):
    """`make(shape)` gives an input. The output starts from ones."""
    inputs, output = subscripts.split("->")
    arrays = [make([sizes[x] for x in each]).astype(DTYPES[element]) for each in inputs.split(",")]
    start = np.ones([sizes[x] for x in output], DTYPES[element])
    wide = [array.astype(np.float64).astype(np.longdouble) for array in arrays]
    returned = function(*arrays, start)
    return relative_error(start if returned is None else returned, np.einsum(subscripts, *wide) + 1)
