"""Choosing a field's components, and fitting a model to each.

There are two kinds. Principal components hold the most variance. Pivots are single outputs, from which the
others are interpolated; they keep what one output has and a mixture loses, such as a power law or few inputs
that matter. Their errors differ, so an average of the two beats either.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsurr import ensemble
from jaxsurr._jax import progress, stages
from jaxsurr._jax.numerics import eps, matmul
from jaxsurr._jax.pytree import is_eager, namespace, on_host
from jaxsurr._jax.threads import side_by_side
from jaxsurr._model.base import held_out
from jaxsurr._model.dataset import Runs
from jaxsurr._model.schema import Schema
from jaxsurr.ensemble.model import Ensemble

FEW_OUTPUTS = 40  # up to which every output is a pivot
MOST_PRINCIPAL, _MOST_PIVOTS = 20, 12
_STEP = 2  # components that are added at a time, side by side, and so that fewer shapes are compiled
_WORTH = 0.02  # of the held-out squared error: what further components must stand to gain


class Components(NamedTuple):
    """r components of unit variance, each zero if it is not in use."""

    models: list[Ensemble]
    analysis: Array  # (k, r): from the scaled outputs to the components
    scores: Array  # (n, r): their values at the runs
    predicted: Array  # (n, r): from the other runs
    variance: Array  # (n, r): of that, with any noise


def joined(models: list[Ensemble], schema: Schema) -> Ensemble:
    """Models of the same runs as one, with all their outputs."""
    outputs, columns, statuses = zip(
        *on_host([(each.outputs, each.runs, each.status) for each in models]), strict=True
    )
    xp = namespace(outputs)
    y, noise = (xp.concatenate([getattr(each, name) for each in columns], 1) for name in ("y", "noise"))
    return models[0].replace(
        schema=schema.with_outputs(y.shape[1]).anonymous()._replace(noise=schema.noise),
        status=jax.tree.map(lambda *each: xp.stack(each), *statuses).worst(),
        runs=columns[0].replace(y=y, noise=noise),
        outputs=jax.tree.map(lambda *each: xp.concatenate(each), *outputs),
    )


def _fitted(runs: Runs, schema: Schema, scores: Array, tol: Array | None) -> tuple[Ensemble, Array, Array]:
    """The model of some scores (n, r), and its held-out means and variances."""
    columns = runs.replace(y=scores, noise=0 * scores)
    model = ensemble.fit_runs(columns, schema.with_outputs(scores.shape[1]), tol, robust=False)
    found = on_host(stages.transposable(held_out(model, None, True)))
    return model, *(namespace(found).nan_to_num(each) for each in found)  # type: ignore[return-value]


def _in_turn(
    runs: Runs,
    schema: Schema,
    analysis: Array,
    scores: Array,
    tol: Array | None,
    wanted: Callable[[Array], Array],
) -> Components:
    """Components that are fitted while `wanted` of the errors (n, j) so far says that the next one is.

    It gives a flag for each of the j + 1. Under a transformation all are fitted, and the unwanted are zeroed.
    """
    if not is_eager(runs, scores):
        model, predicted, variance = _fitted(runs, schema, scores, tol)
        used = wanted(scores - predicted)[None, :-1]
        return Components([model], analysis * used, scores * used, predicted * used, variance * used)
    found: list[Any] = []
    tasks = [partial(_fitted, runs, schema, column[:, None], tol) for column in scores.T]
    for j in progress.steps(range(0, len(tasks), _STEP)):
        found += side_by_side(tasks[j : j + _STEP], len(scores))
        models, means, variances = zip(*found, strict=True)
        if not wanted(scores[:, : len(found)] - np.hstack(means))[-1]:
            break
    kept: Any = analysis[:, : len(found)], scores[:, : len(found)], np.hstack(means), np.hstack(variances)
    return Components(list(models), *kept)


def principal(
    runs: Runs,
    schema: Schema,
    scaled: Array,
    gram: Array,
    directions: tuple[Array, Array],
    smoother: Array,
    tol: Array | None,
) -> Components:
    """As many principal components of the `scaled` outputs (n, k) as lower their held-out error.

    That error is taken to be the held-out `smoother`'s (n, n) for each component without a model. `gram`
    (n, n) holds the products of the runs' outputs, and `directions` its `principal_directions`.
    """
    (vectors, squares), rows = directions, runs.mask.sum()
    xp = namespace(scaled, smoother)
    remover = xp.diag(runs.mask) - smoother
    shared, total = (matmul(remover, vectors) ** 2).sum(0) * squares, (matmul(remover, gram) * remover).sum()

    def wanted(errors: Array) -> Array:
        count, start = errors.shape[1], xp.zeros(1, errors.dtype)
        own = xp.minimum((errors**2).sum(0) / rows * squares[:count], shared[:count])
        rest = total - xp.concatenate([start, xp.cumsum(shared[:count])])
        gained = xp.concatenate([start, xp.cumsum(shared[:count] - own)])
        least, places = _WORTH * (total - gained) + 100 * eps(gram) * xp.trace(gram), np.arange(count + 1)
        lately = gained - gained[np.maximum(places - 2 * _STEP, 0)]
        worth = (rest > least) & ((lately > least) | (places < 3 * _STEP))
        return xp.cumprod(worth | (places % _STEP > 0) | (places == 0)) > 0

    analysis = matmul(scaled.T, vectors) * (rows**0.5 / (squares + (squares == 0)))[None]
    return _in_turn(runs, schema, analysis, vectors * rows**0.5, tol, wanted)


def pivots(runs: Runs, schema: Schema, scaled: Array, leading: Components, tol: Array | None) -> Components:
    """Every output, if they are few. Otherwise one for each `leading` component, as those describe it."""
    xp, rows = namespace(scaled, leading.scores), runs.mask.sum()
    if scaled.shape[1] <= FEW_OUTPUTS:
        every = xp.eye(scaled.shape[1], dtype=scaled.dtype)
        return _in_turn(runs, schema, every, scaled, tol, lambda errors: np.ones(errors.shape[1] + 1, bool))  # type: ignore[arg-type,return-value]
    loadings = left = matmul(leading.scores.T, scaled) / rows
    used, chosen = (leading.scores != 0).any(0), []
    for j in range(min(len(loadings), _MOST_PIVOTS)):  # a QR factorisation with pivoting
        sizes = (left**2).sum(0)
        best = (sizes > (1 - 1e-6) * sizes.max()).argmax()  # the first of any that differ only by rounding
        chosen.append(loadings[:, best] * used[j])
        left = left - xp.outer(left[:, best], matmul(left[:, best], left)) / (
            sizes[best] + (sizes[best] == 0)
        )
    mixing = xp.stack(chosen, 1)
    sizes = (mixing**2).sum(0, keepdims=True)
    mixing, flags = mixing / (sizes + (sizes == 0)) ** 0.5, xp.append(used, False)
    analysis, scores = matmul(leading.analysis, mixing), matmul(leading.scores, mixing)
    return _in_turn(runs, schema, analysis, scores, tol, lambda errors: flags[: errors.shape[1] + 1])
