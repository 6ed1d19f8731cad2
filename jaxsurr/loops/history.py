"""What a loop hands back."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """Every run of a loop, in the order in which they finished, after any that it was given."""

    x: np.ndarray  # (n, d)
    y: np.ndarray  # (n,), or (n, k) for several outputs; NaN where a run failed
    constraints: np.ndarray  # (n, c): at most zero where a run is feasible
    round: np.ndarray  # (n,): 0 for given runs and the first design, then one more for each batch
    failures: dict[int, str]  # the reason for each row that failed
    stopped: str  # why the loop ended
    model: Any = None  # of y, then the constraints; the last one fitted, if any, when the loop was cut short

    @property
    def feasible(self) -> np.ndarray:
        """Whether each run succeeded and met the constraints (n,)."""
        return ~np.isin(np.arange(len(self.x)), list(self.failures)) & (self.constraints <= 0).all(1)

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
    def best_x(self) -> np.ndarray:
        """The inputs (d,) of that run; NaN if there is none."""
        if self.best_y == np.inf:
            return np.full(self.x.shape[1], np.nan)
        return self.x[np.argmin(self.best_so_far)]

    def __repr__(self) -> str:
        text = f"History: {len(self.x)} runs, {len(self.failures)} failed; {self.stopped}"
        if self.y.ndim > 1:
            return text
        if self.best_y == np.inf:
            return text + "\n  no run is feasible"
        return text + f"\n  lowest y {self.best_y:.8g} at x = {np.array2string(self.best_x, precision=5)}"
