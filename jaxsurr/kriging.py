"""Universal kriging: y(x) = φ(x)ᵀβ + z(x), with z a Gaussian process (lecture section 8, slides 19–23)."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr import bases, estimators, gls, inputs, kernels, optimize, text
from jaxsurr.bases.base import Basis, as_basis
from jaxsurr.compiling import jit
from jaxsurr.estimators import ESTIMATORS, Estimator
from jaxsurr.kernels.base import Kernel
from jaxsurr.model import Folds, Model, anonymous, finish
from jaxsurr.parameters import Search, Unknown
from jaxsurr.problem import Covariance, Problem, pose
from jaxsurr.process import Probe, Process
from jaxsurr.records import Record, static
from jaxsurr.runs import Runs
from jaxsurr.screening import flag_new_inputs, noise_form, screen
from jaxsurr.status import Code, Status, describe

_MATERN = kernels.matern(2.5)
_CONSTANT = bases.monomial(0)


class Kriging(Model):
    """A fitted kriging model. Print it for a summary."""

    process: Process
    given: Runs  # as the user passed them, repeated rows included
    objective: Estimator = static()
    noise_form: str = static()  # "estimated", "zero", "one number" or "per row"
    pins: bool = static()  # whether inputs that never varied are ignored

    @property
    def kernel(self) -> Any:
        """The kernel with all its parameters set, in the user's units."""
        return self.process.covariance.kernel

    @property
    def trend(self) -> Basis:
        """The trend's basis, with its domain set."""
        return self.process.problem.trend.basis

    @property
    def beta(self) -> Array:
        """The trend's coefficients (p,)."""
        return self.status.or_nan(self.process.coefficients)

    @property
    def beta_std(self) -> Array:
        """Their standard errors (p,), given the covariance."""
        spread = self.process.system.fit.whiten(self.process.problem.trend.to_basis)
        return jnp.sqrt(self.sigma2 * jnp.sum(spread**2, 0))

    @property
    def sigma2(self) -> Array:
        """The process variance."""
        return self.process.sigma2

    @property
    def noise(self) -> Array:
        """The noise variance: one number, or one per row if it was given so."""
        if self.noise_form == "per row":
            return inputs.unpadded(self.given.noise, self.layout.rows)
        return self.process.typical_noise

    @property
    def runs(self) -> Runs:
        return self.given

    @property
    def needs_noise(self) -> bool:
        return self.noise_form == "per row"

    def _seen(self, x: Array) -> Array:
        return self.process.problem.box.pin(x) if self.pins else x

    def mean_at(self, x: Array) -> Array:
        return self.process.mean(self._seen(x))

    def probe(self, x: Array) -> Probe:
        return self.process.probe(self._seen(x))

    def noise_at(self, x: Array, probe: Probe) -> Array:
        return jnp.full_like(probe.var, self.process.typical_noise)

    def between(self, a: Probe, b: Probe) -> Array:
        return self.process.between(a, b)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        mean, variance = self.process.held_out(folds.labels if folds else None)
        return mean, variance + self.process.row_noise if noisy else variance

    def extended(self, runs: Runs, at: Array, capacity: int) -> Self:
        given = self.given.appended(runs, at, capacity, same_noise=self.noise_form == "one number")
        used, status, _ = screen(given, self.status, self.noise_form != "estimated")
        if self.pins:
            status = flag_new_inputs(status, self.process.problem.box, used)
        return self.replace(given=given).holding(self.process.extended(used, at, len(runs.x)), status)

    def holding(self, process: Process, status: Status) -> Self:
        """This model with `process`, which predicts NaN if the fit failed."""
        status = status.flag(~jnp.isfinite(process.system.alpha.sum()), Code.NOT_POSITIVE_DEFINITE)
        problem = process.problem.replace(scale=status.or_nan(process.problem.scale))
        return self.replace(process=process.replace(problem=problem), status=status)

    def summary(self) -> str:
        problem, status = self.process.problem, self.status
        estimator = {
            "posterior": "posterior mode",
            "ml": "maximum likelihood",
            "reml": "REML",
            "cv": "cross-validation",
        }
        noise = (
            "none"
            if self.noise_form == "zero"
            else f"variance {self.process.typical_noise:.4g} ({self.noise_form})"
        )
        bounds = ", ".join(f"{name} ({side})" for name, side in status.active_bounds.items())
        fields = {
            "kernel": self.kernel.name,
            "trend": self.trend.name + text.dependent_terms(problem.trend),
            "beta": text.numbers(self.beta),
            "sigma2": f"{self.sigma2:.4g}",
            "noise": noise,
            "estimator": f"{estimator[self.objective]}, {status.message} after {int(status.evaluations)} evaluations"
            if status.parameters
            else f"{estimator[self.objective]}, with no search needed",
            "jitter": f"{status.jitter:.1e}",
            "at a bound": bounds or "none",
        }
        by_input = {
            name: value
            for name, value in self.kernel.parameters.items()
            if np.size(value) == self.layout.inputs
        }
        fields |= {
            name: text.numbers(value)
            for name, value in self.kernel.parameters.items()
            if name not in by_input
        }
        table = text.input_table(self.layout.labels, by_input, np.asarray(problem.box.varies))
        return "\n".join([text.heading("Kriging", self.layout, problem.rows), *text.fields(fields), *table])


class _Settings(Record):
    """Everything about a fit but the data."""

    kernel: Kernel
    trend: Basis
    sigma2: Any
    beta_prior: Any
    jitter: Any
    tol: Any
    max_evaluations: Any
    layout: inputs.Layout = static()
    objective: Estimator = static()
    noise_form: str = static()
    prior: Callable[[Any], Array] | None = static()
    optimizer: Any = static()
    starts: int = static()


def _objective(estimator: Estimator, prior: Any, t: Array, data: tuple[Problem, Search]) -> Array:
    problem, search = data
    covariance = search.fill(t)
    value = estimators.loss(estimator, problem, covariance)
    if estimator == "posterior":
        value -= (
            estimators.prior_weight(problem) * search.log_prior(t)
            if prior is None
            else prior(covariance.kernel)
        )
    return value


def _unknown_covariance(settings: _Settings, problem: Problem) -> Covariance:
    sigma2 = None if settings.sigma2 is None else settings.sigma2 / problem.scale**2
    if sigma2 is None and (problem.has_prior or settings.noise_form in ("one number", "per row")):
        sigma2 = Unknown(1.0, (), "log", (-30.0, 30.0), start=1.0, reach=2.0)
    nugget = Unknown(1.0, (), "log", (-36.0, 9.0), start=-5.0, centre=-5.0, spread=10.0)
    return Covariance(
        settings.kernel.unknowns(problem.box), sigma2, nugget if settings.noise_form == "estimated" else 0.0
    )


@jit()
def _fit(given: Runs, settings: _Settings) -> Kriging:
    dtype, estimator = given.y.dtype, settings.objective
    settings = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), settings)
    runs, status, _ = screen(given, Status.clean(dtype), settings.noise_form != "estimated")
    problem = pose(runs, settings.trend, settings.beta_prior, settings.jitter)
    if not problem.has_prior:
        terms = len(problem.offset)
        status = status.flag(
            problem.rows < terms + (settings.sigma2 is None), Code.TOO_MANY_TERMS, problem.rows, terms
        )
    status = status.replace(jitter=problem.jitter)

    covariance = _unknown_covariance(settings, problem)
    search = Search(covariance)
    if search.names:
        bounds = search.vector("bounds").astype(dtype)
        found = optimize.minimize(
            partial(_objective, estimator, settings.prior),
            (problem, search),
            search.starts(settings.starts).astype(dtype),
            bounds,
            estimators.tolerance(problem) if settings.tol is None else settings.tol,
            settings.max_evaluations,
            settings.optimizer,
        )
        covariance = search.fill(found.t)
        at_bound = (found.t >= bounds[:, 1]).astype(dtype) - (found.t <= bounds[:, 0]).astype(dtype)
        status = status.replace(evaluations=found.evaluations, at_bound=at_bound, parameters=search.names)
        status = status.flag(found.converged == 0, Code.OUT_OF_EVALUATIONS)
        status = status.flag(~jnp.isfinite(found.value), Code.NOT_POSITIVE_DEFINITE)

    system = gls.factorise(*problem.arrays(covariance))
    if covariance.sigma2 is None:
        covariance = covariance.replace(sigma2=estimators.best_sigma2(estimator, problem, system))
    process = Process(problem, covariance.replace(nugget=jnp.asarray(covariance.nugget, dtype)), system)
    pins = settings.kernel.parameters["theta"] is None
    return Kriging(settings.layout, status, process, given, estimator, settings.noise_form, pins).holding(
        process, status
    )


def fit(
    x: Any,
    y: Any,
    kernel: Kernel = _MATERN,
    trend: Basis | Callable[[Array], Any] | None = _CONSTANT,
    objective: Estimator = "posterior",
    noise: Any = 0.0,
    sigma2: Any = None,
    tol: float | None = None,
    *,
    mask: Any = None,
    prior: Callable[[Any], Array] | None = None,
    beta_prior: tuple[Any, Any] | None = None,
    optimizer: Any = None,
    starts: int | None = None,
    max_evaluations: int = 500,
    jitter: Any = None,
    dtype: Any = None,
) -> Kriging:
    """Fit a kriging model. A parameter that is given is held; one left as None is estimated.

    Args:
        x: inputs (n, d) or (n,), as an array, a list or a DataFrame.
        y: responses (n,).
        kernel: the correlation function, from `js.kernels`.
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
        optimizer: an optax optimiser, in place of L-BFGS.
        starts: the number of searches. The default is 1 under "posterior", whose prior removes the
            flat regions in which a search can stall, and 4 otherwise.
        max_evaluations: of the objective, in each search.
        jitter: added to the correlation matrix's diagonal, in place of a multiple of the rounding error.
        dtype: `jnp.float32`, for devices without float64.

    Returns:
        A model for `js.predict`, with `.kernel.theta`, `.beta`, `.sigma2`, `.noise` and `.status`. It is
        differentiable in x, y and the held parameters, the response of the estimates included.

    Raises:
        ValueError: for bad input or a failed fit. Under `jit`, `vmap` or `grad`, a failure that depends
            on values sets `.status` instead, and the model predicts NaN.
    """
    runs, layout = inputs.training(x, y, noise, mask, dtype)
    basis = as_basis(trend)
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f"kernel must come from js.kernels, as js.kernels.matern(2.5) or js.kernels.custom(f); got {kernel!r}"
        )
    if objective not in ESTIMATORS:
        raise ValueError(f"objective must be one of {ESTIMATORS}; got {objective!r}")
    if prior is not None and objective != "posterior":
        raise ValueError(f"a prior needs objective='posterior'; got {objective!r}")
    if starts is not None and starts < 1:
        raise ValueError(f"starts must be at least 1; got {starts}")
    if (terms := basis.size(layout.inputs)) > layout.rows and beta_prior is None:
        raise ValueError(describe(Code.TOO_MANY_TERMS, layout.rows, terms))
    settings = _Settings(
        kernel,
        basis,
        inputs.number("sigma2", sigma2, layout.dtype),
        inputs.beta_prior(beta_prior, layout.dtype),
        inputs.number("jitter", jitter, layout.dtype, zero=True),
        inputs.number("tol", tol, layout.dtype, zero=True),
        inputs.number("max_evaluations", max_evaluations, layout.dtype),
        anonymous(layout),
        objective,
        noise_form(noise),
        prior,
        optimizer,
        starts or (1 if objective == "posterior" else 4),
    )
    return finish(_fit(inputs.padded(runs), settings), layout)
