"""The probability that a model's response is at most a threshold, with all that is uncertain in it."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit, xlogy

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax import progress
from jaxsurr._model import text
from jaxsurr._model.base import HasRuns
from jaxsurr._model.boundary import as_model_with_runs, as_region, working
from jaxsurr._model.encoded import on_points
from jaxsurr._model.prediction import means_and_variances
from jaxsurr.analysis.subset_simulation import Population, nested_events
from jaxsurr.space.box import Box
from jaxsurr.space.regions import points_in
from jaxsurr.space.sampling import normal_to_unit, seed_of
from jaxsurr.space.space import Space
from jaxsurr.space.variables import is_category

System = Literal["series", "parallel"]

SURE = 1.96  # standard deviations, by which the outer and inner failure regions differ from the predicted one
_SIZE, _FEWEST, _MOST = 10_000, 6, 24  # points of a level, and independent simulations
_SAMPLING_ERROR = 0.02  # relative, at which those are enough
_NEAR = 0.05  # of an output's range over the runs: a margin that is near failure
_STARTS = 8  # of the search for the likeliest failures


def from_normal(region: Box | Space, u: np.ndarray) -> np.ndarray:
    """Encoded points (m, d) that follow the inputs' distributions, if u is standard normal."""
    return points_in(region, normal_to_unit(u))


def checked_event(threshold: ArrayLike, system: System) -> np.ndarray:
    """A user's `threshold` and `system`, checked."""
    if system not in ("series", "parallel"):
        raise ValueError(f"system must be 'series' or 'parallel'; got {system!r}")
    return np.asarray(checks.finite("threshold", checks.array("threshold", threshold, "float64").ravel()))


class LimitState(NamedTuple):
    """A model's failure, as a function of standard normal inputs."""

    model: HasRuns  # of encoded points
    region: Box | Space
    threshold: np.ndarray
    series: bool
    margins: np.ndarray  # (n, k): of the runs, above the threshold

    @staticmethod
    def of(model: Any, bounds: Bounds | None, threshold: ArrayLike, system: System) -> "LimitState":
        region, model = as_region(as_model_with_runs(model), bounds), on_points(model)
        limits, used = checked_event(threshold, system), np.asarray(model.runs.mask) > 0
        if len(limits) not in (1, len(model.schema.outputs)):
            raise ValueError(f"threshold has {len(limits)} entries, for the outputs {model.schema.outputs}")
        y = np.where(np.asarray(model.runs.observed) > 0, model.runs.y, np.nan)[used]
        return LimitState(model, region, limits, system == "series", y - limits)

    @property
    def scale(self) -> np.ndarray:
        span = np.nanmax(self.margins, 0) - np.nanmin(self.margins, 0)
        return np.where(span > 0, span, 1.0)

    def _combined(self, margins: np.ndarray) -> np.ndarray:
        return (np.min if self.series else np.max)(margins / self.scale, -1)

    @property
    def is_reached(self) -> bool:
        """Whether the runs lie on both sides of failure, or come near it."""
        margins = self._combined(self.margins)
        return bool(
            np.nanmin(margins) <= _NEAR and np.nanmax(margins) >= -_NEAR and np.ptp(self.margins, 0).any()
        )

    def points(self, u: np.ndarray) -> Any:
        return from_normal(self.region, u).astype(self.model.schema.dtype)

    def __call__(self, u: np.ndarray, shifts: ArrayLike = (0.0,)) -> np.ndarray:
        """The margin (m, c) if every output were so many standard deviations (c,) above its prediction."""
        x = self.points(u)
        mean, variance = means_and_variances(self.model, x, False)
        shifted = (mean - self.threshold)[:, None] + np.array(shifts)[:, None] * np.sqrt(variance)[:, None]
        allowed = self.region.allows(x) if isinstance(self.region, Space) else np.ones(len(x), bool)
        return np.where(allowed[:, None], self._combined(shifted), np.nan)

    def simulated(self, shifts: ArrayLike, size: int, rng: np.random.Generator) -> list[Population]:
        """Where each of those margins is at most zero, for rising `shifts`."""
        u = rng.standard_normal((size, self.model.schema.inputs))
        values = self(u, shifts)
        if (allowed := ~np.isnan(values).any(1)).sum() < size / 50:
            raise ValueError(
                "the space's constraint, or a model that failed, leaves almost none of the inputs"
            )
        rows = np.resize(np.flatnonzero(allowed), size)
        return nested_events(lambda u: self(u, shifts), Population(u[rows], values[rows]), rng)


@dataclass(frozen=True, eq=False, repr=False)
class FailureProbability:
    """What `js.failure_probability` found.

    `probability` is that of the predicted response, and NaN if the model never fails. It is not `conclusive`
    if no run came near failure. `likeliest` holds the most probable point of each failure region, best first,
    and `importance` each input's share (d,) in what sets failures apart. `history` is a loop's.
    """

    probability: float
    sampling_error: float
    conclusive: bool
    likeliest: Any
    importance: np.ndarray
    model: Any
    _limits: tuple[float, float]  # the probabilities of the inner and outer regions
    history: Any = None

    @property
    def x(self) -> Any:
        """The runs' inputs; with a space, as a dict of columns."""
        if self.history is not None:
            return self.history.x
        return self.model.x if self.model.space is None else self.model.space.decode(self.model.x)

    @property
    def y(self) -> Any:
        """Their outputs: NaN where the simulator gave none."""
        return (self.model if self.history is None else self.history).y

    @property
    def reliability_index(self) -> float:
        """β = −Φ⁻¹(probability)."""
        return float(-ndtri(self.probability))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Limits on the probability, which count the model's error and the sampling error."""
        z, (inner, outer) = ndtri((1 + checks.probability("level", level, "float64")) / 2), self._limits
        if not (self.conclusive and self.probability > 0):
            return inner, outer
        with np.errstate(divide="ignore"):
            spread = np.hypot(
                np.log(np.divide([inner, outer], self.probability)) / SURE,
                self.sampling_error / self.probability,
            )
        lower, upper = self.probability * np.exp(z * spread * [-1, 1])
        return float(lower), float(min(upper, 1))

    def __repr__(self) -> str:
        limits = "{:.3g} to {:.3g}".format(*self.interval())
        if self.likeliest is None:
            return f"Probability of failure: cannot tell.\n{self.history}"
        if not self.conclusive:
            return (
                "Probability of failure: cannot tell, since no run has come near its edge.\n"
                f"  It may be from {limits}. js.failure_probability(simulator, ...) seeks that edge."
            )
        fields = {
            "95% interval": limits,
            "reliability index": f"{self.reliability_index:.3f}",
            "runs": str(len(self.y)),
        }
        likeliest = (
            np.asarray(list(self.likeliest.values()), object).T
            if isinstance(self.likeliest, dict)
            else self.likeliest
        )
        rows = [
            [
                self.model.names[j],
                f"{self.importance[j]:.0%}",
                *(v if isinstance(v, str) else f"{v:.4g}" for v in likeliest[:3, j]),
            ]
            for j in np.argsort(-self.importance)[:15]
        ]
        heads = ["input", "importance", *["likeliest failure", "next", "next"][: len(likeliest)]]
        return "\n".join(
            [
                f"Probability of failure: {self.probability:.3g}",
                *text.fields(fields),
                "",
                *text.table([heads, *rows]),
            ]
        )


def _likeliest(state: LimitState, u: np.ndarray) -> np.ndarray:
    """The points of the failure regions that are nearest to the origin, from a sample (m, d) of them."""
    from scipy.optimize import minimize  # slow to import

    region, d = state.region, u.shape[1]
    moves = np.array(
        [each.continuous for each in region.inputs.values()] if isinstance(region, Space) else [True] * d
    )

    def slope(point: np.ndarray) -> np.ndarray:
        values = state(point + 1e-3 * np.r_[np.eye(d), -np.eye(d)])[:, 0]
        return (values[d:] - values[:d]) / 2e-3

    def descended(start: np.ndarray) -> np.ndarray:
        limit = {"type": "ineq", "fun": lambda point: -state(np.array([point] * 2))[0], "jac": slope}
        free = np.where(moves[:, None], [-8, 8], start[:, None])
        found = minimize(
            lambda v: v @ v / 2,
            start,
            jac=lambda v: v,
            bounds=free,
            constraints=limit,
            options={"maxiter": 30},
        )
        return found.x if limit["fun"](found.x)[0] > -1e-4 and found.x @ found.x < start @ start else start  # type: ignore[operator]

    u, found = u[np.argsort(np.sum(u**2, 1))], []
    for _ in range(_STARTS):
        if len(u):
            found.append(best := descended(u[0]))
            u = u[1:][u[1:] @ best < 0.8 * best @ best]  # those beyond its tangent plane belong to it
    kept: list[np.ndarray] = []
    for point in sorted(found, key=np.linalg.norm):
        distinct = all(np.linalg.norm(point - other) > 0.5 for other in kept)
        if distinct and (not kept or point @ point < kept[0] @ kept[0] + 2 * np.log(100)):
            kept.append(point)
    return np.reshape(kept, (-1, d))


def _importance(region: Box | Space, u: np.ndarray) -> np.ndarray:
    """Shares (d,) in the change of the normal scores' mean squares, which for a plane are FORM's α²."""
    scores = region.normal_scores(u) if isinstance(region, Space) else u
    change = np.abs(np.mean(scores**2, 0) - 1)
    for j, each in enumerate(region.inputs.values() if isinstance(region, Space) else ()):
        if is_category(each):  # twice the divergence of its levels' shares, which for a shift is the same
            shares = np.unique(each.from_unit(ndtr(u[:, j])), return_counts=True)[1] / len(u)
            change[j] = 2 * xlogy(shares, shares * len(each.labels)).sum()  # type: ignore[attr-defined]
    return change / (change.sum() or 1)


def estimate(
    model: Any, bounds: Bounds | None, key: Array, threshold: ArrayLike, system: System
) -> FailureProbability:
    """`js.failure_probability` of a fitted model."""
    state, rng = LimitState.of(model, bounds, threshold, system), np.random.default_rng(seed_of(key))
    found, failures = [], []
    with working("Probability of failure", model.width):
        for count in progress.steps(range(1, _MOST + 1)):
            events = state.simulated([-SURE, 0, SURE], _SIZE, rng)
            found.append([each.probability for each in events])
            failures.append(events[1].u[: _SIZE * bool(events[1].probability)])
            (outer, probability, inner), error = (
                np.mean(found, 0),
                np.std(found, 0)[1] / max(count - 1, 1) ** 0.5,
            )
            # Few simulations may agree by luck. Each level adds at least this to the squared relative error.
            error = max(error, probability * np.sqrt(-20 / _SIZE * np.log10(probability or 1) / count))
            if count >= _FEWEST and error <= _SAMPLING_ERROR * probability:
                break
        u = np.concatenate(failures)
        likeliest = state.points(_likeliest(state, u))
    if not (conclusive := state.is_reached and probability > 0):
        # All that runs on one side can show by themselves, even if they were drawn from the inputs.
        unseen = min(3 / len(state.margins), 1)
        inner, outer = (0.0, max(outer, unseen)) if probability < 0.5 else (min(inner, 1 - unseen), 1.0)
    return FailureProbability(
        float(probability or np.nan),
        float(error * stdtrit(count - 1, 0.975) / SURE),  # as it comes from so few simulations
        bool(conclusive),
        state.region.decode(likeliest) if isinstance(state.region, Space) else likeliest,
        _importance(state.region, u) if len(u) else np.full(u.shape[1], np.nan),
        model,
        (float(inner), float(outer)),
    )
