"""Where runs are not worth making: a model of failure, and results that only stand for one."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from jaxsurr import kernels, kriging
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.dataset import SAME_SITE
from jaxsurr._model.encoded import on_points
from jaxsurr.space.box import Box

_KERNEL = kernels.matern(2.5)
_CLIFF = 30.0  # times the range of all the values below it


class Failures(NamedTuple):
    """Where runs fail."""

    distance: Model  # beyond the edge of failure, and so negative where runs succeed
    sound: np.ndarray  # (n,): which of a model's runs are not among the failures


def failure_model(model: HasRuns, failed: Any) -> Failures:
    """What the points that `failed`, and a model's runs, say of where runs fail.

    The distance beyond the edge of failure is smooth where a label would jump, so the edge is carried on
    between and beyond the runs. At a run it lies between zero and the distance to the nearest run of the
    other kind. Where a point did both, it failed.
    """
    x = np.concatenate([failed, model.sites])
    features = np.asarray(model.schema.features(x))  # type: ignore[arg-type]
    unit = Box.around(features).to_unit(features)  # type: ignore[arg-type]
    distances = cdist(unit[: len(failed)], unit[len(failed) :])
    sound = (distances.min(0) > SAME_SITE) & (np.asarray(model.runs.mask) > 0)
    reach = np.r_[distances[:, sound].min(1, initial=np.inf), -distances.min(0)]
    used = np.r_[np.ones(len(failed), bool), sound]
    if not sound.any():
        raise ValueError("every run of the model is among those that failed")
    options: Any = {"mask": used, "space": model.space, "dtype": model.schema.dtype}
    return Failures(on_points(kriging.fit(x, reach / 2, _KERNEL, noise=(reach / 6) ** 2, **options)), sound)


def penalised(values: np.ndarray, unbiased: np.ndarray) -> np.ndarray:
    """Which values (n,) lie above a cliff, as the 1e10 that a solver returns for an impossible design does.

    Runs that gather at a minimum have a cliff above them too, so those below it must include some that are
    `unbiased` (n,): chosen without regard to their values.
    """
    order = values.argsort()
    ordered, below = values[order], np.arange(1, len(values))
    cliffs = (np.diff(ordered) > _CLIFF * (ordered[:-1] - ordered[0])) & (ordered[:-1] > ordered[0])
    cliffs &= (below >= 3) & (np.cumsum(unbiased[order])[:-1] >= max(2, unbiased.sum() / 4))
    return values > (ordered[:-1][cliffs][0] if cliffs.any() else np.inf)


def is_flag(values: np.ndarray) -> bool:
    """Whether a constraint's values (n,) say only whether it is met."""
    return len(np.unique(values)) <= 2 < len(values) - 1 and bool((values > 0).any())
