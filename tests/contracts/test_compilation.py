"""Bounds on what each verb compiles, so that the wait for the compiler cannot come back unnoticed."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import X_NEW, X, Y, base_function, close, halton

import jaxsurr as js

# The programs that each verb compiles when they are called in this order, and the operations in them.
BUDGETS = {
    "fit": (10, 15700),
    "print": (3, 4500),
    "predict": (1, 2800),
    "predict_mean": (0, 0),
    "loo": (0, 0),
    "sobol_indices": (6, 2300),
    "propose": (9, 600),
    "propose a minimum": (5, 1400),
    "paths": (4, 7700),
    "main_effects": (1, 5200),
    "update": (1, 5000),
    "kriging.fit": (1, 2100),
    "linear.fit": (1, 700),
    "classification.fit": (1, 3900),
}


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    script = Path(__file__).parents[1] / "first_script.py"
    return json.loads(
        subprocess.check_output([sys.executable, script, tmp_path_factory.mktemp("ir")], text=True)
    )


@pytest.mark.slow
@pytest.mark.parametrize("verb", BUDGETS)
def test_a_verb_keeps_to_its_budget_and_compiles_nothing_for_the_next_data_set(verb, counts):
    programs, operations = counts["first"][verb]
    assert programs <= BUDGETS[verb][0]
    assert operations <= BUDGETS[verb][1] or jax.default_backend() != "cpu"  # where they were counted
    assert counts["next"][verb] == [0, 0]


@pytest.mark.parametrize("fit", [js.fit, js.kriging.fit, js.linear.fit])
def test_any_number_of_points_shares_one_program(fit, compilations):
    model, points = fit(X, Y), np.random.default_rng(0).random((5000, 2))
    whole = js.predict(model, points)
    means, variances = np.asarray(whole.mean), np.asarray(whole.var)
    compilations.clear()
    for count in 2, 127, 129, 2048, 2049:
        part = js.predict(model, points[-count:])
        close(part.mean, means[-count:])
        close(part.var, variances[-count:], 1e-5)
    assert not compilations


def test_an_eager_call_and_one_program_agree():
    model = js.fit(halton(30), base_function(halton(30)))
    close(jax.jit(js.predict_mean)(model, X_NEW), js.predict_mean(model, X_NEW))
