"""Bases against scipy.special."""

import jax
import numpy as np
import pytest
from helpers import X_NEW, X, Y, close, halton
from scipy import special

import jaxsurr as js

B = js.bases
U = np.linspace(-1, 1, 41)
FAMILIES = {
    "legendre": (B.legendre, (), special.eval_legendre),
    "chebyshev": (B.chebyshev, (), special.eval_chebyt),
    "hermite": (B.hermite, (), special.eval_hermitenorm),
    "gegenbauer": (B.gegenbauer, (1.7,), special.eval_gegenbauer),
    "jacobi": (B.jacobi, (0.5, 2.0), special.eval_jacobi),
    "jacobi, alpha + beta = -1": (B.jacobi, (-0.3, -0.7), special.eval_jacobi),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_polynomials_up_to_degree_30(name):
    make, parameters, expected = FAMILIES[name]
    terms = np.asarray(make(30, *parameters, domain=(2, 6))(4 + 2 * U))
    for k in range(31):
        close(terms[:, k], expected(k, *parameters, U), 1e-11)


def test_slopes_at_the_ends_of_the_interval():
    k = np.arange(31)
    for make, at_one in ((B.chebyshev, k**2), (B.legendre, k * (k + 1) / 2)):
        slopes = jax.jacfwd(lambda u, make=make: make(30, domain=(-1, 1))(u + np.array([[1.0], [-1.0]])))(0.0)
        close(slopes, [at_one, (-1.0) ** (k + 1) * at_one], 1e-12)


def test_the_order_of_terms():
    a, b = X.T
    close(B.monomial(2)(X), np.c_[a**0, a, b, a * a, a * b, b * b])
    close(B.monomial(1, terms="tensor")(X), np.c_[a**0, a, b, a * b])
    close(B.monomial(terms=[[0, 3], [2, 1]])(X), np.c_[b**3, a * a * b])
    assert B.monomial(2).labels(("a", "b")) == ["1", "a", "b", "a^2", "a·b", "b^2"]


def test_fourier_terms():
    a, b = np.pi * (2 * X.T - 1)
    close(
        B.fourier(2, domain=(0, 1))(X[:, 0]), np.c_[a**0, np.cos(a), np.sin(a), np.cos(2 * a), np.sin(2 * a)]
    )
    close(B.fourier(1, domain=(0, 1))(X), np.c_[a**0, np.cos(a), np.sin(a), np.cos(b), np.sin(b)])


@pytest.mark.parametrize("make", [B.legendre, B.fourier])
@pytest.mark.parametrize("terms", ["total", "tensor"])
def test_terms_are_counted_right_and_distinct(make, terms):
    basis = make(2, terms=terms, domain=(0, 1))
    matrix = basis(halton(300, 3))
    assert matrix.shape[1] == basis.size(3) == np.linalg.matrix_rank(matrix)


def test_the_program_does_not_grow_with_the_number_of_terms():
    x = halton(4, 21)
    small, large = (jax.make_jaxpr(B.legendre(degree, domain=(0, 1)))(x) for degree in (1, 3))
    assert large.out_avals[0].shape == (4, 2024)
    assert len(large.eqns) < 2 * len(small.eqns)


@pytest.mark.slow
@pytest.mark.parametrize(
    "basis",
    [B.hermite(2), B.jacobi(2, 0.5, 2.0, domain=(-1, 3)), B.fourier(1), B.monomial(terms=[[0, 0], [2, 1]])],
    ids=lambda basis: basis.name,
)
def test_as_a_kriging_trend_beta_belongs_to_the_named_basis(basis):
    kernel = js.kernels.matern(2.5, 0.3)
    model = js.kriging.fit(X, Y, kernel, basis)
    f, inverse = np.asarray(model.trend(X)), np.linalg.inv(kernel(X))
    beta = np.linalg.solve(f.T @ inverse @ f, f.T @ inverse @ Y)
    close(model.beta, beta)
    close(
        js.predict_mean(model, X_NEW), model.trend(X_NEW) @ beta + kernel(X_NEW, X) @ inverse @ (Y - f @ beta)
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: B.monomial(-1), "degree must be"),
        (lambda: B.monomial(1.5), "degree must be"),
        (lambda: B.monomial(2, terms="sparse"), "terms must be"),
        (lambda: B.monomial(2, terms=[[1]]), "not both"),
        (lambda: B.monomial(terms=[[1, 0, 0]])(X), "2 inputs"),
        (lambda: B.legendre(2)(X), "no domain"),
        (lambda: B.legendre(2, domain=[(0, 1)] * 3)(X), "3 rows"),
        (lambda: B.jacobi(2, -1.0), "above -1"),
        (lambda: B.gegenbauer(2, 0.0), "not 0"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
