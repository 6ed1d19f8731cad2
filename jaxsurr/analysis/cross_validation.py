"""Cross-validation in closed form, for the models that offer it (Dubrule, 1983)."""

import numpy as np
from numpy.typing import ArrayLike

from jaxsurr._jax.pytree import on_host
from jaxsurr._model.base import CrossValidated, Folds, Model, held_out
from jaxsurr._model.boundary import as_model_with_runs
from jaxsurr._model.padding import capacity, unpadded
from jaxsurr._model.prediction import Prediction


def _checked(model: Model) -> CrossValidated:
    if not isinstance(checked := as_model_with_runs(model), CrossValidated):
        raise TypeError(f"a {type(model).__name__} model cannot predict its own runs from the others")
    return checked


def _validate(model: CrossValidated, folds: Folds | None, noisy: bool) -> Prediction:
    mean, var = unpadded(
        model.schema.squeeze(on_host(held_out(model, folds, bool(noisy)))), model.schema.rows
    )
    return Prediction(mean, var, None, model.dof)


def loo(model: Model, noisy: bool = False) -> Prediction:
    """Each run predicted from all the others, with no refitting.

    The trend is estimated again each time; the kernel, σ² and the noise keep their fitted values. With
    `noisy`, the variance includes the run's own noise, as it must to be compared with y. Masked rows
    give NaN, as does a row without which the trend is undetermined.

    Examples:
        >>> held_out = js.loo(js.fit(x, y), noisy=True)
        >>> standardised = (y - held_out.mean) / held_out.std
    """
    return _validate(_checked(model), None, noisy)


def kfold(model: Model, folds: ArrayLike = 5, noisy: bool = False) -> Prediction:
    """Each run predicted from the runs outside its fold; otherwise as `loo`.

    `folds` is a label for each row, or a number k, which puts row i in fold i mod k.

    Examples:
        >>> errors = y - js.kfold(js.fit(x, y), 5).mean
    """
    model = _checked(model)
    size, rows = len(model.runs.x), model.schema.rows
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
    largest = capacity(int(np.bincount(labels).max()))
    return _validate(model, Folds(np.pad(labels, (0, size - rows)), len(names), largest), noisy)
