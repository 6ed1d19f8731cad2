"""A float64 model inside a JAX program that works in float32.

Rounding its arrays would not do: a kriging predictor is a small difference of large terms. So the predictor
is compiled apart, in float64, and the program calls it with float32 going in and coming out. No
transformation of the caller's reaches inside, which would retrace it in float32.
"""

import warnings
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap

from jaxsurr._jax.batching import in_chunks
from jaxsurr._jax.pytree import on_host, static
from jaxsurr._model.base import Model, Moments
from jaxsurr._model.boundary import as_regression_model, trial_points
from jaxsurr._model.encoded import on_points
from jaxsurr.space.box import Box

_NOTABLE = 1e-3

Pointwise = Callable[[Array], Array]  # from points (m, d) to values (m, ...)


def _sealed(function: Pointwise) -> Pointwise:
    """A float64 function of independent points, in float32, for `jit`, `vmap` and any derivative."""

    @cache
    def exported(shape: tuple[int, ...]) -> Any:
        with jax.core.eval_context(), jax.enable_x64(True):
            program = jax.jit(lambda x: function(x.astype(np.float64)).astype(np.float32))
            return jax.export.export(program)(jax.ShapeDtypeStruct(shape, np.float32))

    @cache
    def slopes() -> Pointwise:
        def along(x: Array, step: Array) -> Array:
            return jax.jvp(function, (x,), (jnp.broadcast_to(step, x.shape),))[1]

        return _sealed(lambda x: jax.vmap(along, (None, 0), -1)(x, jnp.eye(x.shape[1])))

    call = custom_vmap(lambda x: exported(x.shape).call(x))

    @call.def_vmap
    def _(size: int, batched: list[bool], x: Array) -> tuple[Array, bool]:
        values = call(x.reshape(-1, x.shape[2]))
        return values.reshape(*x.shape[:2], *values.shape[1:]), True

    sealed = jax.custom_jvp(lambda x: call(x))

    @sealed.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        return sealed(*primals), jnp.einsum(
            "m...d,md->m...", slopes()(*primals), *tangents, precision="highest"
        )

    return sealed


class Exact:
    """A float64 model, and its sealed predictors."""

    def __init__(self, model: Model) -> None:
        self.model, seen = model, on_points(model.pruned())

        def both(x: Array) -> Array:
            moments = seen.moments(x)
            return jnp.stack([moments.mean, moments.var, seen.noise_variance(x, moments)], 1)

        self.mean = _sealed(seen.means)
        self.moments = _sealed(lambda x: in_chunks(both, x, max(2**20 // seen.width, 256)))
        self.extent = on_host(seen.extent)

    @cached_property
    def rounding_error(self) -> float:
        with jax.core.eval_context(), jax.enable_x64(True):
            x: Any = trial_points(self.model)
            seen = on_points(self.model)
            exact, rounded = (
                np.asarray(seen.means(each)) for each in (x, x.astype(np.float32).astype(float))
            )
        errors, spread = np.abs(rounded.astype(np.float32) - exact).max(0), exact.std(0)
        return float(np.max(errors / np.where(spread > 1e-12 * np.abs(exact).max(0), spread, np.inf)))


class Float32(Model):
    """A float64 model that takes and gives float32. Print it to see what that costs."""

    exact: Exact = static()

    takes_points = True

    @property
    def rounding_error(self) -> float:
        """The most that float32 moves the mean in the model's region, over the response's spread."""
        return self.exact.rounding_error

    @property
    def extent(self) -> Box:
        return jax.tree.map(lambda ends: ends.astype(np.float32), self.exact.extent)

    @property
    def dof(self) -> Array | None:
        with jax.core.eval_context(), jax.enable_x64(True):
            dof = self.exact.model.dof
            return None if dof is None else np.asarray(dof, np.float32)  # type: ignore[return-value]

    def mean(self, x: Array) -> Array:
        return self.exact.mean(x)

    def moments(self, x: Array) -> Moments:
        return Moments(*self.exact.moments(x).swapaxes(0, 1))

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return moments.parts

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        raise TypeError(
            "a Float32 model predicts point by point. For covariances and draws, load it after js.setup()."
        )

    def summary(self) -> str:
        with jax.enable_x64(True):
            cost = f"In float32, rounding moves the mean by up to {self.rounding_error:.1g} of its spread."
            return f"{self.exact.model}\n\n  {cost}"


def float32(model: Model) -> Float32:
    """A float64 model for use inside a float32 program, with `jit`, `vmap` and `grad`.

    `js.load` gives this where float64 is off. The predictor still works in float64 within, so the device must
    have that. Only the points and the results are rounded, and `.rounding_error` says by how much. The result
    goes to `js.predict`, `js.predict_mean`, `js.predictor`, `js.propagate` and `js.save`.

    Warns:
        UserWarning: if that is over a thousandth of the response's spread, as for an input far from zero.

    Examples:
        >>> single = js.export.float32(js.kriging.fit(x, y))
        >>> mean = js.predict_mean(single, x_new.astype(np.float32))
    """
    if as_regression_model(model).schema.dtype == "float32":
        raise TypeError(f"this {type(model).__name__} model is in float32 already")
    with jax.enable_x64(True):
        exact = Exact(model)
    if exact.rounding_error > _NOTABLE:
        warnings.warn(
            f"float32 moves this model's mean by up to {exact.rounding_error:.1g} of its spread: an "
            "input or the response varies little beside its size. Subtract its typical value before the fit.",
            stacklevel=2,
        )
    status = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), model.status)
    return Float32(model.schema._replace(dtype="float32"), status, exact)
