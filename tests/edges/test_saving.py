"""Saved models come back whole, and bad files say what is wrong with them."""

import inspect
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import X_NEW, X, Y
from saved_models import (
    CUSTOM,
    FIXTURES,
    KINDS,
    predictions,
    rational,
    waves,
)
from tiers import tiered

import jaxsurr as js
from jaxsurr.saving import format1
from jaxsurr.saving.archive import FORMAT
from jaxsurr.saving.codec import Encoder
from jaxsurr.saving.format2 import TAGS

FILES = sorted(FIXTURES.glob("models-*/*.jaxsurr"))


def fixture(name):
    return FIXTURES / "models-1" / f"{name}.jaxsurr"


def answers(model):
    return np.concatenate([np.ravel(values) for values in predictions(model).values()])


def assert_identical(a, b):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for left, right in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        np.testing.assert_array_equal(left, right, strict=True)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_file_of_any_release_can_be_saved_again(path, tmp_path):
    model = js.load(path, CUSTOM)
    assert len(model.names) in (2, 4)
    js.save(model, tmp_path / "again")
    assert_identical(js.load(tmp_path / "again", CUSTOM), model)


def rewritten(source, path, change):
    """A copy of a file whose description has been changed in place."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        change(index := json.loads(old.read("jaxsurr.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(index) if name == "jaxsurr.json" else old.read(name))
    return path


def test_the_format_declares_every_field_and_the_models_use_every_tag():
    for tag, declaration in TAGS.items():
        kind = declaration.kind
        fields = inspect.signature(kind).parameters
        unsaved = {"lower_at_runs", "tables"} | ({"function"} if tag == "space.constraint" else set())
        assert set(fields) - unsaved == set(declaration.attributes.values()), tag
    models = tuple(js.load(path, CUSTOM) for path in FILES)
    described = json.dumps(Encoder().encode(models))
    assert [tag for tag in TAGS if f'"type": "{tag}"' not in described] == []


def test_the_upgrade_of_format_1_uses_none_of_the_package():
    assert "jaxsurr" not in Path(format1.__file__).read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "path", "field", "value"),
    [
        ("fit", "outputs mixture", "disagreement", 1.0),
        ("fit-noisy", "outputs mixture members 0", "quadrature_nodes", 1),
        ("fit-noisy", "outputs mixture members 0", "margin", 0.0),
        ("composite", "posterior common covariance kernel", "margin", 0.0),
        ("vecchia", "residuals", "pooling", 1.0),
    ],
)
def test_a_prediction_reads_its_constants_from_the_file(name, path, field, value, tmp_path):
    def change(index):
        node = index["model"]
        for step in path.split():
            node = node[int(step)] if step.isdigit() else node["fields"][step]
        assert field in node["fields"]
        node["fields"][field] = value

    js.save(model := js.load(fixture(name)), tmp_path / "model")
    changed = js.load(rewritten(tmp_path / "model", tmp_path / "changed", change))
    assert not np.allclose(answers(changed), answers(model), rtol=1e-6, atol=0)


@pytest.mark.parametrize(
    "change",
    [
        lambda index: index["model"]["fields"].pop("ridge"),
        lambda index: index["model"]["fields"].update(colour="red"),
        lambda index: index["model"].update(type="spline"),
        lambda index: index.update(model=index["model"]["fields"]["status"]),
        lambda index: index.update(format=0),
    ],
)
def test_a_description_that_departs_from_the_format_is_refused(change, tmp_path):
    js.save(js.load(fixture("linear")), tmp_path / "model")
    with pytest.raises(ValueError, match="damaged"):
        js.load(rewritten(tmp_path / "model", tmp_path / "changed", change))


COSTLY = ["many-fit", "stochastic", "stochastic-fit", "three-fidelities", "vecchia-outputs", "anchored"]


@pytest.mark.parametrize("name", tiered(KINDS, slow=set(KINDS) - {"fit", "kriging"}, long=COSTLY))
def test_a_fresh_model_comes_back_identical(name, tmp_path):
    model, path = KINDS[name](), tmp_path / "model"
    js.save(model, str(path))
    assert os.listdir(tmp_path) == ["model"]
    loaded = js.load(path, CUSTOM)
    assert_identical(loaded, model)
    assert (answers(loaded) == answers(model)).all() and str(loaded) == str(model)
    if name in ("fit", "kriging"):
        assert "span" in str(loaded) and loaded.schema.outputs == ("drag",)
        assert (answers(js.update(loaded, X_NEW[0], 1.0)) == answers(js.update(model, X_NEW[0], 1.0))).all()


@pytest.mark.slow
def test_a_new_process_predicts_the_same(tmp_path):
    js.save(model := KINDS["fit"](), tmp_path / "model.npz")
    program = """
import jax, numpy as np, jaxsurr as js, test_saving
jax.config.update("jax_enable_x64", False)
assert js.load("model.npz").rounding_error < 1e-5
jax.config.update("jax_enable_x64", True)
np.save("answers", test_saving.answers(js.load("model.npz")))
"""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, [*Path(__file__).parents[:2], *sys.path]))
    }
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path, env=environment)
    assert (np.load(tmp_path / "answers.npy") == answers(model)).all()


def test_truncated_or_damaged_files(tmp_path):
    whole, path = fixture("linear").read_bytes(), tmp_path / "model"
    for size in 0, 3, 35, 500, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            js.load(path)
    expected = js.load(fixture("linear"))
    for place in np.random.default_rng(0).integers(0, len(whole), 300):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert_identical(js.load(path), expected)
        except ValueError as error:
            assert "damaged" in str(error) or "not a jaxsurr model" in str(error)


def test_foreign_newer_and_missing_files(tmp_path):
    path = tmp_path / "model.npz"
    np.savez(path, x=X)
    for contents in (
        path.read_bytes(),
        b"x,y\n1,2\n",
        pickle.dumps({}),
        (FIXTURES / "checkpoints-1/minimize.json").read_bytes(),
    ):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="not a jaxsurr model"):
            js.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("jaxsurr.json", json.dumps({"format": FORMAT + 1}))
        archive.writestr("something else", "")
    with pytest.raises(ValueError, match="newer"):
        js.load(path)
    with pytest.raises(FileNotFoundError):
        js.load(tmp_path / "absent")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model", js.load(fixture("linear"))
    path.write_bytes(b"old")
    with pytest.raises(TypeError, match="model and then a path"):
        js.save(path, model)
    with pytest.raises(ValueError, match="save it outside"):
        jax.jit(lambda model: js.save(model, path))(model)

    def full(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        js.save(model, path)
    assert path.read_bytes() == b"old" and os.listdir(tmp_path) == ["model"]


def test_a_user_s_own_code_is_asked_for_and_checked():
    with pytest.raises(ValueError, match=r"custom=\{'waves': waves, 'rational': rational\}"):
        js.load(fixture("custom"))
    with pytest.raises(ValueError, match="does not predict as it did"):
        js.load(fixture("custom"), CUSTOM | {"waves": lambda x: jnp.array([1.0, x[0]])})
    model = js.load(fixture("custom"), {"rational": js.kernels.custom(rational), "waves": waves})
    assert model.kernel.function is rational


def test_a_user_s_own_class_and_a_lambda(tmp_path):
    class Powers(js.bases.Basis):
        power: float

        def __call__(self, x):
            return x**self.power

    for name, code, basis in ("Powers", Powers, Powers(2.0)), ("function", *[lambda x: x] * 2):
        js.save(model := js.linear.fit(X, Y, basis), tmp_path / "model")
        assert_identical(js.load(tmp_path / "model", {name: code}), model)
