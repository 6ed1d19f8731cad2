"""Which inputs matter, and how: Sobol indices and main effects, for inputs that are independent."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import _checks as checks
from jaxsurr import designs, draws
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax import stages
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, matmul
from jaxsurr._jax.pointwise import BLOCK
from jaxsurr._jax.pytree import Record, is_concrete, namespace, on_host, static
from jaxsurr._jax.stages import staged
from jaxsurr._jax.threads import side_by_side
from jaxsurr._model import importance, text
from jaxsurr._model.base import Expansion, HasExpansion, Model
from jaxsurr._model.boundary import as_region, as_regression_model, working
from jaxsurr._model.compiled import Compiled
from jaxsurr._model.correlated import CorrelatedOutputs, Reduction, reduced
from jaxsurr._model.encoded import on_points
from jaxsurr._model.outputs import map_outputs, outputs_last
from jaxsurr._model.prediction import as_result
from jaxsurr._model.schema import Schema
from jaxsurr.chaos.model import Chaos
from jaxsurr.space.box import Box
from jaxsurr.space.regions import input_count, quantiles_of
from jaxsurr.space.space import Space
from jaxsurr.space.variables import Discrete

_DRAWS = 64  # of the response, over which an index's error is measured
_DRAW_SAMPLES = 2 * BLOCK  # points at which each draw is compared with the mean
_AVERAGED = 32  # points, the error of whose mean stands for that of a main effect
_MOST_PRINTED = 6  # outputs
_PARTS = 8  # of the sample, whose scatter gives the sampling error


class SobolIndices(Record):
    """Shares of the output's variance, with standard errors: each (d,), or (d, k) for several outputs."""

    first: Array  # explained by each input alone
    total: Array  # involving each input, interactions included
    first_std: Array
    total_std: Array
    schema: Schema = static()
    second: Array | None = None  # (d, d): explained by each pair and by neither alone, if it was asked for
    second_std: Array | None = None
    whole: "SobolIndices | None" = None  # of a field: the shares of all its outputs' variance together

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the inputs, or of their groups."""
        return self.schema.labels

    def __repr__(self) -> str:
        if not is_concrete(self) or np.ndim(self.first) != 1 + len(self.schema.output_shape):
            return super().__repr__()
        if self.whole is not None:
            return repr(self.whole)
        table = np.reshape(jax.tree.leaves(self)[:4], (4, len(self.names), -1))
        lines = []
        for k, output in enumerate(self.schema.outputs[:_MOST_PRINTED]):
            first, total, first_std, total_std = table[..., k]
            rows = [
                [
                    self.names[j],
                    f"{first[j]:.3f} ± {first_std[j]:.3f}",
                    f"{total[j]:.3f} ± {total_std[j]:.3f}",
                ]
                for j in np.argsort(-total, kind="stable")
            ]
            lines += [f"Sobol indices of {output}", *text.table([["input", "first order", "total"], *rows])]
            lines += self._largest_pairs(k)
        more = len(self.schema.outputs) - _MOST_PRINTED
        return "\n".join(lines + [f"and of {more:,} more outputs, in .first and .total"] * (more > 0))

    def _largest_pairs(self, output: int) -> list[str]:
        if self.second is None or (d := len(self.names)) < 2:
            return []
        second, std = np.reshape(jax.tree.leaves(self)[4:6], (2, d, d, -1))[..., output]
        pairs = sorted(itertools.combinations(range(d), 2), key=lambda pair: -second[pair])[:5]
        rows = [
            [f"{self.names[i]} × {self.names[j]}", f"{second[i, j]:.3f} ± {std[i, j]:.3f}"] for i, j in pairs
        ]
        return ["", *text.table([["pair", "second order"], *rows])]


class MainEffects(Record):
    """The mean response as each input moves, averaged over all the others."""

    x: Array  # (d, points): the values of each input, encoded; a discrete one's repeat
    mean: Array  # (d, points), or (d, points, k)
    std: Array  # its standard error
    schema: Schema = static()


class _Groups(NamedTuple):
    """Sets of inputs, and how the indices that are wanted follow from theirs."""

    members: Array  # (g, d)
    contrasts: Array  # (g, g)

    @staticmethod
    def of(members: np.ndarray, pairs: bool, dtype: str) -> "_Groups":
        """Some groups; and with `pairs`, what each two explain beyond what they do alone."""
        count = len(members)
        i, j = np.triu_indices(count * pairs, 1)
        contrasts = np.eye(count + len(i), dtype=dtype)
        contrasts[count:] -= contrasts[i] + contrasts[j]
        return _Groups(np.r_[members, members[i] | members[j]], contrasts)  # type: ignore[arg-type]


@jit(once=True)
def _estimates(values: Array, drawn: Array, contrasts: Array, field: Reduction | None) -> tuple[Array, Array]:
    """From `pick_freeze` of the mean, and of draws at its first points.

    For a `field` these are of its scores, and of its error process, which has its last row of loadings.
    """
    if field is not None:
        values = jnp.pad(values, ((0, 0), (0, 0), (0, 1)))

    def indices(values: Array) -> Array:
        products = importance.mean_products if field is None else field.products
        return dot(contrasts[None], importance.first_and_total(values, products))

    def add_move(squares: Array, draw: Array) -> tuple[Array, None]:
        return squares + (indices(draw if field is None else first.at[..., -1:].set(draw)) - usual) ** 2, None

    usual = indices(first := values[:, : drawn.shape[1]])
    parts = lax.map(indices, values.reshape(len(values), _PARTS, -1, values.shape[2]).swapaxes(0, 1))
    squares = lax.scan(add_move, jnp.zeros_like(usual), jnp.moveaxis(drawn, 2, 0))[0]
    return indices(values), jnp.sqrt(jnp.var(parts, 0, ddof=1) / _PARTS + squares / drawn.shape[2])


def _independent(model: Model, bounds: Bounds | None) -> Box | Space:
    """A user's `bounds`, unless they correlate some inputs."""
    region = as_region(as_regression_model(model), bounds)
    if isinstance(region, Space) and region.correlation:
        pairs = "; ".join(f"{a!r} and {b!r}" for (a, b), _ in region.correlation)
        raise ValueError(
            f"Sobol indices and main effects need independent inputs, but these are correlated: {pairs}. "
            "Pass a js.Space without the correlation, or use js.shapley_effects."
        )
    return region


def _samples(region: Box | Space, sets: int, count: int, key: Array, dtype: str) -> Array:
    """Sets of points (sets, count, d) that together are one Sobol sample, with every input independent."""
    d = input_count(region)
    cube: Any = np.zeros(sets * d, dtype), np.ones(sets * d, dtype)
    unit: Any = designs.sobol_in(Box(*cube), count, key, sets - 1).reshape(-1, d)
    return quantiles_of(region, unit).astype(dtype).reshape(count, sets, d).swapaxes(0, 1)


@staged()
def _sampled(
    model: Model, points: Array, support: Array, groups: _Groups, key: Array, field: Reduction | None = None
) -> tuple[Array, Array]:
    """Indices (2, d, k) of the predicted mean, and their errors from sampling and from the model.

    With a `field`, the mean is that of its scores, and `model` is its error process.
    """
    d, predicted = points.shape[2], model if field is None else field.scores

    def of_mean() -> Array:
        return importance.pick_freeze(predicted.means, points[0], points[1], groups.members)

    def of_draws() -> Array:
        paths = draws.paths_through(model, support, _DRAWS, key)

        def in_blocks(x: Array) -> Array:
            found = stages.each(paths.at, x.reshape(-1, min(len(x), BLOCK), d))
            return found.reshape(len(x), *found.shape[2:])

        return importance.pick_freeze(in_blocks, *points[:, :_DRAW_SAMPLES], groups.members)  # type: ignore[call-arg]

    values, drawn = side_by_side([of_mean, of_draws], model.width)
    return _estimates(values, drawn, groups.contrasts, field and field._replace(scores=None))


def _exact(expansion: Expansion, dof: Array | None, groups: _Groups, key: Array) -> tuple[Array, Array]:
    """The same from coefficients of orthonormal polynomials, whose squares are the parts of the variance."""
    involves = jnp.asarray(expansion.degrees > 0, expansion.coefficients.dtype)
    count, inside = involves.sum(1, keepdims=True), dot(involves, groups.members.T.astype(involves.dtype))

    def of(coefficients: Array) -> Array:
        parts = coefficients**2
        variance, level = jnp.sum(parts * (count[:, 0] > 0)), jnp.sqrt(parts.sum())
        shares = [
            dot(parts, terms.astype(parts.dtype)) for terms in ((inside > 0) & (inside == count), inside > 0)
        ]
        return jnp.stack(
            [importance.variance_fractions(dot(groups.contrasts, each), variance, level) for each in shares]
        )

    def of_output(coefficients: Array, root: Array) -> tuple[Array, Array]:
        errors = dot(draws.standard(key, (4 * _DRAWS, len(root)), dof, involves.dtype), root)
        indices = of(coefficients)
        return indices, jnp.sqrt(
            jnp.mean((jax.vmap(of)(coefficients[None] + errors) - indices[None]) ** 2, 0)
        )

    return outputs_last(map_outputs(of_output, expansion.coefficients, expansion.covariance_root))


@jit()
def _from_expansion(model: Any, box: Box | None, groups: _Groups, key: Array) -> tuple[Array, Array] | None:
    expansion = model.own_expansion() if box is None else model.expansion(box)
    return None if expansion is None else _exact(expansion, model.dof, groups, key)


def _is_own(model: Chaos, region: Box | Space) -> bool:
    """Whether inputs can be seen to be distributed as those of an expansion."""
    if isinstance(region, Space):
        return model.space is not None and region.inputs == model.space.inputs
    if not is_concrete(region, model.domain):
        return region is model.domain
    return jax.tree.all(jax.tree.map(np.array_equal, region, model.domain))


def _indices(model: Model, region: Box | Space, groups: _Groups, key: Array, samples: int) -> Any:
    """Indices and their errors, each (2, g, k): of the groups alone, and in all."""
    found, dtype = None, model.schema.dtype
    if isinstance(model, Chaos) and _is_own(model, region):
        found = _from_expansion(model, None, groups, key)
    elif isinstance(model, HasExpansion) and isinstance(region, Box):
        found = _from_expansion(model, region, groups, key)
    if found is None:
        support, field = _samples(region, 1, BLOCK, key, dtype)[0], None
        if isinstance(model, CorrelatedOutputs):
            field = reduced(model, support)
            loadings = namespace(field).concatenate([field.loadings, on_host(model.typical_std)[None]])
            model, field = model.error_process, field._replace(loadings=loadings)
        points = _samples(region, 2, samples, key, dtype)
        found = _sampled(on_points(model), points, support, groups, key, field)
    return on_host(found)


def _members(groups: Mapping[str, Sequence[int | str]] | None, schema: Schema) -> tuple[np.ndarray, Schema]:
    """Which inputs (g, d) are in each of a user's groups, and then each other input; and their names."""
    each = np.eye(schema.inputs, dtype=bool)
    if groups is None:
        return each, schema
    if not (
        isinstance(groups, Mapping)
        and all(isinstance(inputs, list | tuple) and inputs for inputs in groups.values())
    ):
        raise ValueError(f"groups must be a dict from names to lists of inputs; got {groups!r}")
    named = [
        (
            name,
            each[[checks.position(f"each input of {name!r}", one, schema.labels) for one in inputs]].any(0),
        )
        for name, inputs in groups.items()
    ]
    named += [
        (name, row)
        for name, row in zip(schema.labels, each, strict=True)
        if not any(row @ own for _, own in named)
    ]
    names, members = zip(*named, strict=True)
    return np.array(members), schema._replace(inputs=len(names), names=names, space=None)


def sobol_indices(
    model: Model,
    bounds: Bounds | None = None,
    *,
    key: Array,
    samples: int = 8192,
    groups: Mapping[str, Sequence[int | str]] | None = None,
    second_order: bool = False,
) -> SobolIndices:
    """The shares of the output's variance that each input accounts for, alone and in all.

    They are those of the predicted mean. For a polynomial from `js.chaos.fit` or `js.linear.fit` they follow
    exactly from its coefficients; otherwise they take (d + 2)·`samples` predictions.

    Args:
        model: any fitted regression model.
        bounds: the box in which the inputs are independent and uniform: (d, 2), or a dict from names to
            (lower, upper). Or a `js.Space`, whose distributions they follow, and whose constraint is ignored.
            By default, and for names left out, it is the model's space, or else the range of the runs.
        samples: rounded up to a power of two.
        groups: a dict from names to lists of inputs, each of which then counts as one input.
        second_order: also give `.second` and `.second_std` (d, d), for each pair. That takes `samples` more
            predictions for each.

    Returns:
        `.first` and `.total`, with `.first_std` and `.total_std`, which count both the model's uncertainty
        and the sampling error. Print it for a table. For a field they have its shape, and `.whole` has the
        indices of all its outputs together.

    Examples:
        >>> indices = js.sobol_indices(js.fit(x, y), bounds, key=key)
        >>> indices.first, indices.total
    """
    region = _independent(model, bounds)
    samples = max(1 << (checks.count("samples", samples) - 1).bit_length(), 8 * _PARTS)
    members, schema = _members(groups, model.schema)
    with working("Sobol indices", model.width):
        found, errors = _indices(
            model, region, _Groups.of(members, bool(second_order), schema.dtype), key, samples
        )
    if not isinstance(model, CorrelatedOutputs):
        return _result(found, errors, schema, second_order)
    whole = schema.with_outputs(None)._replace(outputs=("the whole field",))
    return _result(found[..., :-1], errors[..., :-1], schema, second_order).replace(
        whole=_result(found[..., -1:], errors[..., -1:], whole, second_order)
    )


def _result(found: Array, errors: Array, schema: Schema, second_order: bool) -> SobolIndices:
    """Indices and their errors (2, g, k) for the inputs and then any pairs, as a user gets them."""
    count = schema.inputs
    total = found[1, :count].clip(max=1)
    single: Any = (
        *as_result((found[0, :count].clip(0, total), total, *errors[:, :count]), schema, False),
        schema,
    )
    if not second_order:
        return SobolIndices(*single)
    places = np.zeros((count, count), int)
    places[np.triu_indices(count, 1)] = np.arange(count, found.shape[1])
    apart = ~np.eye(count, dtype=bool)[:, :, None]
    pairs: Any = [each[0][places + places.T].clip(0, 1) * apart for each in (found, errors)]
    return SobolIndices(*single, *as_result(pairs, schema, False))


@jit(once=True)
def _error_of_averages(covariance: Array) -> Array:
    """The standard error (groups, k) of the mean over each `_AVERAGED` points, from their covariance."""
    groups = len(covariance) // _AVERAGED
    blocks = covariance.reshape(groups, _AVERAGED, groups, _AVERAGED, -1).mean((1, 3))
    return jnp.sqrt(jnp.maximum(jnp.diagonal(blocks).T, 0))


@staged()
def _main_effects(model: Model, values: Array, others: Array) -> tuple[Array, ...]:
    """The mean and its error (d, points, k) at each input's `values` (d, points), over `others` (m, d)."""
    (d, points), samples, seen, xp = (
        values.shape,
        len(others),
        Compiled.of(model),
        namespace(model, values, others),
    )
    few = others[np.arange(_AVERAGED) % samples]

    def error(x: Array) -> Array:
        return _error_of_averages(seen.covariance(x, seen.moments(x), False))

    def along(place: tuple[Array, Array]) -> tuple[Array, Array]:
        x, checked = (
            xp.where(place[0][None, None], place[1][:, None, None], rest[None]).reshape(-1, d)
            for rest in (others, few)
        )
        blocks = xp.pad(checked, ((0, -len(checked) % BLOCK), (0, 0)), mode="edge").reshape(-1, BLOCK, d)
        mean = model.means(x).reshape(points, samples, -1).mean(1)
        return mean, stages.each(error, blocks).reshape(-1, mean.shape[1])[:points]

    return stages.each(along, (np.eye(d, dtype=bool), values))


def main_effects(
    model: Model, bounds: Bounds | None = None, *, key: Array, points: int = 25, samples: int = 256
) -> MainEffects:
    """The mean response at `points` values of each input, averaged over `samples` values of the others.

    `model` and `bounds` are as for `sobol_indices`.

    Returns:
        `.x` (d, points), and there the `.mean` and its standard error `.std`, for `js.plot.main_effects`.

    Examples:
        >>> effects = js.main_effects(js.fit(x, y), bounds, key=key)
        >>> effects.x[0], effects.mean[0]
    """
    region, dtype, points = _independent(model, bounds), model.schema.dtype, checks.count("points", points)
    x: Any
    if isinstance(region, Box):
        x = on_host(region).within(np.linspace(0, 1, points, dtype=dtype)[:, None]).T
    else:
        points = max(
            [points] + [len(each.labels) for each in region.inputs.values() if isinstance(each, Discrete)]
        )
        x = region.marginals(np.tile(np.linspace(0, 1, points)[:, None], len(region.inputs))).T.astype(dtype)
    others = _samples(region, 1, checks.count("samples", samples), key, dtype)[0]
    with working("Main effects", model.width):
        if isinstance(model, CorrelatedOutputs):
            field = reduced(model, others)
            scores, error = _main_effects(field.scores, x, others)
            mean = field.constant[None, None] + matmul(scores, field.loadings)
            found: Any = mean, error[..., :1] * on_host(model.typical_std)[None, None]
        else:
            found = _main_effects(on_points(model), x, others)
    mean, std = as_result(found, model.schema, False)
    return MainEffects(jax.device_put(x), mean, std, model.schema)
