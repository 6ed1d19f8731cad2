"""Finding every member's parameters, and deciding whether the data are noisy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import gls, optimize
from jaxsurr._gp import losses
from jaxsurr._gp.problem import ScaledProblem
from jaxsurr._jax.pytree import choose, pick
from jaxsurr.ensemble.members import DIRECTIONS, MEMBERS, Member, objective, with_noise_hypothesis
from jaxsurr.optimize import Minimum

PILOT_ROWS = 400  # with more runs, the members compete on this many first
_FINALISTS = 2  # and this many go on to all the runs
_BUDGET, _FINAL_BUDGET = 250, 40  # evaluations of one search
_EVIDENCE_OF_NOISE = 3.0  # the log odds by which noise must beat interpolation: simulators mostly have none
_CANDIDATES = np.array([0.0, -1.0, 1.0, -2.0])  # starts, as multiples of `start_offset`


class MemberModes(NamedTuple):
    """Each member's minimum, whose value is infinite if the member failed or dropped out."""

    minima: Minimum
    noisy: Array
    leader: Array  # the member that is best so far

    @staticmethod
    def blank(members: Member) -> "MemberModes":
        """A stand-in of the right shapes."""
        zeros = jnp.zeros_like(members.product)
        return MemberModes(Minimum(members.start, zeros, zeros, zeros), jnp.array(False), jnp.array(0))


def _along_axes(t: Array, leader: Array, member: Member) -> Array:
    """t with its oblique directions set along the inputs that have the shortest lengths in `leader`."""
    lengths = leader[member.entries("theta")]
    rank = jnp.sum(lengths[:, None] > lengths[None, :], 1)
    return t.at[member.entries("projection")].set(
        0.3 * (rank[None] == np.arange(DIRECTIONS)[:, None]).astype(t.dtype).ravel()
    )


def _direction_penalties(problem: ScaledProblem) -> Array:
    """Akaike's penalty (members,) of one for each entry of a direction, which makes the minima comparable."""
    directions = np.array([spec.directions for spec in MEMBERS], problem.jitter.dtype)
    return directions * problem.box.unit_diagonal**2


def _searches(
    problem: ScaledProblem,
    members: Member,
    starts: Array | None,
    budgets: Array,
    may_be_noisy: Array,
    tol: Array | None,
) -> Minimum:
    """Minima (2, members): of each member with a nugget, and then from there without one.

    The nugget smooths the objective, so this order finds better interpolants than a direct search does.
    """
    count, penalties = len(MEMBERS), _direction_penalties(problem)
    tol = losses.tolerance(problem.rows) if tol is None else tol

    def step(state: tuple[Array, Array], stage: Array) -> tuple[tuple[Array, Array], Minimum]:
        points, best = state
        index, exact = stage % count, stage >= count
        hypothesis, member = with_noise_hypothesis(~exact, problem, pick(members, index))
        start = points[index]
        if starts is None:
            # An input that never varied keeps its prior length, and must not be taken for a short one.
            leader = points[0].at[member.entries("theta")].add(jnp.where(problem.box.varies, 0.0, 100.0))
            start = jnp.where(exact, start, _along_axes(start, leader, member))
        candidates = start[None] + _CANDIDATES.astype(start.dtype)[:, None] * member.start_offset[None]
        candidates = jnp.clip(candidates, member.bounds[None, :, 0], member.bounds[None, :, 1])
        # A member this far behind the best will get next to no weight, so it need not be polished.
        best = jnp.where((stage == count) & ~may_be_noisy, jnp.inf, best)
        abandon_above = best - penalties[index] + 4 * jnp.sqrt(problem.rows) + _EVIDENCE_OF_NOISE
        budget = budgets.ravel()[stage]
        found = optimize.minimize_no_grad(
            objective,
            (hypothesis, member),
            candidates[None],
            member.bounds,
            tol,
            budget,
            abandon_above=abandon_above,
        )
        return (points.at[index].set(found.t), jnp.minimum(best, found.value + penalties[index])), found

    first = jnp.asarray(members.start) if starts is None else starts, jnp.full_like(problem.rows, jnp.inf)
    minima = lax.scan(step, first, jnp.arange(2 * count))[1]
    return jax.tree.map(lambda leaf: leaf.reshape(2, count, *leaf.shape[1:]), minima)


def _pilot(problem: ScaledProblem) -> ScaledProblem:
    """The problem on at most PILOT_ROWS runs, spread evenly over y and independent of the rows' order."""
    runs, rows = problem.runs, problem.rows
    tie_break = jnp.sum(runs.x * np.sqrt(np.arange(2.0, 2 + runs.x.shape[1]), dtype=runs.x.dtype)[None], 1)
    order = jnp.lexsort((tie_break, runs.y, -runs.mask))
    ranks = jnp.round(
        jnp.arange(PILOT_ROWS, dtype=rows.dtype) * jnp.maximum((rows - 1) / (PILOT_ROWS - 1), 1)
    )
    runs, nugget_weights = pick((runs, problem.nugget_weights), order[ranks.astype(int)])
    return problem.replace(runs=runs, nugget_weights=nugget_weights, jitter=gls.jitter(runs.mask.sum()))


def find_modes(
    problem: ScaledProblem, members: Member, may_be_noisy: Array, tol: Array | None
) -> MemberModes:
    """The members' parameters, and whether every run is noisy.

    If not, the members interpolate, except at repeats that disagree, whose `problem.nugget_weights` are one.
    """
    budgets = jnp.full((2, len(MEMBERS)), _BUDGET)
    if len(problem.runs.x) <= PILOT_ROWS:
        minima = _searches(problem, members, None, budgets, may_be_noisy, tol)
    else:
        pilot = _searches(_pilot(problem), members, None, budgets, may_be_noisy, tol)
        large = problem.rows > PILOT_ROWS
        place = jnp.argsort(jnp.argsort(pilot.value.min(0) + _direction_penalties(problem)))
        budgets = jnp.where((place < _FINALISTS)[None] & large, jnp.minimum(budgets, _FINAL_BUDGET), 0)
        final = _searches(problem, members, pilot.t[0], budgets, may_be_noisy, tol)
        minima = choose(large, final._replace(evaluations=final.evaluations + pilot.evaluations), pilot)

    with_noise, without = minima.value + _direction_penalties(problem)[None]
    # A tiny nugget is mostly rounding, or faint effects that the member leaves out. It needs more evidence.
    log_nugget = minima.t[0, jnp.argmin(with_noise)][members.entries("nugget")][0]
    needed = _EVIDENCE_OF_NOISE + 2 * jnp.maximum(-14 - log_nugget, 0.0)
    # Once repeated runs have disagreed, it is for the other runs to prove themselves exact.
    needed = jnp.where(jnp.any(problem.nugget_weights), -_EVIDENCE_OF_NOISE, needed)
    noisy = may_be_noisy & (without.min() - with_noise.min() > needed)
    chosen = pick(minima, jnp.where(noisy, 0, 1))._replace(evaluations=minima.evaluations.sum(0))
    return MemberModes(chosen, noisy, jnp.argmin(jnp.where(noisy, with_noise, without)))
