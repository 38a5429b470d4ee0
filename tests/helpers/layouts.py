"""Payloads and steps for the tests of padding, packing and the other rewrites."""

import re

from helpers.running import assert_preserves
from helpers.scheduling import apply_steps


def steps(*lines):
    """A step a line, without its types: `%a, %b = pad %op ...` means transform.structured.pad.

    `%x = match NAME` matches ops by name, and `patterns SET` applies a set to the functions.
    """
    return "\n".join(map(_step, lines))


def _step(line):
    handle = "!transform.any_op"
    results, call = line.split(" = ", 1) if line.startswith("%") else ("", line)
    name, _, rest = call.partition(" ")
    if name == "patterns":
        sets = " ".join(f"transform.apply_patterns.{each}" for each in rest.split())
        return f"transform.apply_patterns to %root {{ {sets} }} : {handle}"
    if name == "match":
        rest = f'ops{{["{rest}"]}} in %root'
    name = name if name.startswith("transform.") else f"transform.structured.{name}"
    operands = ", ".join([handle] * len(re.findall(r"%\w+", rest)))
    return f"{results} = {name} {rest} : ({operands}) -> ({', '.join([handle] * results.count('%'))})"


def after(payload, *lines, **options):
    """The module after the steps, which must keep its results."""
    return assert_preserves(payload, lambda module: apply_steps(module, steps(*lines)), **options)


def function(arguments, body, result):
    """`arguments` are the shapes of %a, %b...; the body's last value is %r, of shape `result`."""
    typed = ", ".join(f"%{name}: {_type(shape)}" for name, shape in zip("abcdefg", arguments))
    body = re.sub(r"(?<![\w.>])<([\d?x]*[if]\d+)>", r"tensor<\1>", body)
    return f"func.func @f({typed}) -> {_type(result)} {{\n{body}\nreturn %r : {_type(result)}\n}}"


def _type(shape):
    return shape if shape == "index" or re.fullmatch(r"[if]\d+", shape) else f"tensor<{shape}>"


def named(name, *shapes, attributes=""):
    """A function of one named op, whose last operand is its init."""
    values, types = [f"%{letter}" for letter in "abcde"[: len(shapes)]], [f"tensor<{s}>" for s in shapes]
    operands = f"ins({', '.join(values[:-1])} : {', '.join(types[:-1])}) outs({values[-1]} : {types[-1]})"
    return function(shapes, f"%r = linalg.{name} {attributes} {operands} -> {types[-1]}", shapes[-1])


def matmul(m, n, k, element="f32"):
    return named("matmul", f"{m}x{k}x{element}", f"{k}x{n}x{element}", f"{m}x{n}x{element}")


def shapes(op):
    return [value.type.shape for value in op.operands]
