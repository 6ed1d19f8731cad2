"""Models and their uses on categories, integers, log scales and distributions. Most share one small table."""

from functools import cache

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import X_NEW, X, Y, close, coverage, error, halton, slope
from scipy import stats
from tiers import tiered

import jaxsurr as js
from jaxsurr.space import categorical, integer, log

KEY, STIFFNESS = jax.random.key(0), {"Al": 1.0, "Ti": 1.6, "steel": 2.9, "Mg": 0.6}


def buildable(p):
    return p["plies"] >= 3 or p["alloy"] == "steel"


INPUTS = {"load": log(1e-2, 1e2), "plies": integer(2, 9), "alloy": categorical(STIFFNESS)}
SPACE = js.Space(INPUTS, buildable)


def sag(table):
    stiffness = np.vectorize(STIFFNESS.get)(table["alloy"])
    return np.asarray(np.sin(np.log(table["load"]) / 2) / stiffness + (table["plies"] - 5.2) ** 2 / 20)


TABLE, NEW = (pd.DataFrame(js.designs.latin_hypercube(SPACE, n, key=jax.random.key(n))) for n in (38, 400))
PLAIN = TABLE.assign(load=np.log(TABLE.load))
PLAIN_NEW = NEW.assign(load=np.log(NEW.load))


@cache
def fitted():
    return js.fit(TABLE, sag(TABLE), space=SPACE)


def test_js_fit_learns_a_mixed_response_and_names_its_inputs():
    model, prediction = fitted(), js.predict(fitted(), NEW)
    assert error(prediction.mean, sag(NEW)) < 0.05 and coverage(prediction, sag(NEW)) > 0.9
    close(model.x, SPACE.encode(TABLE))
    assert model.names == SPACE.names and model.importance.shape == (3,) and js.loo(model).mean.shape == (38,)
    assert "3 inputs" in str(model) and "alloy=" not in str(model) and "Warning" not in str(model)


@pytest.mark.slow
def test_text_needs_no_space_whatever_holds_it():
    expected = js.predict_mean(js.fit(PLAIN, sag(TABLE)), PLAIN_NEW)
    assert error(expected, sag(NEW)) < 0.05
    columns = PLAIN.to_dict("list")
    for table in columns, pl.DataFrame(columns), PLAIN.astype({"alloy": "category"}):
        close(js.predict_mean(js.fit(table, sag(TABLE)), PLAIN_NEW.to_dict("list")), expected)
    proposed = pd.DataFrame(js.propose(js.fit(PLAIN, sag(TABLE)), count=3, key=KEY))
    assert proposed.plies.dtype.kind == "i" and set(proposed.alloy) <= set(STIFFNESS)
    assert proposed.load.between(PLAIN.load.min(), PLAIN.load.max()).all()


@pytest.mark.slow
@pytest.mark.parametrize("fit", [js.fit, js.kriging.fit, js.linear.fit])
def test_a_level_without_runs_is_uncertain_if_declared_and_an_error_if_not(fit):
    used, magnesium = TABLE.alloy != "Mg", NEW[NEW.alloy == "Mg"]
    model = fit(TABLE[used], sag(TABLE[used]), space=SPACE)
    prediction = js.predict(model, magnesium)
    assert prediction.std.min() > sag(TABLE[used]).std() and coverage(prediction, sag(magnesium)) > 0.9
    assert error(prediction.mean, sag(magnesium)) < 1
    with pytest.raises(ValueError, match="'alloy'.*no level 'steal'. The nearest is 'steel'"):
        js.predict(model, NEW.assign(alloy="steal"))
    if fit is js.fit:
        assert js.propose(model, key=KEY)["alloy"] == ["Mg"]


@pytest.mark.parametrize(
    ("column", "message"),
    [([f"run {k}" for k in range(38)], "differs in nearly every row"), ([1.5] * 37 + ["n/a"], "all text or")],
)
def test_text_that_is_no_category_is_refused(column, message):
    with pytest.raises(ValueError, match=f"column 'odd' of x.*{message}"):
        js.fit(PLAIN.assign(odd=column), sag(TABLE))


@pytest.mark.slow
def test_columns_that_draw_on_one_list_know_each_other_s_levels_and_do_not_propose_them():
    table = {"skin": np.resize(list("abcdef"), 30), "core": np.repeat(list("abcdeg"), 5)}
    model = js.linear.fit(table, np.arange(30) % 6 + np.arange(30) // 5 + np.cos(np.arange(30)) / 100)
    assert js.predict(model, {"skin": "g", "core": "a"}).std > 2 > 50 * js.predict(model, table).std.max()
    assert set(js.propose(model, count=3, key=KEY)["skin"]) <= set("abcdef")


def test_a_missing_level_is_named_and_can_be_masked():
    table, y = (
        TABLE.assign(alloy=TABLE.alloy.mask(TABLE.index == 4), load=TABLE.load * (TABLE.index != 4)),
        sag(TABLE),
    )
    with pytest.raises(ValueError, match="'alloy'.*row 4"):
        js.kriging.fit(table.assign(load=TABLE.load), y, space=SPACE)
    with pytest.raises(ValueError, match="'load'.*above zero"):
        js.kriging.fit(table, y, space=SPACE)
    masked, dropped = (
        js.kriging.fit(table, y, mask=TABLE.index != 4, space=SPACE),
        js.kriging.fit(TABLE.drop(4), np.delete(y, 4), space=SPACE),
    )
    close(js.predict_mean(masked, NEW), js.predict_mean(dropped, NEW), 1e-4)


@pytest.mark.slow
def test_encoded_points_pass_through_jit_vmap_and_grad():
    model, points = js.kriging.fit(TABLE, sag(TABLE), space=SPACE), SPACE.encode(NEW[:5])
    expected = js.predict_mean(model, NEW[:5])
    close(jax.jit(jax.vmap(js.predict_mean, (None, 0)))(model, points), expected, 1e-8)
    close(js.predictor(model)(NEW.iloc[0].to_dict()), expected[0], 1e-8)

    def mean(load):
        return js.predict_mean(model, {"alloy": "Ti", "plies": 4, "load": load})

    close(jax.jit(jax.grad(mean))(2.0), slope(mean, 2.0, 1.0, 1e-3), 1e-5)
    refitted = jax.jit(lambda x, y: js.predict_mean(js.kriging.fit(x, y, space=SPACE), points))
    close(refitted(SPACE.encode(TABLE), sag(TABLE)), expected, 1e-4)
    assert np.isnan(jax.jit(js.predict_mean)(model, np.array([1.0, 4, 2.5])))


def test_a_fit_to_traced_columns_beside_text_has_the_ranges_of_its_runs():
    model = jax.jit(lambda t: js.linear.fit({"t": t, "m": list("abc" * 5)}, Y))(2 + X[:, 0])
    close(js.main_effects(model, key=KEY).x[0, [0, -1]], [2 + X[:, 0].min(), 2 + X[:, 0].max()])


def test_a_linear_model_is_the_regression_on_indicators_and_logarithms():
    def terms(table):
        return np.c_[np.log(table.load), table.plies, pd.get_dummies(table.alloy)].astype(float)

    model = js.linear.fit(TABLE, sag(TABLE), space=SPACE)
    close(js.predict_mean(model, NEW), terms(NEW) @ np.linalg.lstsq(terms(TABLE), sag(TABLE))[0])
    close(js.linear.smoother(model, NEW) @ sag(TABLE), js.predict_mean(model, NEW))
    assert js.predict(model, NEW[:0]).mean.shape == (0,)
    assert "alloy=Ti" in str(model) and "log load" in str(model)


@pytest.mark.slow
def test_the_categorical_kernel_finds_which_levels_are_alike():
    k, table = js.kernels, js.designs.latin_hypercube({"t": (0, 1), "m": categorical("abcd")}, 40, key=KEY)
    y = np.where(np.isin(table["m"], ["a", "c"]), np.sin(6 * table["t"]), table["t"] ** 2)
    model = js.kriging.fit(
        table, y, k.on_columns(k.categorical(), "m") * k.on_columns(k.matern(2.5), "t"), noise=1e-6
    )
    alike = model.kernel.parts[0].base(np.eye(4))
    assert min(alike[0, 2], alike[1, 3]) > 0.999 and alike[0, 1] < 0.9 and "categorical" in str(model)


def slopes(table):
    return np.cos(np.log(table.load) / 2) / 2 / table.load / table.alloy.map(STIFFNESS)


OTHER_FITS = {
    "many": lambda: js.many.fit([TABLE, TABLE[:30]], [sag(TABLE), sag(TABLE[:30])], space=SPACE)[0],
    "gradients": lambda: js.gradients.fit(
        TABLE, sag(TABLE), slopes(TABLE), js.kernels.matern(2.5), space=SPACE
    ),
    "stochastic": lambda: js.stochastic.fit(
        pd.concat([TABLE] * 2), np.r_[sag(TABLE) + 0.01, sag(TABLE) - 0.01], fit=js.kriging.fit, space=SPACE
    ),
    "multifidelity": lambda: js.multifidelity.fit(
        [TABLE, TABLE[:9]], [sag(TABLE) / 2, sag(TABLE[:9])], space=SPACE
    ),
    "vecchia": lambda: js.vecchia.fit(NEW[:300], sag(NEW[:300]), anchors=0, space=SPACE),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", tiered(OTHER_FITS, long=["multifidelity", "vecchia"]))
def test_every_other_fit_takes_a_space(name, tmp_path):
    js.save(OTHER_FITS[name](), tmp_path / "model")
    model = js.load(tmp_path / "model")
    assert error(js.predict_mean(model, NEW[300:]), sag(NEW[300:])) < (0.05 if name == "gradients" else 0.2)
    assert model.names == SPACE.names and model.importance.shape == (3,) and "nan" not in str(model)


@pytest.mark.slow
def test_classifiers_and_scikit_learn_take_text():
    labels = np.where(sag(NEW) > 0.3, "sags", "holds")
    classifier = js.sklearn.Classifier().fit(PLAIN_NEW[:120], labels[:120])
    assert classifier.score(PLAIN_NEW[120:], labels[120:]) > 0.85 and "alloy=Ti" in str(classifier.model_)
    regressor = js.sklearn.Regressor(options={"space": SPACE}).fit(TABLE, sag(TABLE))
    close(regressor.predict(NEW), js.predict_mean(fitted(), NEW))


@pytest.mark.slow
def test_a_missing_cell_costs_only_that_cell():
    y = pd.DataFrame({"lift": Y, "drag": np.exp(X[:, 0]) * X[:, 1]})
    y.loc[3, "lift"], y.loc[[0, 7], "drag"] = np.nan, np.nan
    model = js.fit(X, y, noise=1e-8, mask=y.notna()[["drag", "lift"]])
    for k, name in enumerate(y):
        alone = js.fit(X, y[name], noise=1e-8, mask=y[name].notna())
        close(js.predict_mean(model, X_NEW)[:, k], js.predict_mean(alone, X_NEW), 1e-6)
    assert (np.isnan(js.loo(model).mean) == y.isna()).all(axis=None) and "nan" not in str(model)
    grown = js.update(model, [0.5, 0.9], [np.nan, 1.48], mask=[False, True])
    close(js.predict_mean(grown, [0.5, 0.9]), [js.predict_mean(model, [0.5, 0.9])[0], 1.48], 2e-3)
    close(grown.noise, [1e-8, 1e-8])


def test_a_saved_model_keeps_its_space_and_asks_for_the_constraint_only_to_propose(tmp_path):
    js.save(fitted(), tmp_path / "model")
    model = js.load(tmp_path / "model")
    np.testing.assert_array_equal(js.predict(model, NEW).var, js.predict(fitted(), NEW).var)
    with pytest.raises(ValueError, match="custom={'allowed'"):
        js.propose(model, key=KEY)
    assert js.load(tmp_path / "model", {"allowed": buildable}).space == SPACE

    inputs = {"a": stats.weibull_min(2, scale=3), "b": js.space.levels([False, True]), "c": (0, 1)}
    space = js.Space(inputs, correlation={("a", "c"): 0.5}, only_when={"c": {"b": True}})
    js.save(js.linear.fit(js.designs.sobol(space, 15), Y, space=space), tmp_path / "model")
    assert js.load(tmp_path / "model").space == space


@pytest.mark.slow
def test_proposals_are_valid_new_and_as_good_as_any_of_a_large_sample():
    model = fitted()
    for goal in "explore", "minimize":
        proposed = pd.DataFrame(js.propose(model, count=4, key=KEY, goal=goal))
        assert list(proposed) == list(INPUTS) and proposed.apply(buildable, axis=1).all()
        assert proposed.load.between(1e-2, 1e2).all() and proposed.plies.isin(range(2, 10)).all()
        assert not pd.concat([TABLE, proposed]).duplicated().any()
    best = js.propose(model, key=KEY, goal="minimize", boldness=1.0, pending=TABLE[:1])
    improvement = js.criteria.log_expected_improvement
    assert improvement(model, best) >= improvement(model, js.designs.sobol(SPACE, 8000)).max() - 1e-3
    narrow = js.propose(model, {"alloy": ["Ti"], "plies": (2, 3.5)}, 2, key=KEY)
    assert list(narrow["alloy"]) == ["Ti"] * 2 and list(narrow["plies"]) == [3, 3]


def test_candidates_are_picked_once_each_until_none_is_left():
    model, candidates = js.kriging.fit(X, Y), np.r_[X_NEW[:3], X[:2]]
    picked = js.propose(model, count=3, key=KEY, goal=js.criteria.mse, candidates=candidates)
    assert sorted(picked.tolist()) == sorted(X_NEW[:3].tolist())
    close(picked[0], candidates[js.criteria.mse(model, candidates).argmax()], 0)
    with pytest.raises(ValueError, match="every point that may be run"):
        js.propose(model, count=4, key=KEY, goal=js.criteria.mse, candidates=candidates)


@pytest.mark.slow
def test_sobol_indices_and_propagation_follow_the_distributions():
    space = js.Space({"a": stats.norm(1, 0.5), "b": stats.lognorm(0.4), "c": categorical("pqr")})
    table, factors = js.designs.latin_hypercube(space, 40, key=KEY), np.array([1.0, 2.0, 0.5])
    y = table["a"] * factors[space.encode(table)[:, 2].astype(int)] + 2 * table["b"]
    model = js.linear.fit(table, y, js.bases.monomial(2), space=space)
    parts = np.array([0.25 * factors.mean() ** 2, 4 * stats.lognorm(0.4).var(), factors.var()])
    variance = parts.sum() + (joint := 0.25 * factors.var())
    indices = js.sobol_indices(model, key=KEY)
    np.testing.assert_allclose(indices.first, parts / variance, atol=0.005)
    np.testing.assert_allclose(indices.total, (parts + [joint, 0, joint]) / variance, atol=0.005)
    output, level = js.propagate(model, space), 2 * stats.lognorm(0.4).mean()
    close([output.mean, output.var], [factors.mean() + level, variance], 0.005)
    effects = js.main_effects(model, key=KEY)
    close(effects.mean[2], factors[np.asarray(effects.x[2], int)] + level, 0.01)
    with pytest.raises(ValueError, match="correlated: 'a' and 'b'"):
        js.sobol_indices(model, js.Space(space.inputs, correlation={("a", "b"): 0.5}), key=KEY)


def test_a_space_serves_as_bounds_for_a_model_of_plain_numbers():
    model = js.linear.fit(halton(15), halton(15) @ [1, 2])
    space = js.Space({"u": stats.norm(0.5, 0.2), "v": js.space.levels([0.4, 0.6])})
    close(js.sobol_indices(model, space, key=KEY).first, [0.5, 0.5], 0.01)
    close(js.propagate(model, space).std, 0.08**0.5, 0.01)


@pytest.mark.slow
def test_paths_pass_through_the_runs_of_a_mixed_model():
    paths = js.draws.paths(js.kriging.fit(TABLE, sag(TABLE), space=SPACE), 3, key=KEY, points=64)
    close(paths(TABLE), np.tile(sag(TABLE), (3, 1)), 1e-3)


def test_plots_show_levels_and_log_scales():
    load, plies, alloy = js.plot.slices(fitted(), at={"alloy": "Ti"})
    assert load.get_xscale() == "log" and [tick.get_text() for tick in alloy.get_xticklabels()] == list(
        STIFFNESS
    )
    close(plies.lines[0].get_xdata(), np.arange(2, 10))
    x, y = load.lines[0].get_data()
    through = np.round(plies.lines[-1].get_xdata()[0])
    close(y, js.predict_mean(fitted(), {"load": x, "plies": through, "alloy": "Ti"}))
    assert js.plot.mean_map(fitted(), ("load", "alloy")).collections[0].get_array().shape == (4, 80)


@pytest.mark.slow
def test_a_loop_passes_dicts_keeps_to_the_space_and_resumes(tmp_path):
    calls = []

    def simulator(point):
        calls.append(point)
        return sag(point)

    js.minimize(simulator, SPACE, 12, key=KEY, checkpoint=tmp_path / "runs")
    result = js.minimize(simulator, SPACE, 28, key=KEY, checkpoint=tmp_path / "runs")
    assert (
        len(calls) == 28 and all(map(buildable, calls)) and pd.DataFrame(result.x).equals(pd.DataFrame(calls))
    )
    assert (result.best_x["alloy"], result.best_x["plies"]) == ("Mg", 5) and result.best_y < 0.003 - 1 / 0.6
    assert js.read_checkpoint(tmp_path / "runs").best_x == result.best_x and "Mg" in str(result)


@pytest.mark.slow
def test_a_loop_stops_when_a_finite_space_is_spent():
    inputs = {"m": categorical("abc"), "n": integer(1, 3)}

    def simulator(p):
        return np.nan if p == {"m": "b", "n": 3} else ord(p["m"]) % 3 + p["n"] ** 2

    result = js.minimize(simulator, inputs, 20, key=KEY, batch=2, fit=js.kriging.fit)
    assert (
        result.stopped == "ran every point of the space"
        and len(pd.DataFrame(result.x).drop_duplicates()) == 9
    )
    assert len(result.y) == 9 and result.best_x == {"m": "c", "n": 1} and len(result.failures) == 1
