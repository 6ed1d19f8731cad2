"""What an engineer wants to know about a model: its errors, its noise, and which inputs matter."""

import numpy as np

from jaxsurr._model import text
from jaxsurr._model.base import HasRuns

_LITTLE_BETTER = 0.8  # a leave-one-out error above this share of y's spread gets a warning


def _error_fields(y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[dict[str, str], list[str]]:
    """Fields on the leave-one-out errors, and a warning if they call for one."""
    if np.ptp(y) == 0:
        return {"y": f"always {y[0]:.6g}"}, []
    error = np.sqrt(np.mean((y - mean) ** 2))
    fields = {
        "leave-one-out error": f"{error:.3g} (RMS), {100 * error / y.std():.3g}% of y's standard deviation",
        "95% intervals hold": f"{np.mean((y - mean) ** 2 <= 1.96**2 * variance):.0%} of the runs left out",
    }
    warning = "  Warning: this model predicts little better than the mean of y. Try more runs."
    return fields, [warning] * bool(error > _LITTLE_BETTER * y.std())


def output_sections(
    model: HasRuns, checked: list[tuple[np.ndarray, ...]], varies: np.ndarray
) -> list[list[str]]:
    """Lines on each output's errors, noise and inputs. `checked` holds its y, held-out mean and variance."""
    schema = model.schema
    noise, parts = (
        np.asarray(values).reshape(-1, len(checked)) for values in (model.noise, model.importance)
    )
    origin = "given" if schema.noise.known else "found"
    found = []
    for k, each in enumerate(checked):
        fields, warning = _error_fields(*each)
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
                *text.fields(fields),
                "",
                *text.table([["input", "share of variance"], *inputs]),
            ]
        )
    return found
