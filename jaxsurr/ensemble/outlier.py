"""One wild run, as from a solver that diverged: finding it, and the doubt that it leaves beside it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr._gp.posterior import Posterior
from jaxsurr._jax import progress, stages
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree, Record, choose, is_concrete, on_host, pick
from jaxsurr._model.dataset import SAME_SITE, Runs
from jaxsurr.ensemble.members import PLAIN, solved
from jaxsurr.ensemble.posing import Posed
from jaxsurr.ensemble.search import MemberModes, find_modes
from jaxsurr.space.box import Box
from jaxsurr.space.warp import MARGIN, unwarp, warp

_FEWEST_RUNS = 12  # with which the others can outvote one
_SUSPECT = 7.0  # studentised leave-one-out error, above which the search is made again without the run
_WILD = 15.0  # standard errors from the prediction of that search
_APART = 4.0  # times the largest leave-one-out error of the other runs
_VISIBLE = 0.02  # of y's range: less is not worth giving up interpolation for


class Outlier(Record):
    """The run that a fit left out, if any. It may yet be true, so the variance beside it allows for it."""

    row: Array  # in floating point; −1 for none
    error: Array  # its y less the prediction, on the unit scale; zero for none
    site: Array  # (d,), in the unit cube
    radius: Array  # the distance to the nearest other run

    @staticmethod
    def none(runs: Runs) -> "Outlier":
        """That of a fit which kept all these runs."""
        fields: Any = (np.array(value, runs.y.dtype) for value in (-1, 0, [0] * runs.x.shape[1], 1))
        return Outlier(*fields)

    def rows(self, count: int) -> Array:
        """Which of so many rows it is."""
        return np.arange(count, dtype=self.row.dtype) == on_host(self.row)

    def std(self, unit: Array) -> Array:
        """The error (m,) to allow in the unit cube: all of it at the site, and none from `radius` on."""
        return self.error * jnp.maximum(1 - jnp.sum((unit - self.site[None]) ** 2, 1) / self.radius**2, 0)


@jit(once=True)
def _suspect(posterior: Posterior) -> Array:
    """The row whose leave-one-out error is out of all proportion, or −1."""
    (errors, variances), problem = posterior.system.held_out(), posterior.problem
    squares = jnp.nan_to_num(errors**2 / variances) * problem.runs.mask
    rest = (posterior.system.fit.sum_of_squares - squares.max()) / (problem.rows - 2)
    suspect = squares.max() > jnp.maximum(_SUSPECT**2, problem.rows / 2) * rest
    return jnp.where(suspect & (problem.rows >= _FEWEST_RUNS), jnp.argmax(squares), -1).astype(np.int32)


@jit(once=True)
def _judge(runs: Runs, row: Array, posed: Posed, t: Array, posterior: Posterior) -> Outlier:
    """The run in `row`, if it is wild by a member that was fitted without it."""
    problem, a = posed.problem, pick(posed.members, 0).parameters(t).y_warp
    own = pick(posed.units.runs(runs), row[None])
    mean, variance, _ = posterior.moments(own.x)
    error = own.y[0] - unwarp(mean[0], a, MARGIN)
    held_out = unwarp(posterior.problem.runs.y - posterior.system.held_out()[0], a, MARGIN)
    others = jnp.nan_to_num(held_out - problem.runs.y) * problem.runs.mask
    surprising = (warp(own.y, a, MARGIN) - mean)[0] ** 2 > _WILD**2 * (
        variance[0] + posterior.row_noise.max()
    )
    wild = surprising & (jnp.abs(error) > jnp.maximum(_APART * jnp.abs(others).max(), _VISIBLE))
    # Beside runs that are mostly equal, as on a floor, a lone other one is all that shows the response.
    varied = jnp.sum(jnp.diff(jnp.sort(problem.runs.y)) > 0) > problem.rows / 4

    unit = Box.around(runs.x).to_unit(runs.x)
    distances = jnp.linalg.norm(unit - unit[row][None], axis=1)
    radius = jnp.min(distances, where=distances > SAME_SITE, initial=unit.shape[1])
    return choose(
        wild & varied, Outlier(row.astype(error.dtype), error, unit[row], radius), Outlier.none(runs)
    )


def search(
    pose: Callable[[Runs, Array, Array], Posed],
    runs: Runs,
    replicated: Array,
    may_be_noisy: Array,
    may_leave_out: Array,
    tol: Array | None,
    blank: MemberModes,
) -> tuple[MemberModes, Outlier]:
    """`find_modes` for a cleaned column; and again without the most suspect run, if that proves wild."""
    no_row, no_outlier = np.array(-1, np.int32), Outlier.none(runs)

    # A loop of one or two turns, so that the search is compiled once.
    def turn(state: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
        kept, _, row, _ = state
        posed = pose(runs, replicated, row.astype(runs.y.dtype))
        with progress.part(float(is_concrete(row) and row < 0)):
            found = find_modes(posed.problem, posed.members, may_be_noisy, tol)
        solve = partial(solved, posed.problem, posed.members, found.minima.t, found.noisy)

        def suspect() -> Array:
            # The leader sees smaller faults, but may have bent its warps to a large one.
            judges: Any = stages.stack([found.leader, np.array(PLAIN, np.int32)])
            by_leader, by_plain = stages.each_index(
                lambda index: _suspect(solve(index)[1]), judges, len(runs.x)
            )
            return choose(by_plain >= 0, by_plain, by_leader)

        outlier = stages.cond(
            row >= 0, lambda: on_host(_judge(runs, row, posed, *solve(found.leader))), lambda: no_outlier
        )
        with progress.part(0.0):
            next_row: Any = stages.cond((row < 0) & may_leave_out, suspect, lambda: no_row)
        return choose((row < 0) | (outlier.row >= 0), found, kept), outlier, next_row, next_row >= 0

    first: tuple[PyTree, ...] = blank, no_outlier, no_row, np.True_
    return stages.while_loop(lambda state: state[3], turn, first)[:2]
