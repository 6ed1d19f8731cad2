"""Kernels against their formulas, and their derivatives against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import close, halton, slope
from scipy import special

import jaxsurr as js
from jaxsurr.space import warp as warping

THETA, POWER, WEIGHT, WARP = np.array([[0.4, 0.9, 1.7], [1.1, 1.6, 2.0], [0.2, 1.0, 0.7], [-2.0, 1e-3, 1.5]])
A, B = halton(17, 3)[:10], halton(17, 3)[10:]
K = js.kernels


def bessel_matern(nu, distance):
    a = np.maximum(np.sqrt(2 * nu) * distance, 1e-30)
    return 2 ** (1 - nu) / special.gamma(nu) * a**nu * special.kv(nu, a)


def spline(t):
    return np.select([t <= 0.5, t <= 1], [1 - 6 * t**2 + 6 * t**3, 2 * (1 - t) ** 3])


def rational_quadratic(h, alpha):
    return 3 * (1 + jnp.sum(h**2) / alpha) ** -alpha


def of_h(formula):
    return lambda a, b: formula(np.abs(a[:, None] - b[None]) / THETA)


def warp(x):
    return np.log1p(np.expm1(WARP) * x) / WARP


GAUSSIAN = of_h(lambda h: np.exp(-(h**2).sum(-1)))
CASES = {
    "gaussian": (K.gaussian(THETA), GAUSSIAN),
    "power": (K.power_exponential(THETA, POWER), of_h(lambda h: np.exp(-(h**POWER).sum(-1)))),
    "cubic": (K.cubic(THETA), of_h(lambda h: spline(h).prod(-1))),
    "custom": (
        K.custom(rational_quadratic, THETA, alpha=2.0),
        of_h(lambda h: (1 + (h**2).sum(-1) / 2) ** -2),
    ),
    "weighted": (
        K.weighted_product(K.matern(2.5, THETA), WEIGHT),
        of_h(lambda h: (1 - WEIGHT + WEIGHT * bessel_matern(2.5, h)).prod(-1)),
    ),
    "warped": (K.warped(K.gaussian(THETA), WARP, domain=(0, 1)), lambda a, b: GAUSSIAN(warp(a), warp(b))),
}
for nu in (0.5, 1.5, 2.5, 3.5):
    CASES[f"radial {nu}"] = (
        K.matern(nu, THETA),
        of_h(lambda h, nu=nu: bessel_matern(nu, np.linalg.norm(h, axis=-1))),
    )
    CASES[f"product {nu}"] = (
        K.matern(nu, THETA, "product"),
        of_h(lambda h, nu=nu: bessel_matern(nu, h).prod(-1)),
    )


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_match_the_formula(name):
    kernel, formula = CASES[name]
    rng = np.random.default_rng(1)
    weights, direction = rng.normal(size=(10, 10)), rng.normal(size=A.shape)

    @jax.jit
    def evaluate(a, b):
        return kernel(a, b), kernel(a), kernel(b), jax.grad(lambda a: jnp.sum(weights * kernel(a)))(a)

    between, even, odd, gradient = evaluate(A, B)
    close(between, formula(A, B), 1e-12)
    close(even, formula(A, A), 1e-12)
    close(odd, formula(B, B), 1e-12)
    close(np.sum(gradient * direction), slope(lambda a: np.sum(weights * formula(a, a)), A, direction), 1e-5)


@pytest.mark.parametrize(
    ("kernel", "curvature"),
    [
        (K.gaussian(1.0), -2),
        (K.power_exponential(1.0, 2.0), -2),
        (K.cubic(1.0), -12),
        (K.weighted_product(K.matern(2.5, 1.0), 0.3), -0.5),
        *(
            (K.matern(nu, 1.0, form), -nu / (nu - 1))
            for nu in (1.5, 2.5, 3.5)
            for form in ("radial", "product")
        ),
    ],
)
def test_second_derivative_at_zero_distance(kernel, curvature):
    hessian = jax.jit(jax.hessian(lambda x: kernel(x[None], A[:1])[0, 0]))(A[0])
    close(hessian, curvature * np.eye(3), 1e-12)


def test_close_points_far_from_the_origin_keep_their_digits():
    x = 1e6 + np.array([[0.0], [2.0**-20]])
    close(1 - K.matern(0.5, 1.0)(x)[0, 1], -np.expm1(-(2.0**-20)), 1e-9)


@pytest.mark.parametrize("margin", [0.25, 1.5])
@pytest.mark.parametrize("a", [-8.0, -1.0, 0.0, 8.0])
def test_the_warp_goes_on_as_a_rising_line_outside_the_box(a, margin):
    u = np.linspace(-10, 11, 2101)
    moved = np.asarray(warping.warp(u, a, margin))
    close(warping.unwarp(moved, a, margin), u)
    assert (np.diff(moved) > 0).all()
    close(moved[[1000, 1100]], [0, 1])
    close(np.diff(moved)[[0, -1]], np.diff(moved)[[100, -100]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: K.gaussian(-1.0), "theta must be"),
        (lambda: K.gaussian([[1.0]]), "theta must be"),
        (lambda: K.matern(0.0), "nu must be"),
        (lambda: K.matern(2.5, form="sum"), "form must be"),
        (lambda: K.power_exponential(power=2.5), "power must be"),
        (lambda: K.weighted_product(K.gaussian(), 1.5), "weight must be"),
        (lambda: K.warped(K.gaussian(), domain=(1, 0)), "lower < upper"),
        (lambda: K.gaussian()(A), "no theta yet"),
        (lambda: K.gaussian(1.0)(A, B[:, :2]), r"\(10, 3\) and \(7, 2\)"),
        (lambda: js.kriging.fit(A, A[:, 0], K.gaussian([1.0, 2.0])), r"theta has shape \(2,\).*3 inputs"),
    ],
)
def test_bad_parameters_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    "kernel",
    [js.kernels.power_exponential([0.37, 0.53], 0.1), js.kernels.matern(0.5, [0.37, 0.53])],
    ids=lambda kernel: kernel.name,
)
def test_a_rough_kernel_sees_a_point_at_no_distance_from_itself_once_optimised(kernel):
    def trace(kernel, x):
        return jnp.trace(kernel(x)) + jnp.trace(kernel(x, x))

    x = np.random.default_rng(0).random((15, 2))
    optimised = jax.jit(jax.value_and_grad(trace), compiler_options={"xla_backend_optimization_level": 2})
    value, gradient = optimised(kernel, x)
    assert value == 30 and np.abs(gradient.theta).max() < 1e-12
