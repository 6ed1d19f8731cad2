"""Arrays and numbers from whatever a user passes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr._jax.pytree import is_concrete, namespace
from jaxsurr.space.tables import chosen_columns, columns_of


def precision(dtype: DTypeLike | None) -> str:
    """The name of the floating-point type to work in: float64 unless float32 is asked for."""
    name = np.dtype(dtype or np.float64).name
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype must be float64 or float32; got {name}")
    if jax.dtypes.canonicalize_dtype(name).name != name:
        raise RuntimeError(
            'jaxsurr needs float64. Call js.setup(), or jax.config.update("jax_enable_x64", True), when '
            "your program starts. On a device without float64, fit with dtype=jnp.float32, at a cost in "
            "accuracy."
        )
    return name


def names(table: Any) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns, or None for anything else."""
    return tuple(columns) if (columns := columns_of(table)) else None


def response_name(y: ArrayLike) -> str:
    """The name of a Series, or of a DataFrame's only column; otherwise "y"."""
    if columns := names(y):
        return columns[0] if len(columns) == 1 else "y"
    return name if isinstance(name := getattr(y, "name", None), str) else "y"


def position(name: str, choice: int | np.integer | str, labels: tuple[str, ...]) -> int:
    """The place among `labels` of one that is chosen by name or by number."""
    if isinstance(choice, int | np.integer) and -len(labels) <= choice < len(labels):
        return int(choice) % len(labels)
    if choice not in labels:
        listed = [*labels[:60], "…"] if len(labels) > 60 else list(labels)
        raise ValueError(f"{name} must be one of {listed}, or a number below {len(labels)}; got {choice!r}")
    return labels.index(choice)


def from_columns(name: str, columns: dict[str, Any], dtype: str) -> np.ndarray:
    if not columns:
        raise ValueError(f"{name} has no columns")
    values = [array(f"column {key!r} of {name}", value, dtype) for key, value in columns.items()]
    if len(shapes := {column.shape for column in values} - {()}) > 1:
        raise ValueError(f"the columns of {name} must have one length; got the shapes {sorted(shapes)}")
    xp = namespace(values)
    return xp.stack(xp.broadcast_arrays(*values), -1)


def array(name: str, value: Any, dtype: str) -> Any:
    """Any table of real numbers as an array: NumPy's if its values can be read, else JAX's."""
    if (columns := columns_of(value)) is not None:
        return from_columns(name, columns, dtype)
    if not is_concrete(value):
        return jnp.asarray(value, dtype)
    try:
        raw = np.ma.filled(value.astype(dtype), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
        if raw.dtype.kind in "USMmc" or (raw.dtype == object and any(isinstance(v, str) for v in raw.flat)):
            raise TypeError(f"it has entries of type {'text' if raw.dtype.kind in 'USO' else raw.dtype}")
        if raw.dtype == object and hasattr(value, "isna"):  # pandas' missing value is no number
            raw = np.where(value.isna(), np.nan, raw)
        return raw.astype(dtype)  # a copy, since JAX may read it after the call has returned
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a regular table of real numbers, but {error}") from None


def by_name(name: str, table: Any, wanted: tuple[str, ...] | None, dtype: str) -> Any:
    """A table as an array, with a DataFrame's columns in the order `wanted`."""
    columns = columns_of(table)
    if columns is None or wanted is None:
        return array(name, table, dtype)
    return from_columns(name, chosen_columns(name, columns, wanted), dtype)


def some_rows(bad: Array | np.ndarray) -> str:
    """The rows where `bad` is true, for a message."""
    rows = np.flatnonzero(bad)
    more = f" and {len(rows) - 10} more" if len(rows) > 10 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:10]))}{more}"


def not_finite(values: Array | np.ndarray) -> np.ndarray:
    return np.asarray(~np.isfinite(values).all(tuple(range(1, values.ndim))))


def finite(name: str, x: Array) -> Array:
    """An array, unless it can be seen to hold NaN or infinity."""
    if is_concrete(x) and (bad := not_finite(x)).any():
        raise ValueError(f"{name} is NaN or infinite in {some_rows(bad)}")
    return x


def is_zero(value: Any) -> bool:
    """Whether an argument is the number zero, as far as can be seen before compiling."""
    return value is not None and is_concrete(value) and np.ndim(value) == 0 and bool(np.asarray(value) == 0)


def count(name: str, value: object) -> int:
    """A whole number above zero."""
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number, at least 1; got {value!r}")
    return int(value)


def per_row(name: str, value: Any, rows: int, dtype: str) -> Any:
    """One number or one for each row, as an array (rows,)."""
    values = array(name, value, dtype)
    if values.shape not in ((), (rows,), (rows, 1)):
        raise ValueError(
            f"{name} must be one number or one per row, shape ({rows},); got shape {values.shape}"
        )
    return (np if is_concrete(values) else jnp).broadcast_to(values.reshape(-1), (rows,))


def row_mask(mask: Any, rows: int, dtype: str) -> Any:
    """A user's `mask` as ones and zeros (rows,). A row of a table counts if all its entries are true.

    A missing entry, as `np.isfinite` gives for a missing value, is false.
    """
    values = array("mask", True if mask is None else mask, dtype)
    if is_concrete(values) and not np.isin(values := np.nan_to_num(values, posinf=2), (0, 1)).all():
        raise ValueError("mask must be True or False for each row")
    return per_row("mask", values.min(1) if values.ndim == 2 and values.size else values, rows, dtype)


def number(name: str, value: Any, dtype: str, *, zero: bool = False) -> Any:
    """None, or one finite number above zero; with `zero`, zero passes too."""
    if value is None:
        return None
    values = array(name, value, dtype)
    if values.shape != () or is_concrete(values) and not (0 < values < np.inf or zero and values == 0):
        raise ValueError(
            f"{name} must be one finite number, {'zero or more' if zero else 'above zero'}; got {value}"
        )
    return values


def probability(name: str, value: Any, dtype: str) -> Any:
    """One number strictly between zero and one."""
    values = array(name, value, dtype)
    if values.shape != () or is_concrete(values) and not 0 < values < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95; got {value}")
    return values


def beta_prior(prior: Any, dtype: str) -> tuple[Any, Any] | None:
    """None, or the mean and covariance of a Gaussian prior on β."""
    if prior is None:
        return None
    if not isinstance(prior, tuple | list) or len(prior) != 2:
        raise ValueError(f"beta_prior must be a pair (mean, covariance); got {prior!r}")
    mean, covariance = (array("beta_prior", part, dtype) for part in prior)
    if is_concrete(mean, covariance):
        matrix = covariance if covariance.ndim == 2 else np.diag(covariance.ravel())
        sound = np.isfinite(mean).all() and np.isfinite(matrix).all() and matrix.shape == matrix.T.shape
        if not (sound and np.allclose(matrix, matrix.T, atol=0) and np.linalg.eigvalsh(matrix).min() > 0):
            raise ValueError("beta_prior needs a finite mean and a symmetric, positive definite covariance")
    return mean, covariance
