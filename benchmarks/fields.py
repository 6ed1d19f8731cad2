"""Fields, calibration and export: python benchmarks/fields.py [section ...]

The sections are accuracy, outputs, size, spectra, spill, flyer, welds and onnx.
"""

import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import problems
from models import covered, design, read
from programs import print_row
from speed import alone, peak_memory, timed

import jaxsurr as js

jax.config.update("jax_enable_x64", True)
SPILL = np.array([(7, 13), (0.02, 0.12), (0.01, 3), (30.01, 30.295)])


def concentration(x):
    """Bliznyuk and others' two spills of a pollutant, at 5 places and 200 times."""
    mass, diffusion, place, delay = np.atleast_2d(x).T[:, :, None, None]
    s, t = np.arange(1, 6)[:, None] / 2, np.arange(1, 201) * 0.3

    def plume(s, t):
        return mass * np.exp(-(s**2) / (4 * diffusion * t)) / np.sqrt(4 * np.pi * diffusion * t)

    return plume(s, t) + (t > delay) * plume(s - place, np.maximum(t - delay, 1e-9))


def split(stem, inputs, runs, seed):
    rows = np.random.default_rng(seed).permutation(np.asarray(read(stem), float))
    return [part for half in np.split(rows, [runs]) for part in np.split(half, [inputs], 1)]


def pooled_error(mean, truth):
    return np.sqrt(np.mean((mean - truth) ** 2) / truth.var(0).mean())


def components_by_sklearn(x, y, points):
    from programs import scikit_learn
    from sklearn.decomposition import PCA

    reduction = PCA(12).fit(y)
    scores = [scikit_learn()(x, column, True)(points)[0] for column in reduction.transform(y).T]
    return reduction.inverse_transform(np.transpose(scores))


def accuracy():
    print_row("Field", "Error", "scikit-learn", "Coverage", "Whole fields in the band", header=True)
    for name, stem, inputs in ("ice mass", "sicopolis", 5), ("temperature map", "genie_field", 16):
        rows = []
        for seed in range(2, 6):
            x, y, points, truth = split(stem, inputs, 70, seed)
            prediction = js.predict(model := js.fields.fit(x, y), points, noisy=True)
            lower, upper = js.fields.band(model, points, noisy=True)
            errors = [
                pooled_error(each, truth) for each in (prediction.mean, components_by_sklearn(x, y, points))
            ]
            rows.append(
                [*errors, covered(prediction, truth), np.all((lower <= truth) & (truth <= upper), 1).mean()]
            )
        print_row(name, *(f"{value:.3f}" for value in np.mean(rows, 0)))


def outputs():
    x, y, points, truth = split("heart_circadapt", 21, 200, 0)
    print_row("26 outputs", "Error", "Coverage", "Time (s)", header=True)
    for name, fit in ("js.fields.fit", js.fields.fit), ("js.fit", js.fit), ("js.kriging.fit", js.kriging.fit):
        start, prediction = time.perf_counter(), js.predict(fit(x, y), points, noisy=True)
        error = pooled_error(prediction.mean / truth.std(0), truth / truth.std(0))
        print_row(
            name, f"{error:.4f}", f"{covered(prediction, truth):.3f}", f"{time.perf_counter() - start:.0f}"
        )


def time_size(count):
    x, t = np.asarray(design(5, 200, 0)), np.linspace(0, 6, count)
    y = np.empty((len(x), count))
    for row, (a, b, c, d, e) in zip(y, x, strict=True):
        row[:] = (1 + a) * np.exp(-(0.1 + b / 2) * t) * np.cos((2 + 1.5 * c) * t + e) + d * np.tanh(t)
    start, model = time.perf_counter(), jax.block_until_ready(js.fields.fit(x, y))
    spent, predicting = time.perf_counter() - start, timed(lambda: js.predict(model, x[:100]), 0)[1]
    return model.components, f"{spent:.1f}", f"{predicting:.2f}", peak_memory()


def size():
    print_row(
        "Outputs",
        "Components",
        "Fit (s)",
        "100 points (s)",
        "Peak memory (GiB)",
        header=True,
    )
    for count in 1000, 100_000:
        print_row(f"{count:,}", *alone(time_size, count))


def spectra():
    low, high, test = (
        np.split(np.asarray(read(f"power_{part}")), [5], 1) for part in ("low", "high", "test")
    )
    prediction = js.predict(js.multifidelity.fit(*zip(low, high, strict=True)), test[0])
    error = np.mean(np.abs(10 ** (prediction.mean - test[1]) - 1))
    print(f"Mean relative error {error:.2%}, coverage {covered(prediction, test[1]):.2f}")


def spill():
    x = js.designs.latin_hypercube(SPILL, 60, key=jax.random.key(7))
    model, rng = js.fields.fit(x, concentration(np.asarray(x))), np.random.default_rng(7)
    print_row(
        "Noise",
        "Inputs held",
        "Converged",
        "Explained",
        "First call (s)",
        "Median (s)",
        "Longest later (s)",
        header=True,
    )
    for std in 0.1, 1.0:
        rows, times = [], []
        for seed, truth in enumerate(rng.uniform(*SPILL.T, (40, 4))):
            observed, start = concentration(truth)[0] + rng.normal(0, std, (5, 200)), time.perf_counter()
            result = js.calibrate(model, observed, SPILL, noise=std**2, key=jax.random.key(seed))
            times.append(time.perf_counter() - start)
            lower, upper = result.interval()
            rows.append([np.mean((lower <= truth) & (truth <= upper)), result.converged, result.explained])
        print_row(
            std,
            *(f"{v:.1%}" for v in np.mean(rows, 0)),
            *(f"{v:.1f}" for v in (times[0], np.median(times), max(times[1:]))),
        )


def flyer():
    runs, observed = np.asarray(read("flyer_sim"))[:300], np.ravel(read("flyer_obs"))
    model = js.fields.fit(runs[:, :11], runs[:, 11:])
    print(result := js.calibrate(model, observed, noise=0.01 * observed, key=jax.random.key(0)))
    print(f"Its intervals hold {covered(result.predict(noisy=True), observed):.0%} of the measurements")


def welds():
    runs, measured = np.asarray(read("spotweld_sim")), np.asarray(read("spotweld_obs"))
    model, place = js.fit(runs[:, :4], runs[:, 4]), np.unique(measured[:, :3], axis=0, return_inverse=True)[1]
    print_row("Discrepancy", "Explained", "RMS error", "Held-out welds inside", header=True)
    for discrepancy in False, True:
        rows = []
        for fold in range(4):  # three whole settings of the twelve
            kept, left = (
                measured[(place // 3 + place % 3) % 4 != fold],
                measured[(place // 3 + place % 3) % 4 == fold],
            )
            options = {"settings": kept[:, :3], "discrepancy": discrepancy, "key": jax.random.key(fold)}
            prediction = (result := js.calibrate(model, kept[:, 3], **options)).predict(
                left[:, :3], noisy=True
            )
            rows.append(
                [
                    result.explained,
                    np.mean((prediction.mean - left[:, 3]) ** 2),
                    covered(prediction, left[:, 3]),
                ]
            )
        explained, square, inside = np.mean(rows, 0)
        print_row(discrepancy, f"{4 * explained:.0f} of 4", f"{square**0.5:.3f}", f"{inside:.1%}")


def onnx():
    import onnxruntime

    x, points = np.asarray(design(7, 80, 0)), np.random.default_rng(0).random((100_000, 7))
    y, levels = problems.piston(x), np.array(["p", "q", "r"])
    table = {f"x{j}": column for j, column in enumerate(x.T)} | {"x6": levels[(3 * x[:, 6]).astype(int)]}
    fits = {
        "js.fit": lambda: js.fit(x, y),
        "js.fit, with a category": lambda: js.fit(table, y),
        "kriging": lambda: js.kriging.fit(x, y),
        "linear": lambda: js.linear.fit(x, y, js.bases.legendre(2)),
        "chaos": lambda: js.chaos.fit(x, y),
        "field of 100": lambda: js.fields.fit(x, np.sin(np.outer(y, np.linspace(1, 6, 100)))),
    }
    print_row(
        "Model",
        "Export (s)",
        "Mean off by",
        "Std off by",
        "One point (ms)",
        "100,000 points (s)",
        header=True,
    )
    for name, fit in fits.items():
        model, at = fit(), np.c_[points[:, :6], np.floor(3 * points[:, 6])] if "category" in name else points
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            js.export.onnx(model, path := Path(folder, "model.onnx"))
            spent, session = time.perf_counter() - start, onnxruntime.InferenceSession(path)
        one = timed(lambda session=session, at=at: session.run(None, {"x": at[:1]}), 0.5)[1]
        start, (mean, std) = time.perf_counter(), session.run(None, {"x": at})
        many, expected = time.perf_counter() - start, js.predict(model, at[:5000])
        off = (
            np.max(np.abs(mean[:5000] - expected.mean) / mean.std(0)),
            np.max(np.abs(std[:5000] / expected.std - 1)),
        )
        print_row(name, f"{spent:.0f}", *(f"{v:.0e}" for v in off), f"{1e3 * one:.2g}", f"{many:.2g}")


if __name__ == "__main__":
    sections = {each.__name__: each for each in (accuracy, outputs, size, spectra, spill, flyer, welds, onnx)}
    for name in sys.argv[1:] or sections:
        print(f"\n{name}\n")
        sections[name]()
