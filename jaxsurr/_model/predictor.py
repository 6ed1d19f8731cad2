"""`js.predictor`: a model's mean at one point, with the least that a call can cost."""

from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._jax.compile import with_constants
from jaxsurr._model.base import Model
from jaxsurr._model.boundary import as_regression_model
from jaxsurr._model.encoded import on_points


class Predictor:
    """A function from one point (d,) to a model's mean there: one number, or (k,) for several outputs."""

    def __init__(self, model: Model) -> None:
        self._schema, model = model.schema, model.pruned()

        def mean(x: Array) -> Array:
            return model.schema.squeeze(model.mean(x[None]))[0]

        def both(x: Array) -> tuple[Array, Array]:
            gradient, value = jax.jacrev(lambda x: (value := mean(x), value), has_aux=True)(x)
            return value, gradient

        self._shape, self._dtype = (model.schema.inputs,), np.dtype(checks.precision(model.schema.dtype))
        # The model is a constant of these programs, so a call neither passes it nor repeats its fixed work.
        point = jax.ShapeDtypeStruct(self._shape, self._dtype)
        self._mean, self._both = with_constants(mean, point), with_constants(both, point)

    def _point(self, x: Any) -> Any:
        if jax.dtypes.canonicalize_dtype(self._dtype) == self._dtype:  # or float64 has since been turned off
            if type(x) is np.ndarray and x.shape == self._shape and x.dtype == self._dtype:
                return x.copy()  # which JAX may read after the call has returned
            if isinstance(x, Array) and x.shape == self._shape and x.dtype == self._dtype:
                return x
        points = checks.points(x, self._schema, "x", check=False)[0]
        if len(points) != 1:
            raise ValueError(
                f"a predictor takes one point {self._shape}; got shape {np.shape(x)}. For many, use "
                "js.predict_mean."
            )
        return points[0]

    def __call__(self, x: ArrayLike) -> Array:
        return self._mean(self._point(x))

    def gradient(self, x: ArrayLike) -> Array:
        """The derivatives of the mean in the inputs: (d,), or (k, d) for several outputs."""
        return self._both(self._point(x))[1]

    def value_and_gradient(self, x: ArrayLike) -> tuple[Array, Array]:
        """The mean and its `gradient`, as `scipy.optimize.minimize(..., jac=True)` wants them."""
        return self._both(self._point(x))


def predictor(model: Model) -> Predictor:
    """A function of one point (d,) to the mean, for an optimiser, a sampler or an ODE solver to call often.

    It is compiled for this model at its first call, so make it once. It works under `jit`, `vmap` and
    `grad` too. Unlike `js.predict_mean`, it gives NaN for a point that holds NaN.

    Returns:
        The function, with the methods `.gradient(x)` and `.value_and_gradient(x)`.

    Examples:
        >>> mean = js.predictor(js.kriging.fit(x, y))
        >>> value, gradient = mean.value_and_gradient(x_new[0])
    """
    return Predictor(on_points(as_regression_model(model)))
