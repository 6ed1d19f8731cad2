"""Where a user's call meets compiled code: a model's check on the way in, and its labels on the way out."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

import numpy as np

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax import progress
from jaxsurr._jax.threads import blas_threads_for
from jaxsurr._model.base import Fitted, HasRuns, Model
from jaxsurr._model.schema import Schema
from jaxsurr.space.box import Box
from jaxsurr.space.regions import spread_points
from jaxsurr.space.space import Space

AnyFitted = TypeVar("AnyFitted", bound=Fitted)


def as_single(model: AnyFitted) -> AnyFitted:
    """A user's `model` argument, unless it is many models stacked by `vmap`."""
    if model.is_stacked:
        raise ValueError(
            f"this is a batch of models, of shape {np.shape(model.status.code)}. Map over it, as in "
            "jax.vmap(lambda model: js.predict(model, x_new))(models)."
        )
    return model


def as_regression_model(model: object) -> Model:
    """A user's `model` argument, checked."""
    if not isinstance(model, Model):
        remedy = "For a classifier, use js.classification.predict_proba; of a loop's result, pass its .model."
        raise TypeError(f"expected a fitted regression model; got a {type(model).__name__}. {remedy}")
    return as_single(model)


def as_model_with_runs(model: object) -> HasRuns:
    """The same, for a use that needs the model's runs."""
    if not isinstance(checked := as_regression_model(model), HasRuns):
        raise TypeError(
            f"this needs a model with one set of runs, which a {type(model).__name__} lacks. "
            "Of a batch from js.many.fit, take one model, as batch[i]."
        )
    return checked


def as_region(model: Model, bounds: Bounds | None) -> Box | Space:
    """A user's `bounds` argument, checked; by default the model's space, or else the box of its runs."""
    if model.space is None and not checks.is_more_than_a_box(bounds):
        return checks.bounds(bounds, model.schema, lambda: model.extent)
    # A fit that was traced could not read the ranges of its runs.
    has_features = isinstance(model, HasRuns) and not model.takes_points
    schema = model.schema.around(model.runs) if has_features else model.schema  # type: ignore[attr-defined]
    return checks.space_for(bounds, schema, lambda: model.extent)


def trial_points(model: Model) -> np.ndarray:
    """Those (256, d) of a model's own region."""
    return spread_points(as_region(model, None), 256).astype(model.schema.dtype)


def raise_or_attach_schema(model: AnyFitted, schema: Schema) -> AnyFitted:
    """A model fresh from compiled code, with its schema; or its failure as an error, if that can be read."""
    model.status.raise_if_failed()
    return model.replace(schema=schema)


@contextmanager
def working(title: str | None, rows: int) -> Iterator[None]:
    """The scope of work on matrices of so many rows: its progress bar, and the threads that suit it."""
    with progress.task(title), blas_threads_for(rows):
        yield


def fitting(schema: Schema, shown: bool = True) -> AbstractContextManager[None]:
    """`working` for a fit."""
    return working(f"Fitting {schema.rows:,} runs" if shown else None, schema.rows)
