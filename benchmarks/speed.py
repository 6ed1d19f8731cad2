"""Time and memory beside live peers: python benchmarks/speed.py [section ...]

The sections are script, fit, kriging, predict, point, extremes, likelihood and linear. Each measurement has a
fresh process to itself, so that first calls are first and no program's threads disturb another's. Imports are
not timed. Release 0.2.0 is taken from the git history.
"""

import io
import multiprocessing
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import problems
from programs import PROGRAMS, geometric_mean, print_row, score

INPUTS = {"borehole": 8, "piston": 7, "welch": 20}
EXTREMES = {
    "10 proposals from 150 runs of 21 inputs": (150, 21),
    "10,000 predictions from a Vecchia model": (5000, 8),
    "js.fit of 40 runs of 500 inputs": (40, 500),
}
RELEASE = "42d3192"


def alone(function, *arguments):
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), warnings.simplefilter, ("ignore",)
    ) as pool:
        return pool.submit(function, *arguments).result()


def _from_folder(folder, function, *arguments):
    sys.path.insert(0, folder)
    return function(*arguments)


def released(function, *arguments):
    """`alone`, with release 0.2.0 as jaxsurr."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "jaxsurr"], cwd=Path(__file__).parents[1])
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        return alone(_from_folder, folder, function, *arguments)


def timed(call, seconds=4.0):
    """The first call's time, the median of as many more as fit in `seconds`, and the result.

    A call that takes over a minute is not repeated.
    """
    times = []
    while len(times) < 2 or seconds > 0:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        seconds -= times[-1] * (len(times) > 1)
        if times[0] > 60:
            return times[0], times[0], result
    return times[0], np.median(times[1:]), result


def peak_memory():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f}"


def split(name, runs):
    return problems.Simulated(getattr(problems, name), INPUTS[name], runs)(0)


def time_script(sizes, cache=None):
    """The time of a first script on each of some data sets, in one process."""
    if cache:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
    import jax

    import jaxsurr as js

    js.setup() if cache else jax.config.update("jax_enable_x64", True)
    times = []
    for runs in sizes:
        data, start = split("borehole", runs), time.perf_counter()
        model, key = js.fit(data.x, data.y), jax.random.key(0)
        results = [str(model), js.predict(model, data.x_test[:1000]), js.predict(model, data.x_test[:runs])]
        results += [js.loo(model), js.sobol_indices(model, key=key), js.propose(model, count=5, key=key)]
        jax.block_until_ready(results)
        times.append(time.perf_counter() - start)
    return times


def script():
    before = released(time_script, [80])[0]
    with tempfile.TemporaryDirectory() as cache:
        first, same = alone(time_script, [80, 77], cache)
        later = alone(time_script, [74], cache)[0]
    print_row("A first script", "Time (s)", "Over 0.2.0's", header=True)
    for name, seconds in {
        "0.2.0": before,
        "with an empty cache": first,
        "the next data set, in a new process": later,
        "the next data set, in the same process": same,
    }.items():
        print_row(name, f"{seconds:.1f}", f"{seconds / before:.2f}")


def time_fit(program, name, runs, seconds=2.0):
    fit, data = PROGRAMS[program](), split(name, runs)
    first, warm, predict = timed(lambda: fit(data.x, data.y, False), seconds)
    return first, warm, score(predict, data)[0]


def compare_fits(ours, others, cases):
    """`others` maps a name to the function that measures it, and its program."""
    columns = [f"{what} {name}" for name in others for what in ("Speed-up over", "Error over that of")]
    print_row("Problem", "Runs", "First call (s)", "Warm (s)", *columns, header=True)
    ratios = []
    for case in cases:
        first, warm, error = alone(time_fit, ours, *case)
        theirs = [measure(time_fit, program, *case) for measure, program in others.values()]
        ratios.append([each[1] / warm for each in theirs])
        cells = [f"{value:.2g}" for each in theirs for value in (each[1] / warm, error / each[2])]
        print_row(*case, f"{first:.3g}", f"{warm:.3g}", *cells)
    print(
        "\nGeometric mean of the speed-up:", *(f"{geometric_mean(each):.2f}" for each in np.transpose(ratios))
    )


def kriging():
    cases = ("borehole", 90), ("piston", 300), ("welch", 500), ("piston", 1000)
    compare_fits("js.kriging.fit, product", {"libKriging": (alone, "libKriging")}, cases)


def fit():
    others = {"0.2.0": (released, "js.fit"), "BoTorch": (alone, "BoTorch")}
    compare_fits("js.fit", others, (("borehole", 80), ("piston", 300), ("piston", 1000), ("borehole", 2000)))


def time_point():
    import jax

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)
    data = split("borehole", 80)
    model, point = js.fit(data.x, data.y), data.x_test[0]
    calls = {"js.predict_mean": lambda x: js.predict_mean(model, x)}
    if hasattr(js, "predictor"):
        mean = js.predictor(model)
        calls |= {"js.predictor": mean, "its gradient": mean.gradient}
    calls["jax.grad of js.predict_mean"] = jax.grad(calls["js.predict_mean"])
    return {name: timed(lambda call=call: np.asarray(call(point)), 0.5)[1] for name, call in calls.items()}


def point():
    before = released(time_point)
    print_row("One point, from 80 runs", "Time (µs)", "In 0.2.0 (µs)", header=True)
    for name, seconds in alone(time_point).items():
        print_row(name, f"{1e6 * seconds:.0f}", f"{1e6 * before[name]:.0f}" if name in before else "")


def time_extreme(name):
    import jax

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)
    runs, inputs = EXTREMES[name]
    x, points = np.split(np.random.default_rng(0).random((runs + 10_000, inputs)), [runs])
    y = np.sin(3 * x[:, 0]) * x[:, 1] + np.exp(x[:, :21].mean(1))
    if "proposals" in name:
        call = partial(js.propose, js.fit(x, y), count=10, key=jax.random.key(0))
    elif "Vecchia" in name:
        call = partial(js.predict, js.vecchia.fit(x, y, anchors=0, progress=False), points)
    else:
        call = partial(js.fit, x, y)
    return "{:.1f} / {:.2f}".format(*timed(lambda: jax.block_until_ready(call()), 0)[:2])


def extremes():
    print_row("First call / warm (s)", "Now", "0.2.0", header=True)
    for name in EXTREMES:
        print_row(name, alone(time_extreme, name), released(time_extreme, name))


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
    print_row("100,000 points", "First call (s)", "Warm (s)", "Peak memory (GiB)", header=True)
    for program in "js.kriging.fit", "js.fit", "BoTorch", "libKriging", "scikit-learn":
        cold, warm, memory = alone(time_predict, program, "piston", 300)
        print_row(program, f"{cold:.2f}", f"{warm:.2f}", memory)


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
    sections = {
        section.__name__: section
        for section in (script, fit, kriging, predict, point, extremes, likelihood, linear)
    }
    for name in sys.argv[1:] or sections:
        print(f"\n{name}\n")
        sections[name]()
