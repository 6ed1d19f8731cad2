"""What an engineer wants to know about a model: its errors, its noise, and which inputs matter."""

import numpy as np
from numpy.typing import ArrayLike

from jaxsurr._model import text
from jaxsurr._model.base import HasRuns
from jaxsurr._model.dataset import FEW_LEVELS
from jaxsurr.space.box import Box

_LITTLE_BETTER = 0.8  # a leave-one-out error above this share of y's spread gets a warning
_POOR = "  Warning: this model predicts little better than the mean of y. Try more runs."
_FEW_RUNS = 15
FEW_SECTIONS = 3  # outputs, up to which each has a section of its own
_MOST_LISTED = 8  # outputs or inputs in the tables of a summary of more


def error_range(errors: np.ndarray) -> tuple[float, float]:
    """Limits on the RMS error at new points like the runs, from leave-one-out errors. Most hold it.

    The RMS rests on about ν = (Σe²)²/Σe⁴ of the errors, so its log is uncertain in proportion to 1/√ν.
    It is more often too low than too high, since the largest errors are rare.
    """
    squares = (errors / (np.abs(errors).max() or 1)) ** 2 + np.finfo(errors.dtype).eps
    uncertainty = np.sqrt(np.sum(squares**2)) / np.sum(squares)
    rms = np.sqrt(np.mean(errors**2))
    return rms * np.exp(-2.1 * uncertainty), rms * np.exp(3.3 * uncertainty)


def _points(model: HasRuns) -> np.ndarray:
    return np.asarray(model.schema.points(model.runs.x))[np.asarray(model.runs.mask) > 0]


def _design_warnings(model: HasRuns) -> list[str]:
    """What leaving one run out cannot show, for this design."""
    x, warnings = _points(model), []
    kinds = [each.continuous for each in model.space.inputs.values()] if model.space else [True] * x.shape[1]
    counts = [len(np.unique(column)) * continuous for column, continuous in zip(x.T, kinds, strict=True)]
    if coarse := [
        name for name, count in zip(model.names, counts, strict=True) if 1 < count < min(FEW_LEVELS, len(x))
    ]:
        listed = ", ".join(coarse[:5] + ["…"] * (len(coarse) > 5))
        warnings.append(f"  Warning: the runs cannot check the model between the few levels of {listed}.")
    if len(x) < _FEW_RUNS:
        warnings.append(f"  Warning: {len(x)} runs can show little. Features between them would go unseen.")
    return warnings


def error_fields(y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[dict[str, str], list[str]]:
    """Fields on the leave-one-out errors, and a warning if they call for one."""
    if np.ptp(y) == 0:
        return {"y": f"always {y[0]:.6g}"}, []
    error = np.sqrt(np.mean((y - mean) ** 2))
    fields = {
        "leave-one-out error": f"{error:.3g} (RMS), {100 * error / y.std():.3g}% of y's standard deviation",
        "error at new points": "likely {:.2g} to {:.2g}".format(*error_range(y - mean)),
        "95% intervals hold": f"{np.mean((y - mean) ** 2 <= 1.96**2 * variance):.0%} of the runs left out",
    }
    return fields, [_POOR] * bool(error > _LITTLE_BETTER * y.std())


def output_sections(
    model: HasRuns, checked: list[tuple[np.ndarray, ...]], importance: ArrayLike
) -> list[list[str]]:
    """Lines on each output's errors, noise and inputs. `checked` holds its y, held-out mean and variance."""
    schema, varies = model.schema, Box.around(_points(model)).varies
    noise, parts = (np.asarray(values).reshape(-1, len(checked)) for values in (model.noise, importance))
    origin = "given" if schema.noise.known else "found"
    found = []
    for k, each in enumerate(checked):
        fields, warning = error_fields(*each)
        fields["noise"] = (
            f"standard deviation {noise[0, k] ** 0.5:.3g} ({origin})"
            if noise[0, k]
            else "none: the model interpolates"
        )
        by_share = np.argsort(-parts[:, k], kind="stable")
        inputs = [[schema.labels[j], f"{parts[j, k]:.1%}" if varies[j] else "never varied"] for j in by_share]
        lines = ["", f"{schema.outputs[k]}:"] if schema.output_axis else []
        found.append(
            [
                *lines,
                *warning,
                *(_design_warnings(model) if k == 0 else ()),
                *text.fields(fields),
                "",
                *text.table([["input", "share of variance"], *inputs]),
            ]
        )
    return found


def field_lines(
    model: HasRuns, checked: list[np.ndarray], scale: np.ndarray, shares: ArrayLike, first: dict[str, str]
) -> list[str]:
    """One screen on many outputs: their errors together, the worst of them, and the inputs' `shares` (d,).

    `checked` holds y, the held-out mean and its variance (n, k), with NaN in the cells that are not used.
    """
    y, mean, variance = checked
    squares, spread = np.nanmean((y - mean) ** 2, 0), np.nanvar(np.where(np.isnan(mean), np.nan, y), 0)
    held = np.mean((y - mean) ** 2 <= 1.96**2 * variance, 0, where=np.isfinite(mean))
    varies = np.flatnonzero(spread > (1e3 * np.finfo(y.dtype).eps * np.nanmax(abs(mean), 0)) ** 2)
    if not len(varies):
        return text.fields({"y": "always the same"})
    whole = np.sqrt(np.sum((squares / scale**2)[varies]) / np.sum((spread / scale**2)[varies]))
    fields = first | {
        "leave-one-out error": f"{100 * whole:.3g}% of the outputs' standard deviation",
        "95% intervals hold": f"{held[varies].mean():.0%} of the values left out",
    }
    if constant := len(spread) - len(varies):
        fields["constant outputs"] = f"{constant:,}"
    ratios = np.sqrt(squares[varies] / spread[varies])
    worst = [
        [model.schema.outputs[k], f"{squares[k] ** 0.5:.3g}", f"{100 * ratios[j]:.3g}%", f"{held[k]:.0%}"]
        for j in np.argsort(-ratios, kind="stable")[:_MOST_LISTED]
        for k in [varies[j]]
    ]
    shares = np.asarray(shares)
    inputs = [[model.names[j], f"{shares[j]:.1%}"] for j in np.argsort(-shares, kind="stable")[:_MOST_LISTED]]
    title = "output" if len(varies) <= _MOST_LISTED else "worst outputs"
    return [
        *[_POOR] * bool(whole > _LITTLE_BETTER),
        *_design_warnings(model),
        *text.fields(fields),
        "",
        *text.table([[title, "RMS error", "of its deviation", "intervals hold"], *worst]),
        "",
        *text.table(
            [["input" if len(shares) <= _MOST_LISTED else "main inputs", "share of variance"], *inputs]
        ),
    ]


def many_output_lines(model: HasRuns, checked: list[np.ndarray], importance: ArrayLike) -> list[str]:
    """`field_lines` for outputs that each have a model and a unit of their own."""
    std = np.nanstd(np.where(np.isnan(checked[1]), np.nan, checked[0]), 0)
    shares = np.asarray(importance).sum(1) / max(np.count_nonzero(std), 1)
    return field_lines(
        model, checked, std + (std == 0), shares, {"outputs": f"{len(std):,}, each on its own"}
    )
