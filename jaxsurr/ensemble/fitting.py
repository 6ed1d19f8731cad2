"""The fit of an ensemble: for each output, the search and then the weights."""

import itertools
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._jax import progress, stages
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot
from jaxsurr._jax.pytree import is_concrete, on_host
from jaxsurr._jax.stages import staged
from jaxsurr._jax.threads import meanwhile
from jaxsurr._model.boundary import fitting, raise_or_attach_schema
from jaxsurr._model.dataset import Runs
from jaxsurr._model.padding import padded
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Code, Status
from jaxsurr.ensemble import outlier, polynomial
from jaxsurr.ensemble.members import MEMBERS, Categories
from jaxsurr.ensemble.mixture import Mixture
from jaxsurr.ensemble.model import Ensemble, Output, nan_if_failed
from jaxsurr.ensemble.outlier import Outlier
from jaxsurr.ensemble.polynomial import Terms
from jaxsurr.ensemble.posing import Posed, pose
from jaxsurr.ensemble.search import MemberModes
from jaxsurr.ensemble.spacing import clean_column
from jaxsurr.ensemble.weights import weigh
from jaxsurr.space.space import Space


@jit(once=True)
def _cleaned(runs: Runs, estimate_noise: Array) -> tuple[Runs, Status, Array]:
    return clean_column(runs, Status.clean(runs.y.dtype), ~estimate_noise)


@jit(once=True)
def _output(
    posed: Posed, mixture: Mixture, found: MemberModes, wild: Outlier, status: Status
) -> tuple[Output, Status]:
    units, problem = posed.units, posed.problem
    status = status.replace(evaluations=found.minima.evaluations.sum(), jitter=problem.jitter)
    status = status.flag(dot(mixture.weights[:-1], 1 - found.minima.converged) > 0.5, Code.OUT_OF_EVALUATIONS)
    known_noise = units.span**2 * dot(problem.runs.noise, problem.runs.mask) / problem.rows
    return nan_if_failed(Output(units, mixture, known_noise, wild), status)


@cache
def _fits_of(*shape: Hashable) -> Iterator[int]:
    """A counter of the fits that share their programs."""
    return itertools.count()


def _fit_output(
    runs: Runs,
    estimate_noise: Array,
    robust: Array,
    categories: Categories,
    known_noise: bool,
    tol: Array | None,
) -> tuple[Output, Status]:
    runs, status, replicated = _cleaned(runs, estimate_noise)
    posed_for = partial(pose, categories=categories, known_noise=known_noise)
    none = Outlier.none(runs)
    whole = posed_for(runs, replicated, none.row)
    blank = MemberModes.blank(whole.members)
    arguments = runs, replicated, estimate_noise, estimate_noise & robust, tol, blank

    def terms_for(posed: Posed) -> Callable[[], Terms]:
        return partial(polynomial.select_terms, posed.problem.runs, posed.units)

    def finish(
        posed: Posed, found: MemberModes, wild: Outlier, terms: Callable[[], Terms]
    ) -> tuple[Output, Status]:
        return _output(
            posed, weigh(posed.problem, posed.members, found, terms, known_noise), found, wild, status
        )

    def rehearse() -> None:
        """Have the later stages compiled while the search is, by running them on its starts."""
        if not next(_fits_of(runs.x.shape, runs.x.dtype, categories, known_noise)):
            finish(whole, blank, none, terms)

    with meanwhile(terms_for(whole), len(runs.x)) as terms, meanwhile(rehearse, len(runs.x)):
        with progress.part(0.85):
            found, wild = stages.search(partial(outlier.search, posed_for), *arguments)
        with progress.part(0.15):
            if is_concrete(wild) and on_host(wild.row) < 0:
                return finish(whole, found, wild, terms)
            posed = posed_for(runs, replicated, wild.row)
            return finish(posed, found, wild, terms_for(posed))


@staged("categories", "known_noise")
def _fit(
    given: Runs,
    estimate_noise: Array,
    robust: Array,
    tol: Array | None,
    categories: Categories,
    known_noise: bool,
) -> Ensemble:
    fit = partial(
        _fit_output,
        categories=categories,
        estimate_noise=estimate_noise,
        robust=robust,
        known_noise=known_noise,
        tol=tol,
    )
    outputs, statuses = stages.each(fit, given.columns, len(given.x))
    names = *(spec.name for spec in MEMBERS), polynomial.NAME
    return jax.device_put(Ensemble(Schema.blank(given), statuses.worst(), given, outputs, names))


def fit_runs(runs: Runs, schema: Schema, tol: Array | None, robust: bool, shown: bool = True) -> Ensemble:
    """The ensemble of checked runs. If it is `robust` and estimates the noise, it may drop a wild run."""
    checks.check_exact_size(schema.rows)
    groups = None if schema.space is None else schema.space.encoding.groups
    categories = () if groups is None else tuple(tuple(np.flatnonzero(own).tolist()) for own in groups.T)
    with fitting(schema, shown):
        model = _fit(
            padded(runs),
            np.bool_(schema.noise.estimated),
            np.bool_(robust),
            tol,
            categories,
            schema.noise.known,
        )
    return raise_or_attach_schema(model, schema)


def fit(
    x: ArrayLike,
    y: ArrayLike,
    noise: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    tol: ArrayLike | None = None,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> Ensemble:
    """`js.fit(..., exact=True)`, for the models and loops that build on it. It leaves out no run."""
    runs, schema = checks.training(x, y, noise, mask, dtype, several_outputs=True, space=space, cells=True)
    return fit_runs(runs, schema, checks.number("tol", tol, schema.dtype, zero=True), robust=False)
