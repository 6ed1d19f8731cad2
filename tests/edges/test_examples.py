"""The examples and the documentation's snippets run, as a user would run them."""

import ast
import doctest
import inspect
import json
import re
import runpy
import shutil
from functools import reduce
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, close
from saved_models import FIXTURES
from tiers import tiered

import jaxsurr as js
from jaxsurr._model.base import Fitted

ROOT = Path(__file__).parents[2]
LONG_EXAMPLES = "wing", "more_than_runs", "noisy_queue"
LONG_PAGES = "studies", "large", "adaptive", "reliability", "fields", "spaces", "calibration"
EXAMPLES = [
    path.stem for path in sorted(ROOT.glob("examples/*.py")) if "savefig" in path.read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def as_a_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with jax.numpy_rank_promotion("allow"):
        yield


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


@pytest.mark.slow
def test_the_quickstart_predicts_its_simulator(capsys):
    example("quickstart")
    assert float(re.search(r"Held-out error: ([\d.]+)%", capsys.readouterr().out)[1]) < 5


@pytest.mark.slow
@pytest.mark.parametrize("name", tiered(EXAMPLES, long=LONG_EXAMPLES))
def test_an_example_draws_its_figure(name, capsys):
    names = example(name)
    assert Path(f"{name}.png").stat().st_size > 10_000 and "nan" not in capsys.readouterr().out
    if name == "adaptive_runge":
        assert abs(names["added"]).min() > 0.45 and abs(names["added"]).max() > 0.85


@pytest.mark.slow
def test_a_controller_learns_through_a_surrogate():
    assert example("inside_a_model")["miss"] < 0.015


@pytest.mark.slow
def test_features_trained_through_reml_beat_the_plain_inputs():
    names = example("learned_features")
    assert names["learned"] < names["plain"] / 3


@pytest.mark.slow
def test_calibration_finds_the_inputs_behind_the_measurements():
    pytest.importorskip("numpyro")
    names = example("calibration")
    mean, std = names["samples"].mean(0), names["samples"].std(0)
    assert (np.abs(mean - names["TRUTH"]) < 3 * std).all() and std.max() < 0.03


@pytest.mark.slow
def test_an_exported_predictor_runs_without_the_package():
    names = example("shipped")
    close(names["there"][:2], names["here"], 1e-6)
    close(names["there"][2:], [5 * np.cos(1.5), 1.2], 0.01)


@pytest.mark.long
@pytest.mark.parametrize("name", [path.stem for path in sorted(ROOT.glob("examples/*.ipynb"))])
def test_a_notebook_runs_and_draws(name, monkeypatch):
    path = ROOT / "examples" / f"{name}.ipynb"
    monkeypatch.delenv("MPLBACKEND")
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.read(path, 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3
    assert not any("nan" in output.get("text", "") for output in outputs)


def snippets_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def run_snippets(snippets, **names):
    names |= {"x": X, "y": Y, "x_new": X_NEW, "__name__": "__main__"}
    for snippet in snippets:
        exec(snippet, names)
    assert all(value.status.ok.all() for value in names.values() if isinstance(value, Fitted))
    return names


def test_the_readme_s_snippet():
    names = run_snippets(snippets_of(ROOT / "README.md"))
    assert (names["lower"] < names["upper"]).all()


@pytest.mark.slow
def test_the_tutorial_s_own_loop_is_kriging():
    names = run_snippets(snippets_of(ROOT / "docs/tutorials/building-blocks.md"))
    model, prediction = names["model"], names["prediction"]
    np.testing.assert_allclose(names["theta"], model.kernel.theta, rtol=1e-5)
    close(names["mean"], prediction.mean, 1e-6)
    close(names["mse"], prediction.var, 1e-5)
    close(names["slopes"], jax.vmap(jax.grad(js.predict_mean, 1), (None, 0))(model, names["x_new"]), 1e-5)
    close(names["weights"] @ names["y"], names["mean"][0])
    close(names["thetas"][0], names["theta"], 1e-6)
    assert names["landscape"].min() >= names["loss"](np.log(names["theta"]), names["y"])


PAGES = {page.stem: snippets_of(page) for page in sorted(ROOT.glob("docs/**/*.md")) if snippets_of(page)}
# The release's pages too, unless today's still have all their snippets.
TODAY = {snippet for snippets in PAGES.values() for snippet in snippets}
RELEASED = json.loads((FIXTURES / "manual-0.2.0.json").read_text(encoding="utf-8"))["snippets"]
PAGES |= {f"{name}-0.2.0": old for name, old in RELEASED.items() if not set(old) <= TODAY}


@pytest.mark.slow
@pytest.mark.parametrize("page", tiered([page for page in PAGES if page != "start"], long=LONG_PAGES))
def test_the_snippets_of_a_page(page):
    pd.DataFrame({"span": X[:, 0], "sweep": X[:, 1], "load": Y}).to_csv("runs.csv", index=False)
    run_snippets(PAGES[page], jax=jax, js=js, np=np)


@pytest.mark.slow
def test_the_walk_through_ends_in_runs_that_can_be_built():
    shutil.copy(ROOT / "examples" / "beam_runs.csv", ".")
    names, beam = run_snippets(snippets_of(ROOT / "docs/tutorials/start.md")), example("beam")["beam"]
    proposed, prediction = names["proposed"], js.predict(names["model"], names["proposed"])
    truth = pd.DataFrame([beam(**run) for run in proposed.to_dict("records")]).to_numpy()
    assert len(proposed) == 8 and proposed.plies.dtype.kind == "i" and Path("slices.png").exists()
    assert np.mean(np.abs(prediction.mean - truth) < 2.5 * prediction.std) > 0.8


@pytest.mark.long
def test_the_release_s_walk_through_on_the_building_energy_table(data_folder):
    table = pd.read_csv(data_folder / "energy.csv").rename(columns={"heating_load": "load"})
    table.to_csv("runs.csv", index=False)
    names = run_snippets(RELEASED["start"])
    model, proposed = names["model"], names["proposed"]
    assert np.std(js.loo(model).mean - model.y) < 0.06 * model.y.std()
    assert proposed.shape == (5, 8) and (proposed.max() <= table.max()[proposed.columns]).all()
    assert Path("validation.png").exists()


MODULES = [name for name in js.__all__ if inspect.ismodule(getattr(js, name))] + [
    "plot",
    "sklearn",
    "openmdao",
]


def docstring_examples(name):
    """The code in the docstring of each public function and class of a module."""
    module = js if name == "jaxsurr" else getattr(js, name)
    values = {
        each: getattr(module, each) for each in module.__all__ if module is not js or each not in MODULES
    }
    parse = doctest.DocTestParser().get_examples
    return {each: "".join(line.source for line in parse(value.__doc__)) for each, value in values.items()}


def test_every_public_name_is_in_the_reference_with_an_example():
    for name in "jaxsurr", *MODULES:
        page = (ROOT / f"docs/reference/api/{name}.md").read_text(encoding="utf-8")
        for each, code in docstring_examples(name).items():
            assert name != "jaxsurr" or re.search(rf"\b{each}\b", page), each
            assert ast.parse(code).body, (name, each)
            for path in re.findall(r"\bjs\.([\w.]+)", code):
                reduce(getattr, path.split("."), js)


@pytest.mark.long
@pytest.mark.parametrize("name", ["jaxsurr", *MODULES])
def test_the_examples_of_the_docstrings_run(name):
    for code in docstring_examples(name).values():
        run_snippets([*PAGES["index"], code])
        plt.close("all")


def test_the_links_of_the_docs_lead_somewhere():
    for page in ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md"):
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            path = page.parent / (target or page.name)
            assert path.exists(), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
