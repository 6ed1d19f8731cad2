"""Stochastic kriging (Ankenman, Nelson and Staum, 2010): a simulator whose runs are random.

Replicates enter through each site's mean, with the noise variance V(x)/count, so the cost is set by the
number of sites.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import digamma, polygamma
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import ensemble, kriging
from jaxsurr._jax import progress
from jaxsurr._jax.batching import in_chunks
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import rounding
from jaxsurr._jax.pytree import is_concrete, namespace, pick
from jaxsurr._model import text
from jaxsurr._model.base import CrossValidated, Folds, Model, Moments, batched_property
from jaxsurr._model.boundary import as_single, fitting
from jaxsurr._model.padding import padded, unpadded
from jaxsurr._model.prediction import predict
from jaxsurr.ensemble.search import PILOT_ROWS, pilot_rows
from jaxsurr.space.space import Space

__all__ = ["fit", "fit_sites", "group", "variances", "allocate"]

_TOLERANCE = 1e-3  # of the searches behind the noise model, which only sets weights


class Sites(NamedTuple):
    """Distinct points (n, d), and the mean, sample variance and number of their replicates, each (n,)."""

    x: Array
    means: Array
    variances: Array  # zero where there is one replicate
    counts: Array


class Variances(NamedTuple):
    """The two kinds of uncertainty at some points."""

    intrinsic: Array  # the variance V(x) of one replicate
    extrinsic: Array  # the mean squared error of the predicted mean


def _lognormal_mean(mean: Array, variance: Array) -> Array:
    return jnp.exp(mean + variance / 2)


def _intrinsic(log_variance: Model, x: Array) -> Array:
    return _lognormal_mean(*log_variance.mean_and_variance(x, False))


class Stochastic(CrossValidated):
    """A model of the mean response, and one of the log variance. Its runs are the sites."""

    response: CrossValidated
    log_variance: Model
    replicates: Array  # at each site, with padding

    slow_to_compile = True

    @batched_property
    def counts(self) -> Array:
        """The number of replicates at each site (n,)."""
        return unpadded(self.replicates, self.schema.rows)

    def mean(self, x: Array) -> Array:
        return self.response.mean(x)

    def pruned(self) -> Model:
        return self.response.pruned()

    def moments(self, x: Array) -> Moments:
        return self.response.moments(x)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return _intrinsic(self.log_variance, x)

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self.response.cross_covariance(a, b)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        return self.response.held_out(folds, noisy)

    def summary(self) -> str:
        counts = np.asarray(self.counts, int)
        spread = np.sqrt(np.asarray(self.runs.noise)[: len(counts), 0] * counts)[counts > 0]
        fields = {
            "replicates": f"{counts.sum()} in all, {counts[counts > 0].min()} to {counts.max()} a site",
            "one replicate's noise": f"standard deviation {spread.min():.3g} to {spread.max():.3g}",
        }
        response = self.response.described_by(self.schema).summary()
        return "\n".join(
            [
                f"Stochastic kriging: {len(counts)} sites",
                *text.fields(fields),
                "",
                "Of the sites' means:",
                response,
            ]
        )


def _kriging(x: Array, y: Array, noise: Array, used: Array, among: Array | None) -> kriging.Kriging:
    """A model of all the sites, whose parameters are estimated from those `among`, or with None from all."""
    if among is None:
        return kriging.fit(x, y, noise=noise, tol=_TOLERANCE, mask=used, dtype=x.dtype)
    few = _kriging(x[among], y[among], noise[among], used[among], None)
    return kriging.fit(x, y, few.kernel, noise=noise, sigma2=few.sigma2, mask=used, dtype=x.dtype)


@jit("smooth")
def _noise_model(sites: Sites, smooth: bool) -> tuple[Model, Array]:
    """A model of log V, and the noise variance of each site's mean."""
    used = sites.counts > 0
    x = sites.x[jnp.where(used, jnp.arange(len(used)), jnp.argmax(used))]
    counts = jnp.maximum(sites.counts, 1)
    within = jnp.where(sites.counts > 1, (counts - 1) * sites.variances, 0.0)
    if smooth:
        # Replicates that all agree, as rare events do, show only less scatter than any other site has. They
        # take half of that, as a count of zero takes half an event.
        least = jnp.min(
            within,
            where=within > counts * (100 * rounding(jnp.where(used, sites.means, 0))) ** 2,
            initial=jnp.inf,
        )
        within = jnp.where((sites.counts > 1) & jnp.isfinite(least), jnp.maximum(within, least / 2), within)
    means = jnp.where(used, sites.means, sites.means[jnp.argmax(used)])
    # A start: the pooled variance, shrunk towards a tenth of the means' in case there are no replicates.
    pooled = (within.sum() + 1e-4 * jnp.var(means, where=used)) / (jnp.sum(counts - 1) + 1e-3) + rounding(
        means
    ) ** 2

    among = pilot_rows(x, means, used.astype(x.dtype)) if len(x) > PILOT_ROWS else None

    def working_response(variance: Array, scoring: Array) -> tuple[Array, Array]:
        """An observation of log V at each site, and its noise variance."""
        squares, freedom = within, counts - 1
        if smooth:
            # The residual of a site's mean is evidence too: as much of one replicate as its leverage leaves.
            pilot = _kriging(x, means, variance / counts, used, among)
            mean, mse = pilot.schema.squeeze(pilot.held_out(None, False))
            rest = variance / (variance + counts * mse)
            squares, freedom = within + counts * (rest * (means - mean)) ** 2, freedom + rest
        half = jnp.maximum(freedom, 1e-6) / 2
        ratio = squares / (2 * half * variance)
        # With s²/V ~ χ²(2h)/2h, log s² has the mean log V + ψ(h) − log h and the variance ψ′(h), which gets
        # near from any start. Fisher scoring then takes the step s²/V − 1, of variance 1/h, which wastes
        # none of the information in one or two replicates.
        whole = jnp.maximum(half, 0.5)
        rough = jnp.log(ratio + 1e-3) + jnp.log(whole) - digamma(whole), polygamma(1, whole) * whole / half
        step, noise = jax.tree.map(
            lambda a, b: jnp.where(scoring, a, b), (jnp.minimum(ratio - 1, 10), 1 / half), rough
        )
        return jnp.log(variance) + step, noise

    def learn(variance: Array, scoring: Array) -> tuple[Array, tuple[Any, ...]]:
        observed = working_response(variance, scoring)
        model = _kriging(x, *observed, used, among)
        return jnp.exp(model.mean(x)[:, 0]), (observed, model if among is None else None)

    rounds = lax.scan(learn, jnp.full_like(means, pooled), jnp.array([False, False, True, True]))[1]
    (y, noise), model = pick(rounds, -1)
    model = model or _kriging(x, y, noise, used, None)
    # A site's own scatter rises and falls with its mean if the noise is skewed, and would bias its weight.
    others = _lognormal_mean(*model.held_out(None, False))[:, 0]
    return model, (others if smooth else within / (counts - 1)) / counts


def fit_sites(
    x: ArrayLike,
    means: ArrayLike,
    variances: ArrayLike,
    counts: ArrayLike,
    *,
    smooth: bool = True,
    fit: Callable[..., CrossValidated] = ensemble.fit,
    mask: ArrayLike | None = None,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> Stochastic:
    """`js.stochastic.fit` from each site's mean, sample variance and number of replicates.

    The variance divides by count − 1, and is ignored where there is one replicate.

    Examples:
        >>> model = js.stochastic.fit_sites(x, y, np.full(len(y), 0.01), 5, fit=js.kriging.fit)
    """
    checks.same_row_order(x, means=means, variances=variances, counts=counts)
    runs, schema = checks.training(x, means, None, mask, dtype, space=space)
    sites = padded(
        Sites(runs.x, runs.y[:, 0], *checks.replicates(variances, counts, runs, least=1 if smooth else 2))
    )
    used = sites.counts > 0
    with fitting(schema):
        with progress.part(0.3):
            log_variance, noise = _noise_model(sites, bool(smooth))
            log_variance.status.raise_if_failed()
        with progress.part(0.7):
            noise = namespace(noise).where(used, noise, 0.0)
            response = fit(sites.x, sites.means, noise=noise, mask=used, dtype=dtype)
    return Stochastic(
        schema,
        response.status.after(log_variance.status),
        response.runs,
        response,
        log_variance,
        jax.device_put(sites.counts),
    )


def group(
    x: ArrayLike,
    y: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> Sites:
    """The sites of runs with one row for each replicate, in the order of their first rows.

    x and the mask must be readable, since they set the number of sites; y may be traced. With a space or
    text columns, the sites are encoded points.

    Examples:
        >>> sites = js.stochastic.group(np.repeat(x, 2, 0), np.c_[y, y + 0.1].ravel())
    """
    runs, schema = checks.training(x, y, None, mask, dtype, exact=False, space=space)
    runs = runs.column(0).replace(x=schema.points(runs.x))
    if not is_concrete(runs.x, runs.mask):
        raise ValueError(
            "grouping replicates needs the values of x. Call js.stochastic.group outside jit, vmap or grad, "
            "and js.stochastic.fit_sites inside."
        )
    rows = np.flatnonzero(runs.mask)
    _, first, site = np.unique(runs.x[rows] + 0.0, axis=0, return_index=True, return_inverse=True)
    site = np.argsort(np.argsort(first))[site.ravel()]
    counts: Any = np.bincount(site).astype(runs.y.dtype)

    def total(values: Any) -> Any:
        if is_concrete(values):
            return np.bincount(site, values).astype(counts.dtype)
        return jax.ops.segment_sum(values, site, len(counts))

    means = total(runs.y[rows]) / counts
    return Sites(
        runs.x[rows[np.sort(first)]],
        means,
        total((runs.y[rows] - means[site]) ** 2) / np.maximum(counts - 1, 1),
        counts,
    )


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    smooth: bool = True,
    fit: Callable[..., CrossValidated] = ensemble.fit,
    mask: ArrayLike | None = None,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> Stochastic:
    """Fit the mean and the noise of a random simulator.

    Args:
        x, y: one row for each replicate. Rows with equal x make a site.
        smooth: take each site's noise from a kriging model of the log variance, which needs no replicates at
            all. False is the classic estimator: each site's own sample variance, from two or more.
        fit: the model of the sites' means, called with `noise`, `mask` and `dtype`. `js.kriging.fit`, or a
            `functools.partial` of it, gives the predictor of Ankenman, Nelson and Staum.
        mask, space, dtype: as for `js.fit`.

    Returns:
        A model for `js.predict`, where `noisy=True` adds the variance of one replicate at each point. Its
        `.x`, `.y` and `.counts` describe the sites, and `js.loo` leaves out a site at a time.

    Examples:
        >>> replicates = np.repeat(y, 4) + np.random.default_rng(0).normal(0, 0.1, 4 * len(y))
        >>> model = js.stochastic.fit(np.repeat(x, 4, 0), replicates)
    """
    space = checks.space_of(x, space)
    sites = group(x, y, mask=mask, space=space, dtype=dtype)
    model = fit_sites(*sites, smooth=smooth, fit=fit, space=space, dtype=dtype)
    return model.replace(
        schema=model.schema._replace(
            names=model.schema.names or checks.names(x), outputs=(checks.response_name(y),)
        )
    )


def variances(model: Stochastic, x_new: ArrayLike) -> Variances:
    """The intrinsic and the extrinsic variance at points, given as for `js.predict`.

    Examples:
        >>> model = js.stochastic.fit_sites(x, y, np.full(len(y), 0.01), 5, fit=js.kriging.fit)
        >>> intrinsic, extrinsic = js.stochastic.variances(model, x_new)
    """
    logarithm = predict(model.log_variance.described_by(model.schema), x_new)
    return Variances(_lognormal_mean(logarithm.mean, logarithm.var), predict(model, x_new).var)


@jit("budget")
def _allocate(model: Stochastic, reference: Array, budget: int) -> Array:
    x, everywhere = model.sites, model.moments(reference)
    first = in_chunks(lambda rows: model.mse_reduction(rows, everywhere), x, 256)[:, 0] * model.runs.mask
    noise, mse = _intrinsic(model.log_variance, x)[:, 0], model.moments(x).var[:, 0]

    def one_more(_: Array, extra: Array) -> Array:
        # m further replicates at a site lower the integrated MSE in proportion to m/(m·mse + noise).
        gain = first * (mse + noise) * noise / ((extra * mse + noise) * ((extra + 1) * mse + noise))
        return extra.at[jnp.argmax(gain)].add(1)

    return lax.fori_loop(0, budget, one_more, jnp.zeros_like(first)).astype(int)


def allocate(model: Stochastic, budget: int, reference: ArrayLike | None = None) -> Array:
    """How many of `budget` further replicates to run at each site of `model.x`, shape (n,).

    Each goes where it most lowers the mean of the MSE over the `reference` points, by default the sites.

    Examples:
        >>> model = js.stochastic.fit_sites(x, y, np.full(len(y), 0.01), 5, fit=js.kriging.fit)
        >>> counts = js.stochastic.allocate(model, 100)
    """
    schema = model.schema
    reference = (
        model.sites
        if reference is None
        else schema.features(checks.points(reference, schema, "reference")[0])
    )
    return unpadded(_allocate(as_single(model), reference, checks.count("budget", budget)), model.schema.rows)
