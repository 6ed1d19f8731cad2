"""The members that `js.fit` averages: one kernel with switches, and the ranges that make each member of it.

Sharing a kernel and a parameter vector lets all the members share one compiled search. They work on
inputs scaled to the unit cube and a response scaled to [0, 1].
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import optimize
from jaxsurr._gp import losses
from jaxsurr._gp.estimation import profile_sigma2
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.priors import NO_NUGGET
from jaxsurr._gp.problem import Covariance, ScaledProblem
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import Record, pick, static
from jaxsurr._model.dataset import FEW_LEVELS, Runs
from jaxsurr.ensemble.spacing import evening_warp, largest_warp, levels
from jaxsurr.kernels import _pairwise as pairwise
from jaxsurr.kernels.base import Kernel
from jaxsurr.kernels.categories import embedding
from jaxsurr.kernels.composite import weighted
from jaxsurr.kernels.matern_family import matern_of_square
from jaxsurr.kernels.parameters import FreeParameter, Link, Parameter, ParameterVector, normal_log_prior
from jaxsurr.space.warp import MARGIN, unwarp_slope, warp

DIRECTIONS = 3  # the most oblique directions that a member learns
_POLE_DISTANCE = 8.0  # standard deviations of a known noise


Categories = tuple[tuple[int, ...], ...]  # the inputs that are the indicators of each


class MemberSpec(NamedTuple):
    """What sets a member apart."""

    name: str
    product: bool  # a weighted product, which finds additive structure; otherwise radial
    blend: bool  # Gaussian times Matérn 3/2, which learns how rough the response is; otherwise Matérn 5/2
    directions: int  # oblique directions, for a response that varies along sums of inputs
    warps_x: bool
    warps_y: bool
    levels_apart: float  # how far the parameters of a category's levels may differ, from zero to one


# The first member's lengths tell the later ones along which inputs to start their directions.
MEMBERS = (
    MemberSpec(
        "radial Matérn 5/2",
        product=False,
        blend=False,
        directions=0,
        warps_x=True,
        warps_y=True,
        levels_apart=0.3,
    ),
    MemberSpec(
        "weighted product, learned roughness",
        product=True,
        blend=True,
        directions=0,
        warps_x=True,
        warps_y=True,
        levels_apart=1.0,
    ),
    MemberSpec(
        "weighted product, Matérn 5/2",
        product=True,
        blend=False,
        directions=0,
        warps_x=True,
        warps_y=True,
        levels_apart=0.3,
    ),
    MemberSpec(
        "one oblique direction",
        product=False,
        blend=False,
        directions=1,
        warps_x=False,
        warps_y=True,
        levels_apart=0.3,
    ),
    MemberSpec(
        "three oblique directions",
        product=False,
        blend=True,
        directions=DIRECTIONS,
        warps_x=False,
        warps_y=False,
        levels_apart=0.3,
    ),
    MemberSpec(
        "plain Matérn 5/2",
        product=False,
        blend=False,
        directions=0,
        warps_x=False,
        warps_y=False,
        levels_apart=0.0,
    ),
)
PLAIN = len(MEMBERS) - 1


def _factors(h: Array, roughness: Array, blend: Array) -> tuple[Array, Array, Array]:
    """Matérn 5/2 in a = roughness·|h|, or with `blend` Matérn 3/2 times exp(−h²); a; and its decay."""
    a = roughness * jnp.abs(h)
    decay = jnp.exp(-a - blend * h * h)
    return (1 + a + (1 - blend) / 3 * a * a) * decay, a, decay


@jax.custom_jvp
def _weighted_factors(h: Array, weight: Array, roughness: Array, blend: Array) -> Array:
    return weighted(_factors(h, roughness, blend)[0], weight)


@_weighted_factors.defjvp
def _weighted_factors_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # Most of a fit's time is spent here. These slopes take fewer passes over the pairs than JAX's own.
    (h, weight, roughness, blend), (dh, d_weight, d_roughness, _) = primals, tangents
    k, a, decay = _factors(h, roughness, blend)
    fall = blend + (1 - blend) / 3 * (1 + a)
    return weighted(k, weight), (
        (k - 1) * d_weight
        - weight * h * decay * (roughness**2 * fall + 2 * blend * (1 + a)) * dh
        - h * h * decay * fall * (weight * roughness * d_roughness)
    )


class MemberKernel(Kernel):
    """The kernel of every member. `product` and `blend` are a `MemberSpec`'s switches, as ones and zeros."""

    theta: Parameter  # (d,)
    warp: Parameter  # (d,)
    weight: Parameter  # (d,), in the product
    roughness: Parameter  # (d,), in the product: the Matérn factor's inverse length, in units of θ
    radial_roughness: Parameter
    projection: Parameter  # (d, DIRECTIONS), in the radial kernel
    product: Parameter
    blend: Parameter
    margin: float = static(default=MARGIN)  # of the warp
    indicators: tuple[int, ...] = static(default=())  # the inputs that are those of a category's levels

    is_correlation = True

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        def features(points: Array) -> Array:
            moved = embedding(warp(points, self.warp[None], self.margin) - 0.5, self.theta, self.projection)
            return moved * self._stretch()[None] if self.indicators else moved

        depth = a.shape[1] - len(self.indicators) + bool(self.indicators)
        return pairwise.in_tiles(
            MemberKernel._tile, self, features(a), None if b is None else features(b), depth
        )

    def _stretch(self) -> Array:
        """The scale (d + DIRECTIONS,) on each feature.

        An indicator differs by one or not at all, so its factor in the product is that of a Gaussian kernel
        on some scale. All the indicators then take one exponential together.
        """
        own, tiny = np.array(self.indicators), eps(self.theta)
        apart = _weighted_factors(1 / self.theta[own], self.weight[own], self.roughness[own], self.blend)
        scale = self.theta[own] * jnp.sqrt(jnp.maximum(-jnp.log(apart + tiny**2), tiny))
        return (
            jnp.ones(len(self.theta) + DIRECTIONS, scale.dtype)
            .at[own]
            .set(jnp.where(self.product > 0, scale, 1))
        )

    def _tile(self, u: Array, v: Array) -> Array:
        # Each branch is computed again for its derivative, or the other would fill its arrays with zeros.
        return lax.cond(self.product > 0, *map(pairwise.recomputed, (self._product, self._radial)), u, v)

    def _product(self, u: Array, v: Array) -> Array:
        def correlate(h: Array, weight: Array, roughness: Array) -> Array:
            return pairwise.product(_weighted_factors(h, weight, roughness, self.blend))

        def over(rows: slice | np.ndarray) -> Array:
            return pairwise.of_differences(
                correlate, (self.weight[rows], self.roughness[rows]), u[rows], v[rows]
            )

        if not self.indicators:
            return over(slice(len(self.theta)))
        own = np.array(self.indicators)
        of_levels = jnp.exp(-pairwise.squared_distances(u[own].T, v[own].T))
        others = np.delete(np.arange(len(self.theta)), own)
        return of_levels * over(others) if len(others) else of_levels

    def _radial(self, u: Array, v: Array) -> Array:
        square = pairwise.squared_distances(u.T, v.T)
        rough = self.radial_roughness**2 * square
        return jnp.where(
            self.blend > 0, matern_of_square(rough, 1) * jnp.exp(-square), matern_of_square(rough, 2)
        )


class Parameters(Record):
    """All that a member estimates."""

    covariance: Covariance
    y_warp: Parameter


def _free_parameters(spec: MemberSpec, inputs: int, diagonal: Array, known_noise: bool) -> ParameterVector:
    """A member's parameters. Those that it has no use for are held by bounds that meet."""

    def free(
        link: Link, shape: tuple[int, ...], *, limit: float, mean: float, std: float, start: float
    ) -> FreeParameter:
        return FreeParameter(1.0, shape, link, (-limit, limit), start=start, prior_mean=mean, prior_std=std)

    def held(link: Link, shape: tuple[int, ...], t: float = 0.0) -> FreeParameter:
        return FreeParameter(1.0, shape, link, (t, t), start=t)

    def roughness(shape: tuple[int, ...], used: bool) -> FreeParameter:
        return (
            free("log", shape, limit=7, mean=-1, std=2, start=-1)
            if used and spec.blend
            else held("log", shape, np.log(5) / 2)
        )

    each, oblique = (inputs,), spec.directions > 0
    theta = (
        free("log", each, limit=9, mean=1, std=2, start=0)
        if oblique
        else free("log", each, limit=9, mean=0, std=1.6, start=-0.5)
    )
    if spec == MEMBERS[PLAIN]:  # so weak a prior lets it ignore many inputs at once
        theta = free("log", each, limit=12, mean=0, std=4, start=0.5)
    kernel = MemberKernel(
        theta=theta.replace(unit=diagonal, start_offset=1.2),
        warp=free("identity", each, limit=8, mean=0, std=1, start=0)
        if spec.warps_x
        else held("identity", each),
        weight=free("logit", each, limit=16, mean=0, std=3, start=0) if spec.product else held("logit", each),
        roughness=roughness(each, spec.product),
        radial_roughness=roughness((), not spec.product),
        projection=[
            free("identity", each, limit=100, mean=0, std=2, start=0)
            if k < spec.directions
            else held("identity", each)
            for k in range(DIRECTIONS)
        ],
        product=None,
        blend=None,
    )
    sigma2 = (
        free("log", (), limit=30, mean=0, std=np.inf, start=-2).replace(start_offset=1.5)
        if known_noise
        else None
    )
    nugget = FreeParameter(1.0, (), "log", (-36.0, 5.0), start=-7.0, prior_mean=-7.0, prior_std=10.0)
    y_warp = free("identity", (), limit=8, mean=0, std=1.4, start=0) if spec.warps_y else held("identity", ())
    return ParameterVector(Parameters(Covariance(kernel, sigma2, nugget), y_warp))


class Member(Record):
    """A member as arrays over the shared vector t. With a leading axis, several members."""

    vector: ParameterVector  # the same for all members, but for its static ranges
    start: Array
    start_offset: Array
    bounds: Array
    prior_mean: Array
    prior_std: Array
    product: Array
    blend: Array
    levels_apart: Array
    categories: Categories = static()

    def entries(self, name: str) -> np.ndarray:
        """Which entries of t belong to a parameter."""
        return self.vector.entries(name)

    @property
    def groups(self) -> np.ndarray:
        """Whether each input is an indicator of each category (d, categories)."""
        inputs = range(self.entries("theta").sum())
        return np.array([[j in own for own in self.categories] for j in inputs], bool)

    @property
    def indicators(self) -> np.ndarray:
        """Which inputs (d,) are the indicators of a category."""
        return np.asarray(self.groups.any(1))

    def _pooled(self, t: Array) -> Array:
        """t with the entries of each category's levels drawn together, which makes their prior hierarchical.

        Their common part keeps the prior of one entry. The rest of each has `levels_apart` of its spread.
        """
        groups = jnp.asarray(self.groups, t.dtype)
        count = groups.sum(0)
        for name in "theta", "weight", "roughness":
            own = self.entries(name)
            offsets = (t - self.start)[own]
            mean = dot(offsets, groups) / count
            pooled = dot(groups, mean * (count**0.5 - self.levels_apart)) + self.levels_apart * offsets
            t = t.at[own].set(jnp.where(self.indicators, jnp.clip(self.start[own] + pooled, -16, 16), t[own]))
        return t

    def parameters(self, t: Array) -> Parameters:
        """The parameters at t."""
        filled = self.vector.fill(self._pooled(t) if self.categories else t)
        kernel = filled.covariance.kernel
        kernel = kernel.replace(
            projection=jnp.stack(kernel.projection, 1),
            product=self.product,
            blend=self.blend,
            indicators=sum(self.categories, ()),
        )
        return filled.replace(covariance=filled.covariance.replace(kernel=kernel))

    @property
    def free(self) -> Array:
        """Which entries of t are estimated."""
        return self.bounds[..., 0] < self.bounds[..., 1]


def with_noise_hypothesis(
    noisy: Array, problem: ScaledProblem, member: Member
) -> tuple[ScaledProblem, Member]:
    """The problem and the member if every run is `noisy`; otherwise, if only those with a nugget are."""
    nugget_weights = jnp.where(noisy, 1.0, problem.nugget_weights)
    no_nugget = ~nugget_weights.any() & member.entries("nugget")[:, None]
    return problem.replace(nugget_weights=nugget_weights), member.replace(
        bounds=jnp.where(no_nugget, NO_NUGGET, member.bounds)
    )


def members(problem: ScaledProblem, categories: Categories, known_noise: bool) -> Member:
    """All the members, stacked, for a problem in unit coordinates."""
    x, diagonal = problem.runs.x, problem.box.unit_diagonal
    if categories:  # two points differ in at most two of a category's indicators
        others = np.delete(np.arange(x.shape[1]), sum(categories, ()))
        diagonal = jnp.sqrt(problem.box.varies[others].sum(dtype=x.dtype) + 2 * len(categories))
    vectors = [_free_parameters(spec, x.shape[1], diagonal, known_noise) for spec in MEMBERS]
    fields = {
        name: np.stack([vector.setting(name) for vector in vectors]).astype(x.dtype)
        for name in ("start", "start_offset", "bounds", "prior_mean", "prior_std")
    }
    switches = {
        name: np.array([getattr(spec, name) for spec in MEMBERS], x.dtype)
        for name in ("product", "blend", "levels_apart")
    }
    vector = jax.tree.map(lambda leaf: jnp.full(len(MEMBERS), leaf, x.dtype), vectors[0])
    stacked = jax.tree.map(jnp.asarray, Member(vector, **fields, **switches, categories=categories))  # type: ignore[arg-type]
    return _within_the_design(stacked, problem, diagonal)


def y_warp_limits(runs: Runs) -> Array:
    """The least and the greatest warp (2,) that suit a column's y, which lies in [0, 1]."""
    y, noise, mask = lax.stop_gradient((runs.y, runs.noise, runs.mask))
    from_ends = jnp.stack([1 - y, y])
    # Many runs tied at one end of y's range are a floor or a ceiling. Stretching that end would raise
    # the likelihood without limit and predict no better.
    ties = jnp.sum(mask[None] * (from_ends <= 1e-7), 1) > 2 + 0.03 * mask.sum()
    # A warp is a logarithm of y − pole. A known noise stays unbiased only if the pole is far from each run.
    pole = jnp.max(_POLE_DISTANCE * jnp.sqrt(noise)[None] - from_ends, 1, where=mask[None] > 0, initial=0)
    return jnp.where(ties, 0.0, jnp.minimum(jnp.log1p(1 / pole), largest_warp(y))) * np.array(
        [-1, 1], y.dtype
    )


def _within_the_design(stacked: Member, problem: ScaledProblem, diagonal: Array) -> Member:
    """The members with the ranges and priors that these runs allow."""
    x, (lower, upper) = problem.runs.x, jnp.moveaxis(stacked.bounds, -1, 0)
    is_warp, is_length, is_y_warp = (stacked.entries(name) for name in ("warp", "theta", "y_warp"))
    lowest, highest = y_warp_limits(problem.runs)
    lower, upper = lower.at[:, is_y_warp].max(lowest), upper.at[:, is_y_warp].min(highest)

    # Runs that are spread over decades suggest a logarithm, without ruling out the plain scale.
    centre = evening_warp(x, problem.runs.mask)
    count = levels(warp(x, centre[None], MARGIN))
    few, centre = count[None] < FEW_LEVELS, centre[None] * stacked.free[:, is_warp]
    reach = jnp.where(few, 0.0, upper[:, is_warp] + jnp.abs(centre))
    reach = jnp.minimum(reach, jnp.maximum(largest_warp(x), 8))
    lower, upper = (
        lower.at[:, is_warp].set(jnp.where(few, centre, -reach)),
        upper.at[:, is_warp].set(jnp.where(few, centre, reach)),
    )

    # A few levels are explained exactly by any short length, which would leave no trace of what lies between.
    spacing = -jnp.log(jnp.maximum(count - 1, 1) * diagonal)
    lower = lower.at[:, is_length].max(
        jnp.where(few, jnp.where(stacked.indicators, -jnp.inf, spacing)[None], -jnp.inf)
    )
    return stacked.replace(
        bounds=jnp.stack([lower, upper], -1),
        start=stacked.start.at[:, is_warp].set(centre),
        prior_mean=stacked.prior_mean.at[:, is_warp].set(centre),
        prior_std=stacked.prior_std.at[:, is_warp].max(jnp.abs(centre) / 2),
    )


def warped_runs(runs: Runs, y_warp: Array, margin: float = MARGIN) -> Runs:
    """The runs with y warped, and their known noise variances carried along by its slope."""
    y = warp(runs.y, y_warp, margin)
    return runs.replace(y=y, noise=runs.noise / unwarp_slope(y, y_warp, margin) ** 2)


def penalty(t: Array, member: Member, warped: ScaledProblem, y_warp: Array) -> Array:
    """What the prior, and the Jacobian of y's warp, add to the warped problem's negative log likelihood."""
    log_slopes = jnp.log(unwarp_slope(warped.runs.y, y_warp, MARGIN)) * warped.runs.mask
    # REML describes n − 1 contrasts, so the Jacobian has that many factors.
    jacobian = jnp.sum(log_slopes) * (1 - 1 / warped.rows)
    return jacobian - normal_log_prior(
        jnp.where(member.free, t, member.prior_mean), member.prior_mean, member.prior_std
    )


def objective(t: Array, data: tuple[ScaledProblem, Member]) -> Array:
    """A member's negative log posterior."""
    problem, member = data
    parameters = member.parameters(t)
    warped = problem.replace(runs=warped_runs(problem.runs, parameters.y_warp))
    return losses.loss("reml", warped, parameters.covariance) + penalty(t, member, warped, parameters.y_warp)


@jit(once=True)
def solved(
    problem: ScaledProblem, members: Member, points: Array, noisy: Array, index: Array
) -> tuple[Array, Posterior]:
    """One member's minimum t, from `points` (members, p), with its derivative; and the posterior there."""
    problem, member = with_noise_hypothesis(noisy, problem, pick(members, index))
    t = optimize.implicit_argmin(objective, points[index], (problem, member), member.bounds)
    parameters = member.parameters(t)
    warped = problem.replace(runs=warped_runs(problem.runs, parameters.y_warp))
    nugget = jnp.where(member.free[member.entries("nugget")][0], parameters.covariance.nugget, 0.0)
    return t, profile_sigma2("reml", Posterior.solve(warped, parameters.covariance.replace(nugget=nugget)))
