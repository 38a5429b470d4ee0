"""The programs for JAX and Numba: unchanged where they can be, and else as their users would write them."""

from types import FunctionType

import numpy as np

from benchmarks.arrays import programs


def _with_globals(function, **names):
    return FunctionType(function.__code__, function.__globals__ | names, closure=function.__closure__)


def in_jax(function):
    import jax

    jax.config.update("jax_enable_x64", True)

    def heat_step(u, rate):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return u.at[1:-1, 1:-1].add(rate * (around - 4 * u[1:-1, 1:-1]))

    if function is programs.heat_step:
        return jax.jit(heat_step)
    cdf = _with_globals(programs.normal_cdf, np=jax.numpy)
    return jax.jit(_with_globals(function, np=jax.numpy, normal_cdf=cdf))


def in_numba(function):
    """With `parallel` and `fastmath`. None where a program would have to be designed anew."""
    import numba

    compiled = numba.njit(parallel=True, fastmath=True)
    if function.__name__ in _LOOPS:
        return compiled(_with_globals(_LOOPS[function.__name__], prange=numba.prange))
    if function.__name__ in _UNCHANGED:
        return compiled(_with_globals(function, normal_cdf=compiled(programs.normal_cdf)))
    return None


_UNCHANGED = ("heat_step", "black_scholes", "logistic_gradient", "haversine", "moving_average")
_LOOPS = {}
prange = range


def _loops(function):
    _LOOPS[function.__name__] = function


@_loops
def pairwise_distances(x, y):
    out = np.empty((len(x), len(y)))
    for i in prange(len(x)):
        for j in range(len(y)):
            total = 0.0
            for k in range(x.shape[1]):
                total += (x[i, k] - y[j, k]) ** 2
            out[i, j] = np.sqrt(total)
    return out


@_loops
def kmeans_assignment(points, centres):
    labels = np.empty(len(points), np.int64)
    for i in prange(len(points)):
        best = 1e300
        for j in range(len(centres)):
            total = 0.0
            for k in range(points.shape[1]):
                total += (points[i, k] - centres[j, k]) ** 2
            if total < best:
                best, labels[i] = total, j
    return labels


@_loops
def game_of_life(cells):
    height, width = cells.shape
    out = np.empty(cells.shape, np.bool_)
    for i in prange(height):
        above, own, below = cells[np.int64(i) - 1], cells[i], cells[np.int64(i) + 1 - height]
        for j in range(width):
            around = (above[j] & 1) + (below[j] & 1)
            for k in (j - 1, j + 1 - width):
                around += (above[k] & 1) + (own[k] & 1) + (below[k] & 1)
            out[i, j] = around == 3 or (own[j] & 1 == 1 and around == 2)
    return out


@_loops
def asian_option(noise, strike):
    payoffs = 0.0
    for i in prange(len(noise)):
        level = total = 0.0
        for step in noise[i]:
            level += 0.05 * step - 0.03
            total += np.exp(level)
        payoffs += max(total / noise.shape[1] - strike, 0.0)
    return payoffs / len(noise)


@_loops
def blur(image, kernel):
    height, width = image.shape
    padded, out = np.zeros((height + 4, width + 4), image.dtype), np.zeros_like(image)
    padded[2:-2, 2:-2] = image
    for y in prange(height):
        for i in range(5):
            for j in range(5):
                weight, row = kernel[i, j], padded[y + i, j:]
                for x in range(width):
                    out[y, x] += weight * row[x]
    return out


@_loops
def gravity(positions, masses):
    out = np.zeros_like(positions)
    for i in prange(len(masses)):
        for j in range(len(masses)):
            squared = 0.01
            for k in range(3):
                squared += (positions[j, k] - positions[i, k]) ** 2
            weight = masses[j] / (squared * np.sqrt(squared))
            for k in range(3):
                out[i, k] += (positions[j, k] - positions[i, k]) * weight
    return out


@_loops
def mandelbrot(grid):
    count = np.zeros(grid.shape, np.int32)
    for i in prange(grid.shape[0]):
        for j in range(grid.shape[1]):
            x = y = 0.0
            while count[i, j] < 20 and x * x + y * y < 4:
                x, y = x * x - y * y - grid[i, j], 2 * x * y + grid[i, j] / 2
                count[i, j] += 1
    return count
