"""Several outputs from models of one.

Results have the outputs along their last axis. Records of one output each are stacked along their first.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr._jax.batching import map_rows
from jaxsurr._jax.pytree import PyTree
from jaxsurr._model.base import Model, Moments

T = TypeVar("T")


def outputs_first(values: T) -> T:
    """A pytree of results (..., k), stacked as (k, ...)."""
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), values)


def outputs_last(values: T) -> T:
    """The inverse of `outputs_first`."""
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), values)


def map_outputs(function: Callable[..., T], *stacked: PyTree) -> T:
    """A function of each output's part of some stacked pytrees, in turn. The results are stacked too."""
    return map_rows(lambda parts: function(*parts), stacked)


class SingleOutput(NamedTuple):
    """A model of one output, whose results have no axis for it."""

    model: Model

    def mean(self, x: Array) -> Array:
        return self.model.mean(x)[:, 0]

    def moments(self, x: Array) -> Moments:
        moments = self.model.moments(x)
        return Moments(moments.mean[:, 0], moments.var[:, 0], moments)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self.model.noise_variance(x, moments.parts)[:, 0]

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self.model.cross_covariance(a.parts, b.parts)[..., 0]


class IndependentOutputs(Model):
    """A model whose outputs each have their own, with the four methods of `SingleOutput`."""

    @abstractmethod
    def for_each_output(self, function: Callable[..., T], points: int, *stacked: PyTree) -> T:
        """`map_outputs` over the outputs' models and `stacked`, for work on so many points."""

    def mean(self, x: Array) -> Array:
        return self.for_each_output(lambda output: output.mean(x), len(x)).T

    def moments(self, x: Array) -> Moments:
        stacked = self.for_each_output(lambda output: output.moments(x), len(x))
        return Moments(stacked.mean.T, stacked.var.T, stacked)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self.for_each_output(
            lambda output, own: output.noise_variance(x, own), len(x), moments.parts
        ).T

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return outputs_last(
            self.for_each_output(
                lambda output, *own: output.cross_covariance(*own), len(a.mean), a.parts, b.parts
            )
        )
