"""Keeping the model of `js.fit` up to date as runs arrive, with few fits and fewer compilations."""

from typing import Any

import numpy as np

from jaxsurr._model.padding import capacity
from jaxsurr._model.prediction import predict
from jaxsurr._model.updating import update
from jaxsurr.ensemble import fit
from jaxsurr.space.space import Space

_GROWTH = 1.08  # in the number of runs, after which the parameters are estimated again
_SURPRISE = 3.0  # or at once, after a run this many standard deviations from its prediction


class Refitter:
    """A model of a growing list of runs, which will number at most `most`."""

    def __init__(self, most: int, space: Space | None) -> None:
        self.most, self.space, self.fitted_rows = most, space, 0
        self.model: Any = None

    def _capacity(self, rows: int) -> int:
        """The size at the end, or that divided by a power of 2.5, which is 15 times less work."""
        size = float(max(self.most, rows))
        while size / 2.5 >= max(rows, 60):
            size /= 2.5
        return capacity(int(size))

    def _updated(self, x: np.ndarray, y: np.ndarray) -> Any:
        """The model with the further runs and the same parameters, or None if it needs new ones."""
        model = self.model
        if model is None or len(x) > min(_GROWTH * self.fitted_rows, len(model.runs.x)):
            return None
        for row in range(model.schema.rows, len(x)):
            expected = predict(model, x[row], noisy=True)
            if np.any((y[row] - np.asarray(expected.mean)) ** 2 > _SURPRISE**2 * np.asarray(expected.var)):
                return None
            try:
                model = update(model, x[row : row + 1], y[row : row + 1])
            except ValueError:
                return None
        return model

    def __call__(self, x: np.ndarray, y: np.ndarray, afresh: bool = False) -> Any:
        """The model of x (n, d) and y (n, k), which begin with the runs of the last call."""
        model = None if afresh and len(x) > self.fitted_rows else self._updated(x, y)
        if model is None:
            rows = np.arange(self._capacity(len(x)))
            model = fit(x[rows % len(x)], y[rows % len(x)], mask=rows < len(x), space=self.space)
            model, self.fitted_rows = model.replace(schema=model.schema._replace(rows=len(x))), len(x)
        self.model = model
        return model
