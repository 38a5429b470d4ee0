"""Puts a few lines of IR in a function that has an argument for each value they use."""

import re


def in_function(lines, **types):
    """`%i`, `%j` and `%n` are indices and `%f` is an f32, unless `types` says otherwise."""
    types = {"i": "index", "j": "index", "n": "index", "f": "f32"} | types
    used = [f"%{name}: {type}" for name, type in types.items() if re.search(rf"%{name}\b", lines)]
    return f"func.func @f({', '.join(used)}) {{\n{lines}\nreturn\n}}"


def returning(lines, result, **types):
    """The function returns `%r`, of the type `result`."""
    return (
        in_function(lines, **types)
        .replace(") {\n", f") -> {result} {{\n", 1)
        .replace("\nreturn\n", f"\nreturn %r : {result}\n")
    )
