"""A user's description of a study, checked before the first costly run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from jaxsurr import _checks as checks
from jaxsurr import designs
from jaxsurr._checks.tables import Bounds
from jaxsurr._model.base import Model
from jaxsurr._model.schema import Schema
from jaxsurr.loops.ledger import given_runs
from jaxsurr.loops.roles import Roles
from jaxsurr.space.box import Box
from jaxsurr.space.space import Space

Fit = Callable[[np.ndarray, np.ndarray], Model]

_DRAWN = 8  # with more, the farthest would mostly lie on the edge


@dataclass(frozen=True)
class Brief:
    """What stays the same throughout a study."""

    limits: np.ndarray  # (d, 2)
    space: Space | None
    names: tuple[str, ...] | None  # of the inputs
    roles: Roles
    given: list[Any]
    key: Array
    budget: float  # infinite if there is none
    fit: Fit | None
    noise: np.ndarray | None  # a variance for all the outputs, or for each
    costs: list[float] | None  # of several solvers

    @staticmethod
    def of(
        bounds: Bounds,
        roles: Roles,
        key: Array,
        budget: float | None,
        x: ArrayLike | None,
        y: ArrayLike | None,
        initial: Any,
        fit: Fit | None,
        noise: ArrayLike | None = None,
        costs: ArrayLike | None = None,
    ) -> "Brief":
        checks.precision(None)
        if (space := checks.as_space(bounds)) is None:
            names = checks.names(x) or checks.names(initial)
            box = checks.whole_bounds(bounds, names)
            limits = np.stack([box.lower, box.upper], 1)
        else:
            names, limits = space.names, np.array([each.ends for each in space.inputs.values()])
        if not (fit is None or callable(fit)):
            raise TypeError(f"fit must be a function (x, y) that returns a model; got {fit!r}")
        prices = _checked_costs(costs, roles, fit)
        if budget is not None:
            budget = (
                float(checks.number("budget", budget, "float64"))
                if prices
                else checks.count("budget", budget)
            )
        given = given_runs(x, y, len(limits), space, roles)
        if fit is None and budget and not prices:
            checks.check_exact_size(len(given) + int(budget))
        variances = _checked_noise(noise, roles, fit)
        return Brief(limits, space, names, roles, given, key, budget or np.inf, fit, variances, prices)

    @property
    def inputs(self) -> int:
        return len(self.limits)

    @property
    def region(self) -> Box | Space:
        """Where runs may go."""
        return self.space or Box(*self.limits.T)

    def within(self, limits: np.ndarray) -> "Brief":
        """This brief with narrower limits (d, 2) for some of its inputs."""
        if self.space is None:
            return replace(self, limits=limits)
        pairs = zip(self.space.inputs.items(), limits, (limits != self.limits).any(1), strict=True)
        inputs = {name: each.within(ends) if moved else each for (name, each), ends, moved in pairs}
        return replace(self, limits=limits, space=self.space.changed(inputs=inputs))

    def identity(self, loop: str, label: str) -> dict[str, Any]:
        """What tells this study from others, apart from its space."""
        return {
            "loop": loop,
            "label": str(label),
            "bounds": self.limits.tolist(),
            "key": jax.random.key_data(self.key).tolist(),
            "inputs": self.inputs,
            "roles": self.roles.each,
            "names": self.roles.names,
            "costs": self.costs,
            "given": self.given,
        }

    def encoded(self, points: Any) -> np.ndarray:
        return np.asarray(checks.encoded(self.space, points))

    def random(self, count: int, key: Array) -> np.ndarray:
        """Encoded points (count, d) from the whole region."""
        return self.encoded(designs.random(self.space or self.limits, count, key=key))

    def distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Those (m, n) between encoded points, in the unit cube of their features."""
        features: Any = self.space.encoding.features if self.space else np.asarray
        widths = np.ptp(features(self.limits.T), 0)
        return cdist(*(features(each) / np.where(widths > 0, widths, 1) for each in (points, others)))

    def in_gaps(self, count: int, key: Array, taken: np.ndarray) -> np.ndarray:
        """Encoded points (count, d), each the farthest of a few random ones from those that are taken."""
        for drawn in self.random(_DRAWN * count, key).reshape(count, _DRAWN, -1):
            taken = np.r_[taken, drawn[[self.distances(drawn, taken).min(1, initial=np.inf).argmax()]]]
        return taken[-count:]

    def hypercube(self, count: int) -> np.ndarray:
        """A maximin Latin hypercube of encoded points, less any that discrete inputs make repeat."""
        if not count:
            return self.limits.T[:0]
        points = self.encoded(
            designs.latin_hypercube(self.space or self.limits, count, key=self.key, maximin=True)
        )
        return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]

    def first_size(self, wanted: float, batch: int) -> int:
        """So many runs and one for each further level, within half the budget, in whole batches."""
        wanted += int(np.bincount(self.space.encoding.owners).max()) - 1 if self.space else 0
        wanted = max(min(wanted, np.floor((len(self.given) + self.budget) / 2)), 3) - len(self.given)
        return int(min(-(-max(wanted, 0) // batch) * batch, self.budget))

    def first_points(self, initial: Any) -> np.ndarray:
        """A user's `initial`, as encoded points."""
        if np.isscalar(initial) or getattr(initial, "shape", None) == ():
            size, points = checks.count("initial", initial), None
        else:
            schema = Schema(0, self.inputs, "float64", self.names, space=self.space)
            points = np.asarray(checks.points(initial, schema, "initial")[0])
            size = len(points)
            if self.space and (barred := ~self.space.allows(points)).any():
                where = self.space.decode(points[barred][0])
                raise ValueError(f"initial has a point that the space does not allow: {where}")
        if size * (self.costs or [1])[0] > self.budget:
            raise ValueError(
                f"the first design has {size} runs, which is more than the budget of {self.budget:g}"
            )
        return self.hypercube(size) if points is None else points


def _checked_costs(costs: ArrayLike | None, roles: Roles, fit: Fit | None) -> list[float] | None:
    if costs is None:
        return None
    values = checks.array("costs", costs, "float64")
    if (
        values.ndim != 1
        or len(values) < 2
        or not (np.isfinite(values).all() and (np.diff(values, prepend=0) > 0).all())
    ):
        raise ValueError(f"costs must be two or more numbers above zero, cheapest first; got {costs!r}")
    if fit is not None or not len(roles.signs):
        raise ValueError("several solvers need an objective, and take no fit=")
    return values.tolist()


def _checked_noise(noise: ArrayLike | None, roles: Roles, fit: Fit | None) -> np.ndarray | None:
    if noise is None:
        return None
    values = np.nan_to_num(checks.array("noise", roles.in_order(noise), "float64").ravel(), nan=-1.0)
    needed = roles.needed(len(values)) if len(values) > 1 else [True]
    if len(needed) != len(values) or not (np.isfinite(values) & (values >= 0))[needed].all():
        raise ValueError(
            f"noise must be a variance, zero or more, for all the outputs or for each; got {noise!r}"
        )
    if fit is not None:
        raise ValueError("noise= is for the default fit; with fit=, give the noise to that function")
    return values
