"""The members that `js.fit` averages: one kernel with switches, and the ranges that make each member of it.

Sharing a kernel and a parameter vector lets all the members share one compiled search. They work on
inputs scaled to the unit cube and a response scaled to [0, 1].
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import estimators, warping
from jaxsurr.kernels import pairs
from jaxsurr.kernels.base import Kernel
from jaxsurr.kernels.composite import warped_inputs, weighted
from jaxsurr.kernels.stationary import matern_of_square
from jaxsurr.numerics import dot
from jaxsurr.parameters import Search, Unknown, normal_log_prior
from jaxsurr.problem import Covariance, Problem
from jaxsurr.records import Record
from jaxsurr.runs import Runs

DIRECTIONS = 3  # the most oblique directions that a member learns


class Design(NamedTuple):
    """What sets a member apart."""

    name: str
    product: bool  # a weighted product, which finds additive structure; otherwise radial
    blend: bool  # Gaussian times Matérn 3/2, which learns how rough the response is; otherwise Matérn 5/2
    directions: int  # oblique directions, for a response that varies along sums of inputs
    warps_y: bool


# The first member's lengths tell the later ones along which inputs to start their directions. One
# member leaves y alone, for responses that any warp would harm.
DESIGNS = (
    Design("radial Matérn 5/2", False, False, 0, True),
    Design("weighted product, learned roughness", True, True, 0, True),
    Design("weighted product, Matérn 5/2", True, False, 0, True),
    Design("one oblique direction", False, False, 1, True),
    Design("three oblique directions", False, True, DIRECTIONS, False),
)


class MemberKernel(Kernel):
    """The kernel of every member. `product` and `blend` are the design's switches, as ones and zeros."""

    theta: Any  # (d,)
    warp: Any  # (d,)
    weight: Any  # (d,), in the product
    roughness: Any  # (d,), in the product: the Matérn factor's inverse length, in units of θ
    radial_roughness: Any
    projection: Any  # (d, DIRECTIONS), in the radial kernel
    product: Any
    blend: Any

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        u = warped_inputs(a, self.warp) - 0.5
        v = None if b is None else warped_inputs(b, self.warp) - 0.5
        return lax.cond(self.product > 0, self._product, self._radial, u, v)

    def _product(self, u: Array, v: Array | None) -> Array:
        def correlate(h: Array, weight: Array, roughness: Array) -> Array:
            a = roughness * jnp.abs(h)
            return weighted((1 + a + (1 - self.blend) / 3 * a * a) * jnp.exp(-a - self.blend * h * h), weight)

        theta = self.theta[None]
        return pairs.matrix(
            correlate, (self.weight, self.roughness), u / theta, None if v is None else v / theta
        )

    def _radial(self, u: Array, v: Array | None) -> Array:
        def features(points: Array) -> Array:
            return jnp.concatenate([points / self.theta[None], dot(points, self.projection)], 1)

        square = pairs.squared_distances(features(u), features(u if v is None else v))
        rough = self.radial_roughness**2 * square
        return jnp.where(
            self.blend > 0, matern_of_square(rough, 1) * jnp.exp(-square), matern_of_square(rough, 2)
        )


class Parameters(Record):
    """All that a member estimates."""

    covariance: Covariance
    y_warp: Any


def _unknowns(design: Design, inputs: int, diagonal: Any, known_noise: bool) -> Search:
    """A member's unknowns. Those that it has no use for are held by bounds that meet."""

    def free(
        link: Any, shape: tuple[int, ...], limit: float, centre: float, spread: float, start: float
    ) -> Unknown:
        return Unknown(1.0, shape, link, (-limit, limit), start=start, centre=centre, spread=spread)

    def held(link: Any, shape: tuple[int, ...], t: float = 0.0) -> Unknown:
        return Unknown(1.0, shape, link, (t, t), start=t)

    def roughness(shape: tuple[int, ...], used: bool) -> Unknown:
        return (
            free("log", shape, 7, -1, 2, -1) if used and design.blend else held("log", shape, np.log(5) / 2)
        )

    each, oblique = (inputs,), design.directions > 0
    theta = free("log", each, 9, 1, 2, 0) if oblique else free("log", each, 9, 0, 1.6, -0.5)
    kernel = MemberKernel(
        theta=theta.replace(unit=diagonal, reach=1.2),
        warp=held("identity", each) if oblique else free("identity", each, 8, 0, 1, 0),
        weight=free("logit", each, 16, 0, 3, 0) if design.product else held("logit", each),
        roughness=roughness(each, design.product),
        radial_roughness=roughness((), not design.product),
        projection=[
            free("identity", each, 100, 0, 2, 0) if k < design.directions else held("identity", each)
            for k in range(DIRECTIONS)
        ],
        product=None,
        blend=None,
    )
    sigma2 = free("log", (), 30, 0, np.inf, -2).replace(reach=1.5) if known_noise else None
    nugget = Unknown(1.0, (), "log", (-36.0, 5.0), start=-7.0, centre=-7.0, spread=10.0)
    y_warp = free("identity", (), 8, 0, 1.4, 0) if design.warps_y else held("identity", ())
    return Search(Parameters(Covariance(kernel, sigma2, nugget), y_warp))


class Member(Record):
    """A member as arrays over the shared vector t. With a leading axis, several members."""

    search: Search  # the same for all members, but for its static ranges
    start: Any
    reach: Any
    bounds: Any
    centre: Any
    spread: Any
    product: Any
    blend: Any

    def entries(self, name: str) -> np.ndarray:
        """Which entries of t belong to a parameter."""
        return self.search.entries(name)

    def parameters(self, t: Array) -> Parameters:
        """The parameters at t."""
        filled = self.search.fill(t)
        kernel = filled.covariance.kernel
        kernel = kernel.replace(
            projection=jnp.stack(kernel.projection, 1), product=self.product, blend=self.blend
        )
        return filled.replace(covariance=filled.covariance.replace(kernel=kernel))

    @property
    def free(self) -> Array:
        """Which entries of t are estimated."""
        return self.bounds[..., 0] < self.bounds[..., 1]


def supposing(noisy: Array, problem: Problem, member: Member) -> tuple[Problem, Member]:
    """The problem and the member if every run is `noisy`; otherwise, if only the rows in `scatter` are."""
    scatter = jnp.where(noisy, 1.0, problem.scatter)
    no_nugget = ~scatter.any() & member.entries("nugget")[:, None]
    return problem.replace(scatter=scatter), member.replace(bounds=jnp.where(no_nugget, -80.0, member.bounds))


def members(problem: Problem, known_noise: bool) -> Member:
    """All the members, stacked, for a problem in unit coordinates."""
    x, y, mask = problem.runs.x, problem.runs.y, problem.runs.mask
    searches = [_unknowns(design, x.shape[1], problem.box.root_inputs, known_noise) for design in DESIGNS]
    fields = {
        name: np.stack([search.vector(name) for search in searches]).astype(x.dtype)
        for name in ("start", "reach", "bounds", "centre", "spread")
    }
    # Many runs tied at one end of y's range are a floor or a ceiling. Stretching that end would raise
    # the likelihood without limit and predict no better.
    ties = jnp.stack([jnp.sum(mask * (y >= 1 - 1e-7)), jnp.sum(mask * (y <= 1e-7))]) > 2 + 0.03 * problem.rows
    bounds = jnp.where(
        searches[0].entries("y_warp")[None, :, None] & ties[None, None], 0.0, fields.pop("bounds")
    )
    switches = {
        name: np.array([getattr(design, name) for design in DESIGNS], x.dtype)
        for name in ("product", "blend")
    }
    search = jax.tree.map(lambda leaf: jnp.full(len(DESIGNS), leaf, x.dtype), searches[0])
    return Member(search, bounds=bounds, **fields, **switches)


def warped_runs(runs: Runs, y_warp: Array) -> Runs:
    """The runs with y warped, and their known noise variances carried along by its slope."""
    y = warping.warp(runs.y, y_warp)
    return runs.replace(y=y, noise=runs.noise / warping.unwarp_slope(y, y_warp) ** 2)


def penalty(t: Array, member: Member, warped: Problem, y_warp: Array) -> Array:
    """What the prior, and the Jacobian of y's warp, add to the warped problem's negative log likelihood."""
    log_slopes = jnp.log(warping.unwarp_slope(warped.runs.y, y_warp)) * warped.runs.mask
    # REML describes n − 1 contrasts, so the Jacobian has that many factors.
    jacobian = jnp.sum(log_slopes) * (1 - 1 / warped.rows)
    return jacobian - normal_log_prior(jnp.where(member.free, t, member.centre), member.centre, member.spread)


def objective(t: Array, data: tuple[Problem, Member]) -> Array:
    """A member's negative log posterior."""
    problem, member = data
    parameters = member.parameters(t)
    warped = problem.replace(runs=warped_runs(problem.runs, parameters.y_warp))
    return estimators.loss("reml", warped, parameters.covariance) + penalty(
        t, member, warped, parameters.y_warp
    )
