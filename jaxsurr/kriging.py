"""Universal kriging: y(x) = φ(x)ᵀβ + z(x), with z a Gaussian process (lecture section 8, slides 19–23)."""

from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxsurr import bases, inputs, kernels, text
from jaxsurr.bases.base import Basis, as_basis
from jaxsurr.compiling import jit
from jaxsurr.estimation import Method, condition, sealed
from jaxsurr.estimators import Estimator
from jaxsurr.kernels.base import Kernel
from jaxsurr.model import Folds, Model, anonymous, finish, reading
from jaxsurr.numerics import in_type
from jaxsurr.problem import pose
from jaxsurr.process import Probe
from jaxsurr.records import static
from jaxsurr.residual import condition_residuals
from jaxsurr.runs import Runs
from jaxsurr.screening import KNOWN_NOISE, flag_new_inputs, noise_form, screen
from jaxsurr.shared import condition_shared
from jaxsurr.status import Code, Status, describe

_MATERN = kernels.matern(2.5)
_CONSTANT = bases.monomial(0)


class Kriging(Model):
    """A fitted kriging model. Print it for a summary."""

    process: Any  # a `Process`, or for several outputs `Processes`
    given: Runs  # as the user passed them, repeated rows included
    objective: Estimator = static()
    noise_form: str = static()  # "estimated", "zero", "one number" or "per row"
    pins: bool = static()  # whether inputs that never varied are ignored

    title = "Kriging"

    @property
    def kernel(self) -> Any:
        """The kernel with all its parameters set, in the user's units."""
        return self.process.covariance.kernel

    @property
    def trend(self) -> Basis:
        """The trend's basis, with its domain set."""
        return self.process.problem.trend.basis

    @reading
    def beta(self) -> Array:
        """The trend's coefficients (p,)."""
        return self.status.or_nan(self.process.coefficients)

    @reading
    def beta_std(self) -> Array:
        """Their standard errors (p,), given the covariance."""
        return self.process.coefficient_errors

    @reading
    def sigma2(self) -> Array:
        """The process variance."""
        return self.process.sigma2

    @reading
    def noise(self) -> Array:
        """The noise variance: one number, or one per row if it was given so."""
        if self.noise_form == "per row":
            return inputs.unpadded(self.given.noise, self.layout.rows)
        return self.process.typical_noise

    @property
    def _used(self) -> Array:
        """The mask of the runs, without those that only repeat another."""
        return self.process.problem.runs.mask[: len(self.given.x)]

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
        return jnp.broadcast_to(self.process.typical_noise, probe.var.shape)

    def between(self, a: Probe, b: Probe) -> Array:
        return self.process.between(a, b)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        return self.process.held_out(folds.labels if folds else None, noisy)

    def extended(self, runs: Runs, at: Array, capacity: int) -> Self:
        if self.layout.outputs:
            return super().extended(runs, at, capacity)
        given = self.given.appended(runs, at, capacity, same_noise=self.noise_form == "one number")
        used, status, _ = screen(given, self.status, self.noise_form != "estimated")
        if self.pins:
            status = flag_new_inputs(status, self.process.problem.box, used)
        process, status = sealed(self.process.extended(used, at, len(runs.x)), status)
        return self.replace(given=given, process=process, status=status)

    def summary(self) -> str:
        problem, status = self.process.problem, self.status
        estimator = {
            "posterior": "posterior mode",
            "ml": "maximum likelihood",
            "reml": "REML",
            "cv": "cross-validation",
        }
        variance = f"variance {text.numbers(self.process.typical_noise)} ({self.noise_form})"
        search = f"{status.message} after {int(status.evaluations)} evaluations"
        bounds = ", ".join(f"{name} ({side})" for name, side in status.active_bounds.items())
        fields = {
            "kernel": self.kernel.name,
            "trend": self.trend.name + text.dependent_terms(problem.trend),
            "beta": text.numbers(self.beta),
            "sigma2": text.numbers(self.sigma2),
            "noise": "none" if self.noise_form == "zero" else variance,
            "estimator": f"{estimator[self.objective]}, {search if status.parameters else 'with no search'}",
            "jitter": f"{status.jitter:.1e}",
            "at a bound": bounds or "none",
        }
        shared, table = text.kernel_parameters(self.kernel.parameters, self.layout, problem.box.varies)
        return "\n".join(
            [text.heading(self.title, self.layout, self._used.sum()), *text.fields(fields | shared), *table]
        )


@jit("layout", "residual")
def _fit(given: Runs, settings: tuple[Any, ...], layout: inputs.Layout, residual: bool) -> Kriging:
    method, basis, beta_prior, jitter = in_type(settings, given.y)
    process: Any
    if layout.outputs:
        process, status = condition_shared(given, method, basis, jitter)
    else:
        runs, status, _ = screen(given, Status.clean(given.y.dtype), method.noise_form != "estimated")
        problem = pose(runs, basis, beta_prior, jitter)
        process, status = sealed(*(condition_residuals if residual else condition)(problem, method, status))
    pins = method.kernel.parameters["theta"] is None
    return Kriging(layout, status, process, given, method.objective, method.noise_form, pins)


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
    residual: bool = False,
    optimizer: Any = None,
    starts: int | None = None,
    max_evaluations: int = 500,
    jitter: Any = None,
    dtype: Any = None,
) -> Kriging:
    """Fit a kriging model. A parameter that is given is held; one left as None is estimated.

    Args:
        x: inputs (n, d) or (n,), as an array, a list or a DataFrame.
        y: responses (n,), or (n, k) for k outputs that share the kernel and one factorisation. Each then
            has its own `.beta` (p, k) and `.sigma2` (k,), and `noise` is zero or None.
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
        residual: residual kriging, which fits the trend first, by ordinary least squares, and then
            kriges its residuals. The variance includes the error of that trend.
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
    runs, layout = inputs.training(x, y, noise, mask, dtype, several_outputs=True)
    if layout.outputs and (noise_form(noise) in KNOWN_NOISE or residual or sigma2 is not None or beta_prior):
        raise ValueError(
            f"y has shape {runs.y.shape}, and outputs that share a factorisation take no given noise, "
            "sigma2, beta_prior or residual=True. js.many.fit(x, y.T, ...) fits each on its own."
        )
    basis = as_basis(trend)
    if (terms := basis.size(layout.inputs)) > layout.rows and beta_prior is None:
        raise ValueError(describe(Code.TOO_MANY_TERMS, layout.rows, terms))
    if residual and beta_prior is not None:
        raise ValueError("residual=True fits the trend by least squares, so it takes no beta_prior")
    effort = {"optimizer": optimizer, "max_evaluations": max_evaluations}
    settings = (
        Method.of(layout.dtype, kernel, noise_form(noise), objective, sigma2, tol, prior, starts, **effort),
        basis,
        inputs.beta_prior(beta_prior, layout.dtype),
        inputs.number("jitter", jitter, layout.dtype, zero=True),
    )
    return finish(_fit(inputs.padded(runs), settings, anonymous(layout), bool(residual)), layout)
