"""Records as JSON and a list of arrays, and back."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxsurr._jax.pytree import Record
from jaxsurr.saving.format2 import TAGS

_TAG_OF = {declaration.kind: tag for tag, declaration in TAGS.items()}


class Encoder:
    """Turns values into JSON, and collects the arrays and the user's own code that it meets."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.custom: dict[str, Any] = {}

    def _name(self, code: Any) -> str:
        if known := [name for name, value in self.custom.items() if value == code]:
            return known[0]
        name = getattr(code, "__name__", "")
        name = name if name.isidentifier() else "function"
        name += str(len(self.custom) + 1) if name in self.custom else ""
        self.custom[name] = code
        return name

    def encode(self, value: Any) -> Any:
        """The JSON of a record, or of anything that records hold."""
        if isinstance(value, np.ndarray | jax.Array):
            self.arrays.append(np.asarray(value))
            return {"array": len(self.arrays) - 1}
        if value is None or isinstance(value, bool | int | float | str | np.number | np.bool):
            return value.item() if isinstance(value, np.generic) else value
        if tag := _TAG_OF.get(type(value)):
            declared = TAGS[tag].attributes.items()
            return {"type": tag} | self.encode(
                {name: getattr(value, attribute) for name, attribute in declared}
            )
        if isinstance(value, Record):
            fields = self.encode(vars(value))
            return {"custom": self._name(type(value))} | fields
        if isinstance(value, dict):
            return {"fields": {name: self.encode(each) for name, each in value.items()}}
        if isinstance(value, tuple):
            return [self.encode(each) for each in value]
        if callable(value):
            return {"custom": self._name(value)}
        raise TypeError(f"a model's file holds only numbers and text, so it cannot hold {value!r}")


def with_arrays(node: Any, arrays: list[np.ndarray]) -> Any:
    """A tree of JSON with each reference to an array replaced by the array."""
    if isinstance(node, list):
        return [with_arrays(each, arrays) for each in node]
    if not isinstance(node, dict):
        return node
    if "fields" in node:
        return node | {"fields": {name: with_arrays(each, arrays) for name, each in node["fields"].items()}}
    return arrays[node["array"]] if "array" in node else node


def decode(node: Any, custom: Mapping[str, Any]) -> Any:
    """The inverse of `Encoder.encode`, for a tree of the current format with its arrays in place."""
    if isinstance(node, list):
        return tuple(decode(each, custom) for each in node)
    if isinstance(node, np.ndarray):
        return jax.device_put(node)
    if not isinstance(node, dict):
        return node
    if "fields" not in node:
        return custom[node["custom"]]
    fields = {name: decode(each, custom) for name, each in node["fields"].items()}
    if "type" not in node:
        return custom[node["custom"]](**fields) if "custom" in node else fields
    declaration = TAGS[node["type"]]
    if unknown := set(fields) - set(attributes := declaration.attributes):
        raise KeyError(f"{node['type']} has no {sorted(unknown)}")
    return declaration.restore(declaration.kind(**{attributes[name]: fields[name] for name in attributes}))
