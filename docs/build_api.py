"""Write api.md from the docstrings: python docs/build_api.py"""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import jaxsurr as js

# Each public module, with the names that it offers.
SECTIONS = {
    "js": "fit predict predict_mean Prediction update loo kfold save load sobol_indices main_effects "
    "propagate propose explore minimize refine read_checkpoint History",
    "js.kriging": "fit",
    "js.vecchia": "fit",
    "js.many": "fit",
    "js.linear": "fit band smoother",
    "js.stochastic": "fit fit_sites group variances allocate",
    "js.classification": "fit predict_proba predict latent",
    "js.multifidelity": "fit",
    "js.gradients": "fit",
    "js.kernels": "gaussian matern power_exponential cubic weighted_product warped custom",
    "js.bases": "monomial legendre chebyshev hermite gegenbauer jacobi fourier custom",
    "js.designs": "random grid chebyshev latin_hypercube sobol accept_reject",
    "js.draws": "prior posterior paths",
    "js.criteria": "mse imse_reduction log_expected_improvement probability_of_feasibility "
    "log_probability_of_feasibility",
    "js.plot": "curve slices mean_map error_map loo sensitivity main_effects history",
    "js.sklearn": "Regressor Classifier",
    "js.objectives": "ml reml cv posterior",
    "js.optimize": "minimize",
    "js.gls": "factorise System likelihood_terms least_squares",
    "js.factors": "cholesky solve_lower inverse log_det",
}


def definition(value):
    """The syntax of a function or class, and the constants of its module."""
    body = ast.parse(inspect.getsource(inspect.getmodule(value))).body
    constants = {ast.unparse(node.targets[0]): node.value for node in body if isinstance(node, ast.Assign)}
    return next(node for node in body if getattr(node, "name", "") == value.__name__), constants


def signature(node, constants):
    """A function's arguments as a caller writes them."""
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    listed = re.sub(r"^self(, )?", "", ast.unparse(node.args))
    return (
        "("
        + re.sub(r"(?<==)\w+", lambda m: ast.unparse(constants[m[0]]) if m[0] in constants else m[0], listed)
        + ")"
    )


def markdown(docstring):
    """A docstring, with its arguments as a list."""
    blocks = []
    for block in docstring.split("\n\n"):
        title, _, rest = block.partition("\n")
        if title == "Args:":
            block = re.sub(r"^(\w[\w, ]*):", r"- `\1`:", textwrap.dedent(rest), flags=re.M).replace(
                "\n    ", "\n  "
            )
        elif title in ("Returns:", "Raises:"):
            block = f"**{title}** " + " ".join(rest.split())
        blocks.append(block)
    return "\n\n".join(blocks)


def entry(name, value):
    node, constants = definition(value)
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    call = node if isinstance(node, ast.FunctionDef) else methods.get("__init__")
    blocks = [f"### `{name}`", *([f"`{name}{signature(call, constants)}`"] if call else [])]
    blocks.append(markdown(ast.get_docstring(node)))
    if isinstance(node, ast.ClassDef):
        members = [f"- `.{each.target.id}`" for each in node.body if isinstance(each, ast.AnnAssign)]
        for label, method in methods.items():
            if not label.startswith("_"):
                is_property = "property" in map(ast.unparse, method.decorator_list)
                label += "" if is_property else signature(method, constants)
                members.append(f"- `.{label}`: {ast.get_docstring(method).splitlines()[0]}")
        blocks.append("\n".join(members))
    return "\n\n".join(blocks)


def page():
    blocks = [
        "# API reference",
        "Built from the docstrings by `python docs/build_api.py`. `js` is `jaxsurr`.",
    ]
    blocks.append(" · ".join(f"[{path}](#{path.replace('.', '')})" for path in SECTIONS))
    for path, names in SECTIONS.items():
        module = js if path == "js" else getattr(js, path.removeprefix("js."))
        blocks += [f"## {path}", markdown(inspect.getdoc(module))]
        blocks += [entry(f"{path}.{name}", getattr(module, name)) for name in names.split()]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
