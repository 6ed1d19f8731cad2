"""A small model of each kind, and all that a user can get from one.

Under a release, `python tests/saved_models.py FOLDER [QUESTION ...]` writes the fixtures that the folder
lacks, and records the answers of each. It calls documented names alone, so it runs under every release.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from helpers import X_NEW, X, Y, halton
from scipy import stats

import jaxsurr as js

FIXTURES = Path(__file__).with_name("fixtures")
TABLE, ROUGH = pd.DataFrame(X, columns=["span", "α"]), pd.Series(Y + np.abs(X[:, 0] - 0.6), name="drag")
MORE = halton(36)
NOISY = np.exp(MORE @ [2.0, -1.0] + 0.15 * np.random.default_rng(0).normal(size=36))
BOTH = pd.DataFrame({"lift": np.abs(MORE[:, 0] - MORE[:, 1]) + MORE[:, 1] ** 2, "drag": NOISY})
BY_ROW = np.linspace(0.001, 0.02, 15)
NEAR, FAR = np.r_[X_NEW[:4], [[1.1, -0.1]]], np.array([[1.6, 0.5], [-10.0, 11.0]])
k = js.kernels


def rational(h, alpha):
    return (1 + (h**2).sum() / alpha) ** -alpha


def waves(x):
    return jnp.array([1.0, jnp.sin(x[0])])


class Powers(js.bases.Basis):
    power: float

    def __call__(self, x):
        return jnp.abs(x) ** self.power


class Squared(js.kernels.Kernel):
    base: js.kernels.Kernel

    name = "squared"

    def __call__(self, a, b=None):
        return self.base(a, b) ** 2

    def unknowns(self, box, release=False):
        return self.replace(base=self.base.unknowns(box, release))

    @property
    def parameters(self):
        return self.base.parameters


def brownian(a, b):
    return jnp.minimum(a[0], b[0])


def combined_kernels():
    """A model that holds each kernel that no fixture does."""
    kernel = k.matern(1.3) + k.linear() * k.on_columns(k.periodic(0.7, 1.0), "α")
    return js.kriging.fit(TABLE, ROUGH, kernel + k.rational_quadratic(0.5, 2.0) * k.function(brownian))


def with_spaces():
    """Models that hold each kind of input, declared and inferred."""
    inputs = {
        "a": js.space.log(1, 9),
        "b": js.space.integer(1, 9),
        "c": stats.norm(),
        "d": js.space.categorical("pq"),
    }
    table = js.designs.sobol(space := js.Space(inputs, lambda p: p["b"] > 1), len(Y))
    kernel = k.on_columns(k.categorical(2.0, [[0.0], [1.0]]), "d") * k.gaussian(2.0)
    return js.kriging.fit(table, Y, kernel, space=space), js.linear.fit(table, Y)


def with_a_category():
    table = dict(zip("abc", halton(len(Y), 3).T, strict=True)) | {"d": np.resize(list("pqr"), len(Y))}
    return js.fit(table, np.abs(table["a"] - 0.4) + np.sin(5 * table["b"]) * (table["d"] == "q"))


def with_a_polynomial_and_an_outlier():
    return js.fit(MORE, BOTH.assign(lift=BOTH["lift"] + 50 * (np.arange(36) == 7)))


def waves_of(x):
    """A field that is rough enough for its errors to be well above rounding."""
    return np.cos(np.outer(1 + np.abs(x - 0.4) @ [1.0, 0.7], np.linspace(0, 2, 6))).reshape(-1, 2, 3)


# What only later releases can fit. Their files are in models-2.
LATER_KINDS = {
    "combined": combined_kernels,
    "declared": lambda: with_spaces()[0],
    "inferred": lambda: with_spaces()[1],
    "category": with_a_category,
    "outlier": with_a_polynomial_and_an_outlier,
    "chaos": lambda: js.chaos.fit(X, Y),
    "field": lambda: js.fields.fit(X, waves_of(X)),
    "field-fidelities": lambda: js.multifidelity.fit([X, X[:6]], [waves_of(X), waves_of(1.1 * X[:6])]),
    "outputs-fidelities": lambda: js.multifidelity.fit([MORE, MORE[:8]], [BOTH, BOTH[:8] ** 2]),
}
CUSTOM = {"brownian": brownian, "rational": rational, "waves": waves, "Powers": Powers, "Squared": Squared}
KINDS = {
    "fit": lambda: js.fit(TABLE, ROUGH),
    "fit-noisy": lambda: js.fit(MORE, NOISY),
    "fit-outputs": lambda: js.fit(MORE, BOTH),
    "fit-known-noise": lambda: js.fit(X, ROUGH, BY_ROW, mask=np.arange(15) != 3),
    "kriging": lambda: js.kriging.fit(TABLE, ROUGH),
    "kriging-noisy": lambda: js.kriging.fit(MORE, NOISY, noise=None, objective="reml"),
    "kriging-prior": lambda: js.kriging.fit(
        X, ROUGH, trend=js.bases.monomial(1), noise=BY_ROW, beta_prior=(0.5, 2.0)
    ),
    "constant-input": lambda: js.kriging.fit(X * [1, 0], ROUGH, k.matern(1.5)),
    "composite": lambda: js.kriging.fit(
        X,
        ROUGH,
        k.warped(k.weighted_product(k.power_exponential(0.5, 1.5), 0.7), 1.0),
        None,
        noise=0.01,
        sigma2=1,
    ),
    "residual": lambda: js.kriging.fit(X, ROUGH, k.cubic(1.0), js.bases.fourier(1), residual=True),
    "custom": lambda: js.kriging.fit(X, ROUGH, k.custom(rational, 0.4, alpha=2.0), waves),
    "subclasses": lambda: js.kriging.fit(X, ROUGH, Squared(k.warped(k.matern(1.5))), Powers(2.0)),
    "shared": lambda: js.kriging.fit(X, np.c_[ROUGH, Y], k.matern(1.5, 0.5, "product")),
    "linear": lambda: js.linear.fit(
        TABLE, ROUGH, js.bases.legendre(terms=[(0, 0), (2, 1)]), dtype=jnp.float32
    ),
    "ridge": lambda: js.linear.fit(X, ROUGH, js.bases.monomial(3), None, weights=1 + X[:, 0]),
    "many": lambda: js.many.fit([X, X[:9]], [ROUGH, Y[:9]], js.linear.fit),
    "many-kriging": lambda: js.many.fit([X, X[:9]], [ROUGH, ROUGH[:9]], kernel=k.matern(1.5)),
    "many-fit": lambda: js.many.fit([X, X[:9]], [ROUGH, ROUGH[:9]], js.fit),
    "stacked": lambda: jax.vmap(lambda y: js.kriging.fit(X, y, k.matern(1.5, 0.5)))(
        np.stack([np.c_[ROUGH, Y], np.c_[Y**2, X[:, 0]], np.c_[-Y, X[:, 1]]])
    ),
    "gradients": lambda: js.gradients.fit(X, Y, np.c_[5 * np.cos(5 * X[:, 0]), 2 * X[:, 1]], k.gaussian(0.2)),
    "stochastic": lambda: js.stochastic.fit_sites(X, ROUGH, 0.01 + X[:, 0] / 10, 5, fit=js.kriging.fit),
    "stochastic-fit": lambda: js.stochastic.fit(np.resize(X[:12], (36, 2)), NOISY),
    "multifidelity": lambda: js.multifidelity.fit([X, X[:8]], [ROUGH, 2 * ROUGH[:8] + X[:8, 1] ** 3]),
    "three-fidelities": lambda: js.multifidelity.fit(
        [X, MORE[10:22], MORE[18:26]], [ROUGH, BOTH["lift"][10:22], NOISY[18:26]]
    ),
    "classifier": lambda: js.classification.fit(
        TABLE, np.array(["low", "mid", "high"])[np.digitize(Y, [0, 1])]
    ),
    "probit": lambda: js.classification.fit(X, Y > 0.5, link="probit"),
    "vecchia": lambda: js.vecchia.fit(X, ROUGH, anchors=0, neighbours=8),
    "vecchia-outputs": lambda: js.vecchia.fit(MORE, BOTH, anchors=15, neighbours=8),
    "anchored": lambda: js.fit(TABLE, ROUGH, exact=False),
}

ATTRIBUTES = """x y names noise importance weights member_names beta beta_std beta_cov sigma2 r_squared
leverage ridge kernel.theta rho lower.x counts classes log_evidence models.beta status.ok status.message
status.jitter status.active_bounds"""


def attributes(model):
    """The documented attributes that a model has."""
    found = {}
    for path in ATTRIBUTES.split():
        with suppress(AttributeError, TypeError, ValueError):
            value = model
            for name in path.split("."):
                value = getattr(value, name)
            found[path] = value
    return found


def moments(prediction):
    return {"mean": prediction.mean, "std": prediction.std}


def predictions(model):
    """Predictions among the runs, and far from them."""
    if hasattr(model, "classes"):
        latent = js.classification.latent(model, np.r_[NEAR, FAR])
        return {"probabilities": js.classification.predict_proba(model, np.r_[NEAR, FAR]), **moments(latent)}
    if np.ndim(model.status.ok):
        return moments(jax.vmap(lambda one: js.predict(one, NEAR))(model))
    if len(model.names) > 2:
        return moments(js.predict(model, model.x[:5] + [0.1, 0, 0.2, 0] * np.ones((5, 1))))
    noisy = js.predict(model, np.r_[NEAR, FAR], noisy=True)
    return {
        "mean": noisy.mean[:5],
        "std": noisy.std[:5],
        "upper": noisy.interval(0.9)[1][:5],
        "far mean": noisy.mean[5:],
        "far std": noisy.std[5:],
    }


def covariance(model):
    prediction = js.predict(model, NEAR, full_cov=True)
    return {"cov": prediction.cov, **moments(prediction)}


def update(model):
    points = model.x.min(0)[None] + np.ptp(model.x, 0)[None] * X_NEW[10:12]
    y = js.predict_mean(model, points) + 0.01
    try:
        grown = js.update(model, points, y)
    except ValueError:  # it has a noise variance for each row
        grown = js.update(model, points, y, noise=np.array([0.01, 0.03]))
    return {"y": grown.y, **predictions(grown)}


QUESTIONS = {
    "attributes": attributes,
    "predictions": predictions,
    "covariance": covariance,
    "loo": lambda model: moments(js.loo(model, noisy=True)),
    "kfold": lambda model: moments(js.kfold(model, 3)),
    "update": update,
}


def answer(question, model):
    """One of QUESTIONS, as plain data."""
    return {name: np.asarray(value).tolist() for name, value in QUESTIONS[question](model).items()}


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for name, fit in (KINDS | (LATER_KINDS if hasattr(js, "fields") else {})).items():
        if not (path := Path(sys.argv[1]) / f"{name}.jaxsurr").exists():
            js.save(fit(), path)
        model, recorded = js.load(path, CUSTOM), {}
        for question in sys.argv[2:] or QUESTIONS:
            with suppress(AttributeError, TypeError, ValueError):  # the model does not offer it
                recorded[question] = answer(question, model)
        print(name, *recorded)
        path.with_suffix(".json").write_text(json.dumps(recorded, ensure_ascii=False) + "\n", "utf-8")
