"""Handing a model on: to any program as ONNX, or to a JAX program that works in float32."""

from jaxsurr._model.single_precision import float32
from jaxsurr.export.to_onnx import onnx

__all__ = ["onnx", "float32"]
