"""Cross-validation in closed form, for any regression model."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr import inputs
from jaxsurr.compiling import jit
from jaxsurr.model import Folds, Model, regression
from jaxsurr.prediction import Prediction


@jit("noisy")
def _held_out(model: Model, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
    mean, var = model.held_out(folds, noisy)
    used = (model.runs.mask > 0).reshape(-1, *(1,) * (mean.ndim - 1))
    return jnp.where(used, mean, jnp.nan), jnp.where(used, var, jnp.nan)


def _validate(model: Model, folds: Folds | None, noisy: bool) -> Prediction:
    mean, var = inputs.unpadded(_held_out(regression(model), folds, bool(noisy)), model.layout.rows)
    return Prediction(mean, var, None, model.dof)


def loo(model: Model, noisy: bool = False) -> Prediction:
    """Each run predicted from all the others, with no refitting.

    The trend is estimated again each time; the kernel, σ² and the noise keep their fitted values. With
    `noisy`, the variance includes the run's own noise, as it must to be compared with y. Masked rows
    give NaN, as does a row without which the trend is undetermined.
    """
    return _validate(model, None, noisy)


def kfold(model: Model, folds: Any = 5, noisy: bool = False) -> Prediction:
    """Each run predicted from the runs outside its fold; otherwise as `loo`.

    `folds` is a label for each row, or a number k, which puts row i in fold i mod k.
    """
    capacity, rows = len(regression(model).runs.x), model.layout.rows
    if isinstance(folds, int | np.integer):
        if not 2 <= folds <= rows:
            raise ValueError(f"folds must be from 2 to the number of runs, {rows}; got {folds}")
        folds = np.arange(rows) % folds
    if np.shape(folds) != (rows,):
        raise ValueError(
            f"folds must be a number or one label per row, shape ({rows},); got shape {np.shape(folds)}"
        )
    names, labels = np.unique(np.asarray(folds), return_inverse=True)
    if len(names) < 2:
        raise ValueError("folds must hold at least two different labels")
    largest = inputs.capacity(int(np.bincount(labels).max()))
    return _validate(model, Folds(np.pad(labels, (0, capacity - rows)), len(names), largest), noisy)
