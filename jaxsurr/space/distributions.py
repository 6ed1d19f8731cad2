"""A random input, from a SciPy distribution. It is kept as plain numbers, so that a file can hold it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from jaxsurr.space.variables import Variable

_TAIL = 1e-3  # the probability beyond each infinite end of the range in which runs are proposed
_SCORES = np.linspace(-7, 7, 2801)  # normal scores, at which a user's own distribution is tabulated


@dataclass(frozen=True, repr=False)
class Random(Variable):
    family: str | None  # a name in scipy.stats; or None, and `parameters` holds the quantiles at `_SCORES`
    parameters: tuple[float, ...]  # the shapes, the location and the scale

    @staticmethod
    def of(distribution: Any) -> "Random":
        from scipy import stats  # slow to import

        family: Any = getattr(distribution, "dist", distribution)
        if isinstance(family, stats.rv_discrete):
            raise ValueError("a distribution must be continuous; use js.space.integer or js.space.levels")
        name = getattr(family, "name", "")
        if family is distribution or type(family) is not type(getattr(stats, name, None)):
            quantile = distribution.ppf if hasattr(distribution, "ppf") else distribution.icdf
            return Random(None, tuple(quantile(ndtr(_SCORES)).tolist()))
        order = [*(distribution.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1} | dict(zip(order, distribution.args, strict=False)) | distribution.kwds
        if any(np.ndim(value) for value in given.values()):
            raise ValueError("a distribution's parameters must each be one number")
        return Random(name, tuple(float(given[key]) for key in order))

    def _quantiles(self, unit: np.ndarray) -> np.ndarray:
        from scipy import stats

        if self.family is None:
            return np.interp(ndtri(unit), _SCORES, self.parameters)
        if not isinstance(family := getattr(stats, self.family, None), stats.rv_continuous):
            raise ValueError(f"SciPy has no continuous distribution named {self.family!r}")
        return family.ppf(unit, *self.parameters)

    @property
    def ends(self) -> tuple[float, float]:
        support, inner = self._quantiles(np.array([[0, 1], [_TAIL, 1 - _TAIL]]))
        lower, upper = support if self.family and np.isfinite(support).all() else inner
        return float(lower), float(upper)

    def check(self) -> None:
        if not self.ends[0] < self.ends[1]:
            raise ValueError(f"the parameters of {self!r} are not valid")

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        lower, upper = self.ends
        return np.select([unit <= 0, unit >= 1], [lower, upper], self._quantiles(unit))

    def __repr__(self) -> str:
        return f"{self.family}{self.parameters}" if self.family else "a tabulated distribution"
