"""What particular models and loops observe besides plain runs: weights, gradients, replicates and labels."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr._checks.alignment import same_row_order
from jaxsurr._checks.tables import as_runs, numbered_outputs, training
from jaxsurr._checks.values import array, by_name, finite, names, per_row, precision, row_mask, some_rows
from jaxsurr._jax.pytree import is_concrete, namespace
from jaxsurr._model.dataset import Runs
from jaxsurr._model.schema import Schema
from jaxsurr.space.space import Space

MAX_CLASSES = 100


def weights(value: ArrayLike | None, runs: Runs) -> Array:
    """A weight for each of the runs (n,); ones if none is given."""
    values = per_row("weights", 1.0 if value is None else value, len(runs.x), runs.x.dtype.name)
    if (
        is_concrete(values, runs.mask)
        and (bad := ~(np.isfinite(values) & (values >= 0)) & (runs.mask > 0)).any()
    ):
        raise ValueError(f"weights must be finite, and zero or more, but are not in {some_rows(bad)}")
    return values


def field_runs(
    x: ArrayLike, y: ArrayLike, mask: ArrayLike | None, dtype: DTypeLike | None, space: Space | None
) -> tuple[Runs, Schema]:
    """`training` for responses (n, ...) of any size, whose rows count only if whole. The noise is (n, 1)."""
    same_row_order(x, y=y, mask=mask)
    values = array("y", y, precision(dtype))
    if values.ndim < 2 or (count := math.prod(values.shape[1:])) < 2:
        raise ValueError(
            f"y has shape {values.shape}, but a field has a row for each run, with two or more outputs. "
            "For one output, use js.fit."
        )
    shape, values = values.shape[1:], values.reshape(len(values), count)
    if mask is not None and (flags := array("mask", mask, "float32")).ndim > 2:
        mask = flags.reshape(len(flags), -1)
    ends = namespace(values).stack([values.min(1), values.max(1)], 1)  # which hold any NaN or infinity
    runs, schema = training(x, abs(ends).max(1), None, mask, dtype, space=space)
    return runs.replace(y=values), schema._replace(
        outputs=names(y) or numbered_outputs(count), output_axis=True, shape=shape if shape[1:] else None
    )


def derivatives(
    gradients: ArrayLike, noise: ArrayLike, mask: ArrayLike | None, runs: Runs, schema: Schema
) -> Runs:
    """A table of gradients (n, d) as a column of n·d runs, whose x has no inputs."""
    shape, values = runs.x.shape, by_name("gradients", gradients, schema.names, schema.dtype)
    if values.shape != shape and (*values.shape, 1) != shape:
        raise ValueError(f"gradients has shape {values.shape}, but x has shape {shape}")

    def per_entry(name: str, value: Any) -> Any:
        table = by_name(name, value, schema.names if len(names(value) or ()) > 1 else None, schema.dtype)
        return (
            table
            if table.shape == shape
            else per_row(name, table, shape[0], schema.dtype)[:, None] * np.ones(shape, schema.dtype)
        )

    values, noise = values.reshape(shape), per_entry("gradient_noise", noise)
    mask = per_entry("gradient_mask", True if mask is None else mask)
    mask = (np.nan_to_num(mask) if is_concrete(mask) else mask) * runs.mask[:, None]
    if is_concrete(mask) and not np.isin(mask, (0, 1)).all():
        raise ValueError("gradient_mask must be True or False for each row or entry")
    if is_concrete(values, mask) and (bad := (~np.isfinite(values) & (mask > 0)).any(1)).any():
        raise ValueError(
            f"gradients is NaN or infinite in {some_rows(bad)}. To leave those out, pass "
            "gradient_mask=np.isfinite(gradients)."
        )
    if is_concrete(noise, mask) and (bad := (~(np.isfinite(noise) & (noise >= 0)) & (mask > 0)).any(1)).any():
        raise ValueError(f"gradient_noise must be a finite variance, but is not in {some_rows(bad)}")
    return Runs(values.reshape(-1, 1)[:, :0], values.ravel(), noise.ravel(), mask.ravel())


def replicates(variances: ArrayLike, counts: ArrayLike, runs: Runs, least: int) -> tuple[Array, Array]:
    """The sample variance and the number of replicates at each of the runs; no replicates where masked."""
    variances, counts = (
        per_row(name, value, len(runs.x), runs.x.dtype.name)
        for name, value in (("variances", variances), ("counts", counts))
    )
    counts = (np if is_concrete(counts, runs.mask) else jnp).where(runs.mask > 0, counts, 0)
    if is_concrete(counts):
        if (
            bad := ~((counts >= least) & (counts == np.round(counts)) & np.isfinite(counts)) & (runs.mask > 0)
        ).any():
            remedy = "; with smooth=True one is enough" * (least > 1)
            raise ValueError(
                f"each site needs a whole number of replicates, at least {least}, "
                f"unlike {some_rows(bad)} of the sites{remedy}"
            )
        if (
            is_concrete(variances)
            and (bad := ~(np.isfinite(variances) & (variances >= 0)) & (counts > 1)).any()
        ):
            raise ValueError(f"variances must be finite, and zero or more, but are not in {some_rows(bad)}")
    return variances, counts


def levels(x: Sequence[ArrayLike], y: Sequence[ArrayLike], noise: Any, mask: Any) -> list[tuple[Any, ...]]:
    """x, y, noise and mask for each of several fidelities."""
    if not isinstance(x, list | tuple) or len(x) < 2:
        raise ValueError("x must be a list with the inputs of two or more fidelities, cheapest first")
    noise, mask = (value if isinstance(value, list | tuple) else [value] * len(x) for value in (noise, mask))
    for name, value in (("y", y), ("noise", noise), ("mask", mask)):
        if len(value) != len(x):
            raise ValueError(f"x has {len(x)} fidelities, but {name} has {len(value)} entries")
    return list(zip(x, y, noise, mask, strict=True))


def labels(values: Any, classes: Any, mask: Any) -> tuple[Any, tuple[Any, ...]]:
    """Each label's place among the classes, or NaN where it is missing; and the classes."""
    if classes is not None:
        classes = tuple(np.asarray(classes, object).tolist())
    if not is_concrete(values):
        if classes is None:
            raise ValueError("labels that are traced by jit or vmap need classes=, such as classes=(0, 1)")
        matches = jnp.asarray(values)[..., None] == np.reshape(classes, (1,) * jnp.ndim(values) + (-1,))
        return jnp.where(matches.any(-1), matches.argmax(-1), jnp.nan), classes
    table = np.asarray(values, object)
    if table.shape[1:] not in ((), (1,)) or not table.ndim:
        raise ValueError(f"labels must have shape (n,); got shape {table.shape}")
    flat = [label.item() if isinstance(label, np.generic | jax.Array) else label for label in table.ravel()]
    used = (
        np.ones(len(flat), bool)
        if mask is None or not is_concrete(mask)
        else row_mask(mask, len(flat), "float64") > 0
    )
    # NaN differs from itself, and pandas' missing value does not compare to a bool.
    present = np.array([label is not None and (label == label) is True for label in flat], bool)
    if classes is None:
        seen = {label for label, keep in zip(flat, used & present, strict=True) if keep}
        classes = tuple(sorted(seen, key=lambda label: (isinstance(label, str), label)))
    if len(set(classes)) < max(len(classes), 2):
        raise ValueError(
            f"a classifier needs at least 2 runs of different classes, each listed once; got {list(classes)}"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{len(classes)} classes are above the limit of {MAX_CLASSES}. For a numeric y, use js.fit."
        )
    place = {label: float(index) for index, label in enumerate(classes)}
    places = np.array(
        [place.get(label, np.nan) if keep else np.nan for label, keep in zip(flat, present, strict=True)]
    )
    if is_concrete(mask) and (bad := np.isnan(places) & used).any():
        raise ValueError(
            f"the label is missing, or not among the classes, in {some_rows(bad)}. "
            "To leave those out, pass mask=."
        )
    return places, classes


def existing_runs(x: ArrayLike | None, y: ArrayLike | None, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """The runs that a loop starts from, as x (n, d) and y (n, k). y may hold NaN, for failed runs."""
    if x is None or y is None:
        raise ValueError("existing runs need both x and y; to choose the first points to run, pass initial=")
    runs = as_runs(x, y, None, False, "float64", several_outputs=True)
    if runs.x.shape[1] != inputs:
        raise ValueError(f"x has shape {runs.x.shape}, but bounds has shape {(inputs, 2)}")
    return np.asarray(finite("x", runs.x)), np.asarray(runs.y)
