"""The kriging model, and its fit."""

from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import bases, kernels
from jaxsurr._gp.estimation import FitOptions, fit_posterior, nan_if_failed
from jaxsurr._gp.losses import Estimator
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import standardise
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree, in_type, label, static
from jaxsurr._model import text
from jaxsurr._model.base import CrossValidated, Folds, Moments, batched_property
from jaxsurr._model.boundary import fitting, raise_or_attach_schema
from jaxsurr._model.cleaning import flag_new_inputs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr._model.padding import padded, unpadded
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Code, Status, describe
from jaxsurr._model.updating import Extendable
from jaxsurr.bases.base import Basis, BasisLike, as_basis
from jaxsurr.kernels.base import Kernel
from jaxsurr.kriging.multioutput import SharedPosterior, clean_shared, fit_shared
from jaxsurr.kriging.residual import fit_residuals
from jaxsurr.space.space import Space

_MATERN = kernels.matern(2.5)
_CONSTANT = bases.monomial(0)


class UniversalKriging(CrossValidated):
    """What the kriging models of responses, and of responses and gradients, have in common."""

    posterior: SharedPosterior
    objective: Estimator = label()
    ignores_constant_inputs: bool = static()

    title = "Kriging"

    @property
    def kernel(self) -> Any:
        """The kernel with all its parameters set, in the user's units."""
        return self.posterior.common.covariance.kernel

    @property
    def trend(self) -> Basis:
        """The trend's basis, with its domain set."""
        return self.posterior.common.problem.trend.basis

    def _read(self, function: Callable[[Posterior], Array]) -> Array:
        return self.schema.squeeze(self.posterior.map(function))

    @batched_property
    def beta(self) -> Array:
        """The trend's coefficients: (p,), or (p, k)."""
        return self.status.or_nan(self._read(lambda posterior: posterior.coefficients))

    @batched_property
    def beta_std(self) -> Array:
        """Their standard errors, given the covariance."""
        return self._read(lambda posterior: posterior.coefficient_errors)

    @batched_property
    def sigma2(self) -> Array:
        """The process variance: one number, or (k,)."""
        return self._read(lambda posterior: posterior.sigma2)

    @batched_property
    def noise(self) -> Array:
        """The noise variance: one number, (k,), or one per row if it was given so."""
        if self.schema.noise.per_row:
            return unpadded(self.schema.squeeze(self.runs.noise), self.schema.rows)
        return self.schema.squeeze(self.mean_noise())

    def _kernel_inputs(self, x: Array) -> Array:
        """Points (m, d) as the kernel and the trend take them."""
        return self.posterior.common.problem.box.hold_constants(x) if self.ignores_constant_inputs else x

    def mean(self, x: Array) -> Array:
        return self.posterior.map(lambda posterior: posterior.mean(self._kernel_inputs(x)))

    def moments(self, x: Array) -> Moments:
        axes = Moments._make((-1, -1, None))  # the factors of the errors are the same for every output
        return self.posterior.map(lambda posterior: posterior.moments(self._kernel_inputs(x)), axes)

    def mean_noise(self) -> Array:
        return self.posterior.map(lambda posterior: posterior.typical_noise)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return jnp.broadcast_to(self.mean_noise(), moments.var.shape)

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self.posterior.map(lambda posterior: posterior.cross_covariance(a, b))

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        return self.posterior.map(
            lambda posterior: posterior.held_out(folds.labels if folds else None, noisy)
        )

    def summary(self) -> str:
        problem, status, noise = self.posterior.common.problem, self.status, self.schema.noise
        estimator = {
            "posterior": "posterior mode",
            "ml": "maximum likelihood",
            "reml": "REML",
            "cv": "cross-validation",
        }
        variance = f"variance {text.numbers(self.mean_noise())} ({noise.description})"
        search = f"{status.message} after {int(status.evaluations)} evaluations"
        bounds = ", ".join(f"{name} ({side})" for name, side in status.active_bounds.items())
        fields = {
            "kernel": self.kernel.name,
            "trend": self.trend.name + text.dependent_terms(problem.trend),
            "beta": text.numbers(self.beta),
            "sigma2": text.numbers(self.sigma2),
            "noise": variance if noise.known or noise.estimated else "none",
            "estimator": f"{estimator[self.objective]}, {search if status.parameters else 'with no search'}",
            "jitter": f"{status.jitter:.1e}",
            "at a bound": bounds or "none",
        }
        shared, table = text.kernel_parameters(self.kernel.parameters, self.schema, problem.box.varies)
        used = problem.runs.mask[: len(self.runs.x)].sum()  # without those that only repeat another
        return "\n".join([text.heading(self.title, self.schema, used), *text.fields(fields | shared), *table])


class Kriging(UniversalKriging, Extendable):
    """A fitted kriging model. Print it for a summary.

    Examples:
        >>> model = js.kriging.fit(x, y)
        >>> model.kernel.theta, model.beta, model.sigma2
    """

    def extended(self, runs: Runs, at: Array, count: int, noise: Noise) -> Self:
        used, status = clean_shared(runs, self.status, noise)
        if self.ignores_constant_inputs:
            status = flag_new_inputs(status, self.posterior.common.problem.box, used)
        posterior, status = self.posterior.extended(used, at, count, status)
        return self.replace(runs=runs, posterior=posterior, status=status)


@jit("residual")
def _fit(given: Runs, settings: PyTree, residual: bool) -> Kriging:
    options, basis, beta_prior, jitter = in_type(settings, given.y)
    runs, status = clean_shared(given, Status.clean(given.y.dtype), options.noise)
    if given.y.shape[1] > 1:
        shared, status = fit_shared(runs, basis, jitter, options, status)
    else:  # its R may depend on y, through a known noise or a given σ²
        problem = standardise(runs.column(0), basis, beta_prior, jitter)
        posterior, status = nan_if_failed(
            *(fit_residuals if residual else fit_posterior)(problem, options, status)
        )
        shared = SharedPosterior.of(posterior)
    return Kriging(
        Schema.blank(given), status, given, shared, options.objective, options.kernel.estimates_lengths
    )


def fit(
    x: ArrayLike,
    y: ArrayLike,
    kernel: Kernel = _MATERN,
    trend: BasisLike | None = _CONSTANT,
    objective: Estimator = "posterior",
    noise: ArrayLike | None = 0.0,
    sigma2: ArrayLike | None = None,
    tol: float | None = None,
    *,
    mask: ArrayLike | None = None,
    prior: Callable[[Any], Array] | None = None,
    beta_prior: tuple[ArrayLike, ArrayLike] | None = None,
    residual: bool = False,
    optimizer: optax.GradientTransformation | None = None,
    starts: int | None = None,
    max_evaluations: int = 500,
    jitter: ArrayLike | None = None,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> Kriging:
    """Fit a kriging model. A parameter that is given is held; one left as None is estimated.

    Args:
        x: inputs (n, d) or (n,), as an array, a list or a DataFrame.
        y: responses (n,), or (n, k) for k outputs that share the kernel and one factorisation. Each then
            has its own `.beta` (p, k) and `.sigma2` (k,), and `noise` is zero or None.
        kernel: from `js.kernels`, or a sum or product of them.
        trend: a basis from `js.bases`, a function from one point (d,) to its terms (p,), or None for
            a zero mean.
        objective: "posterior" (REML with a weak prior), "reml", "ml" or "cv"; see `js.objectives`.
        noise: the variance of the error in y, as one number or one per row. Zero interpolates.
        sigma2: the process variance.
        tol: the search stops when it expects the log likelihood to rise by less than this. The
            default is 1e-8·n², which keeps step with the likelihood's rounding error.
        mask: (n,), False in rows to leave out, whatever they hold.
        prior: a function from a kernel to its log density, in place of the default prior.
        beta_prior: (mean, covariance) of a Gaussian prior on β, in place of generalised least squares.
        residual: residual kriging, which fits the trend first, by ordinary least squares, and then
            kriges its residuals. The variance includes the error of that trend.
        optimizer: an optax optimiser, in place of L-BFGS.
        starts: the number of searches. The default is 1 under "posterior", whose prior removes the
            flat regions in which a search can stall, and 4 otherwise.
        max_evaluations: of the objective, in each search.
        jitter: added to the correlation matrix's diagonal, in place of a multiple of the rounding error.
        space: as for `js.fit`.
        dtype: `jnp.float32`, for devices without float64.

    Returns:
        A model for `js.predict`, with `.kernel.theta`, `.beta`, `.sigma2`, `.noise` and `.status`. It is
        differentiable in x, y and the held parameters, the response of the estimates included.

    Raises:
        ValueError: for bad input or a failed fit. Under `jit`, `vmap` or `grad`, a failure that depends
            on values sets `.status` instead, and the model predicts NaN.

    Examples:
        >>> model = js.kriging.fit(x, y, js.kernels.gaussian(), objective="reml")
    """
    runs, schema = checks.training(x, y, noise, mask, dtype, several_outputs=True, space=space)
    if schema.output_axis and (schema.noise.known or residual or sigma2 is not None or beta_prior):
        raise ValueError(
            f"y has shape {runs.y.shape}, and outputs that share a factorisation take no given noise, "
            "sigma2, beta_prior or residual=True. js.many.fit(x, y.T, ...) fits each on its own."
        )
    basis = as_basis(trend)
    if (terms := basis.size(runs.x.shape[1])) > schema.rows and beta_prior is None:
        raise ValueError(describe(Code.TOO_MANY_TERMS, schema.rows, terms))
    if residual and beta_prior is not None:
        raise ValueError("residual=True fits the trend by least squares, so it takes no beta_prior")
    limits = {"optimizer": optimizer, "max_evaluations": max_evaluations}
    settings = (
        FitOptions.of(schema, kernel, objective, sigma2, tol, prior, starts, **limits),
        basis,
        checks.beta_prior(beta_prior, schema.dtype),
        checks.number("jitter", jitter, schema.dtype, zero=True),
    )
    with fitting(schema):
        return raise_or_attach_schema(_fit(padded(runs), settings, bool(residual)), schema)
