"""Calibration of a simulator's inputs with BlackJAX: which values explain some measurements?

The sampler needs many thousands of gradients. It takes them from a surrogate of 40 runs, whose own
uncertainty joins the noise of the measurements. This example needs `pip install blackjax`.
"""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from scipy.integrate import solve_ivp

import jaxsurr as js

jax.config.update("jax_enable_x64", True)

BOUNDS = np.array([(0.1, 0.6), (1.0, 3.0)])
TIMES, NOISE, TRUTH = np.linspace(0.5, 4, 8), 0.02, np.array([0.3, 2.2])


def swing(inputs: np.ndarray) -> np.ndarray:
    """The angles of a pendulum at TIMES, given its damping and its stiffness."""
    damping, stiffness = np.asarray(inputs)

    def slope(_: float, state: np.ndarray) -> list[float]:
        return [state[1], -damping * state[1] - stiffness * np.sin(state[0])]

    return solve_ivp(slope, (0, 4), [1.5, 0], t_eval=TIMES, rtol=1e-8).y[0]


keys = jax.random.split(jax.random.key(0), 4)
measured = swing(TRUTH) + NOISE * jax.random.normal(keys[0], TIMES.shape)
x = js.designs.latin_hypercube(BOUNDS, 40, key=keys[1], maximin=True)
surrogate = js.kriging.fit(x, [swing(row) for row in x])  # the eight outputs share one kernel


def in_bounds(free: jax.Array) -> jax.Array:
    """Inputs that are uniform in the box if `free` is standard normal."""
    return BOUNDS[:, 0] + (BOUNDS[:, 1] - BOUNDS[:, 0]) * norm.cdf(free)


def log_posterior(free: jax.Array) -> jax.Array:
    prediction = js.predict(surrogate, in_bounds(free))
    likelihood = norm.logpdf(measured, prediction.mean, jnp.sqrt(NOISE**2 + prediction.var))
    return likelihood.sum() + norm.logpdf(free).sum()


(state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, log_posterior).run(keys[2], jnp.zeros(2), 300)
sampler = blackjax.nuts(log_posterior, **tuned)


def step(state: blackjax.mcmc.hmc.HMCState, key: jax.Array) -> tuple[blackjax.mcmc.hmc.HMCState, jax.Array]:
    state, _ = sampler.step(key, state)
    return state, in_bounds(state.position)


samples = jax.lax.scan(step, state, jax.random.split(keys[3], 1000))[1]
for name, values, truth in zip(("damping", "stiffness"), samples.T, TRUTH, strict=True):
    print(f"{name}: {values.mean():.3f} ± {values.std():.3f}; the measurements were made with {truth}")
