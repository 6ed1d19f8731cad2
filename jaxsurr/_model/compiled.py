"""A model whose methods are programs of their own, which the staged uses of it share."""

from jax import Array

from jaxsurr._jax.compile import jit
from jaxsurr._model.base import Model, Moments, Wrapper


@jit()
def moments_of(model: Model, x: Array) -> Moments:
    """`model.moments`, compiled."""
    return model.moments(x)


@jit()
def _cross_covariance(model: Model, a: Moments, b: Moments) -> Array:
    return model.cross_covariance(a, b)


@jit(once=True)
def _noise_variance(model: Model, x: Array, moments: Moments) -> Array:
    return model.noise_variance(x, moments)


class Compiled(Wrapper):
    """The `base` model."""

    base: Model

    @staticmethod
    def of(model: Model) -> "Compiled":
        return Compiled(model.schema, model.status, model)

    def mean(self, x: Array) -> Array:
        return self.base.means(x)

    def moments(self, x: Array) -> Moments:
        return moments_of(self.base, x)

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return _cross_covariance(self.base, a, b)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return _noise_variance(self.base, x, moments)
