"""A model in one file: a zip archive of `jaxsurr.json`, which describes it, and its arrays as .npy files."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsurr import _checks as checks
from jaxsurr import classification
from jaxsurr._jax.pytree import is_concrete
from jaxsurr._model.base import Fitted, Model
from jaxsurr._model.prediction import predict
from jaxsurr._model.single_precision import Float32, float32
from jaxsurr.saving import format1
from jaxsurr.saving.codec import Encoder, decode, with_arrays
from jaxsurr.saving.files import write_atomically
from jaxsurr.saving.versions import current_version, is_newer, upgraded
from jaxsurr.space.space import Constraint

_UPGRADES = [format1.upgrade]
FORMAT = current_version(_UPGRADES)
_INDEX = "jaxsurr.json"


def _fingerprint(model: Any) -> np.ndarray:
    """Predictions (2, ...) and their tolerances, by which to tell whether a user's code is the same."""
    unit = np.random.default_rng(0).random((8, model.schema.inputs)).astype(model.schema.dtype)
    function = predict if isinstance(model, Model) else classification.latent
    prediction = function(model, model.space.from_unit(unit) if model.space else model.extent.from_unit(unit))
    mean = np.asarray(prediction.mean)
    slack = 1e-4 * np.ptp(mean, 0) + 1e3 * np.spacing(np.abs(mean)) + 1e-2 * np.asarray(prediction.std)
    return np.stack([mean, slack])


def save(model: Fitted, path: str | os.PathLike[str]) -> None:
    """Write any fitted model to exactly `path`, so that a crash leaves the old file or the new one.

    The file holds the runs too. It holds no code, so a class or function of your own is saved by name.

    Examples:
        >>> js.save(js.fit(x, y), "wing.jaxsurr")
    """
    if isinstance(model, Float32):
        with jax.enable_x64(True):
            return save(model.exact.model, path)
    if not isinstance(model, Fitted):
        raise TypeError(
            f"js.save takes a fitted model and then a path; got a {type(model).__name__}. "
            "Of a loop's result, save its .model."
        )
    if not is_concrete(model):
        raise ValueError("a model cannot be saved under jit, vmap or grad: return it, and save it outside")
    encoder = Encoder()
    index = {"format": FORMAT, "model": encoder.encode(model), "custom": list(encoder.custom)}
    if encoder.custom and not model.is_stacked:
        index["fingerprint"] = encoder.encode(_fingerprint(model))
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_INDEX, json.dumps(index))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
                np.save(member, array, allow_pickle=False)
    write_atomically(Path(path), contents.getvalue())


def _read(path: Path) -> tuple[dict[str, Any], list[np.ndarray]]:
    with path.open("rb") as file:
        head = file.read(30 + len(_INDEX))  # a zip file's signature, and the name of its first member
        try:
            with zipfile.ZipFile(file) as archive:
                index = json.loads(archive.read(_INDEX))
                if is_newer(index["format"], _UPGRADES):
                    return index, []
                members = (archive.read(f"{number}.npy") for number in range(len(archive.namelist()) - 1))
                return index, [np.load(io.BytesIO(member), allow_pickle=False) for member in members]
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
        ):
            ours = b"PK\3\4".startswith(head[:4]) and _INDEX.encode().startswith(head[30:])
            cause = "is truncated or damaged" if ours else "is not a jaxsurr model: js.save did not write it"
            raise ValueError(f"{path} {cause}") from None


def load(path: str | os.PathLike[str], custom: Mapping[str, Any] | None = None) -> Any:
    """The model that `js.save` wrote, whose predictions are the same. No code in the file is run.

    Where float64 is off, a regression model in float64 comes back as `js.export.float32` of it.

    Args:
        custom: for a kernel, basis or model of your own, its function or class by name. Without it,
            the error says which names are needed. A space's constraint, which only designs and proposals
            need, is supplied as "allowed".

    Raises:
        ValueError: for a file that is truncated, is not a model or comes from a newer jaxsurr, and for a
            `custom` that is missing or gives other predictions.

    Examples:
        >>> js.save(js.fit(x, y), "wing.jaxsurr")
        >>> model = js.load("wing.jaxsurr")
    """
    index, arrays = _read(Path(path).expanduser())
    if jax.config.jax_enable_x64 or all(array.dtype != np.float64 for array in arrays):  # type: ignore[attr-defined]
        return _restored(path, index, arrays, custom)
    with jax.enable_x64(True):
        model = _restored(path, index, arrays, custom)
    if model.schema.dtype == "float64" and (model.is_stacked or not isinstance(model, Model)):
        checks.precision(np.float64)  # which raises
    return float32(model) if model.schema.dtype == "float64" else model


def _restored(
    path: str | os.PathLike[str],
    index: dict[str, Any],
    arrays: list[np.ndarray],
    custom: Mapping[str, Any] | None,
) -> Any:
    if index["format"] > FORMAT:
        raise ValueError(
            f"{path} has format {index['format']}, newer than this jaxsurr's {FORMAT}: upgrade jaxsurr"
        )
    supplied = {name: getattr(value, "function", value) for name, value in (custom or {}).items()}
    if set(needed := index.get("custom", ())) - set(supplied):
        call = ", ".join(f"{name!r}: {name}" for name in needed)
        raise ValueError(
            f"the model in {path} has a kernel, basis or model of your own, and a file holds no code. "
            f"Define it as before, and supply it with js.load(path, custom={{{call}}})"
        )
    try:
        model = decode(upgraded(with_arrays(index["model"], arrays), index["format"], _UPGRADES), supplied)
        if not isinstance(model, Fitted):
            raise TypeError(f"it holds a {type(model).__name__}")
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} is damaged: its description of the model cannot be read ({error!r})"
        ) from None
    if model.space and "allowed" in supplied:
        space = model.space.changed(allowed=Constraint(supplied["allowed"]))
        model = model.replace(schema=model.schema._replace(space=space))
    if "fingerprint" in index:
        mean, slack = with_arrays(index["fingerprint"], arrays)
        if np.any(~(np.abs(_fingerprint(model)[0] - mean) <= slack) & np.isfinite(mean)):
            raise ValueError(
                f"with this custom={needed}, the model in {path} does not predict as it did when saved"
            )
    return model
