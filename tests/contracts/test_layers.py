"""Each layer of the package imports only from itself and those before it, and every module has a layer."""

import ast
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import jaxsurr

ROOT = Path(jaxsurr.__file__).parent
LAYERS = {
    "JAX support": "_jax",
    "mathematics": "space factors gls optimize kernels bases",
    "what the models share": "_checks _model _gp objectives models",
    "models": """kriging linear ensemble vecchia classification stochastic multifidelity gradients many
        chaos fields _default""",
    "uses": "designs draws criteria analysis calibration",
    "edges": "loops saving plot sklearn export openmdao __init__",
}
RANKS = {name: rank for rank, names in enumerate(LAYERS.values()) for name in names.split()}


def faults(root):
    """What breaks the rule in the package at `root`."""
    found = []
    for path in sorted(root.rglob("*.py")):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        if own not in RANKS:
            found.append(f"{own} has no layer")
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import) and any(alias.name.startswith("jaxsurr") for alias in node.names):
                found.append(f"{own} imports the whole package")
            elif isinstance(node, ast.ImportFrom) and node.level:
                found.append(f"{own} has a relative import")
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("jaxsurr"):
                imported = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                found += [f"{own} imports {name}" for name in imported if RANKS.get(name, 99) > RANKS[own]]
    return found


def test_imports_go_downwards_and_every_listed_module_exists():
    assert faults(ROOT) == []
    assert [
        name for name in RANKS if not list(ROOT.glob(f"{name}.py")) + list(ROOT.glob(f"{name}/*.py"))
    ] == []


@pytest.mark.parametrize(
    ("name", "source", "fault"),
    [
        ("stray.py", "", "stray has no layer"),
        ("gls.py", "from jaxsurr.kriging import fit", "gls imports kriging"),
        ("gls.py", "def f():\n    from jaxsurr import fit", "gls imports fit"),
        ("gls.py", "from . import loops", "gls has a relative import"),
    ],
)
def test_the_rule_catches(name, source, fault, tmp_path):
    (tmp_path / name).write_text(source)
    assert faults(tmp_path) == [fault]


def test_every_public_module_is_where_its_name_says_and_lists_its_names():
    for name in [*jaxsurr.__all__, "plot", "sklearn"]:
        if inspect.ismodule(module := getattr(jaxsurr, name)):
            assert importlib.import_module(f"jaxsurr.{name}") is module
            assert module.__all__ and all(hasattr(module, each) for each in module.__all__)


@pytest.mark.slow
def test_importing_loads_no_extra_and_changes_no_setting():
    program = """
import os, sys, jax, optax
before = dict(jax.config.values), dict(os.environ)
import jaxsurr
assert before == (dict(jax.config.values), dict(os.environ))
assert not {"matplotlib", "sklearn", "pandas"} & set(sys.modules)
jax.config.update("jax_num_cpu_devices", 3)  # which raises once a back end has started
assert jaxsurr.plot.curve and jaxsurr.sklearn.Regressor
"""
    subprocess.run([sys.executable, "-c", program], check=True)
