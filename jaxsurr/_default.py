"""`js.fit`: the exact ensemble, or for many runs the Vecchia model built on it."""

from jax.sharding import Mesh
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import ensemble
from jaxsurr._jax.pytree import is_eager
from jaxsurr.space.space import Space
from jaxsurr.vecchia import fitting
from jaxsurr.vecchia.model import Vecchia

MOST_EXACT = 2000  # runs


def fit(
    x: ArrayLike,
    y: ArrayLike,
    noise: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    tol: float | None = None,
    exact: bool | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> ensemble.Ensemble | Vecchia:
    """The best surrogate that jaxsurr can make of these runs, with nothing to choose.

    It averages kriging models that look for additive structure, logarithmic scales in x and y,
    roughness and oblique directions, and widens their intervals for all that was estimated. Above 2,000
    runs it does that for 2,000 of them, and kriges the residuals of all by the Vecchia approximation.

    Args:
        x: inputs (n, d) or (n,), as an array, a list, a DataFrame or a dict of columns. A table's text,
            categorical and boolean columns are taken as they come.
        y: responses (n,), or (n, k) for k outputs, which are modelled one by one.
        noise: the variance of the error in y: one number, one per row, or one per entry of y. Zero
            interpolates. None finds out from the data, and interpolates unless they show noise.
        mask: (n,), False in rows to leave out, whatever they hold; or of y's shape, for single cells.
        tol: as for `js.kriging.fit`.
        exact: True never approximates, and takes up to 10,000 runs. None approximates above 2,000, unless
            the data are traced by `jit`, `vmap` or `grad`. False always does.
        mesh: a `jax.sharding.Mesh`, over whose devices the approximation's work is spread.
        progress: show a progress bar, if the fit takes more than a few seconds.
        space: a `js.Space`, which says what each input is. The model keeps it as its default `bounds`.
        dtype: `jnp.float32`, for devices without float64.

    Returns:
        A model for `js.predict`, with `.noise`, `.importance`, `.weights` and `.status`. An exact one is
        differentiable in x, y and noise.

    Raises:
        ValueError: for bad input. Under `jit`, `vmap` or `grad`, a failure that depends on values sets
            `.status` instead, and the model predicts NaN.

    Examples:
        >>> model = js.fit(x, y)
        >>> prediction = js.predict(model, x_new)
    """
    runs, schema = checks.training(
        x, y, noise, mask, dtype, several_outputs=True, exact=False, space=space, cells=True
    )
    tolerance = checks.number("tol", tol, schema.dtype, zero=True)
    if exact is None:
        exact = schema.rows <= MOST_EXACT or not is_eager(runs, tolerance)
    if exact:
        return ensemble.fit_runs(runs, schema, tolerance, robust=True, shown=progress)
    runs = runs.replace(mask=runs.observed.min(1))  # its outputs share their anchors
    return fitting.fit_runs(runs, schema, MOST_EXACT, tol=tolerance, mesh=mesh, progress=progress)
