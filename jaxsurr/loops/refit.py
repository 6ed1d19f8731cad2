"""Keeping a study's model up to date as runs arrive, with few fits and fewer compilations."""

from typing import Any

import numpy as np

from jaxsurr import ensemble, fields
from jaxsurr._model.padding import capacity
from jaxsurr._model.prediction import predict
from jaxsurr._model.updating import update
from jaxsurr.fields.components import FEW_OUTPUTS
from jaxsurr.loops.brief import Fit
from jaxsurr.space.inference import for_a_fit
from jaxsurr.space.space import Space

_GROWTH = 1.08  # in the number of runs, after which the parameters are estimated again
_SURPRISE = 3.0  # or sooner, after a run this many standard deviations from its prediction,
_SOONEST = 1.03  # once they have grown by this much


class Refitter:
    """A model of a growing list of runs, which will number about `most`: by `js.fit`, or a user's `fit`.

    With `as_field`, many outputs without a known noise go to `js.fields.fit`.
    """

    def __init__(self, most: float, space: Space | None, fit: Fit | None, as_field: bool = False) -> None:
        self.most, self.space, self.fit, self.as_field, self.fitted_rows = most, space, fit, as_field, 0
        self.model: Any = None
        self.rows: list[bytes] = []  # the runs that it holds

    def _capacity(self, rows: int) -> int:
        """The size at the end, or that divided by a power of 2.5, which is 15 times less work."""
        size = float(max(self.most, rows) if np.isfinite(self.most) else rows)
        while size / 2.5 >= max(rows, 60):
            size /= 2.5
        return capacity(int(size))

    def _updated(self, x: np.ndarray, y: np.ndarray, noise: np.ndarray | None) -> Any:
        """The model with further runs and the same parameters, or None if it needs new ones."""
        model = self.model
        if model.schema.rows + len(x) > min(_GROWTH * self.fitted_rows, len(model.runs.x)):
            return None
        patient = model.schema.rows + len(x) < _SOONEST * self.fitted_rows
        for point, values in zip(x, y, strict=True):
            expected = predict(model, point, noisy=True)
            if not patient and np.any(
                (values - np.asarray(expected.mean)) ** 2 > _SURPRISE**2 * np.asarray(expected.var)
            ):
                return None
            try:
                model = update(
                    model,
                    point[None],
                    values[None],
                    noise=None if noise is None or not noise.any() else noise[None],
                )
            except ValueError:
                return None
        return model

    def _fitted(self, x: np.ndarray, y: np.ndarray, noise: np.ndarray | None) -> Any:
        if self.fit is not None:
            own = self.fit(for_a_fit(self.space, x), y)
            if self.space and own.space not in (None, self.space):  # which may number the levels otherwise
                raise ValueError(
                    "fit returned a model of another space. Pass its x on as it comes, or with space=."
                )
            return own
        rows = np.arange(self._capacity(len(x)))
        x, y, used = x[rows % len(x)], y[rows % len(x)], rows < len(x)
        known: Any = noise if noise is None else np.broadcast_to(noise, y.shape) if noise.any() else 0.0
        if self.as_field and y[0].size > FEW_OUTPUTS and not np.any(noise):
            model: Any = fields.fit(x, y, mask=used, space=self.space)
        else:
            model = ensemble.fit(x, y, known, mask=used, space=self.space)
        return model.replace(schema=model.schema._replace(rows=int(used.sum())))

    def __call__(self, x: np.ndarray, y: np.ndarray, noise: np.ndarray | None, afresh: bool = False) -> Any:
        """The model of x (n, d) and y (n, k), with any known `noise`. Only `afresh` keeps their order."""
        rows, model = [row.tobytes() for row in np.c_[x, y]], None
        if y.shape[1] == 1:
            y, noise = y[:, 0], None if noise is None else np.asarray(noise[0])
        if rows == self.rows and (len(rows) == self.fitted_rows or not afresh):
            return self.model
        known = set(self.rows)
        new = np.array([row not in known for row in rows])
        if self.rows and self.fit is None and not afresh and len(rows) - new.sum() == len(self.rows):
            model = self._updated(x[new], y[new], noise)
        if model is None:
            self.model, self.rows, self.fitted_rows = self._fitted(x, y, noise), rows, len(rows)
        else:
            self.model, self.rows = model, self.rows + [rows[row] for row in np.flatnonzero(new)]
        return self.model
