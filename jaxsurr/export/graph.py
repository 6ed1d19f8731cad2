"""A model's predictor as an ONNX graph. This module needs the `onnx` extra."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array
from onnx import helper

from jaxsurr._jax.compile import EXPORT, PLATFORM
from jaxsurr._model.base import Model
from jaxsurr.export.translation import Graph

_CACHED = 2**15  # numbers in each array of a chunk of points


def _at_one_point(model: Model, noisy: bool) -> Any:
    """The mean and the standard deviation as a jaxpr without loops or solves."""

    def predict(x: Array) -> tuple[Array, Array]:
        with jax.disable_jit(), jax.ensure_compile_time_eval(), PLATFORM(EXPORT):
            mean, variance = model.mean_and_variance(x[None], noisy)
            return model.schema.squeeze((mean[0], jnp.sqrt(variance[0])))

    return jax.make_jaxpr(predict)(np.ones(model.schema.inputs, model.schema.dtype))


def serialised(model: Model, noisy: bool, metadata: dict[str, str]) -> bytes:
    """The file's contents, for a model of checked points. It takes them in chunks, to bound its memory."""
    schema, graph = model.schema, Graph("points")
    results = [graph.for_each_point(each) for each in graph.evaluate(_at_one_point(model, noisy), "points")]
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(schema.dtype))

    def ends(rows: str, *names: str) -> tuple[list[Any], list[Any]]:
        shapes = [(schema.inputs,), schema.output_shape, schema.output_shape]
        described = [
            helper.make_tensor_value_info(n, kind, [rows, *s]) for n, s in zip(names, shapes, strict=True)
        ]
        return described[:1], described[1:]

    nodes, constants = graph.needed_for(results)
    chunk = helper.make_graph(nodes, "chunk", *ends("chunk", "points", *results), constants)
    size = np.array(np.clip(_CACHED // model.width, 16, 1024), np.int64)
    nodes = [
        helper.make_node("SplitToSequence", ["x", "size"], ["xs"]),
        helper.make_node("SequenceMap", ["xs"], ["means", "stds"], body=chunk),
        *(helper.make_node("ConcatFromSequence", [f"{name}s"], [name], axis=0) for name in ("mean", "std")),
    ]
    whole = helper.make_graph(
        nodes, "surrogate", *ends("m", "x", "mean", "std"), [onnx.numpy_helper.from_array(size, "size")]
    )
    file = helper.make_model(
        whole, opset_imports=[helper.make_opsetid("", 18)], ir_version=8, producer_name="jaxsurr"
    )
    helper.set_model_props(file, metadata)
    return file.SerializeToString()
