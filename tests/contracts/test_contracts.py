"""Every model with every verb: called plainly, after saving, and under jit, vmap and grad."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, close, slope
from saved_models import CUSTOM, FIXTURES

import jaxsurr as js

KEY, POINTS = jax.random.key(0), 0.1 + 0.8 * np.sort(X_NEW[:3], 0)


class Plane(js.models.Model):
    """The least that a model can be: a plane through zero, with independent slopes."""

    slopes: jax.Array
    slope_std: jax.Array

    @property
    def extent(self):
        return js.models.Box(jnp.zeros(2), jnp.ones(2))

    def moments(self, x):
        root = x * self.slope_std[None]
        return js.models.Moments((x @ self.slopes)[:, None], jnp.sum(root**2, 1, keepdims=True), root)

    def cross_covariance(self, a, b):
        return (a.parts @ b.parts.T)[..., None]


def plane():
    schema, status = js.models.training(X, Y)[1], js.models.Status.clean("float64")
    return Plane(schema, status, jnp.array([1.0, -2.0]), jnp.array([0.3, 0.2]))


def box(x):
    return x[::2].T


def update(model, x):
    y = js.predict_mean(model, x[:2]) + 0.01
    return js.predict(
        js.update(model, x[:2], y, noise=x[:2, 0] if model.schema.noise.per_row else None), x[2]
    )


def propose(model, x):
    return js.propose(model, box(x), key=KEY)


# Each takes a model and three points, and gives a pytree.
VERBS = {
    "predict": lambda model, x: js.predict(model, x, noisy=True).interval(0.9),
    "predict_mean": js.predict_mean,
    "full_cov": lambda model, x: js.predict(model, x, full_cov=True).cov,
    "loo": lambda model, x: js.loo(model).interval(),
    "kfold": lambda model, x: js.kfold(model, 3).interval(),
    "update": update,
    "importance": lambda model, x: (model.importance, model.noise),
    "propagate": lambda model, x: js.propagate(model, x).exceedance(0.5),
    "sobol_indices": lambda model, x: js.sobol_indices(model, box(x), key=KEY, samples=64).total,
    "main_effects": lambda model, x: js.main_effects(model, box(x), key=KEY, points=2, samples=4).mean,
    "posterior": lambda model, x: js.draws.posterior(model, x, 2, key=KEY),
    "paths": lambda model, x: js.draws.paths(model, 2, key=KEY, points=4)(x),
    "imse_reduction": lambda model, x: js.criteria.imse_reduction(model, x, x + 0.05),
    "expected_improvement": js.criteria.log_expected_improvement,
    "propose": propose,
    "predict_proba": js.classification.predict_proba,
}

NEED_RUNS = "loo kfold update expected_improvement propose"
# Each model, by the name of its fixture, and the verbs that refuse it.
MODELS = {
    "outlier": "",
    "kriging-prior": "",
    "shared": "",
    "combined": "",
    "ridge": "update",
    "chaos": "update",
    "gradients": "update",
    "stochastic": "update",
    "multifidelity": "update",
    "vecchia-outputs": "",
    "field": "",
    "many-kriging": NEED_RUNS,
    "plane": NEED_RUNS + " importance",
    "classifier": " ".join(set(VERBS) - {"predict_proba"}),
}

# A transformation meets a model only through the protocols. These verbs call every method of them, and are
# transformed with every model. The rest, which are slow to compile, are with the simplest model of each kind.
DIRECT = "predict predict_mean full_cov loo update predict_proba"
SIMPLEST = "shared ridge plane"
COSTLY = "outlier multifidelity vecchia-outputs field combined"  # whose verbs are the slowest to compile


@cache
def model_of(name):
    return plane() if name == "plane" else js.load(next(FIXTURES.glob(f"models-*/{name}.jaxsurr")), CUSTOM)


def is_refused(name, verb):
    return verb in MODELS[name].split() or verb == "predict_proba" and name != "classifier"


def flat(tree):
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def cases(refused):
    def marks(name, verb):
        if refused:
            return []
        if name in COSTLY.split():
            return [pytest.mark.slow if verb == "predict" else pytest.mark.long]
        return [pytest.mark.slow] * (verb != "predict_mean" or name == "stochastic")

    return [
        pytest.param(name, verb, marks=marks(name, verb))
        for name in MODELS
        for verb in VERBS
        if is_refused(name, verb) == refused
    ]


@pytest.mark.parametrize(("name", "verb"), cases(refused=True))
def test_a_verb_refuses_by_name_what_it_cannot_take(name, verb):
    model = model_of(name)
    with pytest.raises(AttributeError if verb == "importance" else TypeError, match=type(model).__name__):
        VERBS[verb](model, POINTS)


@pytest.mark.parametrize(("name", "verb"), cases(refused=False))
def test_a_verb_gives_one_answer_however_it_is_called(name, verb, tmp_path):
    def use(model, x):
        return flat(VERBS[verb](model, x))

    model = model_of(name)
    expected = use(model, POINTS)
    assert np.isfinite(expected).all()
    js.save(model, tmp_path / "model")
    assert (use(js.load(tmp_path / "model", CUSTOM | {"Plane": Plane}), POINTS) == expected).all()
    if verb not in DIRECT.split() and name not in SIMPLEST.split():
        return
    if verb == "update" and "vecchia" in name:
        with pytest.raises(ValueError, match="Fit it outside"):
            jax.jit(use)(model, POINTS)
        return

    def total(model, x):
        values = use(model, x)
        return values.sum(), values

    # One program holds all three transformations, and is compiled once.
    twice = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), model)
    points, direction = np.stack([POINTS, POINTS + 0.01]), np.cos(np.arange(6.0)).reshape(3, 2)
    (in_model, in_x), values = jax.jit(jax.vmap(jax.grad(total, (0, 1), has_aux=True)))(twice, points)
    tol = 1e-3 if verb == "propose" else 1e-6  # a search stops short of its maximum
    close(values, [expected, use(model, points[1])], tol)
    assert np.isfinite(flat(in_model)).all()
    if verb != "propose":  # whose search has no derivative
        difference = slope(lambda x: total(model, x)[0], POINTS, direction)
        assert abs(np.vdot(in_x[0], direction) - difference) <= 1e-4 * (abs(difference) + abs(expected).max())


@pytest.mark.slow
def test_labels_cause_no_compilation(compilations):
    def use(names, rows, ridge, **options):
        x, y = pd.DataFrame(X[:rows], columns=names), pd.Series(Y[:rows], name=names[0] * 2)
        models = js.kriging.fit(x, y, **options), js.linear.fit(x, y, ridge=ridge)
        classifier = js.classification.fit(x, np.where(y > 0.5, *names))
        compilations.clear()
        js.classification.predict_proba(classifier, POINTS)
        return [(js.predict(model, POINTS), js.loo(model)) for model in models]

    use(["a", "b"], 15, 0.1)
    use(["c", "d"], 12, None, objective="reml")
    assert not compilations
