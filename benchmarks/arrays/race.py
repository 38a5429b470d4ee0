"""Times array programs in tilery.jit, NumPy, jax.jit and Numba, each in a process of its own."""

import argparse
import os
import time
from contextlib import ExitStack
from functools import partial

import numpy as np

import tilery
from benchmarks.arrays.peers import in_jax, in_numba
from benchmarks.arrays.programs import PROGRAMS, draw
from benchmarks.peers import new_process, print_headings, print_row, print_summary
from tilery.timing import median_time

LIBRARIES = ("Tilery", "NumPy", "JAX", "Numba")
_SETTLING = 0.15  # seconds for the last library's threads to stop spinning
_TOLERANCE = 1e-4  # of the largest value in NumPy's answer

_call = None  # in a library's process


def call_of(library, function, arguments):
    """JAX gets arrays of its own, so that it copies nothing."""
    if library == "JAX":
        import jax

        jitted, given = in_jax(function), jax.device_put(arguments)
        return lambda: jax.block_until_ready(jitted(*given))
    compiled = {"Tilery": tilery.jit, "NumPy": lambda f: f, "Numba": in_numba}[library](function)
    return compiled and partial(compiled, *arguments)


def _prepare(library, name, seed):
    """The seconds of the first call, which it checks. None if the library doesn't have the program."""
    global _call
    function, kinds = PROGRAMS[name]
    arguments = draw(kinds, seed)
    _call = call_of(library, function, arguments)
    if _call is None:
        return None
    started = time.perf_counter()
    result = _call()
    first_call = time.perf_counter() - started
    ours, exact = (np.asarray(each, float) for each in (result, function(*arguments)))
    np.testing.assert_allclose(ours, exact, 0, _TOLERANCE * abs(exact).max(), err_msg=f"{name} in {library}")
    return first_call


def _time(seconds):
    return median_time(_call, seconds)


def race(name, processes, options):
    """Each library's best median, and the seconds of Tilery's first call."""
    first_calls = {
        library: process.submit(_prepare, library, name, options.seed).result()
        for library, process in processes.items()
    }
    times = {library: [] for library in processes if first_calls[library] is not None}
    for _ in range(options.rounds):
        for library in times:
            time.sleep(_SETTLING)
            times[library].append(processes[library].submit(_time, options.seconds).result())
    return {library: min(each) for library, each in times.items()}, first_calls["Tilery"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(PROGRAMS)}")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each program, library and round")
    parser.add_argument("--rounds", type=int, default=2, help="the lowest median counts")
    parser.add_argument("--seed", type=int, default=0, help="draws other sizes")
    parser.add_argument("--without-numba", action="store_true", help="it is slow to compile")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"there is no program {min(unknown)}")
    os.environ["TILERY_CACHE"] = "off"  # so that the first call compiles
    libraries, ratios = LIBRARIES[:-1] if options.without_numba else LIBRARIES, []
    print_headings("Program", "Tilery, µs", *libraries[1:], "Ratio", "First call, s")
    with ExitStack() as stack:
        processes = {library: stack.enter_context(new_process()) for library in libraries}
        for name in options.names or PROGRAMS:
            times, first_call = race(name, processes, options)
            ratios.append(min(times["NumPy"], times["JAX"]) / times["Tilery"])
            cells = [f"{times[each] * 1e6:,.0f}" if each in times else None for each in libraries]
            print_row(name.replace("_", " ").capitalize(), *cells, f"{ratios[-1]:.2f}", f"{first_call:.1f}")
    print_summary(ratios)
