"""`js.update`, and its form for the models that keep the factor of all their runs."""

from abc import abstractmethod
from typing import Any, Self, TypeVar

from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import is_concrete
from jaxsurr._model.base import Model, Updatable
from jaxsurr._model.boundary import as_regression_model, raise_or_attach_schema
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr._model.padding import capacity

M = TypeVar("M", bound=Model)


class Extendable(Updatable):
    """A model that is updated in compiled code, by adding rows to a Cholesky factor."""

    @abstractmethod
    def extended(self, runs: Runs, at: Array, count: int, noise: Noise) -> Self:
        """This model on `runs`: its own rows, `count` new ones from row `at` on, and then masked rows."""

    def updated(self, runs: Runs) -> Self:
        rows = self.schema.rows + len(runs.x)
        checks.check_exact_size(rows)
        size = max(capacity(rows) if is_concrete(self, runs) else rows, len(self.runs.x))
        grown = _extended(self, runs, self.schema.rows, size, self.schema.noise)
        return raise_or_attach_schema(grown.labelled_like(self), self.schema._replace(rows=rows))


@jit("size", "noise")
def _extended(model: Extendable, new: Runs, at: Array, size: int, noise: Noise) -> Any:
    return model.extended(model.runs.appended(new, at, size, noise), at, len(new.x), noise)


def update(
    model: M, x: ArrayLike, y: ArrayLike, *, noise: ArrayLike | None = None, mask: ArrayLike | None = None
) -> M:
    """The model with further runs, in O(n²) for each.

    The kernel, σ² and the noise level are held, and the trend is estimated again.

    Args:
        model: a model from `js.fit`, `js.kriging.fit` or `js.vecchia.fit`.
        x, y: the new runs, in the form of the fitted ones, or one run as a point (d,) and its response.
        noise: their noise variances, if the model was given one for each row.
        mask: as for the fit.

    Examples:
        >>> model = js.update(js.fit(x, y), x_new[0], simulator(x_new[0]))
    """
    as_regression_model(model)
    if not isinstance(model, Updatable):
        raise TypeError(f"a {type(model).__name__} model has no update; fit it again on all the runs")
    if model.schema.noise.per_row != (noise is not None):
        raise ValueError(
            "the model has a noise variance for each row, so the new runs need noise= too"
            if model.schema.noise.per_row
            else "noise= is for models with a noise variance for each row; this one keeps its own noise level"
        )
    grown = model.updated(checks.further_runs(x, y, noise, mask, model.schema, model.takes_missing_cells))
    return grown.replace(schema=grown.schema.around(grown.runs))
