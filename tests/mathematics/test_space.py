"""Declaring inputs, encoding tables, and designs over a space."""

import itertools

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close
from scipy import stats

import jaxsurr as js
from jaxsurr.space import categorical, integer, levels, log

KEY = jax.random.key(0)
INPUTS = {
    "span": (8, 12),
    "viscosity": log(1e-6, 1e-2),
    "plies": integer(2, 11),
    "gauge": levels([1.6, 0.8, 1.0]),
    "alloy": categorical(["Ti", "Al"]),
    "load": stats.gumbel_r(5e4, scale=6e3),
}
SPACE = js.Space(INPUTS)
CONSTRAINED = js.Space(INPUTS, allowed=lambda p: p["span"] <= 6 + p["plies"] and p["alloy"] + "x" != "x")


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (log(0, 1), "above zero"),
        (log(-1, 1), "above zero"),
        ((3, 3), "lower < upper"),
        ((0, np.inf), "finite"),
        (integer(5, 2), "lower ≤ upper"),
        (integer(0.5, 2), "whole"),
        (levels([]), "1 to 1,000 levels"),
        (categorical(range(1001)), "1 to 1,000 levels"),
        (categorical(["a", "b", "a"]), "'a' is listed more than once"),
        (categorical(["a", 1]), "all text"),
        (["Al", "Ti"], "js.space.categorical"),
        (stats.norm(0, -1), "not valid"),
        (stats.poisson(3), "continuous"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_name(declared, message):
    with pytest.raises(ValueError, match=f"input 'odd'.*{message}"):
        js.Space({"span": (0, 1), "odd": declared})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allowed": lambda p: p["span"] > 12}, "0 of .* meet the constraint.*span"),
        ({"allowed": lambda p: p["spam"] > 9}, "asks for 'spam'"),
        ({"correlation": {("span", "alloy"): 0.5}}, "category.*alloy"),
        ({"correlation": {("span", "load"): 1.0}}, "span.*between"),
        (
            {"correlation": dict.fromkeys(itertools.combinations(["span", "load", "plies"], 2), -0.9)},
            "definite",
        ),
        ({"only_when": {"span": {"alloy": ["al"]}}}, "span.*no level 'al'. The nearest is 'Al'"),
        ({"only_when": {"span": {"load": [1.0]}}}, "span.*discrete"),
        ({"only_when": {"alloy": {"gauge": 1.0}, "gauge": {"alloy": "Al"}}}, "circle"),
    ],
)
def test_a_bad_relation_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        js.Space(INPUTS, **options)


def test_every_kind_of_table_encodes_alike_and_decodes_again():
    table = js.designs.random(SPACE, 9, key=KEY)
    points, frame = SPACE.encode(table), pd.DataFrame(table)
    close(points[:, 4], table["alloy"] == "Al")
    forms = frame.iloc[:, ::-1], frame.convert_dtypes(), pl.DataFrame(table), frame.to_dict("records")
    for form in (
        *forms,
        frame.astype({"alloy": "category"}),
        frame.to_numpy(),
        frame.to_numpy().tolist(),
        points,
    ):
        np.testing.assert_array_equal(SPACE.encode(form), points)
    assert pd.DataFrame(SPACE.decode(points)).equals(frame) and frame["plies"].dtype.kind == "i"
    point = SPACE.decode(points[0])
    assert [type(value) for value in point.values()] == [float, float, int, float, str, float]
    np.testing.assert_array_equal(SPACE.encode(point), points[0])


@pytest.mark.parametrize("design", [js.designs.latin_hypercube, js.designs.sobol, js.designs.random])
def test_a_design_follows_each_distribution(design):
    table = design(SPACE, 3000, key=KEY)
    exact = {"span": stats.uniform(8, 4), "viscosity": stats.loguniform(1e-6, 1e-2), "load": INPUTS["load"]}
    slack = 0.03 if design is js.designs.random else 0.002
    assert all(stats.kstest(table[name], each.cdf).statistic < slack for name, each in exact.items())
    for name, values in ("plies", range(2, 12)), ("gauge", [0.8, 1.0, 1.6]), ("alloy", ["Al", "Ti"]):
        found, counts = np.unique(table[name], return_counts=True)
        assert list(found) == list(values) and np.abs(counts / 3000 - 1 / len(values)).max() < slack


def test_the_copula_keeps_the_marginals_and_sets_the_rank_correlation():
    histogram = stats.rv_histogram(([1, 3], [0, 1, 2]), density=False)
    inputs = {"a": stats.lognorm(0.5), "b": stats.Normal(mu=2, sigma=3), "c": histogram}
    table = js.designs.sobol(js.Space(inputs, correlation={("b", "a"): -0.7}), 4096, key=KEY)
    assert all(stats.kstest(table[name], each.cdf).statistic < 0.01 for name, each in inputs.items())
    matrix = [[1, -0.7, 0], [-0.7, 1, 0], [0, 0, 1]]
    assert js.Space(inputs, correlation=matrix) == js.Space(inputs, correlation={("a", "b"): -0.7})
    ranks = stats.spearmanr(np.column_stack(list(table.values()))).statistic
    close(ranks[0], [1, 6 / np.pi * np.arcsin(-0.35), 0], 0.01)


@pytest.mark.parametrize(
    "design",
    [
        lambda space: js.designs.latin_hypercube(space, 40, key=KEY, maximin=True),
        lambda space: js.designs.sobol(space, 40),
        lambda space: js.designs.random(space, 40, key=KEY),
        lambda space: js.designs.chebyshev(space, 40, key=KEY),
        lambda space: js.designs.accept_reject(lambda p: p[0] / 12, space, 40, ceiling=1, key=KEY),
        lambda space: js.designs.grid(space, 3),
        js.designs.factorial,
        js.designs.central_composite,
        js.designs.box_behnken,
    ],
)
def test_no_design_breaks_the_constraint(design):
    table = pd.DataFrame(design(CONSTRAINED))
    assert len(table) >= 40 and (table.span <= 6 + table.plies).all() and np.isfinite(table.load).all()
    assert set(table.alloy) == {"Al", "Ti"} and set(table.gauge) <= {0.8, 1.0, 1.6}


def test_a_latin_hypercube_stays_one_if_the_constraint_lets_it():
    space = js.Space({"a": (0, 1), "b": (0, 1)}, lambda p: abs(p["a"] - p["b"]) < 0.5)
    table = js.designs.latin_hypercube(space, 30, key=KEY)
    assert all(len(set(np.floor(30 * column))) == 30 for column in table.values())
    assert np.abs(table["a"] - table["b"]).max() < 0.5


def test_an_input_that_does_not_matter_is_held_and_may_be_missing():
    inputs = {
        "seal": levels([False, True]),
        "gap": (1, 3),
        "flap": categorical(["none", "slotted"]),
        "t": (0, 1),
    }
    space = js.Space(
        inputs, only_when={"t": {"seal": True}, "seal": {"flap": "slotted"}, "gap": {"flap": "slotted"}}
    )
    table = pd.DataFrame(js.designs.random(space, 200, key=KEY))
    assert ((table.gap == 2) == (table.flap == "none")).all()
    assert ((table.t == 0.5) == ((table.flap == "none") | ~table.seal)).all()
    close(space.encode({"flap": "none", "gap": None}), [1, 2, 0, 0.5])
    assert len(js.designs.factorial(space)["t"]) == 1 + 2 * (1 + 2)


def test_the_classical_designs():
    cube = [(-1, 1)] * 3

    def rows(design):
        return sorted(map(tuple, np.asarray(design).tolist()))

    lattice = list(itertools.product([-1, 0, 1], repeat=3))
    assert rows(js.designs.factorial(cube)) == [p for p in lattice if 0 not in p]
    assert rows(js.designs.box_behnken(cube)) == [p for p in lattice if p.count(0) in (1, 3)]
    assert rows(js.designs.central_composite(cube)) == [p for p in lattice if p.count(0) != 1]
    x = np.asarray(js.designs.central_composite(cube, rotatable=True, centres=4))
    assert len(x) == 18 and np.abs(x).max() == 1
    close(np.sum(x[:, 0] ** 4), 3 * np.sum(x[:, 0] ** 2 * x[:, 1] ** 2))  # Box and Hunter's condition
    mixed = js.designs.central_composite({"m": categorical("ab"), "u": (0, 2), "v": (0, 2)}, centres=3)
    assert pd.DataFrame(mixed).value_counts().to_dict() == {
        (m, u, v): 3 if u == v == 1 else 1 for m in "ab" for u in range(3) for v in range(3)
    }
    with pytest.raises(ValueError, match="3 inputs or more"):
        js.designs.box_behnken(cube[:2])


def test_the_categorical_kernel_is_its_formula():
    theta, positions = np.array([1.0, 2.0, 4.0]), np.array([[0.0, 1.0], [0.3, 1.0], [2.0, 0.0]])
    own = (theta[:, None] ** -2 + theta[None] ** -2) * (1 - np.eye(3))
    expected = np.exp(-np.sum((positions[:, None] - positions[None]) ** 2, -1) - own)
    close(js.kernels.categorical(theta, positions)(np.eye(3)), expected)
