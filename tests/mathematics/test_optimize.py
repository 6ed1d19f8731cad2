"""The optimiser driver on problems with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
from helpers import close

from jaxsurr.optimize import LBFGS, blank_curvature, lbfgs, minimize, scaled_curvature

WIDE = np.array([[-5.0, 5.0]] * 2)
ORIGIN = np.zeros((1, 1, 2))


def test_rosenbrock_with_the_objective_traced_once():
    traces = []

    def rosenbrock(t, a):
        traces.append(t)
        return (a - t[0]) ** 2 + 100 * (t[1] - t[0] ** 2) ** 2

    found = minimize(rosenbrock, 1.0, np.array([[[-1.2, 1.0], [-4.0, 4.0]]]), WIDE, tol=1e-14)
    close(found.t, [1, 1], 1e-6)
    assert found.converged and len(traces) == 1


def test_it_backs_away_from_where_the_objective_fails():
    def cliff(t, _):
        return jnp.sum(-jnp.log(0.3 - t) - 20 * t)

    close(minimize(cliff, None, ORIGIN, WIDE, tol=1e-14).t, [0.25, 0.25], 1e-6)
    assert minimize(cliff, None, ORIGIN + 1, WIDE).value == np.inf


def test_several_searches_keep_the_best():
    found = minimize(
        lambda t, _: jnp.sum((t**2 - 4) ** 2 + t), None, np.array([[[2.0, 2]], [[-2.0, -2]]]), WIDE
    )
    assert (found.t < -2).all()


def test_derivatives_of_the_minimiser_with_one_coordinate_at_its_bound():
    def solve(a):
        bounds = np.array([[-9.0, 9.0], [-9.0, 1.0]])
        return minimize(lambda t, a: (t[0] - a**2 * t[1]) ** 2 + (t[1] - a) ** 2, a, ORIGIN, bounds, 1e-14).t

    value, first, second = jax.jit(lambda a: (solve(a), jax.jacrev(solve)(a), jax.hessian(solve)(a)))(2.0)
    close(value, [4, 1], 1e-6)
    close(first, [4, 0], 1e-6)
    close(second, [2, 0], 1e-6)


def test_a_search_resumes_with_the_curvature_of_a_like_objective():
    steepness, bounds = np.geomspace(1, 1000, 8), np.array([[-5.0, 5.0]] * 8)

    @jax.jit
    def search(centre, factor, starts, curvature, budget):
        def bowl(t):
            return jnp.where(t[0] > 4, jnp.nan, factor * jnp.sum(steepness * (t - centre) ** 2))

        return lbfgs(bowl, LBFGS(starts, bounds, 1e-6, budget, None, curvature))

    starts, blank = np.zeros((2, 8)), blank_curvature(np.zeros(8))
    first, learnt = search(1.0, 1.0, starts, blank, 200)
    afresh = search(1.2, 3.0, starts + np.asarray(first.t), blank, 200)[0]
    resumed = search(1.2, 3.0, starts + np.asarray(first.t), scaled_curvature(learnt, 3.0), 200)[0]
    close(resumed.t, np.full(8, 1.2), 1e-3)
    assert resumed.evaluations < afresh.evaluations / 2
    kept = search(1.2, 1.0, starts, learnt, 1)[1]
    assert kept.count == learnt.count
    close(kept.diff_params_memory, learnt.diff_params_memory)
    close(kept.diff_updates_memory, learnt.diff_updates_memory)
    starts[0] = 4.5  # where it fails, so the other start is taken
    close(search(1.2, 1.0, starts, learnt, 200)[0].t, np.full(8, 1.2), 1e-3)
