"""What an engineer wants to know about a model from `js.fit`."""

from typing import Any

import numpy as np
from jax import Array

from jaxsurr import text
from jaxsurr.compiling import jit
from jaxsurr.model import Model
from jaxsurr.screening import KNOWN_NOISE

_LITTLE_BETTER = 0.8  # a leave-one-out error above this share of y's spread gets a warning


@jit()
def _held_out(model: Model) -> tuple[Array, Array]:
    return model.held_out(None, True)


def _verdict(y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[dict[str, str], list[str]]:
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


def sections(model: Any, checked: list[tuple[np.ndarray, ...]], varies: np.ndarray) -> list[list[str]]:
    """Lines on each output's errors, noise and inputs. `checked` holds its y, held-out mean and variance."""
    layout = model.layout
    noise, parts = (
        np.asarray(values).reshape(-1, len(checked)) for values in (model.noise, model.importance)
    )
    origin = "given" if model.noise_form in KNOWN_NOISE else "found"
    found = []
    for k, each in enumerate(checked):
        fields, warning = _verdict(*each)
        fields["noise"] = (
            f"standard deviation {noise[0, k] ** 0.5:.3g} ({origin})"
            if noise[0, k]
            else "none: the model interpolates"
        )
        by_share = np.argsort(-parts[:, k], kind="stable")
        inputs = [[layout.labels[j], f"{parts[j, k]:.1%}" if varies[j] else "never varied"] for j in by_share]
        lines = ["", f"{layout.outputs[k]}:"] if layout.outputs else []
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


def summary(model: Any) -> str:
    """The summary of an `Ensemble`, with a section for each output."""
    table = np.reshape((model.runs.y, *_held_out(model.compiled_form())), (3, len(model.runs.x), -1))
    used = np.asarray(model.outputs.mixture.members.process.problem.runs.mask)[:, 0] > 0
    checked = [tuple(table[:, rows, k]) for k, rows in enumerate(used)]
    lines = [text.heading("Surrogate", model.layout, used.any(0).sum())]
    for section, weights in zip(
        sections(model, checked, np.asarray(model.outputs.units.box.varies)[0]),
        np.asarray(model.outputs.mixture.weights),
        strict=True,
    ):
        members = [[model.member_names[j], f"{weights[j]:.2f}"] for j in np.argsort(-weights) if weights[j]]
        lines += [*section, "", *text.table([["member", "weight"], *members])]
    return "\n".join(lines)
