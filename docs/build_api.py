"""Write api.md from the docstrings: python docs/build_api.py"""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import jaxsurr as js
from jaxsurr._model.base import Fitted

MODULES = [name for name in js.__all__ if inspect.ismodule(getattr(js, name))] + ["plot", "sklearn"]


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
        fields = [each.target.id for each in node.body if isinstance(each, ast.AnnAssign)]
        is_fitted_model = issubclass(value, Fitted) and not inspect.isabstract(
            value
        )  # whose fields may change
        members = [f"- `.{field}`" for field in fields if not (field.startswith("_") or is_fitted_model)]
        for label, method in methods.items():
            if ast.get_docstring(method) and (label == "__call__" or not label.startswith("_")):
                is_property = any("property" in ast.unparse(each) for each in method.decorator_list)
                label += "" if is_property else signature(method, constants)
                members.append(f"- `.{label}`: {ast.get_docstring(method).splitlines()[0]}")
        blocks += ["\n".join(members)] if members else []
    return "\n\n".join(blocks)


def page():
    blocks = [
        "# API reference",
        "Built from the docstrings by `python docs/build_api.py`. `js` is `jaxsurr`.",
    ]
    modules = {"js": js} | {f"js.{name}": getattr(js, name) for name in MODULES}
    blocks.append(" · ".join(f"[{path}](#{path.replace('.', '')})" for path in modules))
    for path, module in modules.items():
        blocks += [f"## {path}", markdown(inspect.getdoc(module))]
        values = {f"{path}.{name}": getattr(module, name) for name in module.__all__}
        blocks += [entry(name, value) for name, value in values.items() if name not in modules]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
