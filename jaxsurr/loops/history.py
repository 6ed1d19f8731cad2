"""What a loop hands back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsurr.space.space import Space


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """Every run of a loop, in the order in which they finished, after any that it was given."""

    points: np.ndarray  # (n, d), encoded if there is a space
    y: np.ndarray  # (n,), or (n, k) for several outputs; NaN where a run failed
    constraints: np.ndarray  # (n, c): at most zero where a run is feasible
    round: np.ndarray  # (n,): 0 for given runs and the first design, then one more for each batch
    failures: dict[int, str]  # the reason for each row that failed
    stopped: str  # why the loop ended
    model: Any = None  # of y, then the constraints; the last one fitted, if any, when the loop was cut short
    space: Space | None = None

    @property
    def x(self) -> Any:
        """The inputs (n, d); with a space, as a dict of columns."""
        return self.points if self.space is None else self.space.decode(self.points)

    @property
    def feasible(self) -> np.ndarray:
        """Whether each run succeeded and met the constraints (n,)."""
        return ~np.isin(np.arange(len(self.points)), list(self.failures)) & (self.constraints <= 0).all(1)

    @property
    def best_so_far(self) -> np.ndarray:
        """The lowest feasible y up to each run (n,); infinite before the first."""
        if self.y.ndim > 1:
            raise AttributeError("runs with several outputs have no one best")
        return np.minimum.accumulate(np.where(self.feasible, self.y, np.inf))

    @property
    def best_y(self) -> float:
        """The lowest y of a feasible run; infinite if there is none."""
        return float(self.best_so_far.min(initial=np.inf))

    @property
    def best_x(self) -> Any:
        """The inputs (d,) of that run, or with a space their dict; NaN if there is none."""
        if self.best_y == np.inf:
            return (
                dict.fromkeys(self.space.names, np.nan)
                if self.space
                else np.full(self.points.shape[1], np.nan)
            )
        best = self.points[np.argmin(self.best_so_far)]
        return best if self.space is None else self.space.decode(best)

    def __repr__(self) -> str:
        text = f"History: {len(self.points)} runs, {len(self.failures)} failed; {self.stopped}"
        if self.y.ndim > 1:
            return text
        if self.best_y == np.inf:
            return text + "\n  no run is feasible"
        where = self.best_x if self.space else np.array2string(self.best_x, precision=5)
        return text + f"\n  lowest y {self.best_y:.8g} at x = {where}"
