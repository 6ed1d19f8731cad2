"""A model's predictor as an ONNX graph, by jax2onnx. This module needs the `onnx` extra."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax2onnx
import numpy as np
import onnx
from jax import Array
from jax.extend.core import jaxpr_as_fun
from onnx import helper

from jaxsurr._jax.compile import EXPORT, PLATFORM
from jaxsurr._model.base import Model

_CACHED = 2**16  # numbers in each array of a chunk of points


def _at_one_point(model: Model, noisy: bool) -> Callable[[Array], Any]:
    """The mean and the standard deviation as straight-line code, in which all constants are worked out."""

    def predict(x: Array) -> tuple[Array, Array]:
        with jax.disable_jit(), jax.ensure_compile_time_eval(), PLATFORM(EXPORT):
            mean, variance = model.mean_and_variance(x[None], noisy)
            return model.schema.squeeze((mean[0], jnp.sqrt(variance[0])))

    return jaxpr_as_fun(jax.make_jaxpr(predict)(np.ones(model.schema.inputs, model.schema.dtype)))


def _in_chunks(whole: onnx.ModelProto, size: int) -> onnx.ModelProto:
    """A graph from "points" to "means" and "stds", as one from "x" to "mean" and "std" in bounded memory."""
    body, ends = whole.graph, []
    for name, inner in zip(("x", "mean", "std"), [*body.input, *body.output], strict=True):
        dimensions = ["m", *(each.dim_value for each in inner.type.tensor_type.shape.dim[1:])]
        ends.append(helper.make_tensor_value_info(name, inner.type.tensor_type.elem_type, dimensions))
    nodes = [
        helper.make_node("SplitToSequence", ["x", "chunk_size"], ["x_chunks"]),
        helper.make_node("SequenceMap", ["x_chunks"], ["mean_chunks", "std_chunks"], body=body),
        *(
            helper.make_node("ConcatFromSequence", [f"{name}_chunks"], [name], axis=0)
            for name in ("mean", "std")
        ),
    ]
    sizes = [onnx.numpy_helper.from_array(np.array(size, np.int64), "chunk_size")]
    whole.graph.CopyFrom(helper.make_graph(nodes, "surrogate", ends[:1], ends[1:], sizes))
    return whole


def serialised(model: Model, noisy: bool, metadata: dict[str, str]) -> bytes:
    """The file's contents, for a model of checked points."""
    schema = model.schema
    whole = jax2onnx.to_onnx(
        jax.vmap(_at_one_point(model, noisy)),
        [jax.ShapeDtypeStruct(("chunk", schema.inputs), schema.dtype)],
        opset=21,
        input_names=["points"],
        output_names=["means", "stds"],
    )
    whole = _in_chunks(whole, int(np.clip(_CACHED // model.width, 16, 1024)))
    helper.set_model_props(whole, metadata)
    return whole.SerializeToString()
