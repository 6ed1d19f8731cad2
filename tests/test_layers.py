"""Each layer of the package imports only from itself and the layers beneath it."""

import ast
import subprocess
import sys
from pathlib import Path

import jaxsurr

MODELS = """classification default ensemble gradients kriging linear many multifidelity prediction stochastic
vecchia"""
USES = "criteria designs draws pending propagation proposal sensitivity validation"
EDGES = "encoding files loops plot saving sklearn __init__"


def layer(module):
    return next((rank for rank, names in enumerate((MODELS, USES, EDGES), 1) if module in names.split()), 0)


def test_imports_go_downwards():
    root = Path(jaxsurr.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("jaxsurr") for alias in node.names)
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxsurr"):
                imported = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert max(map(layer, imported)) <= layer(own), f"{path.name} imports {imported}"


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
