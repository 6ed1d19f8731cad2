"""Time and memory beside live peers: python benchmarks/speed.py [section ...]

The sections are kriging, fit, first, likelihood, predict and linear. Each measurement has a fresh process
to itself, so that first calls are first and no program's threads disturb another's. Imports are not timed.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import problems
from programs import PEERS, PROGRAMS, geometric_mean, print_row, score

INPUTS = {"borehole": 8, "piston": 7, "welch": 20}


def alone(function, *arguments):
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), warnings.simplefilter, ("ignore",)
    ) as pool:
        return pool.submit(function, *arguments).result()


def timed(call, seconds=4.0):
    """The first call's time, the median of as many more as fit in `seconds`, and the result."""
    times = []
    while len(times) < 2 or sum(times[1:]) < seconds:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return times[0], np.median(times[1:]), result


def peak_memory():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f}"


def split(name, runs):
    return problems.Simulated(getattr(problems, name), INPUTS[name], runs)(0)


def time_fit(program, name, runs, seconds=4.0, cache=None):
    fit, data = PROGRAMS[program](), split(name, runs)
    if cache:
        import jax

        jax.config.update("jax_compilation_cache_dir", cache)
    first, warm, predict = timed(lambda: fit(data.x, data.y, False), seconds)
    return first, warm, score(predict, data)[0]


def compare_fits(ours, peer, cases):
    columns = (
        "First call (s)",
        "Warm (s)",
        f"{peer}, first (s)",
        f"{peer}, warm (s)",
        "Warm speed-up",
        "Error ratio",
    )
    print_row("Problem", "Runs", *columns, header=True)
    ratios = []
    for case in cases:
        a, b = alone(time_fit, ours, *case), alone(time_fit, peer, *case)
        ratios.append(b[1] / a[1])
        print_row(
            *case, *(f"{value:.3g}" for value in (*a[:2], *b[:2])), f"{ratios[-1]:.2f}", f"{a[2] / b[2]:.2g}"
        )
    print(f"\nGeometric mean of the speed-up: {geometric_mean(ratios):.2f}")


def kriging():
    cases = ("borehole", 80), ("piston", 300), ("piston", 1000), ("welch", 500), ("welch", 1000)
    compare_fits("js.kriging.fit", "libKriging", cases)


def fit():
    compare_fits("js.fit", "BoTorch", (("borehole", 80), ("piston", 300), ("piston", 1000)))


def first():
    def median(program, cache=None):
        return np.median([alone(time_fit, program, "borehole", 80, 0, cache)[0] for _ in range(3)])

    print_row("First fit of 80 runs", "Time (s)", "Over BoTorch's", header=True)
    print_row("BoTorch", f"{(peer := median('BoTorch')):.2f}", 1)
    with tempfile.TemporaryDirectory() as cache:
        alone(time_fit, "js.fit", "borehole", 80, 0, cache)
        for program, folder in (("js.kriging.fit", None), ("js.fit", None), ("js.fit", cache)):
            seconds = median(program, folder)
            print_row(
                program + ", with JAX's cache" * bool(folder), f"{seconds:.2f}", f"{seconds / peer:.2f}"
            )


def time_likelihood():
    import jax
    from scipy.linalg import lapack

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)
    x = np.random.default_rng(0).random((1000, 21))
    y, kernel = np.sin(x.sum(1)), js.kernels.matern(2.5, np.full(21, 2.0))
    matrix = np.asfortranarray(kernel(x))
    floor = timed(lambda: lapack.dpotri(lapack.dpotrf(matrix)[0]))[1]
    gradient = jax.jit(jax.value_and_grad(js.objectives.ml))
    return floor, timed(lambda: jax.block_until_ready(gradient(kernel, x, y)))[1]


def likelihood():
    floor, ours = alone(time_likelihood)
    print_row("Likelihood and gradient (ms)", "potrf + potri (ms)", "Ratio", header=True)
    print_row(f"{1e3 * ours:.1f}", f"{1e3 * floor:.1f}", f"{ours / floor:.2f}")


def time_predict(program, name, runs):
    data = split(name, runs)
    predict, points = (
        PROGRAMS[program]()(data.x, data.y, False),
        np.random.default_rng(0).random((10**5, INPUTS[name])),
    )
    return *timed(lambda: predict(points), 2.0)[:2], peak_memory()


def predict():
    print_row("100,000 points", "Runs", "First call (s)", "Warm (s)", "Peak memory (GiB)", header=True)
    for case in (("borehole", 80), ("piston", 300)):
        for program in ("js.kriging.fit", "js.fit", *PEERS):
            cold, warm, memory = alone(time_predict, program, *case)
            print_row(program, case[1], f"{cold:.2f}", f"{warm:.3f}", memory)


def time_linear(program):
    import jax
    import statsmodels.api as sm

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    x = rng.random((10**5, 199))
    y, terms = x.sum(1) + rng.normal(size=len(x)), sm.add_constant(x)
    if program == "statsmodels OLS":
        return *timed(lambda: sm.OLS(y, terms).fit().bse, 8)[:2], peak_memory()
    return *timed(lambda: np.asarray(js.linear.fit(x, y).beta_std), 8)[:2], peak_memory()


def time_basis(degree):
    import jax

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)
    x = np.random.default_rng(0).random((50, 21))
    basis = jax.jit(js.bases.legendre(degree, domain=(0, 1)).__call__)
    return timed(lambda: basis(x).block_until_ready(), 0)[0]


def linear():
    print_row("100,000 runs, 200 terms", "First call (s)", "Warm (s)", "Peak memory (GiB)", header=True)
    for program in ("js.linear.fit", "statsmodels OLS"):
        cold, warm, memory = alone(time_linear, program)
        print_row(program, f"{cold:.2f}", f"{warm:.2f}", memory)
    print(
        "\nCompiling a basis in 21 inputs:", *(f"degree {k}, {alone(time_basis, k):.2f} s;" for k in (1, 3))
    )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (kriging, fit, first, likelihood, predict, linear)}
    for name in sys.argv[1:] or sections:
        print(f"\n{name}\n")
        sections[name]()
