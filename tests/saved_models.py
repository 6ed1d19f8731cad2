"""A small model of each kind, and its predictions. `python tests/saved_models.py` writes missing fixtures."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from helpers import X_NEW, X, Y

import jaxsurr as js
from jaxsurr.saving import FORMAT

FIXTURES = Path(__file__).with_name("fixtures")
TABLE, ROUGH = pd.DataFrame(X, columns=["span", "α"]), pd.Series(Y + np.abs(X[:, 0] - 0.6), name="drag")
k = js.kernels


def rational(h, alpha):
    return (1 + (h**2).sum() / alpha) ** -alpha


def waves(x):
    return jnp.array([1.0, jnp.sin(x[0])])


CUSTOM = {"rational": rational, "waves": waves}
KINDS = {
    "fit": lambda: js.fit(TABLE, ROUGH),
    "kriging": lambda: js.kriging.fit(TABLE, ROUGH),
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
    "shared": lambda: js.kriging.fit(X, np.c_[ROUGH, Y], k.matern(1.5, 0.5, "product")),
    "linear": lambda: js.linear.fit(
        TABLE, ROUGH, js.bases.legendre(terms=[(0, 0), (2, 1)]), dtype=jnp.float32
    ),
    "many": lambda: js.many.fit([X, X[:9]], [ROUGH, Y[:9]], js.linear.fit),
    "gradients": lambda: js.gradients.fit(X, Y, np.c_[5 * np.cos(5 * X[:, 0]), 2 * X[:, 1]], k.gaussian(0.2)),
    "stochastic": lambda: js.stochastic.fit_sites(X, ROUGH, 0.01 + X[:, 0] / 10, 5, fit=js.kriging.fit),
    "multifidelity": lambda: js.multifidelity.fit([X, X[:8]], [ROUGH, 2 * ROUGH[:8] + X[:8, 1] ** 3]),
    "classifier": lambda: js.classification.fit(
        TABLE, np.array(["low", "mid", "high"])[np.digitize(Y, [0, 1])]
    ),
    "vecchia": lambda: js.vecchia.fit(X, ROUGH, anchors=0, neighbours=8),
    "anchored": lambda: js.fit(TABLE, ROUGH, exact=False),
}


def answers(model):
    """What a user can get from a model, as an array."""
    if isinstance(model, js.classification.Classifier):
        return np.asarray(js.classification.predict_proba(model, X_NEW))
    prediction = js.predict(model, X_NEW, noisy=True)
    return np.stack([prediction.mean, prediction.std], 1)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    folder = FIXTURES / f"models-{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name, fit in KINDS.items():
        if not (path := folder / f"{name}.jaxsurr").exists():
            js.save(model := fit(), path)
            path.with_suffix(".json").write_text(json.dumps(answers(model)[:4].tolist()) + "\n")
