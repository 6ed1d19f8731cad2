"""What an engineer wants to know about a model from `js.fit`."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import text
from jaxsurr.compiling import jit
from jaxsurr.model import Model

_PAIRS = 1024  # of runs, from which importance is estimated
_LITTLE_BETTER = 0.8  # a leave-one-out error above this share of y's spread gets a warning


@jit()
def importance(model: Model) -> Array:
    """Total-effect indices (d,) or (d, k) of the predicted mean, over the values in the runs.

    Jansen's estimator: half the mean squared change when one input of a run takes another run's value.
    """
    runs = model.runs
    used = jnp.nonzero(runs.mask, size=len(runs.mask))[0]
    draws = np.random.default_rng(0).random((2, _PAIRS)).astype(runs.x.dtype)
    first, second = runs.x[used[(draws * runs.mask.sum()).astype(int)]]
    # The last row of `swapped` changes nothing, and gives the values to compare with.
    swapped = np.eye(runs.x.shape[1] + 1, runs.x.shape[1], dtype=bool)
    values = lax.map(lambda swap: model.mean_at(jnp.where(swap[None], second, first)), swapped)
    variance = jnp.var(values[-1:], 1)
    return jnp.mean((values[:-1] - values[-1:]) ** 2, 1) / 2 / jnp.where(variance > 0, variance, 1.0)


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


def summary(model: Any) -> str:
    """The summary of an `Ensemble`, with a section for each output."""
    layout, rows = model.layout, len(model.runs.x)
    y, mean, variance = (
        np.asarray(values).reshape(rows, -1) for values in (model.runs.y, *_held_out(model.compiled_form()))
    )
    outputs = y.shape[1]
    noise, shares, weights = (
        np.asarray(values).reshape(-1, outputs) for values in (model.noise, model.importance, model.weights)
    )
    used = np.asarray(model.outputs.mixture.members.process.problem.runs.mask)[:, 0] > 0
    varies = np.asarray(model.outputs.units.box.varies)[0]

    lines = [text.heading("Surrogate", layout, used.any(0).sum())]
    for k in range(outputs):
        fields, warning = _verdict(y[used[k], k], mean[used[k], k], variance[used[k], k])
        origin = "found" if model.noise_form == "found" else "given"
        fields["noise"] = (
            f"standard deviation {noise[0, k] ** 0.5:.3g} ({origin})"
            if noise[0, k]
            else "none: the model interpolates"
        )
        by_share = np.argsort(-shares[:, k], kind="stable")
        inputs = [
            [layout.labels[j], f"{shares[j, k]:.1%}" if varies[j] else "never varied"] for j in by_share
        ]
        members = [
            [model.member_names[j], f"{weights[j, k]:.2f}"]
            for j in np.argsort(-weights[:, k])
            if weights[j, k]
        ]
        lines += ["", f"{layout.outputs[k]}:"] if layout.outputs else []
        lines += [*warning, *text.fields(fields), "", *text.table([["input", "share of variance"], *inputs])]
        lines += ["", *text.table([["member", "weight"], *members])]
    return "\n".join(lines)
