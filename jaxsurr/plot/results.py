"""What validation, sensitivity analysis, calibration and the loops have found."""

import itertools
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.special import ndtri

from jaxsurr import _checks as checks
from jaxsurr._model.base import HasRuns
from jaxsurr._model.prediction import Prediction
from jaxsurr._model.schema import Schema
from jaxsurr.analysis import cross_validation
from jaxsurr.analysis.propagation import OutputDistribution
from jaxsurr.analysis.sensitivity import MainEffects, SobolIndices
from jaxsurr.calibration.posterior import Calibration
from jaxsurr.loops.history import History
from jaxsurr.plot import canvas
from jaxsurr.space.variables import Real

_MOST_BARS = 1000  # with more runs, error bars would only hide the points


def loo(model: HasRuns, *, output: int | str = 0, level: float = 0.95, axes: Any = None) -> np.ndarray:
    """On two axes: leave-one-out predictions against the runs, and their standardised errors.

    The errors lie on the diagonal if the predicted variances are right, and on a steeper line if too small.

    Examples:
        >>> axes = js.plot.loo(js.fit(x, y))
    """
    held_out = cross_validation.loo(model, noisy=True)
    name, *columns = canvas.column(
        model.schema,
        output,
        model.y,
        held_out.mean,
        held_out.std,
        held_out.interval(level)[1] - held_out.mean,
    )
    y, mean, std, half = np.array(columns)[:, np.isfinite(columns).all(0)]
    axes = canvas.panels(axes, 2, (4.2, 3.7), sharey=False)
    bars = half if len(y) <= _MOST_BARS else None
    axes[0].errorbar(y, mean, bars, ecolor="0.75", elinewidth=0.8, **canvas.dots(len(y)))
    error = f"RMS error {np.sqrt(np.mean((y - mean) ** 2)):.3g}"
    axes[0].set(xlabel=f"observed {name}", ylabel="predicted from the other runs", title=error)
    axes[1].plot(ndtri((np.arange(len(y)) + 0.5) / len(y)), np.sort((y - mean) / std), **canvas.dots(len(y)))
    held = f"{100 * level:g}% intervals hold {np.mean(np.abs(y - mean) <= half):.0%}"
    axes[1].set(xlabel="normal quantile", ylabel="error / standard error", title=held)
    for ax, centre in zip(axes, (y.mean(), 0.0), strict=True):
        ax.axline((centre, centre), slope=1, color="k", lw=0.8)
    return axes


def sensitivity(indices: SobolIndices, *, output: int | str = 0, ax: Axes | None = None) -> Axes:
    """Bars of the result of `js.sobol_indices`, largest first, with two standard errors to each side.

    Examples:
        >>> ax = js.plot.sensitivity(js.sobol_indices(js.fit(x, y), key=key))
    """
    name, first, total, first_std, total_std = canvas.column(
        indices.schema, output, indices.first, indices.total, indices.first_std, indices.total_std
    )
    order, places = np.argsort(total, kind="stable"), np.arange(len(total))
    ax = canvas.single(ax, 1.4 + 0.36 * len(total))
    for label, shift, share, std in (
        ("total", 0.2, total, total_std),
        ("first order", -0.2, first, first_std),
    ):
        ax.barh(places + shift, share[order], 0.4, xerr=2 * std[order], label=label, error_kw={"lw": 0.8})
    ax.set_yticks(places, np.array(indices.names)[order])
    ax.set(xlabel=f"share of the variance of {name}", xlim=(0, None))
    ax.legend(loc="lower right")
    return ax


def main_effects(
    effects: MainEffects, *, output: int | str = 0, level: float = 0.95, axes: Any = None
) -> np.ndarray:
    """The result of `js.main_effects`, on axes for each input that varies.

    Examples:
        >>> axes = js.plot.main_effects(js.main_effects(js.fit(x, y), key=key))
    """
    limits = Prediction(effects.mean, effects.std**2).interval(level)
    name, *lines = canvas.column(effects.schema, output, effects.mean, *limits)
    varying = np.flatnonzero(np.ptp(np.asarray(effects.x), 1)).tolist()
    axes = canvas.panels(axes, len(varying))
    for ax, j in zip(axes, varying, strict=True):
        canvas.response(ax, effects.schema, j, effects.x[j], [line[j] for line in lines], level)
        ax.set(ylabel=f"mean {name}")
    canvas.label_outer_rows(axes)
    return axes


def history(result: History, *, output: int | str = 0, best: bool = True, ax: Axes | None = None) -> Axes:
    """Each run of a loop in turn, marking those that failed or broke a constraint.

    With `best` and one output, a line follows the best feasible response so far.

    Examples:
        >>> ax = js.plot.history(js.minimize(simulator, bounds, 12, key=key))
    """
    y = result.y.reshape(len(result.y), -1)
    column = checks.position("output", output, tuple(result.objective_names))
    y, runs = y[:, column], np.arange(1, len(y) + 1)
    failed = np.isnan(y)
    style: dict[str, Any] = canvas.dots(max(len(y), 1)) | {"ms": 4}
    ax = canvas.single(ax)
    groups = {
        "first design": ("C7", result.feasible & (result.round == 0)),
        "chosen runs": ("C0", result.feasible & (result.round > 0)),
        "infeasible": ("C1", ~result.feasible & ~failed),
    }
    for label, (colour, rows) in groups.items():
        if rows.any():
            ax.plot(runs[rows], y[rows], color=colour, label=label, **style)
    if failed.any():
        ax.plot(
            runs[failed],
            np.full(failed.sum(), 0.97),
            "C3x",
            label="failed",
            transform=ax.get_xaxis_transform(),
        )
    if best and result.y.ndim == 1:
        ax.step(runs, result.best_so_far, "k", where="post", lw=1, label="best so far")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="run", ylabel=result.objective_names[column])
    ax.legend()
    return ax


def pareto(result: History, *, axes: Any = None) -> np.ndarray:
    """The runs of a study with several objectives, and their Pareto front, on axes for each pair.

    Examples:
        >>> result = js.minimize(lambda p: (p[0], 1 - p[0] * p[1]), bounds, 10, key=key, objectives=2)
        >>> axes = js.plot.pareto(result)
    """
    if result.y.ndim < 2:
        raise ValueError("a Pareto front needs several objectives; for one, use js.plot.history")
    pairs, front = list(itertools.combinations(range(result.y.shape[1]), 2)), result.pareto_y
    axes = canvas.panels(axes, len(pairs), (3.9, 3.4), sharey=False)
    for ax, pair in zip(axes, pairs, strict=True):
        groups = {"other runs": ("C7", result.feasible), "infeasible": ("C1", ~result.feasible)}
        for label, (colour, rows) in groups.items():
            rows = rows & np.isfinite(result.y[:, 0]) & ~np.isin(np.arange(len(rows)), result.pareto)
            if rows.any():
                ax.plot(*result.y[rows][:, pair].T, ".", color=colour, alpha=0.6, label=label)
        ax.plot(*front[:, pair].T, "C0o", ms=4, label="Pareto front")
        ax.set(xlabel=result.objective_names[pair[0]], ylabel=result.objective_names[pair[1]])
    axes[0].legend()
    return axes


def distribution(
    spread: OutputDistribution,
    *,
    output: int | str = 0,
    threshold: float | None = None,
    level: float = 0.95,
    axes: Any = None,
) -> np.ndarray:
    """The result of `js.propagate` on two axes: a histogram, and both tails with the model's uncertainty.

    Examples:
        >>> axes = js.plot.distribution(js.propagate(js.fit(x, y)), threshold=1.5)
    """
    name, *lines = canvas.column(
        spread.schema, output, spread.prediction.mean, *spread.prediction.interval(level)
    )
    axes, count = canvas.panels(axes, 2, (4.2, 3.4), sharey=False), len(lines[0])
    axes[0].hist(lines[0], min(int(count**0.5) + 1, 80), density=True, histtype="stepfilled", alpha=0.7)
    shares = 1 / (1 + np.geomspace(count, 1 / count, 200))
    mean, lower, upper = np.quantile(lines, shares, 1).T
    axes[1].plot(mean, shares, label="predicted")
    axes[1].fill_betweenx(shares, lower, upper, alpha=0.25, lw=0, label=f"{100 * level:g}% range")
    axes[0].set(xlabel=name, ylabel="density")
    axes[1].set(xlabel=name, ylabel="probability of less", yscale="logit")
    for ax in axes if threshold is not None else ():
        ax.axvline(threshold, color="C3", lw=1)
    axes[1].legend()
    return axes


def _linear_where_narrow(result: Calibration) -> Schema:
    """The samples' schema, with a plain scale for each logarithmic input that they hold within a decade."""
    if (space := result.schema.space) is None:
        return result.schema
    narrow = {
        name: Real(*each.ends)
        for (name, each), values in zip(space.inputs.items(), result.points.T, strict=True)
        if each.logarithmic and values.max() < 10 * values.min()
    }
    return result.schema._replace(space=space.changed(inputs=space.inputs | narrow))


def posterior(
    result: Calibration, inputs: Any = None, *, truth: ArrayLike | None = None, axes: Any = None
) -> np.ndarray:
    """The samples of `js.calibrate` on a square of axes: each input's histogram, and each pair's cloud.

    `inputs` chooses among them, and `truth` (u,) is a point to mark.

    Examples:
        >>> result = js.calibrate(js.kriging.fit(x, y), 0.8, bounds, noise=0.05**2, key=key)
        >>> axes = js.plot.posterior(result)
    """
    schema = _linear_where_narrow(result)
    chosen = [
        checks.position("inputs", each, result.names) for each in (result.names if inputs is None else inputs)
    ]
    count, size = len(chosen), min(1.0 + 1.7 * len(chosen), 16)
    if axes is None:
        axes = plt.subplots(count, count, figsize=(size, size), sharex="col", layout="constrained")[1]
    axes = canvas.panels(axes, count**2).reshape(count, count)
    for ax in axes.flat:
        ax.locator_params(nbins=3)
    values = [canvas.positions(canvas.variable(schema, j), result.points[:, j]) for j in range(schema.inputs)]
    marks = None if truth is None else checks.points(truth, schema, "truth")[0][0]
    for (row, i), (column, j) in itertools.product(enumerate(chosen), repeat=2):
        ax = axes[row, column]
        if column > row:
            ax.set_axis_off()
            continue
        if row == column:
            spaced = np.geomspace if canvas.variable(schema, j).logarithmic else np.linspace
            ax.hist(
                values[j],
                spaced(values[j].min(), values[j].max(), 25) if np.ptp(values[j]) else 1,
                histtype="stepfilled",
                alpha=0.7,
            )
            ax.set_yticks([])
        else:
            ax.plot(values[j], values[i], alpha=0.4, **canvas.dots(len(values[j]) // 4))
            canvas.name_axis(ax, "y", schema, i)
        canvas.name_axis(ax, "x", schema, j)
        if marks is not None:
            for line, k in [(ax.axvline, j)] + [(ax.axhline, i)] * (row > column):
                line(canvas.positions(canvas.variable(schema, k), marks[k]).item(), color="C3", lw=1)
        ax.label_outer()
    return axes
