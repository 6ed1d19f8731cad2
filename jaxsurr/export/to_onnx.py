"""`js.export.onnx`: the file's description, and its check against the model."""

import json
import os
from pathlib import Path

import jax
import numpy as np

from jaxsurr._checks.tables import numbered_outputs
from jaxsurr._jax.pytree import on_host
from jaxsurr._model.base import Model
from jaxsurr._model.boundary import as_regression_model, trial_points, working
from jaxsurr._model.encoded import on_points
from jaxsurr._model.prediction import predict
from jaxsurr._model.single_precision import Float32
from jaxsurr.saving.files import write_atomically
from jaxsurr.space.variables import Discrete
from jaxsurr.vecchia.model import Vecchia

_MEAN, _STD = 1e-6, 0.01  # the most by which the file may differ: of the response's spread, and of the std


def _metadata(model: Model, noisy: bool) -> dict[str, str]:
    schema, extent = model.schema, on_host(on_points(model).extent)
    inputs = {} if schema.space is None else schema.space.inputs
    described = {
        "inputs": schema.labels,
        "categories": {
            name: dict(zip(map(str, each.labels), each.codes, strict=True))
            for name, each in inputs.items()
            if isinstance(each, Discrete)
        },
        "ranges": np.c_[extent.lower, extent.upper].tolist(),
        "outputs": None if schema.outputs == numbered_outputs(len(schema.outputs)) else schema.outputs,
        "noisy": noisy,
        "dof": None if model.dof is None or np.isinf(model.dof).all() else np.asarray(model.dof).tolist(),
    }
    return {name: json.dumps(value, ensure_ascii=False) for name, value in described.items()}


def _check(contents: bytes, model: Model, noisy: bool) -> None:
    """Refuse a file that does not predict as its model does."""
    import onnxruntime

    x = trial_points(model)
    mean, std = onnxruntime.InferenceSession(contents, providers=["CPUExecutionProvider"]).run(None, {"x": x})
    expected, moved = (on_host(predict(model, each, noisy)) for each in (x, x * (1 + np.finfo(x.dtype).eps)))
    # A model that is all but singular differs as much from itself, at the next number.
    floor = 10 * np.abs(moved.mean - expected.mean).max(0) + _MEAN * expected.mean.std(0)
    floor += 1e3 * np.spacing(np.abs(expected.mean).max(0))
    misses = {
        "mean": np.abs(mean - expected.mean) / floor,
        "std": np.abs(std - expected.var**0.5)
        / (_STD * expected.var**0.5 + 5 * np.abs(moved.std - expected.std).max(0) + floor),
    }
    for name, miss in misses.items():
        if not miss.max() <= 1:
            raise ValueError(
                f"this {type(model).__name__} model cannot be exported: the {name} of ONNX Runtime is off by "
                f"{miss.max():.3g} times what is allowed. Nothing was written."
            )


def onnx(model: Model, path: str | os.PathLike[str], noisy: bool = False) -> None:
    """Write a model as an ONNX file, for programs that have no JAX. It needs the `onnx` extra.

    The file takes "x" (m, d) for any m, and gives "mean" and "std" in the shape of `js.predict`'s results.
    Its metadata hold JSON under "inputs", "categories", "ranges", "outputs", "noisy" and "dof". A category
    goes in as the number that "categories" gives for its level.

    Args:
        model: a regression model; not the Vecchia one, a batch, or a Matérn of general smoothness.
        noisy: as for `js.predict`.

    Raises:
        TypeError: for a model that cannot be exported.
        ValueError: if ONNX Runtime's answers differ from the model's. Nothing is written then.

    Examples:
        >>> js.export.onnx(js.kriging.fit(x, y), "wing.onnx")
    """
    from jaxsurr.export.graph import serialised  # which needs the extra

    if isinstance(model, Float32):
        with jax.enable_x64(True):
            return onnx(model.exact.model, path, noisy)
    name = type(as_regression_model(model)).__name__
    if isinstance(model, Vecchia):
        raise TypeError(
            f"a {name} model cannot be exported, since it searches for each point's neighbours. "
            "Export js.fit(x, y, exact=True), of at most 10,000 runs."
        )
    with working("Exporting", 0):
        try:
            contents = serialised(on_points(model), bool(noisy), _metadata(model, bool(noisy)))
        except NotImplementedError as error:
            raise TypeError(
                f"this {name} model cannot be exported, since it uses the operation {error}"
            ) from error
        _check(contents, model, bool(noisy))
    write_atomically(Path(path).expanduser(), contents)
