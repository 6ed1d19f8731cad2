"""A jaxpr of one point, as ONNX nodes that take any number of points. This module needs the `onnx` extra.

A value that depends on the point is a name in the graph, with a further first axis for the points. Any other
is a NumPy array, and is worked out here. jax2onnx would serve, but it does not import beside jax 0.12.
"""

import string
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal
from onnx import helper, numpy_helper

_SAME = "abs add and cos div exp floor log max min mul neg not or pow round sign sin sqrt sub tanh"
_ELEMENTWISE = {name: name.title() for name in _SAME.split()} | {
    "add_any": "Add",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_MOVES = {
    "concatenate",
    "dynamic_slice",
    "dynamic_update_slice",
    "gather",
    "pad",
    "reshape",
    "rev",
    "scatter",
}
_MOVES |= {"slice", "split", "squeeze", "stack", "tile", "unstack"}

# What ONNX lacks, in terms of what it has.
_REWRITES: dict[str, Any] = {
    "expm1": lambda x, **_: jnp.tanh(x / 2) * (jnp.exp(x) + 1),
    "log1p": lambda x, **_: jnp.where(1 + x == 1, x, jnp.log(1 + x) * x / ((1 + x) - 1)),
    "integer_pow": lambda x, y: x * x if y == 2 else x ** float(y),
    "square": lambda x: x * x,
    "logistic": lambda x, **_: 1 / (1 + jnp.exp(-x)),
    "ne": lambda a, b: ~(a == b),
    "is_finite": lambda x: jnp.abs(x) < np.inf,
    "reduce_or": lambda x, axes, **_: x.astype(np.float32).sum(axes) > 0,
    "reduce_and": lambda x, axes, **_: (~x).astype(np.float32).sum(axes) == 0,
    "stop_gradient": lambda x: x,
    "copy": lambda x: x,
}


class Graph:
    """Nodes and constants, each made once, that follow from the input `points`."""

    def __init__(self, points: str) -> None:
        self._nodes: dict[Any, Any] = {}
        self._constants: dict[Any, Any] = {}
        self._count = self.node("Shape", points, end=1)

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"c{len(self._constants)}")
        return self._constants[key].name

    def node(self, operation: str, *inputs: Any, **attributes: Any) -> str:
        """The name of an operation's result."""
        names = [self._named(each) for each in inputs]
        if (key := (operation, *names, str(attributes))) not in self._nodes:
            self._nodes[key] = helper.make_node(operation, names, [f"v{len(self._nodes)}"], **attributes)
        return self._nodes[key].output[0]

    def needed_for(self, names: list[str]) -> tuple[list[Any], list[Any]]:
        """The nodes, in order, and the constants that some results depend on."""
        needed, nodes = set(names), []
        for node in reversed(self._nodes.values()):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1], [each for each in self._constants.values() if each.name in needed]

    def for_each_point(self, value: Any) -> str:
        """A value with the axis for the points, even if it is a constant."""
        if isinstance(value, str):
            return value
        shape = self.node("Concat", self._count, np.ones(np.ndim(value), np.int64), axis=0)
        return self.node("Expand", np.asarray(value)[None], shape)

    def _reshaped(self, name: str, shape: Any) -> str:
        return self.node("Reshape", name, np.array([0, *shape], np.int64))

    def evaluate(self, jaxpr: Any, *arguments: Any) -> list[Any]:
        """The results of a jaxpr, closed or not."""
        constants, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(variable: Any) -> Any:
            value = variable.val if isinstance(variable, Literal) else values[variable]
            return value if isinstance(value, str) else np.asarray(value, variable.aval.dtype)

        for equation in jaxpr.eqns:
            results = self._apply(equation, [read(each) for each in equation.invars])
            values |= zip(equation.outvars, results if isinstance(results, list) else [results], strict=True)
        return [read(each) for each in jaxpr.outvars]

    def _apply(self, equation: Any, inputs: list[Any]) -> Any:
        name, options, result = equation.primitive.name, equation.params, equation.outvars[0].aval
        types = [jax.ShapeDtypeStruct(each.aval.shape, each.aval.dtype) for each in equation.invars]
        if name in ("jit", "remat2", "checkpoint", "custom_jvp_call"):
            return self.evaluate(options.get("jaxpr") or options["call_jaxpr"], *inputs)
        if name == "cond" and not isinstance(inputs[0], str):
            return self.evaluate(options["branches"][int(inputs[0])], *inputs[1:])
        if not any(isinstance(each, str) for each in inputs):
            return equation.primitive.bind(*inputs, **options)
        if len(equation.outvars) == 1 and not result.size:
            return np.zeros(result.shape, result.dtype)
        if name in _REWRITES:
            return self.evaluate(
                jax.make_jaxpr(lambda *each: _REWRITES[name](*each, **options))(*types), *inputs
            )
        if name in _MOVES:
            return self._moved(equation, inputs, types)
        if name in _ELEMENTWISE or name == "select_n" and len(inputs) == 3:
            inputs = [
                self._reshaped(each, [1] * result.ndim)
                if isinstance(each, str) and own.ndim < result.ndim
                else each
                for each, own in zip(inputs, types, strict=True)
            ]
            if name == "select_n":
                return self.node("Where", inputs[0], inputs[2], inputs[1])
            return self.node(_ELEMENTWISE[name], *inputs)
        return self._along_axes(name, inputs, types, options, result)

    def _along_axes(self, name: str, inputs: list[Any], types: list[Any], options: Any, result: Any) -> Any:
        if name == "convert_element_type":
            return self.node("Cast", *inputs, to=helper.np_dtype_to_tensor_dtype(result.dtype))
        if name == "transpose":
            return self.node("Transpose", *inputs, perm=[0, *(axis + 1 for axis in options["permutation"])])
        if name == "broadcast_in_dim":
            shape = np.ones(result.ndim, np.int64)
            shape[list(options["broadcast_dimensions"])] = types[0].shape
            value = self._reshaped(inputs[0], shape)
            same = tuple(shape) == result.shape
            return value if same else self.node("Expand", value, np.array([1, *result.shape], np.int64))
        if name in ("reduce_sum", "reduce_max", "reduce_min", "reduce_prod"):
            axes = np.array(options["axes"], np.int64) + 1
            return self.node(name.title().replace("_", ""), *inputs, axes, keepdims=0, noop_with_empty_axes=1)
        if name == "dot_general":
            (left, right), (shared, others) = options["dimension_numbers"]
            a, b = (
                list(string.ascii_lowercase[: types[0].ndim]),
                list(string.ascii_lowercase[12:][: types[1].ndim]),
            )
            for i, j in zip([*left, *shared], [*right, *others], strict=True):
                b[j] = a[i]
            kept = [a[i] for i in shared] + [axis for axis in a + b if (axis in a) != (axis in b)]
            terms = [
                "z" * isinstance(each, str) + "".join(axes) for each, axes in zip(inputs, (a, b), strict=True)
            ]
            return self.node("Einsum", *inputs, equation=f"{','.join(terms)}->z{''.join(kept)}")
        raise NotImplementedError(name)

    def _moved(self, equation: Any, inputs: list[Any], types: list[Any]) -> list[Any]:
        """Any operation that only moves entries, by seeing where it takes their numbers."""
        is_data = [own.dtype == types[0].dtype for own in types]
        if types[0].dtype.kind == "i" or any(
            isinstance(v, str) > data for v, data in zip(inputs, is_data, strict=True)
        ):
            raise NotImplementedError(f"{equation.primitive.name} at places that depend on the point")
        arguments, flat, size = [], [], 0
        for value, own, data in zip(inputs, types, is_data, strict=True):
            arguments.append(size + np.arange(own.size, dtype=float).reshape(own.shape) if data else value)
            if data and own.size:
                flat.append(self._reshaped(self.for_each_point(value), [own.size]))
                size += own.size
        whole = flat[0] if len(flat) == 1 else self.node("Concat", *flat, axis=1)

        def taken(numbers: Any) -> Any:
            places = np.ravel(np.asarray(numbers)).astype(np.int64)
            if not len(places):
                return np.zeros(numbers.shape, types[0].dtype)
            if (np.diff(places) != 1).any():
                part = self.node("Gather", whole, places, axis=1)
            else:
                ends = places[:1], places[-1:] + 1, np.ones(1, np.int64)
                part = whole if len(places) == size else self.node("Slice", whole, *ends)
            return self._reshaped(part, numbers.shape)

        return [
            taken(each) for each in jax.tree.leaves(equation.primitive.bind(*arguments, **equation.params))
        ]
