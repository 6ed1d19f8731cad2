"""`js.calibrate`, and what it finds."""

import itertools
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.stats import norm
from numpy.typing import ArrayLike
from scipy import special

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax.compile import jit
from jaxsurr._model import text
from jaxsurr._model.base import Model
from jaxsurr._model.boundary import working
from jaxsurr._model.encoded import on_points
from jaxsurr._model.prediction import Prediction, as_result
from jaxsurr.calibration.cells import likelihood_of, setting_sites
from jaxsurr.calibration.likelihood import Likelihood
from jaxsurr.calibration.measurements import Measurements, checked_settings
from jaxsurr.calibration.prior import Prior
from jaxsurr.space.box import Box
from jaxsurr.space.space import Space
from jaxsurr.space.variables import Discrete

_POPULATIONS = 2  # which are independent, so that their agreement shows convergence
_EFFORTS = 1, 3, 10  # tried in turn, until they agree
_RHAT, _EVIDENCE = 1.03, 2.0  # the most by which they may differ
_LEFT = 0.75  # of an input's prior, above which the measurements do not determine it
_UNLIKELY = 1e-4  # the probability of a misfit, below which no input explains the measurements
_MIXED = 200  # samples, over which predictions are averaged


@jit(once=True)
def _inputs(prior: Prior, z: Array) -> tuple[Array, Array]:
    return jax.vmap(lambda z: (prior.values(z), prior.unit(z)))(z)


@jit()
def _misfits(likelihood: Likelihood, x: Array, z: Array, noise: Array) -> Array:
    """Sums of squares of the cells, for this `noise`, and a surrogate's error twice as large as it says."""

    def of(x: Array, z: Array) -> Array:
        nuisance = likelihood.nuisance(z)._replace(noise=noise)
        return jnp.sum(doubtful.residual(x, nuisance)[1] ** 2)

    doubtful = likelihood.replace(error_pattern=4 * likelihood.error_pattern)
    return lax.map(lambda pair: of(*pair), (x, z))


@jit()
def _reality(model: Model, likelihood: Likelihood, x: Array, z: Array, new: Array, sites: Array) -> Any:
    """The mean and the variance (m, k) of the real response at `new` settings, over samples x and z."""

    def add(sums: Any, sample: tuple[Array, Array]) -> tuple[Any, None]:
        mean, variance = likelihood.reality(model, *sample, new, sites)
        count, centre, squares = sums[0] + 1, sums[1], sums[2]
        moved = centre + (mean - centre) / count
        return (count, moved, squares + variance + (mean - centre) * (mean - moved)), None

    blank = jnp.zeros((len(new), len(model.schema.outputs)), x.dtype)
    count, mean, squares = lax.scan(add, (blank[0, 0], blank, blank), (x, z))[0]
    return mean, squares / count


class Calibration:
    """The posterior of the unknown inputs. Print it for a summary.

    Attributes:
        names: those of the unknown inputs.
        samples: from the posterior, (draws, u); with a space, as a dict of columns.
        points: the same as an array, of encoded points if there is a space.
        noise: the variance of a measurement, as given or as estimated, in the shape of one.
        converged: whether two independent populations of samples agree.
        rhat: Gelman and Rubin's statistic (u,) between them. It is near one if they do.
        explained: False if no input brings the model within the noise and its own error of the measurements.
        undetermined: the names of the inputs whose posterior is little narrower than their prior.
        log_evidence: the logarithm of the measurements' marginal likelihood, by which to compare models.
        log_likelihood: as from `js.calibration.log_likelihood`.

    Examples:
        >>> result = js.calibrate(js.kriging.fit(x, y), 0.8, bounds, noise=0.05**2, key=key)
        >>> result.samples, result.converged, result.undetermined
    """

    def __init__(
        self,
        model: Model,
        region: Box | Space,
        data: Measurements,
        likelihood: Likelihood,
        prior: Prior,
        found: list[Any],
        draws: int,
    ) -> None:
        self._model, self._known, self._prior, self.log_likelihood = model, data.known, prior, likelihood
        self.names = tuple(itertools.compress(model.names, ~data.known))
        self.schema = model.schema._replace(names=self.names, inputs=len(self.names), space=None)
        particles, inputs = np.array([each.particles for each in found]), len(self.names)
        within, between = particles.var(1).mean(0), particles.mean(1).var(0, ddof=1)
        rhat, evidence = np.sqrt(1 + between / (within + 1e-300)), [each.log_evidence for each in found]
        self.rhat, self.log_evidence = rhat[:inputs], float(special.logsumexp(evidence) - np.log(len(found)))
        distinct = len(np.unique(particles[..., 0])) > particles[..., 0].size / 2
        agree = rhat.max() < _RHAT and np.ptp(evidence) < _EVIDENCE
        self.converged = bool(agree and distinct and all(each.complete for each in found))

        z: Any = particles.swapaxes(0, 1).reshape(-1, particles.shape[2])
        points, unit = map(np.asarray, _inputs(prior, z[:, :inputs]))
        kept = np.ones(len(z), bool)
        if isinstance(region, Space):
            kept = region.allows(data.settings[:1] + points @ np.asarray(likelihood.placing))
            if not kept.any():
                raise ValueError("no input that the space allows explains the measurements")
            names = [name for name, known in zip(region.names, data.known, strict=True) if not known]
            self.names, own = tuple(names), Space({name: region.inputs[name] for name in names})
            self.schema = self.schema._replace(names=self.names, space=own)
        kept &= kept.cumsum() <= draws
        self.points, self._unit, self._z = points[kept], unit[kept], z[kept, inputs:]
        self.samples: Any = (
            self.schema.space.decode(self.points) if self.schema.space else jax.device_put(self.points)
        )
        self._noise = float(np.mean(np.square(jax.vmap(likelihood.nuisance)(self._z).noise)))
        self.noise = model.schema.squeeze(self._noise * data.variance)
        self.undetermined = [name for name, left in zip(self.names, self._left, strict=True) if left > _LEFT]
        self.explained = self._misfit_probability(data) > _UNLIKELY

    @property
    def _left(self) -> np.ndarray:
        """The share (u,) of each input's prior that its posterior covers: the exponential of an entropy."""
        counts = np.array([np.histogram(column, 32, (0, 1))[0] for column in self._unit.T])
        return np.exp(special.entr(counts / len(self._unit)).sum(1)) / 32

    def _misfit_probability(self, data: Measurements) -> float:
        """That of as poor a fit as the best sample's, or of what lies outside the cells."""
        likelihood, cells = self.log_likelihood, len(self.log_likelihood.target)
        squares, dof, allowance = map(float, likelihood.rest)
        noise, free, beyond = 1.0, 1e9, 1.0
        if likelihood.estimates_noise and dof >= 3 and squares:
            noise, free = squares / dof, dof  # since the sampled noise grows to cover any misfit
        elif dof and not likelihood.estimates_noise:
            beyond = special.chdtrc(dof, max(squares - 4 * allowance, 0))
        rows, std = np.arange(64) % len(self.points), np.asarray(noise**0.5, self._z.dtype)
        least = np.min(_misfits(likelihood, self.points[rows], self._z[rows], std))
        return min(special.fdtrc(cells, free, least / cells), beyond)

    @property
    def mean(self) -> np.ndarray:
        """That of each input (u,)."""
        return self.points.mean(0)

    @property
    def std(self) -> np.ndarray:
        """The standard deviation of each (u,)."""
        return self.points.std(0)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Central limits (lower, upper) for each input (u,)."""
        level = checks.probability("level", level, "float64")
        lower, upper = np.quantile(self.points, [(1 - level) / 2, (1 + level) / 2], 0)
        return lower, upper

    def log_density(self, x: ArrayLike, nuisance: ArrayLike | None = None) -> Array:
        """The log of the prior times `log_likelihood`, as a JAX function with the same arguments."""
        value = self.log_likelihood(x, nuisance) + self._prior.log_density(jnp.asarray(x, self._z.dtype))
        return value if nuisance is None else value + jnp.sum(norm.logpdf(jnp.asarray(nuisance)))

    def predict(self, settings: Any = None, noisy: bool = False) -> Prediction:
        """The real response, with any discrepancy, at rows of `settings`; with `noisy`, a new measurement."""
        schema = self._model.schema
        known, new = checked_settings(settings, schema)
        if (known != self._known).any():
            raise ValueError(
                f"settings must hold the inputs {list(itertools.compress(schema.labels, self._known))}"
            )
        rows = np.arange(_MIXED) * len(self.points) // _MIXED
        where = (each.astype(schema.dtype) for each in (new, setting_sites(self._model, known, new)))
        found = _reality(
            on_points(self._model), self.log_likelihood, self.points[rows], self._z[rows], *where
        )
        mean, variance = as_result(found, schema, settings is None)
        return Prediction(
            mean, variance + noisy * np.broadcast_to(self.noise, mean.shape).astype(schema.dtype)
        )

    @property
    def warnings(self) -> list[str]:
        """What makes this posterior unfit for use, in words."""
        found = []
        if not self.explained:
            hint = " If the simulator may be off, pass discrepancy=True." * (
                not self.log_likelihood.discrepancy
            )
            found.append(
                f"No input explains the measurements. Check the bounds, the units and the noise.{hint}"
            )
        if not self.converged:
            found.append(f"The sampler has not converged (R-hat {self.rhat.max():.2f}). Try more draws.")
        return found

    def _row(self, j: int) -> list[str]:
        own, values = self.schema.space and self.schema.space.inputs[self.names[j]], self.points[:, j]
        remark = "not determined" * (self.names[j] in self.undetermined)
        if isinstance(own, Discrete) and own.labels != own.codes:
            labels, counts = np.unique(own.decode(values), return_counts=True)
            return [
                self.names[j],
                f"{labels[counts.argmax()]} ({counts.max() / len(values):.0%})",
                "",
                remark,
            ]
        gaps = np.diff(np.sort(self._unit[:, j]))[len(values) // 50 : -len(values) // 50]
        if not remark and gaps.size and gaps.max() > 0.2 * np.ptp(self._unit[:, j]):
            remark = "several modes"
        lower, upper = (limit[j] for limit in self.interval())
        return [
            self.names[j],
            f"{values.mean():.4g} ± {values.std():.2g}",
            f"{lower:.4g} to {upper:.4g}",
            remark,
        ]

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        lines = [f"Calibration: {len(self.points):,} samples, {state} (R-hat {self.rhat.max():.2f})"]
        lines += [f"  Warning: {warning}" for warning in self.warnings]
        lines += text.table(
            [["input", "posterior", "95% interval", ""], *map(self._row, range(len(self.names)))]
        )
        with np.errstate(all="ignore"):
            tied = np.argwhere(np.triu(np.abs(np.atleast_2d(np.corrcoef(self._unit.T))) > 0.9, 1))
        lines += [f"  {self.names[i]} and {self.names[j]} are determined only together." for i, j in tied[:5]]
        if self.log_likelihood.estimates_noise:
            lines.append(
                f"  noise: standard deviation {text.numbers(np.unique(self.noise) ** 0.5, 4)} (found)"
            )
        return "\n".join(lines)


def calibrate(
    model: Model,
    observed: ArrayLike,
    bounds: Bounds | None = None,
    *,
    key: Array,
    noise: ArrayLike | None = None,
    settings: Any = None,
    discrepancy: bool = False,
    draws: int = 1000,
) -> Calibration:
    """The posterior of a model's inputs, given measurements of its outputs. It needs the `calibration` extra.

    The surrogate's own error counts beside the noise, with its correlations across outputs and settings.

    Args:
        model: any fitted regression model.
        observed: one measurement, in the shape of the model's response; or several, along a first axis. NaN
            marks a value that was not measured. A table's columns are matched by name.
        bounds: the prior of the unknown inputs: a box in which they are uniform, or a `js.Space`. The default
            is the model's space, or else the range of its runs.
        noise: the variance of a measurement's error: one number, or one for each output, measurement or
            value. None estimates it.
        settings: the inputs that are known, as a table with a row for each measurement. The columns of an
            array are the model's first inputs.
        discrepancy: allow for the simulator itself being off, smoothly in the settings and along a field
            (Kennedy and O'Hagan, 2001). The inputs are then less well determined.
        draws: the number of samples.

    Returns:
        `.samples` (draws, u) of the u unknown inputs, `.interval(level)` and `.predict(settings)`. Print it
        to see whether it converged, and which inputs the measurements leave open.

    Warns:
        UserWarning: if no input explains the measurements, or the sampler has not converged.

    Examples:
        >>> result = js.calibrate(js.kriging.fit(x, y), 0.8, bounds, noise=0.05**2, key=key)
        >>> lower, upper = result.interval(0.95)
    """
    from jaxsurr.calibration.sampling import population  # which needs the extra

    likelihood, data, region = likelihood_of(model, observed, bounds, noise, settings, bool(discrepancy))
    prior = jax.device_put(Prior.of(region, ~data.known, model.schema.dtype))
    count, x64 = max(-(-checks.count("draws", draws) // _POPULATIONS), 250), jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def sample(effort: int, number: int) -> Any:
        with jax.enable_x64(x64):  # which is a setting of each thread
            return population(likelihood, prior, count, effort, jax.random.fold_in(key, number))

    with working("Calibrating", 0), ThreadPoolExecutor(_POPULATIONS) as pool:
        for effort in _EFFORTS:
            found = list(pool.map(sample, [effort] * _POPULATIONS, range(_POPULATIONS)))
            result = Calibration(model, region, data, likelihood, prior, found, draws)
            if result.converged or not result.explained:
                break
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
    return result
