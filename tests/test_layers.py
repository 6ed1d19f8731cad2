"""Each layer of the package imports only from itself and the layers beneath it."""

import ast
from pathlib import Path

import jaxsurr

MODELS = "classification ensemble gradients kriging linear multifidelity prediction stochastic"
USES = "criteria designs draws pending proposal validation"
EDGES = "files loops __init__"


def layer(module):
    return next((rank for rank, names in enumerate((MODELS, USES, EDGES), 1) if module in names.split()), 0)


def test_imports_go_downwards():
    root = Path(jaxsurr.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxsurr"):
                imported = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert max(map(layer, imported)) <= layer(own), f"{path.name} imports {imported}"
