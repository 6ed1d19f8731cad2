"""Finding every member's parameters, and deciding whether the data are noisy."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr import gls, optimize
from jaxsurr._gp import losses
from jaxsurr._gp.problem import ScaledProblem
from jaxsurr._jax import progress, stages
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree, namespace, on_host, pick
from jaxsurr.ensemble.members import DIRECTIONS, MEMBERS, PLAIN, Member, objective, with_noise_hypothesis
from jaxsurr.optimize import Minimum

PILOT_ROWS = 400  # with more runs, the members compete on this many first
_FINALISTS = 2  # and this many go on to all the runs
_BUDGET, _FINAL_BUDGET = 250, 40  # evaluations of one search
_EVIDENCE_OF_NOISE = 3.0  # the log odds by which noise must beat interpolation: simulators mostly have none
_TOLERANCE = 0.01  # of a log posterior, whose statistical error is one or more, and grows with the directions
_FINAL_TOLERANCE = 2.5e-4  # the same for each run, after a pilot
_REACH = 2.0  # times √n: the lead at which a slow search is given up
_WARM = (
    1  # the member with the most to estimate, which takes the first one's warps where the design sets none
)
_NO_NOISE = -10.0  # a log nugget below which the objective is much the same without it
_HEATS = np.array([[0, PLAIN], [1, 2], [3, 4]])  # members that are searched side by side
_CANDIDATES = np.array([0.0, -1.0, 1.0, -2.0])  # starts, as multiples of `start_offset`


class MemberModes(NamedTuple):
    """Each member's minimum, whose value is infinite if the member failed or dropped out."""

    minima: Minimum
    noisy: Array
    leader: Array  # the member that is best so far

    @staticmethod
    def blank(members: Member) -> "MemberModes":
        """A stand-in of the right shapes."""
        zeros: Any = np.zeros(members.product.shape, members.product.dtype)
        fields: Any = Minimum(members.start, *[zeros] * 3), np.False_, np.zeros((), np.int32)
        return MemberModes(*fields)


def _along_axes(t: Array, lengths: Array, member: Member) -> Array:
    """t with its oblique directions set along the inputs that have the shortest `lengths`."""
    rank = jnp.sum(lengths[:, None] > lengths[None, :], 1)
    return t.at[member.entries("projection")].set(
        0.3 * (rank[None] == np.arange(DIRECTIONS)[:, None]).astype(t.dtype).ravel()
    )


class _Standing(NamedTuple):
    """Where a member's search has got to. With a leading axis, those of all the members."""

    t: Array
    curvature: PyTree
    score: Array  # its minimum, with a penalty for its directions

    @staticmethod
    def at(t: Array, curvature: PyTree) -> "_Standing":
        """That of members which have yet to start."""
        return _Standing(t, curvature, np.full(len(t), np.inf, t.dtype))  # type: ignore[arg-type]


@jit("fresh")
def _search(
    problem: ScaledProblem,
    members: Member,
    standings: _Standing,
    index: Array,
    exact: Array,
    best: Array,
    budgets: Array,
    tol: Array | None,
    fresh: bool,
) -> tuple[Minimum, _Standing]:
    """One member's search, with a nugget unless it is `exact`, when `best` is the least score so far."""
    rows, (start, curvature, score) = problem.rows, pick(standings, index)
    hypothesis, member = with_noise_hypothesis(~exact, problem, pick(members, index))
    if fresh:
        # An input that never varied keeps its prior length, and must not be taken for a short one.
        lengths = standings.t[0, member.entries("theta")] + jnp.where(problem.box.varies, 0.0, 100.0)
        start = jnp.where(exact, start, _along_axes(start, lengths, member))
        warps = (member.entries("warp") | member.entries("y_warp")) & member.free & (start == 0)
        start = jnp.where(warps & (index == _WARM) & ~exact, standings.t[0], start)
    is_alike = ~exact | (start[member.entries("nugget")][0] < _NO_NOISE)
    candidates = start[None] + _CANDIDATES.astype(start.dtype)[:, None] * member.start_offset[None]
    candidates = jnp.clip(candidates, member.bounds[None, :, 0], member.bounds[None, :, 1])

    directions = jnp.array([spec.directions for spec in MEMBERS], rows.dtype)[index]
    # Akaike's penalty, which grows as the directions' entries come near to fitting any runs whatever.
    entries = directions * problem.box.unit_diagonal**2
    penalty = entries * jnp.maximum(entries / jnp.maximum(rows - entries, 1), 1)
    # A member that is behind gets little weight, and need not be polished. One that is far behind with a
    # nugget does no better without.
    hopeless = exact & jnp.isfinite(score) & (score > best + _out_of_reach(rows))
    enough = _TOLERANCE * jnp.maximum(entries / 15, 1) if fresh else _FINAL_TOLERANCE * rows
    search = optimize.LBFGS(
        candidates,
        member.bounds,
        jnp.maximum(losses.tolerance(rows), enough) if tol is None else tol,
        jnp.where(hopeless, 0, budgets[index]),
        # A user's `tol` holds for every member, since a derivative is only as right as each minimum.
        best - penalty + _REACH * jnp.sqrt(rows) + _EVIDENCE_OF_NOISE if tol is None else None,
        curvature._replace(count=jnp.where(is_alike, curvature.count, 0)),
    )
    found, curvature = optimize.lbfgs(lambda t: objective(t, (hypothesis, member)), search)
    return found, _Standing(found.t, curvature, found.value + penalty)


def _out_of_reach(rows: Array) -> Array:
    """How far a score must be behind for no leave-one-out error to make up for it."""
    return 4 * rows**0.5 + rows / 2


def _searches(
    problem: ScaledProblem,
    members: Member,
    first: _Standing,
    budgets: Array,
    may_be_noisy: Array,
    tol: Array | None,
    fresh: bool,
) -> tuple[Minimum, _Standing]:
    """Minima and standings (2, members): of each member with a nugget, and then from there without one.

    The nugget smooths the objective, so this order finds better interpolants than a direct search does.
    """

    def heat(race: tuple[_Standing, Array], turn: tuple[Array, ...]) -> tuple[PyTree, PyTree]:
        (standings, best), (entrants, exact, anew), xp = race, turn, namespace(race, turn, may_be_noisy)
        best = xp.where(anew & ~may_be_noisy, np.inf, best)
        found, reached = stages.each(
            lambda index: _search(problem, members, standings, index, exact, best, budgets, tol, fresh),
            entrants,
            len(problem.runs.x),
        )
        standings = stages.with_rows(standings, entrants, reached)
        return (standings, xp.minimum(best, reached.score.min())), (found, reached)

    # A finalist's search is long, and takes all the cores. It ends sooner for knowing the other's score.
    heats = _HEATS if fresh else np.arange(len(MEMBERS))[:, None]
    count, places = len(heats), heats.ravel().argsort()
    turns = np.tile(heats, (2, 1)), np.arange(2 * count) >= count, np.arange(2 * count) == count
    found = stages.scan(heat, (first, first.score[0]), turns)[1]
    return jax.tree.map(lambda leaf: leaf.reshape(2, len(places), *leaf.shape[2:])[:, places], found)


def pilot_rows(x: Array, y: Array, mask: Array) -> Array:
    """`PILOT_ROWS` of the rows, spread evenly over y and independent of their order; masked ones last."""
    tie_break = jnp.sum(x * np.sqrt(np.arange(2.0, 2 + x.shape[1]), dtype=x.dtype)[None], 1)
    step = jnp.maximum((mask.sum() - 1) / (PILOT_ROWS - 1), 1)
    ranks = jnp.round(jnp.arange(PILOT_ROWS, dtype=x.dtype) * step).astype(int)
    return jnp.lexsort((tie_break, y, -mask))[ranks]


@jit(once=True)
def _pilot(problem: ScaledProblem) -> ScaledProblem:
    """The problem on its `pilot_rows`."""
    rows = pilot_rows(problem.runs.x, problem.runs.y, problem.runs.mask)
    runs, nugget_weights = pick((problem.runs, problem.nugget_weights), rows)
    return problem.replace(runs=runs, nugget_weights=nugget_weights, jitter=gls.jitter(runs.mask.sum()))


def find_modes(
    problem: ScaledProblem, members: Member, may_be_noisy: Array, tol: Array | None
) -> MemberModes:
    """The members' parameters, and whether every run is noisy.

    If not, the members interpolate, except at repeats that disagree, whose `problem.nugget_weights` are one.
    """
    budgets: Any = np.full(len(MEMBERS), _BUDGET)
    mask, repeats, starts = on_host((problem.runs.mask, problem.nugget_weights, members.start))
    first = _Standing.at(starts, stages.stack([optimize.blank_curvature(starts[0])] * len(MEMBERS)))
    if len(mask) <= PILOT_ROWS:
        minima, (*_, scores) = _searches(problem, members, first, budgets, may_be_noisy, tol, True)
    else:
        with progress.part(share := 1 / (1 + (len(mask) / 900) ** 2)):
            pilot, reached = _searches(_pilot(problem), members, first, budgets, may_be_noisy, tol, True)
        budgets = _FINAL_BUDGET * (reached.score.min(0).argsort().argsort() < _FINALISTS)

        def on_all_runs() -> tuple[Minimum, Array]:
            t, curvature, _ = stages.row(reached, 0)
            first = _Standing.at(t, optimize.scaled_curvature(curvature, mask.sum() / PILOT_ROWS))
            with progress.part(1 - share):
                final, (*_, scores) = _searches(problem, members, first, budgets, may_be_noisy, tol, False)
            return final._replace(evaluations=final.evaluations + pilot.evaluations), scores

        minima, scores = stages.cond(mask.sum() > PILOT_ROWS, on_all_runs, lambda: (pilot, reached.score))

    xp, (with_noise, without) = namespace(scores), scores
    # A tiny nugget is mostly rounding, or faint effects that the member leaves out. It needs more evidence.
    log_nugget = minima.t[0, with_noise.argmin()][members.entries("nugget")][0]
    needed = _EVIDENCE_OF_NOISE + 2 * xp.maximum(-14 - log_nugget, 0.0)
    # Once repeated runs have disagreed, it is for the other runs to prove themselves exact.
    needed = xp.where(repeats.any(), -_EVIDENCE_OF_NOISE, needed)
    noisy = may_be_noisy & (without.min() > with_noise.min() + needed)
    chosen, scores = stages.row((minima, scores), xp.where(noisy, 0, 1))
    values = xp.where(scores <= scores.min() + _out_of_reach(mask.sum()), chosen.value, np.inf)
    chosen = chosen._replace(value=values, evaluations=minima.evaluations.sum(0))
    return MemberModes(chosen, noisy, scores.argmin().astype(np.int32))
