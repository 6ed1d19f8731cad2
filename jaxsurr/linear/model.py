"""The linear model y = φ(x)ᵀβ + noise, and its fit."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import bases, gls
from jaxsurr._jax import quantiles
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, rounding
from jaxsurr._jax.pytree import PyTree, in_type, label, static
from jaxsurr._model import text
from jaxsurr._model.base import CrossValidated, Expansion, Folds, HasExpansion, Moments, batched_property
from jaxsurr._model.boundary import as_single, raise_or_attach_schema
from jaxsurr._model.dataset import Runs
from jaxsurr._model.padding import padded, unpadded
from jaxsurr._model.prediction import predict
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Code, Status, describe
from jaxsurr.bases import _conditioning as conditioning
from jaxsurr.bases._conditioning import Trend
from jaxsurr.bases.base import Basis, BasisLike, as_basis
from jaxsurr.bases.families import Polynomial
from jaxsurr.linear.ridge import cross_validated_ridge, likeliest_noise
from jaxsurr.space.box import Box
from jaxsurr.space.space import Space

_LINE = bases.monomial(1)


class Linear(CrossValidated, HasExpansion):
    """A fitted linear model. Print it for a summary.

    Examples:
        >>> model = js.linear.fit(x, y)
        >>> model.beta, model.beta_std, model.r_squared
    """

    weights: Array  # (n,), zero in masked rows
    trend: Trend
    offset: Array  # (p,): the prior mean, in the working terms
    solution: gls.LeastSquares
    sigma2: Array  # the noise variance of a run of weight one
    ridge: Array
    residual_dof: Array  # n less the trace of the hat matrix
    method: str = label()  # in words
    student: bool = static()  # whether σ² came from the residuals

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

    @batched_property
    def beta(self) -> Array:
        """The coefficients (p,) of the basis."""
        return dot(self.trend.to_basis, self.offset + self.solution.beta)

    @batched_property
    def beta_cov(self) -> Array:
        """Their covariance (p, p): σ²(FᵀWF + penalty)⁻¹."""
        root = self.solution.whiten(self.trend.to_basis)
        return self.sigma2 * dot(root.T, root)

    @batched_property
    def beta_std(self) -> Array:
        """Their standard errors (p,)."""
        return jnp.sqrt(jnp.diag(self.beta_cov))

    @batched_property
    def leverage(self) -> Array:
        """The diagonal (n,) of the hat matrix."""
        return unpadded(self.solution.leverage, self.schema.rows)

    @batched_property
    def r_squared(self) -> Array:
        """The share of y's weighted variance about its mean that the fit explains; one if y is constant."""
        y = self.runs.y[:, 0]
        total = jnp.sum(self.weights * (y - jnp.average(y, weights=self.weights)) ** 2)
        varies = jnp.ptp(y) > 0
        return 1 - jnp.sum(self.solution.residual**2) * varies / jnp.where(varies, total, 1.0)

    def mean(self, x: Array) -> Array:
        return dot(self.trend(x), self.offset + self.solution.beta)[:, None]

    def moments(self, x: Array) -> Moments:
        root = self.solution.whiten(self.trend(x))
        return Moments(self.mean(x), self.sigma2 * jnp.sum(root**2, 0)[:, None], root)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return jnp.full_like(moments.var, self.sigma2)

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self.sigma2 * dot(a.parts.T, b.parts)[..., None]

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        error, variance = (
            self.solution.held_out()
            if folds is None
            else self.solution.held_out_folds(folds.labels, folds.count)
        )
        weights = jnp.where(self.weights > 0, self.weights, 1.0)
        return self.runs.y - (error / jnp.sqrt(weights))[:, None], (
            self.sigma2 * (variance + noisy) / weights
        )[:, None]

    def expansion(self, box: Box) -> Expansion | None:
        working, seen = self.trend.working_basis, self.trend.box
        if not isinstance(working, Polynomial):
            return None
        if seen is not None:  # an input that is ignored stays at its one value
            box = jax.tree.map(lambda ends: jnp.where(seen.varies, ends, seen.lower), box)
        degrees, change = working.in_legendre(box)
        norms = np.prod(2.0 * degrees + 1, 1, keepdims=True) ** -0.5
        change = dot(change, self.trend.to_working) * norms.astype(change.dtype)
        root = jnp.sqrt(self.sigma2) * self.solution.whiten(change)
        return Expansion(degrees, dot(change, self.offset + self.solution.beta)[None], root[None])

    def summary(self) -> str:
        fields = {
            "basis": self.basis.name + text.dependent_terms(self.trend),
            "method": self.method + (f", λ = {self.ridge:.4g}" if self.method.startswith("ridge") else ""),
            "sigma2": f"{self.sigma2:.4g}"
            + (f" on {self.residual_dof:.4g} degrees of freedom" * self.student),
            "R²": f"{self.r_squared:.6g}",
        }
        terms = zip(
            self.basis.labels(self.schema.feature_names),
            np.asarray(self.beta),
            np.asarray(self.beta_std),
            strict=True,
        )
        rows = [[label, f"{beta:.6g}", f"{std:.3g}"] for label, beta, std in terms]
        shown = rows if len(rows) <= 30 else [*rows[:30], [f"… {len(rows) - 30} more", "", ""]]
        return "\n".join(
            [
                text.heading("Linear", self.schema, self.runs.mask.sum()),
                *text.fields(fields),
                "",
                *text.table([["term", "beta", "standard error"], *shown]),
                *text.input_table(self.schema.feature_names, {}, np.asarray(Box.around(self.runs.x).varies)),
            ]
        )


@jit("penalised")
def _fit(given: Runs, weights: Array, settings: PyTree, penalised: bool) -> Linear:
    dtype = given.y.dtype
    basis, ridge, sigma2, beta_prior = in_type(settings, given.y)
    # A weight is checked as a noise variance would be, and a weight of zero masks its row.
    runs, sound = given.column(0).replace(noise=weights).without(weights == 0).cleaned()
    root = jnp.sqrt(jnp.where(runs.mask > 0, runs.noise, 1.0)) * runs.mask
    box, rows, count = Box.around(runs.x), runs.mask.sum(), basis.size(given.x.shape[1])
    status = Status.clean(dtype).flag(~sound, Code.BAD_VALUES).flag(rows < 2, Code.TOO_FEW_RUNS, rows)

    offset = jnp.zeros(count, dtype)
    if not penalised:
        working = conditioning.orthonormal(basis, box, runs.x, root)
    elif beta_prior is None:
        working = conditioning.plain(basis, box)
    else:
        working, offset = conditioning.whitened(basis, box, beta_prior)
    terms = working(runs.x) * root[:, None]
    y = runs.y * root - dot(terms, offset)

    student = sigma2 is None and beta_prior is None
    if beta_prior is not None:
        ridge = sigma2 = likeliest_noise(terms, y, rows) if sigma2 is None else sigma2
    elif ridge is None:
        ridge = cross_validated_ridge(terms, y)
    status = status.flag((ridge == 0) & (rows < count + student), Code.TOO_MANY_TERMS, rows, count)
    plain = not penalised
    solution = gls.least_squares(terms, y, working.dropped if plain else jnp.full(count, ridge**0.5), plain)
    freedom = rows - (working.rank if plain else solution.leverage.sum())
    if student:
        sigma2 = jnp.sum(solution.residual**2) / freedom + rounding(y) ** 2
    status = status.flag(~jnp.isfinite(solution.beta.sum()), Code.BAD_BASIS)
    solution = solution.replace(beta=status.or_nan(solution.beta), residual=status.or_nan(solution.residual))
    runs = runs.replace(y=runs.y[:, None], noise=jnp.zeros_like(given.noise))
    return Linear(
        Schema.blank(runs),
        status,
        runs,
        root**2,
        working,
        offset,
        solution,
        status.or_nan(sigma2),
        ridge,
        freedom,
        "",
        student,
    )


def fit(
    x: ArrayLike,
    y: ArrayLike,
    basis: BasisLike = _LINE,
    ridge: ArrayLike | None = 0.0,
    *,
    weights: ArrayLike | None = None,
    sigma2: ArrayLike | None = None,
    beta_prior: tuple[ArrayLike, ArrayLike] | None = None,
    mask: ArrayLike | None = None,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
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
        space: as for `js.fit`.
        dtype: `jnp.float32`, for devices without float64.

    Returns:
        A model for `js.predict`, with `.beta`, `.beta_std`, `.beta_cov`, `.sigma2`, `.r_squared`,
        `.leverage`, `.ridge` and `.status`. Under ridge the variances are those of the equivalent prior
        β ~ N(0, σ²/λ), which allow for the shrinkage.

    Examples:
        >>> model = js.linear.fit(x, y, js.bases.legendre(3))
    """
    checks.same_row_order(x, weights=weights)
    runs, schema = checks.training(x, y, None, mask, dtype, exact=False, space=space)
    basis = as_basis(basis)
    count = basis.size(runs.x.shape[1])
    checks.check_basis_size(schema.rows, count)
    ridge = checks.number("ridge", ridge, schema.dtype, zero=True)
    if beta_prior is not None and not checks.is_zero(ridge):
        raise ValueError("give ridge or beta_prior, not both: ridge is the prior β ~ N(0, sigma2/ridge)")
    penalised = beta_prior is not None or not checks.is_zero(ridge)
    if not penalised and count > schema.rows:
        raise ValueError(describe(Code.TOO_MANY_TERMS, schema.rows, count))
    settings = (
        basis,
        ridge,
        checks.number("sigma2", sigma2, schema.dtype),
        checks.beta_prior(beta_prior, schema.dtype),
    )
    rows = padded((runs, checks.weights(weights, runs)))
    if checks.is_zero(ridge):
        method = "Bayesian" if penalised else "least squares"
    else:
        method = "ridge by leave-one-out" if ridge is None else "ridge"
    return raise_or_attach_schema(_fit(*rows, settings, penalised).replace(method=method), schema)


def band(model: Linear, x_new: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
    """Scheffé's (1959) band (lower, upper): mean ± √(p·F(p, n − p))·s·‖S(x)‖.

    With probability `level` it holds the whole true curve at once, if the basis spans that curve.

    Examples:
        >>> lower, upper = js.linear.band(js.linear.fit(x, y), x_new)
    """
    if not isinstance(model, Linear):
        raise TypeError(f"Scheffé's band needs a model from js.linear.fit; got {type(model).__name__}")
    prediction = predict(model, x_new)
    dof = jnp.full_like(model.sigma2, jnp.inf) if model.dof is None else model.dof
    half = (
        quantiles.scheffe(checks.probability("level", level, model.schema.dtype), model.trend.rank, dof)
        * prediction.std
    )
    return prediction.mean - half, prediction.mean + half


@jit()
def _smoother(model: Linear, x: Array) -> Array:
    return model.status.or_nan(
        dot(model.solution.q, model.solution.whiten(model.trend(x)))
        * jnp.sqrt(jnp.where(model.weights > 0, model.weights, 1.0))[:, None]
    )


def smoother(model: Linear, x_new: ArrayLike) -> Array:
    """The weights S(x) (m, n) that a prediction gives each response: mean = S·y.

    Under a `beta_prior`, they act on the departures from the prior mean.

    Examples:
        >>> mean = js.linear.smoother(js.linear.fit(x, y), x_new) @ y
    """
    x, single = checks.points(x_new, model.schema)
    weights = unpadded(_smoother(as_single(model), model.schema.features(x)), model.schema.rows).T
    return weights[0] if single else weights
