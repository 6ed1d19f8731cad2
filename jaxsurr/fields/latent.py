"""What a field is a linear function of: its components' models, and one kernel's weights on its runs."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr._gp.posterior import Posterior
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot
from jaxsurr._jax.pytree import Record
from jaxsurr._model.base import Folds, HasRuns, Model, Moments
from jaxsurr._model.dataset import Runs
from jaxsurr.ensemble.model import Ensemble


class Smoother(Record):
    """The kriging weights that all the outputs share, and their mean squared error over σ²."""

    posterior: Posterior  # of a response that is zero, with σ² of one

    @staticmethod
    def of(posterior: Posterior) -> "Smoother":
        problem = posterior.problem
        runs = problem.runs.replace(y=jnp.zeros_like(problem.runs.y))
        problem = problem.replace(runs=runs, offset=0 * problem.offset, scale=jnp.ones_like(problem.scale))
        covariance = posterior.covariance.replace(sigma2=problem.scale)
        return Smoother(posterior.replace(covariance=covariance).solved_for(problem))

    def moments(self, x: Array) -> Moments:
        """The weights (m, n) in place of a mean. The variance (m,) holds the nugget."""
        own = self.posterior.moments(self.posterior.problem.box.hold_constants(x))
        weights = self.posterior.system.weights(own.parts[1]).T
        return Moments(weights, own.var + self.posterior.covariance.nugget, own)

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self.posterior.cross_covariance(a.parts, b.parts)

    def held_out(self, folds: Folds | None) -> tuple[Array, Array]:
        """The weights (n, n) and the variance at each run, from the runs outside its fold."""
        problem, labels = self.posterior.problem, folds.labels if folds else None

        def predicted(y: Array) -> tuple[Array, Array]:
            solved = self.posterior.solved_for(problem.replace(runs=problem.runs.replace(y=y)))
            # With α alone batched, the rest is factorised once.
            return solved.replace(system=self.posterior.system.replace(alpha=solved.system.alpha)).held_out(
                labels, True
            )

        weights, variance = jax.vmap(predicted, out_axes=(1, None))(jnp.diag(problem.runs.mask))
        return jnp.nan_to_num(weights) * problem.runs.mask[:, None], jnp.nan_to_num(variance, nan=1.0)

    def extended(self, runs: Runs, at: Array, count: int) -> "Smoother":
        blank = jnp.zeros_like(runs.mask)
        column = Runs(self.posterior.problem.box.hold_constants(runs.x), blank, blank, runs.mask)
        return Smoother(self.posterior.extended(column.cleaned()[0], at, count))


class Sources(NamedTuple):
    """The `parts` of a `Latent`'s moments."""

    components: Moments
    smoother: Moments


class Latent(Record):
    """n + r features: the weights on the runs, and what the r components' own models add to those.

    Errors have r + 1 sources: each component, and all that the components leave out.
    """

    components: Ensemble
    smoother: Smoother
    trust: Array  # the share of what the components leave out that the smoother predicts
    floor: Array  # the variance of the other share, which no run removes

    def _features(self, weights: Array, components: Array) -> Array:
        runs = self.components.runs
        scores = jnp.where(runs.mask[:, None] > 0, runs.y, 0.0)
        return jnp.concatenate([weights, components - self.trust * dot(weights, scores)], 1)

    def _variances(self, components: Array, smoother: Array) -> Array:
        return jnp.concatenate([components, self.trust**2 * smoother[:, None] + self.floor], 1)

    def mean(self, x: Array) -> Array:
        """The features (m, n + r)."""
        return self._features(self.smoother.moments(x).mean, self.components.mean(x))

    def moments(self, x: Array) -> Moments:
        """The features, and the variance (m, r + 1) of each source."""
        own = Sources(self.components.moments(x), self.smoother.moments(x))
        features = self._features(own.smoother.mean, own.components.mean)
        return Moments(features, self._variances(own.components.var, own.smoother.var), own)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        noise = self.components.noise_variance(x, moments.parts.components)
        return jnp.pad(noise, ((0, 0), (0, 1)))

    def cross_covariance(self, a: Moments, b: Moments, shares: Array) -> Array:
        """The sources' covariances (m, m′), times their `shares` (r + 1,) and added up."""
        components, smoother = zip(a.parts, b.parts, strict=True)
        own = dot(self.components.cross_covariance(*components), shares[:-1])
        return own + shares[-1] * self.trust**2 * self.smoother.cross_covariance(*smoother)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        (weights, rest), (mean, variance) = (
            self.smoother.held_out(folds),
            self.components.held_out(folds, noisy),
        )
        return self._features(weights, mean), self._variances(variance, rest)

    def pruned(self) -> Self:
        return self.replace(components=self.components.pruned())


class Projection(HasRuns):
    """Linear combinations of a field's outputs, whose errors are each the field's `error_process`."""

    latents: tuple[Latent, ...]  # one for each fidelity
    matrices: tuple[Array, ...]  # (n + r, p): from the features of each
    shares: tuple[Array, ...]  # (r + 1,): of each source in the variance
    offset: Array  # (p,)

    @property
    def width(self) -> int:
        return sum(
            len(each) * (len(shares) + 1) for each, shares in zip(self.matrices, self.shares, strict=True)
        )

    def _mean(self, features: Any) -> Array:
        return sum(map(dot, features, self.matrices), self.offset[None])

    def _for_each_output(self, values: Any) -> Array:
        return jnp.repeat(jnp.asarray(sum(values))[..., None], len(self.offset), -1)

    def mean(self, x: Array) -> Array:
        return self._mean(each.mean(x) for each in self.latents)

    def moments(self, x: Array) -> Moments:
        parts = tuple(each.moments(x) for each in self.latents)
        variance = self._for_each_output(map(dot, (each.var for each in parts), self.shares))
        return Moments(self._mean(each.mean for each in parts), variance, parts)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        noise = self.latents[-1].noise_variance(x, moments.parts[-1])
        return self._for_each_output([dot(noise, self.shares[-1])])

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self._for_each_output(
            map(Latent.cross_covariance, self.latents, a.parts, b.parts, self.shares)
        )

    def pruned(self) -> Model:
        return self.replace(latents=tuple(each.pruned() for each in self.latents))


@jit(once=True)
def smoother_held_out(posterior: Posterior) -> tuple[Smoother, Array, Array]:
    """The smoother of a posterior, and its `held_out`."""
    smoother = Smoother.of(posterior)
    return smoother, *smoother.held_out(None)
