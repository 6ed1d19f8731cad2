"""The examples and the documentation's snippets run, as a user would run them."""

import re
import runpy
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pytest
from helpers import X_NEW, X, Y

import jaxsurr as js
from jaxsurr.model import Fitted

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]
SLOW = {"wing", "more_than_runs", "noisy_queue", "hyperparameters", "piecewise"}
EXAMPLES = [
    pytest.param(path, marks=[pytest.mark.slow] * (path.stem in SLOW), id=path.stem)
    for path in sorted(ROOT.glob("examples/*.py"))
    if path.stem not in ("lattice", "quickstart")
]


@pytest.fixture(autouse=True)
def as_a_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with jax.numpy_rank_promotion("allow"):
        yield


def test_the_quickstart_predicts_its_simulator(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    assert float(re.search(r"Held-out error: ([\d.]+)%", capsys.readouterr().out)[1]) < 5


@pytest.mark.parametrize("path", EXAMPLES)
def test_an_example_draws_its_figure(path, capsys):
    names = runpy.run_path(str(path))
    assert Path(f"{path.stem}.png").stat().st_size > 10_000 and "nan" not in capsys.readouterr().out
    if path.stem == "adaptive_runge":
        assert abs(names["added"]).min() > 0.45 and abs(names["added"]).max() > 0.85


def test_the_readme_s_snippet():
    names = {"x": X, "y": Y, "x_new": X_NEW}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], names)
    assert (names["lower"] < names["upper"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.stem)
def test_the_snippets_of_a_page(page):
    names = {"jax": jax, "js": js, "np": np, "x": X, "y": Y, "x_new": X_NEW}
    for snippet in re.findall(r"```python\n(.*?)```", page.read_text(), re.S):
        exec(snippet, names)
    assert all(value.status.ok.all() for value in names.values() if isinstance(value, Fitted))
