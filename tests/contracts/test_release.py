"""What users saved with a release, and the calls that its manual lists, still work as they did."""

import hashlib
import inspect
import json
import shutil
from functools import reduce

import numpy as np
import pytest
import saved_checkpoints
from saved_models import CUSTOM, FIXTURES, KINDS, LATER_KINDS, answer
from tiers import tiered

import jaxsurr as js

RECORDED = {name: json.loads((FIXTURES / f"models-1/{name}.json").read_text("utf-8")) for name in KINDS}
ARGUMENTS = json.loads((FIXTURES / "manual-0.2.0.json").read_text("utf-8"))["arguments"]
AT_POINTS = "predictions", "covariance"


def is_mended(name, key):
    """Whether an answer of the release was a fault: the changelog names both."""
    has_warps = name.startswith(("fit", "composite", "subclasses", "many-fit", "anchored")) or name.endswith(
        ("-fit", "fidelity", "fidelities", "vecchia-outputs")
    )
    return (name, key) == ("vecchia", "weights") or has_warps and key.startswith("far")


def among_the_runs(name, question, answers):
    """Answers without their last point, for models with so few runs that it too is far beyond their box."""
    if name in ("many-fit", "stochastic-fit", "multifidelity", "three-fidelities") and question in AT_POINTS:
        return {key: np.array(v)[:4, :4] if key == "cov" else np.array(v)[:4] for key, v in answers.items()}
    return answers


def assert_same(found, recorded, tol):
    for name, expected in recorded.items():
        if np.asarray(expected).dtype.kind != "f":
            assert found[name] == expected, name
            continue
        assert np.shape(found[name]) == np.shape(expected), name
        scale = np.nanmax(np.abs(expected), initial=0)
        np.testing.assert_allclose(found[name], expected, rtol=0, atol=tol * scale, err_msg=name)


@pytest.mark.parametrize(
    ("name", "question"),
    [
        pytest.param(name, question, marks=[pytest.mark.slow] * (question != "predictions"))
        for name in KINDS
        for question in RECORDED[name]
    ],
)
def test_a_model_of_format_1_gives_its_recorded_answers(name, question):
    model = js.load(FIXTURES / f"models-1/{name}.jaxsurr", CUSTOM)
    recorded = {key: value for key, value in RECORDED[name][question].items() if not is_mended(name, key)}
    # The parameters are fixed, so only the rounding of the solves can differ. "linear" is in float32.
    found, recorded = (among_the_runs(name, question, each) for each in (answer(question, model), recorded))
    assert_same(found, recorded, 1e-5 if name == "linear" else 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    tiered(KINDS | LATER_KINDS, long=[*KINDS.keys() - {"fit"}, *(k for k in LATER_KINDS if "fidel" in k)]),
)
def test_a_model_of_format_2_gives_its_recorded_predictions(name):
    recorded = json.loads((FIXTURES / f"models-2/{name}.json").read_text("utf-8"))["predictions"]
    found = answer("predictions", js.load(FIXTURES / f"models-2/{name}.jaxsurr", CUSTOM))
    for key in recorded:  # a variance that is all but rounding differs between machines
        assert_same(found, {key: recorded[key]}, 1e-2 if "std" in key else 1e-5)


@pytest.mark.parametrize("name", [*saved_checkpoints.LOOPS, "minimize"])
def test_a_checkpoint_of_format_1_gives_its_recorded_runs(name):
    recorded = json.loads((FIXTURES / "checkpoints-1/answers.json").read_text())[name]
    history = js.read_checkpoint(FIXTURES / f"checkpoints-1/{name}.json")
    assert_same(saved_checkpoints.answers(history), recorded, 0)


@pytest.mark.parametrize("name", saved_checkpoints.LOOPS)
def test_a_checkpoint_of_format_1_goes_on_and_repeats_no_run(name, tmp_path):
    path, calls = shutil.copy(FIXTURES / f"checkpoints-1/{name}.json", tmp_path), []
    before = js.read_checkpoint(path)
    after = saved_checkpoints.LOOPS[name](lambda f: lambda x: calls.append(x) or f(x), 10, path)
    np.testing.assert_array_equal(after.x, np.r_[before.x, calls])
    np.testing.assert_array_equal(after.y[:-2], before.y)
    assert len(calls) == 2


def test_the_checkpoints_of_format_2_give_their_recorded_runs(tmp_path):
    for name, recorded in json.loads((FIXTURES / "checkpoints-2/answers.json").read_text()).items():
        assert_same(
            saved_checkpoints.answers(js.read_checkpoint(FIXTURES / f"checkpoints-2/{name}.json")),
            recorded,
            0,
        )
    study = saved_checkpoints.study(shutil.copy(FIXTURES / "checkpoints-2/study.json", tmp_path))
    assert [trial.id for trial in study.pending] == [2] and study.table["range"][0] == 2


def test_the_fixtures_of_the_release_are_untouched():
    files = sorted([*FIXTURES.glob("*-1/*"), FIXTURES / "manual-0.2.0.json"], key=lambda path: path.parts)
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    assert digest == "f5c9efb99d5d9fe5c32a8b8405b24ccc3296a7fcc6dc421d77d922c7f3a150d6"


def test_the_fixtures_of_format_2_are_untouched():
    files = sorted(FIXTURES.glob("*-2/*"), key=lambda path: path.parts)
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    assert digest == "69eccc18408d0a61a240a5f795139a689eac739d61d4465cf469d21ad64d0861"


@pytest.mark.parametrize("path", ARGUMENTS)
def test_a_documented_call_keeps_its_arguments(path):
    function = reduce(getattr, path.split(".")[1:], js)
    assert callable(function)
    if not (documented := ARGUMENTS[path].split()):
        return
    parameters = inspect.signature(function).parameters
    positional = [name for name in documented if not name.startswith("*")]
    assert list(parameters)[: len(positional)] == positional
    assert {name.lstrip("*") for name in documented} <= set(parameters)
