"""The programs, in NumPy. Each has the kinds of its arguments, from which `draw` makes them."""

import numpy as np

PROGRAMS = {}


def program(*arguments):
    """An argument is a number, or a dtype and a shape. Sizes written as strings vary with the seed."""

    def register(function):
        PROGRAMS[function.__name__] = function, arguments
        return function

    return register


def draw(arguments, seed):
    """Floats are from 0.1 to 1.1, and integers below 200. With a seed, sizes change by up to a quarter."""
    rng, sizes = np.random.default_rng(seed), {}

    def size(each):
        if isinstance(each, int):
            return each
        return sizes.setdefault(each, round(int(each) * (rng.uniform(0.75, 1.25) if seed else 1)))

    def array(dtype, *shape):
        uniform = rng.random([size(each) for each in shape])
        return (uniform + 0.1 if np.dtype(dtype).kind == "f" else uniform * 200).astype(dtype)

    return [array(*each) if isinstance(each, tuple) else each for each in arguments]


@program(("f8", "1000", 3), ("f8", "1200", 3))
def pairwise_distances(x, y):
    return np.sqrt(((x[:, None, :] - y[None, :, :]) ** 2).sum(axis=-1))


@program(("f4", "600", "64"), ("f4", "800", "64"))
def rbf_kernel(x, y):
    squared = (x**2).sum(1)[:, None] + (y**2).sum(1) - 2 * x @ y.T
    return np.exp(-0.1 * squared)


@program(("f8", "20000", "16"), ("f8", "24", "16"))
def kmeans_assignment(points, centres):
    return np.argmin(np.linalg.norm(points[:, None] - centres, axis=2), axis=1)


@program(("f8", "800", "900"), 0.2)
def heat_step(u, rate):
    new = u.copy()
    new[1:-1, 1:-1] += rate * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return new


@program(("f4", "700", "700"), ("f4", "700", "700"))
def reaction_diffusion(u, v):
    def laplacian(z):
        return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z

    reaction = u * v * v
    return u + 0.16 * laplacian(u) - reaction + 0.06 * (1 - u), v + 0.08 * laplacian(v) + reaction - 0.12 * v


@program(("u1", "1000", "1000"))
def game_of_life(cells):
    alive = cells & 1
    around = sum(np.roll(alive, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    return (around == 3) | ((alive == 1) & (around == 2))


def normal_cdf(x):
    k = 1 / (1 + 0.2316419 * np.abs(x))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = np.exp(-0.5 * x * x) * 0.3989422804014327 * series
    return np.where(x > 0, 1 - tail, tail)


@program(("f8", "500000"), ("f8", "500000"), ("f8", "500000"), 0.02, 0.3)
def black_scholes(spot, strike, years, rate, volatility):
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / (volatility * np.sqrt(years))
    d2 = d1 - volatility * np.sqrt(years)
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d2)
    return call, call - spot + discounted


@program(("f8", "10000", "64"), 1.0)
def asian_option(noise, strike):
    paths = np.exp(np.cumsum(0.05 * noise - 0.03, axis=1))
    return np.maximum(paths.mean(axis=1) - strike, 0).mean()


@program(("f4", "1080", "1920"))
def sobel(image):
    p = np.pad(image, 1, mode="edge")
    across = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    down = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    return np.hypot(across, down)


@program(("f4", "720", "1280"), ("f4", 5, 5))
def blur(image, kernel):
    height, width = image.shape
    padded, out = np.pad(image, 2), np.zeros_like(image)
    for i in range(5):
        for j in range(5):
            out += kernel[i, j] * padded[i : i + height, j : j + width]
    return out


@program(("u1", "720", "1280", 3))
def gray_with_gamma(image):
    gray = (image / 255) @ np.array([0.299, 0.587, 0.114])
    return np.clip(gray**2.2 * 1.2, 0, 1)


@program(("f8", "100"), ("f8", "20000", "100"), ("f8", "20000"))
def logistic_gradient(w, x, y):
    p = 1 / (1 + np.exp(-(x @ w - 35)))
    return x.T @ (p - y) / len(y) + 0.01 * w


@program(("f4", "512", "256"), ("f4", "256", "384"), ("f4", "384"), ("f4", "384", 10))
def classifier(x, w1, b1, w2):
    logits = np.maximum(x @ w1 / 100 - b1, 0) @ w2 / 10
    e = np.exp(logits - logits.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@program(("f8", "20000", "50"))
def standardize(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


@program(("f8", "700", 3), ("f8", "700"))
def gravity(positions, masses):
    d = positions[None, :, :] - positions[:, None, :]
    weights = ((d**2).sum(axis=-1) + 0.01) ** -1.5 * masses
    return (d * weights[:, :, None]).sum(axis=1)


@program(("f8", "300000"), ("f8", "300000"), 0.5, 0.7)
def haversine(latitudes, longitudes, latitude, longitude):
    a = np.sin((latitudes - latitude) / 2) ** 2
    a += np.cos(latitude) * np.cos(latitudes) * np.sin((longitudes - longitude) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(a))


@program(("f8", "1000000"))
def moving_average(prices):
    totals = np.cumsum(np.diff(np.log(prices)))
    return (totals[20:] - totals[:-20]) / 20


@program(("f4", "300", 8), ("f4", "3000", 8))
def nearest_neighbours(queries, points):
    distances = np.abs(queries[:, None] - points).sum(axis=2)
    return np.sort(distances, axis=1)[:, :5]


@program(("f8", "400", "500"))
def mandelbrot(grid):
    x, y, count = np.zeros_like(grid), np.zeros_like(grid), np.zeros_like(grid, dtype=np.int32)
    for _ in range(20):
        is_inside = x * x + y * y < 4
        x, y = np.where(is_inside, x * x - y * y - grid, x), np.where(is_inside, 2 * x * y + grid / 2, y)
        count += is_inside
    return count
