"""Linear models: least squares, ridge and Bayesian regression (lecture sections 5–7, slides 16–18)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr import bases, gls, inputs, penalties, quantiles, text, trend
from jaxsurr.bases.base import Basis, as_basis
from jaxsurr.bases.families import Polynomial
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.model import Expansion, Folds, Model, anonymous, finish, reading
from jaxsurr.numerics import dot, in_type, rounding
from jaxsurr.prediction import predict
from jaxsurr.process import Probe
from jaxsurr.records import static
from jaxsurr.runs import Runs
from jaxsurr.status import Code, Status, describe

_LINE = bases.monomial(1)


class Linear(Model):
    """A fitted linear model. Print it for a summary."""

    given: Runs  # cleaned
    weights: Array  # (n,), zero in masked rows
    trend: trend.Trend
    offset: Array  # (p,): the prior mean, in the working terms
    solution: gls.LeastSquares
    sigma2: Array  # the noise variance of a run of weight one
    ridge: Array
    residual_dof: Array  # n less the trace of the hat matrix
    method: str = static()
    student: bool = static()  # whether σ² came from the residuals

    @property
    def runs(self) -> Runs:
        return self.given

    @property
    def width(self) -> int:
        return len(self.offset)

    @property
    def dof(self) -> Array | None:
        return self.residual_dof if self.student else None

    @property
    def basis(self) -> Basis:
        """The basis, with its domain set."""
        return self.trend.basis

    @reading
    def beta(self) -> Array:
        """The coefficients (p,) of the basis."""
        return dot(self.trend.to_basis, self.offset + self.solution.beta)

    @reading
    def beta_cov(self) -> Array:
        """Their covariance (p, p): σ²(FᵀWF + penalty)⁻¹."""
        spread = self.solution.whiten(self.trend.to_basis)
        return self.sigma2 * dot(spread.T, spread)

    @reading
    def beta_std(self) -> Array:
        """Their standard errors (p,)."""
        return jnp.sqrt(jnp.diag(self.beta_cov))

    @reading
    def leverage(self) -> Array:
        """The diagonal (n,) of the hat matrix."""
        return inputs.unpadded(self.solution.leverage, self.layout.rows)

    @reading
    def r_squared(self) -> Array:
        """The share of y's weighted variance about its mean that the fit explains; one if y is constant."""
        y = self.given.y
        total = jnp.sum(self.weights * (y - jnp.average(y, weights=self.weights)) ** 2)
        varies = jnp.ptp(y) > 0
        return 1 - jnp.sum(self.solution.residual**2) * varies / jnp.where(varies, total, 1.0)

    def mean_at(self, x: Array) -> Array:
        return dot(self.trend(x), self.offset + self.solution.beta)

    def probe(self, x: Array) -> Probe:
        spread = self.solution.whiten(self.trend(x))
        return Probe(self.mean_at(x), self.sigma2 * jnp.sum(spread**2, 0), spread)

    def noise_at(self, x: Array, probe: Probe) -> Array:
        return jnp.full_like(probe.var, self.sigma2)

    def between(self, a: Probe, b: Probe) -> Array:
        return self.sigma2 * dot(a.parts.T, b.parts)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        error, variance = (
            self.solution.held_out()
            if folds is None
            else self.solution.held_out_folds(folds.labels, folds.count)
        )
        weights = jnp.where(self.weights > 0, self.weights, 1.0)
        return self.given.y - error / jnp.sqrt(weights), self.sigma2 * (variance + noisy) / weights

    def expansion(self, box: Box) -> Expansion | None:
        twin, seen = self.trend.twin, self.trend.box
        if not isinstance(twin, Polynomial):
            return None
        if seen is not None:  # an input that is ignored stays at its one value
            box = jax.tree.map(lambda ends: jnp.where(seen.varies, ends, seen.lower), box)
        degrees, change = twin.in_legendre(box)
        change = dot(change, self.trend.to_twin)
        spread = jnp.sqrt(self.sigma2) * self.solution.whiten(change)
        return Expansion(degrees, dot(change, self.offset + self.solution.beta), spread)

    def summary(self) -> str:
        fields = {
            "basis": self.basis.name + text.dependent_terms(self.trend),
            "method": self.method + (f", λ = {self.ridge:.4g}" if self.method.startswith("ridge") else ""),
            "sigma2": f"{self.sigma2:.4g}"
            + (f" on {self.residual_dof:.4g} degrees of freedom" * self.student),
            "R²": f"{self.r_squared:.6g}",
        }
        terms = zip(
            self.basis.labels(self.layout.labels),
            np.asarray(self.beta),
            np.asarray(self.beta_std),
            strict=True,
        )
        rows = [[label, f"{beta:.6g}", f"{std:.3g}"] for label, beta, std in terms]
        shown = rows if len(rows) <= 30 else [*rows[:30], [f"… {len(rows) - 30} more", "", ""]]
        return "\n".join(
            [
                text.heading("Linear", self.layout, self.given.mask.sum()),
                *text.fields(fields),
                "",
                *text.table([["term", "beta", "standard error"], *shown]),
                *text.input_table(self.layout.labels, {}, np.asarray(Box.around(self.given.x).varies)),
            ]
        )


@jit("layout", "method")
def _fit(
    given: Runs, weights: Array, settings: tuple[Any, ...], layout: inputs.Layout, method: str
) -> Linear:
    dtype = given.y.dtype
    basis, ridge, sigma2, beta_prior = in_type(settings, given.y)
    # A weight is checked as a noise variance would be, and a weight of zero masks its row.
    runs, sound = given.replace(noise=weights).without(weights == 0).cleaned()
    root = jnp.sqrt(jnp.where(runs.mask > 0, runs.noise, 1.0)) * runs.mask
    box, rows, count = Box.around(runs.x), runs.mask.sum(), basis.size(layout.inputs)
    status = Status.clean(dtype).flag(~sound, Code.BAD_VALUES).flag(rows < 2, Code.TOO_FEW_RUNS, rows)

    offset = jnp.zeros(count, dtype)
    if method == "least squares":
        working = trend.orthonormal(basis, box, runs.x, root)
    elif beta_prior is None:
        working = trend.plain(basis, box)
    else:
        working, offset = trend.whitened(basis, box, beta_prior)
    terms = working(runs.x) * root[:, None]
    y = runs.y * root - dot(terms, offset)

    student = sigma2 is None and beta_prior is None
    if beta_prior is not None:
        ridge = sigma2 = penalties.likeliest_noise(terms, y, rows) if sigma2 is None else sigma2
    elif ridge is None:
        ridge = penalties.cross_validated_ridge(terms, y)
    status = status.flag((ridge == 0) & (rows < count + student), Code.TOO_MANY_TERMS, rows, count)
    plain = method == "least squares"
    solution = gls.least_squares(terms, y, working.dropped if plain else jnp.full(count, ridge**0.5), plain)
    freedom = rows - (working.rank if plain else solution.leverage.sum())
    if student:
        sigma2 = jnp.sum(solution.residual**2) / freedom + rounding(y) ** 2
    status = status.flag(~jnp.isfinite(solution.beta.sum()), Code.BAD_BASIS)
    solution = solution.replace(beta=status.or_nan(solution.beta), residual=status.or_nan(solution.residual))
    runs = runs.replace(noise=jnp.zeros_like(runs.noise))
    return Linear(
        layout,
        status,
        runs,
        root**2,
        working,
        offset,
        solution,
        status.or_nan(sigma2),
        ridge,
        freedom,
        method,
        student,
    )


def fit(
    x: Any,
    y: Any,
    basis: Basis | Callable[[Array], Any] = _LINE,
    ridge: Any = 0.0,
    *,
    weights: Any = None,
    sigma2: Any = None,
    beta_prior: tuple[Any, Any] | None = None,
    mask: Any = None,
    dtype: Any = None,
) -> Linear:
    """Minimise Σ wᵢ·(yᵢ − φ(xᵢ)ᵀβ)² + λ·βᵀβ, or condition a Gaussian prior on β.

    Args:
        x: inputs (n, d) or (n,), as an array, a list or a DataFrame.
        y: responses (n,).
        basis: from `js.bases`, or a function from one point (d,) to its terms (p,).
        ridge: λ, which penalises every coefficient, the constant's too. None chooses it by leave-one-out.
        weights: w (n,), such that run i has the noise variance σ²/wᵢ.
        sigma2: the noise variance, if it is known. None estimates it from the residuals or, with a
            `beta_prior`, by the marginal likelihood.
        beta_prior: (mean, covariance) of a Gaussian prior on β.
        mask: (n,), False in rows to leave out, whatever they hold.
        dtype: `jnp.float32`, for devices without float64.

    Returns:
        A model for `js.predict`, with `.beta`, `.beta_std`, `.beta_cov`, `.sigma2`, `.r_squared`,
        `.leverage`, `.ridge` and `.status`. Under ridge the variances are those of the equivalent prior
        β ~ N(0, σ²/λ), which allow for the shrinkage.
    """
    runs, layout = inputs.training(x, y, None, mask, dtype, exact=False)
    basis = as_basis(basis)
    count = basis.size(layout.inputs)
    inputs.check_basis_size(layout.rows, count)
    ridge = inputs.number("ridge", ridge, layout.dtype, zero=True)
    if inputs.is_zero(ridge):
        method = "least squares" if beta_prior is None else "Bayesian"
    elif beta_prior is None:
        method = "ridge by leave-one-out" if ridge is None else "ridge"
    else:
        raise ValueError("give ridge or beta_prior, not both: ridge is the prior β ~ N(0, sigma2/ridge)")
    if method == "least squares" and count > layout.rows:
        raise ValueError(describe(Code.TOO_MANY_TERMS, layout.rows, count))
    settings = (
        basis,
        ridge,
        inputs.number("sigma2", sigma2, layout.dtype),
        inputs.beta_prior(beta_prior, layout.dtype),
    )
    rows = inputs.padded((runs, inputs.weights(weights, runs)))
    return finish(_fit(*rows, settings, anonymous(layout), method), layout)


def band(model: Linear, x_new: Any, level: float = 0.95) -> tuple[Array, Array]:
    """Scheffé's band (lower, upper): mean ± √(p·F(p, n − p))·s·‖S(x)‖.

    With probability `level` it holds the whole true curve at once, if the basis spans that curve.
    """
    if not isinstance(model, Linear):
        raise TypeError(f"Scheffé's band needs a model from js.linear.fit; got {type(model).__name__}")
    prediction = predict(model, x_new)
    dof = jnp.full_like(model.sigma2, jnp.inf) if model.dof is None else model.dof
    half = (
        quantiles.scheffe(inputs.probability("level", level, model.layout.dtype), model.trend.rank, dof)
        * prediction.std
    )
    return prediction.mean - half, prediction.mean + half


@jit()
def _smoother(model: Linear, x: Array) -> Array:
    return model.status.or_nan(
        dot(model.solution.q, model.solution.whiten(model.trend(x)))
        * jnp.sqrt(jnp.where(model.weights > 0, model.weights, 1.0))[:, None]
    )


def smoother(model: Linear, x_new: Any) -> Array:
    """The weights S(x) (m, n) that a prediction gives each response: mean = S·y (lecture equation 52).

    Under a `beta_prior`, they act on the departures from the prior mean.
    """
    x, single = inputs.points(x_new, model.layout)
    weights = inputs.unpadded(_smoother(model.compiled_form(), x), model.layout.rows).T
    return weights[0] if single else weights
