"""A user's `space` and `bounds`, where they say more than a box."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxsurr._checks.alignment import ranges_by_name
from jaxsurr._checks.values import position
from jaxsurr._model.schema import Schema
from jaxsurr.space.box import Box
from jaxsurr.space.inference import InferredSpace, infer_space
from jaxsurr.space.space import Space, about, as_variable, is_declaration
from jaxsurr.space.tables import cells
from jaxsurr.space.variables import Discrete, Real, Variable


def as_space(value: Any) -> Space | None:
    """A Space, or a dict of its inputs, as one. None for anything else."""
    return Space(value) if isinstance(value, Mapping) else value if isinstance(value, Space) else None


def space_of(x: Any, space: Any) -> Space | None:
    """A fit's `space` argument, checked; or that which the columns of x call for, if any."""
    if not (space is None or isinstance(space, Space | Mapping)):
        raise TypeError(f"space must be a js.Space, or a dict of its inputs; got {space!r}")
    return as_space(space) or infer_space(x)


def is_more_than_a_box(limits: Any) -> bool:
    """Whether a user's `bounds` for a model declare anything but ranges."""
    return (
        isinstance(limits, Space) or isinstance(limits, Mapping) and any(map(is_declaration, limits.values()))
    )


def _in_codes_of(fitted: Variable, variable: Variable) -> Variable:
    """A variable whose encoded values are those of a fitted one."""
    if isinstance(variable, Discrete):
        labels = variable.labels[: len(variable.labels) - variable.borrowed]
        return Discrete(labels, tuple(fitted.encode(cells(labels)).tolist()), variable.ordered)
    if isinstance(fitted, Discrete):
        raise ValueError(f"the model has levels for it, but the bounds give {variable}")
    fitted.encode(np.array(variable.ends))
    return variable


def space_for(limits: Any, schema: Schema, extent: Callable[[], Box]) -> Space:
    """A user's `bounds` as a space that encodes points as the model does. The rest is the model's."""
    labels, fitted = schema.labels, schema.space
    own = [Real(0.0, 0.0)] * len(labels) if fitted is None else list(fitted.inputs.values())
    if isinstance(limits, Space):
        if len(limits.names) != len(labels) or schema.names and set(limits.names) != set(labels):
            raise ValueError(
                f"the space has the inputs {list(limits.names)}, but the model has {list(labels)}"
            )
        space, inputs = limits, {name: limits.inputs[name] for name in schema.names or limits.names}
    else:
        if fitted is None:
            box = extent()
            fitted = InferredSpace(dict(zip(labels, own, strict=True))).around(
                np.stack([box.lower, box.upper])
            )
        space, inputs, ranges = fitted, dict(fitted.inputs), ranges_by_name(limits, labels, True)
        if not (ranges is None or isinstance(ranges, Mapping)):
            if len(ranges) != len(labels):
                raise ValueError(
                    f"bounds has {len(ranges)} rows, but the model has the inputs {list(labels)}"
                )
            ranges = dict(zip(labels, ranges, strict=True))
        for key, value in (ranges or {}).items():
            name = labels[position("each name in bounds", key, labels)]
            inputs[name] = as_variable(name, value, inputs[name])
    for name, each in zip(inputs, own, strict=True):
        with about(name):
            inputs[name] = _in_codes_of(each, inputs[name])
    # A condition on a level that these bounds leave out is never met.
    only_when = {
        child: {parent: _among(values, inputs[parent]) for parent, values in parents.items()}
        for child, parents in space.only_when.items()
    }
    return space.changed(inputs=inputs, only_when=only_when)


def _among(values: tuple[Any, ...], variable: Variable) -> tuple[Any, ...]:
    return tuple(each for each in values if not isinstance(variable, Discrete) or each in variable.labels)
