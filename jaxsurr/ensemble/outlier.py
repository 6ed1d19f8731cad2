"""One wild run, as from a solver that diverged: finding it, and the doubt that it leaves beside it."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr._gp.estimation import profile_sigma2
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import ScaledProblem
from jaxsurr._jax.pytree import PyTree, Record, choose, pick
from jaxsurr._model.dataset import SAME_SITE, Runs
from jaxsurr.ensemble.members import PLAIN, Member, warped_runs, with_noise_hypothesis
from jaxsurr.ensemble.search import MemberModes, find_modes
from jaxsurr.ensemble.units import Units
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

    def rows(self, count: int) -> Array:
        """Which of so many rows it is."""
        return jnp.arange(count, dtype=self.row.dtype) == self.row

    def std(self, unit: Array) -> Array:
        """The error (m,) to allow in the unit cube: all of it at the site, and none from `radius` on."""
        return self.error * jnp.maximum(1 - jnp.sum((unit - self.site[None]) ** 2, 1) / self.radius**2, 0)


def without(runs: Runs, rows: Array) -> Runs:
    """A cleaned column with some rows masked, whose y no longer sets its range."""
    rest = runs.without(rows)
    return rest.replace(y=jnp.where(rest.mask > 0, rest.y, rest.y[jnp.argmax(rest.mask)]))


def _judge(
    runs: Runs, row: Array, problem: ScaledProblem, units: Units, member: Member, t: Array
) -> tuple[Array, Array]:
    """By one member, the most suspect row or −1; and the error at `row`, left out, if that is wild."""
    parameters = member.parameters(t)
    a, warped = parameters.y_warp, problem.replace(runs=warped_runs(problem.runs, parameters.y_warp))
    posterior = profile_sigma2("reml", Posterior.solve(warped, parameters.covariance))
    errors, variances = posterior.system.held_out()
    squares = jnp.nan_to_num(errors**2 / variances) * problem.runs.mask
    rest = (posterior.system.fit.sum_of_squares - squares.max()) / (problem.rows - 2)
    suspect = squares.max() > jnp.maximum(_SUSPECT**2, problem.rows / 2) * rest

    own = pick(units.runs(runs), row[None])
    mean, variance, _ = posterior.moments(own.x)
    error = own.y[0] - unwarp(mean[0], a, MARGIN)
    others = jnp.nan_to_num(unwarp(warped.runs.y - errors, a, MARGIN) - problem.runs.y) * problem.runs.mask
    surprising = (warp(own.y, a, MARGIN) - mean)[0] ** 2 > _WILD**2 * (
        variance[0] + posterior.row_noise.max()
    )
    wild = surprising & (jnp.abs(error) > jnp.maximum(_APART * jnp.abs(others).max(), _VISIBLE))
    # Beside runs that are mostly equal, as on a floor, a lone other one is all that shows the response.
    varied = jnp.sum(jnp.diff(jnp.sort(problem.runs.y)) > 0) > problem.rows / 4
    return jnp.where(suspect, jnp.argmax(squares), -1), jnp.where(wild & varied, error, 0.0)


def search(
    pose: Callable[[Runs, Array], tuple[Units, ScaledProblem, Member]],
    runs: Runs,
    replicated: Array,
    may_be_noisy: Array,
    may_leave_out: Array,
    tol: Array | None,
) -> tuple[MemberModes, Outlier]:
    """`find_modes` for a cleaned column; and again without the most suspect run, if that proves wild."""

    def attempt(row: Array) -> tuple[MemberModes, Array, Array]:
        units, problem, members = pose(without(runs, jnp.arange(len(runs.y)) == row), replicated)
        found = find_modes(problem, members, may_be_noisy, tol)

        def judge(index: Array) -> tuple[Array, Array]:
            hypothesis, member = with_noise_hypothesis(found.noisy, problem, pick(members, index))
            return _judge(runs, row, hypothesis, units, member, found.minima.t[index])

        # The leader sees smaller faults, but may have bent its warps to a large one. The plain one cannot.
        suspects, errors = lax.map(judge, jnp.stack([found.leader, PLAIN]))
        return found, jnp.where(suspects[1] >= 0, suspects[1], suspects[0]), errors[0]

    # A loop of one or two turns, so that the search is compiled once.
    def turn(state: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
        kept, _, row, _ = state
        found, suspect, error = attempt(row)
        is_first, error = row < 0, jnp.where(row < 0, 0.0, error)
        again = is_first & (suspect >= 0) & may_leave_out & (runs.mask.sum() >= _FEWEST_RUNS)
        return choose(is_first | (error != 0), found, kept), error, jnp.where(again, suspect, row), again

    blank = MemberModes.blank(pose(runs, replicated)[2])
    start = blank, jnp.zeros((), runs.y.dtype), jnp.array(-1), jnp.array(True)
    found, error, row, _ = lax.while_loop(lambda state: state[3], turn, start)
    unit = Box.around(runs.x).to_unit(runs.x)
    distances = jnp.linalg.norm(unit - unit[row][None], axis=1)
    radius = jnp.min(distances, where=distances > SAME_SITE, initial=unit.shape[1])
    return found, Outlier(jnp.where(error != 0, row, -1).astype(error.dtype), error, unit[row], radius)
