"""Calibration within a NumPyro model: which damping and stiffness explain a pendulum's measured swing?

`js.calibrate` needs no such model. Here the likelihood of the measurements, with the surrogate's own error,
joins priors of your own. This example needs `pip install numpyro`.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions, infer
from scipy.integrate import solve_ivp

import jaxsurr as js

js.setup()

BOUNDS = np.array([(0.1, 0.6), (1.0, 3.0)])
TIMES, NOISE, TRUTH = np.linspace(0.5, 4, 8), 0.02, np.array([0.3, 2.2])


def swing(inputs: np.ndarray) -> np.ndarray:
    """The angles of a pendulum at TIMES, given its damping and its stiffness."""
    damping, stiffness = np.asarray(inputs)

    def slope(_: float, state: np.ndarray) -> list[float]:
        return [state[1], -damping * state[1] - stiffness * np.sin(state[0])]

    return solve_ivp(slope, (0, 4), [1.5, 0], t_eval=TIMES, rtol=1e-8).y[0]


keys = jax.random.split(jax.random.key(0), 3)
measured = swing(TRUTH) + NOISE * jax.random.normal(keys[0], TIMES.shape)
x = js.designs.latin_hypercube(BOUNDS, 40, key=keys[1], maximin=True)
surrogate = js.kriging.fit(x, [swing(row) for row in x])  # the eight outputs share one kernel
log_likelihood = js.calibration.log_likelihood(surrogate, measured, BOUNDS, noise=NOISE**2)


def model() -> None:
    damping = numpyro.sample("damping", distributions.TruncatedNormal(0.25, 0.1, low=0.1, high=0.6))
    stiffness = numpyro.sample("stiffness", distributions.Uniform(1.0, 3.0))
    numpyro.factor("measurements", log_likelihood(jnp.stack([damping, stiffness])))


sampler = infer.MCMC(infer.NUTS(model), num_warmup=300, num_samples=1000, progress_bar=False)
sampler.run(keys[2])
samples = np.column_stack([sampler.get_samples()[name] for name in ("damping", "stiffness")])
for name, values, truth in zip(("damping", "stiffness"), samples.T, TRUTH, strict=True):
    print(f"{name}: {values.mean():.3f} ± {values.std():.3f}; the measurements were made with {truth}")
