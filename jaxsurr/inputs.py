"""The one place where a user's data are checked and turned into arrays.

Shapes are always checked. Values are checked when they can be read; under `jit`, `vmap` or `grad`,
bad values show in the model's status instead. All work on readable values is done in NumPy, which
has nothing to compile for each new size.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurr.numerics import is_concrete
from jaxsurr.runs import Runs

MAX_EXACT_ROWS = 10_000
MAX_CLASSES = 100
MAX_BASIS_ENTRIES = 200_000_000


class Layout(NamedTuple):
    """The form in which a model's data came."""

    rows: int
    inputs: int
    dtype: str
    names: tuple[str, ...] | None = None  # of the inputs, from a DataFrame
    outputs: tuple[str, ...] | None = None  # a label for each column of y, if it has several

    @property
    def labels(self) -> tuple[str, ...]:
        """A name for each input."""
        return self.names or tuple(f"x[{j}]" for j in range(self.inputs))


def precision(dtype: Any) -> str:
    """The name of the floating-point type to work in: float64 unless float32 is asked for."""
    name = np.dtype(dtype or np.float64).name
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype must be float64 or float32; got {name}")
    if jax.dtypes.canonicalize_dtype(name).name != name:
        raise RuntimeError(
            'jaxsurr needs float64. Run jax.config.update("jax_enable_x64", True) when your program '
            "starts. On a device without float64, fit with dtype=jnp.float32, at a cost in accuracy."
        )
    return name


def _columns(table: Any) -> dict[str, Any] | None:
    """The columns of a DataFrame by name, or None for anything else."""
    if not hasattr(table, "columns"):
        return None
    labels = [str(name) for name in table.columns]
    if repeated := sorted({label for label in labels if labels.count(label) > 1}):
        raise ValueError(f"the columns {repeated} appear more than once")
    return {str(name): table[name] for name in table.columns}


def names(table: Any) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns, or None for anything else."""
    return tuple(columns) if (columns := _columns(table)) else None


def stack(rows: list[Any]) -> Any:
    """Arrays of one shape as one array; in NumPy if they can be read, since JAX compiles for each count."""
    return (np if is_concrete(rows) else jnp).stack(rows)


def _stack(name: str, columns: dict[str, Any], dtype: str) -> np.ndarray:
    if not columns:
        raise ValueError(f"{name} has no columns")
    return np.stack([array(f"column {key!r} of {name}", value, dtype) for key, value in columns.items()], 1)


def array(name: str, value: Any, dtype: str) -> Any:
    """Any table of real numbers as an array: NumPy's if its values can be read, else JAX's."""
    if (columns := _columns(value)) is not None:
        return _stack(name, columns, dtype)
    if not is_concrete(value):
        return jnp.asarray(value).astype(dtype)
    try:
        raw = np.ma.filled(value.astype(dtype), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
        if raw.dtype.kind in "USMmc" or (raw.dtype == object and any(isinstance(v, str) for v in raw.flat)):
            raise TypeError(f"it has entries of type {'text' if raw.dtype.kind in 'USO' else raw.dtype}")
        return raw.astype(dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a regular table of real numbers, but {error}") from None


def some_rows(bad: np.ndarray) -> str:
    """The rows where `bad` is true, for a message."""
    rows = np.flatnonzero(bad)
    more = f" and {len(rows) - 10} more" if len(rows) > 10 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:10]))}{more}"


def _not_finite(values: np.ndarray) -> np.ndarray:
    return ~np.isfinite(values).all(tuple(range(1, values.ndim)))


def finite(name: str, x: Any) -> Any:
    """An array, unless it can be seen to hold NaN or infinity."""
    if is_concrete(x) and (bad := _not_finite(x)).any():
        raise ValueError(f"{name} is NaN or infinite in {some_rows(bad)}")
    return x


def is_zero(value: Any) -> bool:
    """Whether an argument is the number zero, as far as can be seen before compiling."""
    return value is not None and is_concrete(value) and np.ndim(value) == 0 and bool(np.asarray(value) == 0)


def count(name: str, value: Any) -> int:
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


def weights(value: Any, runs: Runs) -> Any:
    """A weight for each of the runs (n,); ones if none is given."""
    values = per_row("weights", 1.0 if value is None else value, len(runs.x), runs.x.dtype.name)
    if (
        is_concrete(values, runs.mask)
        and (bad := ~(np.isfinite(values) & (values >= 0)) & (runs.mask > 0)).any()
    ):
        raise ValueError(f"weights must be finite, and zero or more, but are not in {some_rows(bad)}")
    return values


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


def _runs(x: Any, y: Any, noise: Any, mask: Any, dtype: str, several_outputs: bool) -> Runs:
    """Runs from an x that is an array already. With several outputs, y and noise are (n, k)."""
    y = array("y", y, dtype)
    given = f"x has shape {x.shape} and y has shape {y.shape}"
    x = x[:, None] if x.ndim == 1 else x
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y) or 0 in x.shape[1:] + y.shape[1:]:
        hint = " Is x transposed?" if x.ndim == 2 and x.shape[1:] == y.shape[:1] else ""
        raise ValueError(f"{given}, but they must be (n, d) and (n,), with one row for each run.{hint}")
    if y.ndim == 2 and not several_outputs:
        raise ValueError(f"{given}, but this model takes one output, shape (n,). js.fit takes several.")

    noise = array("noise", 0.0 if noise is None else noise, dtype)
    if y.ndim == 1:
        noise = per_row("noise", noise, len(y), dtype)
    elif noise.shape != y.shape:
        noise = per_row("noise", noise, len(y), dtype)[:, None] * np.ones((1, y.shape[1]), dtype)
    mask = per_row("mask", True if mask is None else mask, len(y), dtype)

    if is_concrete(mask):
        if not np.isin(mask, (0, 1)).all():
            raise ValueError("mask must be True or False for each row")
        for name, values in (("x", x), ("y", y), ("noise", noise)):
            if is_concrete(values) and (bad := _not_finite(values) & (mask > 0)).any():
                raise ValueError(
                    f"{name} is NaN or infinite in {some_rows(bad)}. To leave failed runs out, pass mask=, "
                    "False in those rows: for example mask=np.isfinite(y)."
                )
        if is_concrete(noise) and (bad := (noise < 0).any(tuple(range(1, noise.ndim))) & (mask > 0)).any():
            raise ValueError(f"noise is a variance, but it is negative in {some_rows(bad)}")
    return Runs(x, y, noise, mask)


def training(
    x: Any,
    y: Any,
    noise: Any = None,
    mask: Any = None,
    dtype: Any = None,
    *,
    several_outputs: bool = False,
    exact: bool = True,
) -> tuple[Runs, Layout]:
    """A user's training data, checked. `exact` says that the model will hold an (n, n) matrix."""
    dtype = precision(dtype)
    inputs, outputs = names(x), names(y)
    runs = _runs(array("x", x, dtype), y, noise, mask, dtype, several_outputs)
    rows = len(runs.x)
    used = int(runs.mask.sum()) if is_concrete(runs.mask) else rows
    if used < 2:
        raise ValueError(f"a fit needs at least 2 runs; got {used} (x has shape {runs.x.shape})")
    if exact:
        check_exact_size(rows)
    labels = tuple(outputs or (f"y[{j}]" for j in range(runs.y.shape[1]))) if runs.y.ndim == 2 else None
    return runs, Layout(rows, runs.x.shape[1], dtype, inputs, labels)


def check_exact_size(rows: int) -> None:
    """Refuse a covariance matrix that would not fit in memory."""
    if rows > MAX_EXACT_ROWS:
        raise ValueError(
            f"{rows:,} rows are above the limit of {MAX_EXACT_ROWS:,} for exact kriging, which keeps several "
            f"n × n matrices of {8 * rows**2 / 2**30:,.1f} GiB each. Fit a subset of the rows, or use js.linear.fit."
        )


def check_covariance_size(points: int) -> None:
    """Refuse a covariance between points that would not fit in memory."""
    if points > MAX_EXACT_ROWS:
        raise ValueError(
            f"a full covariance of {points:,} points is above the limit of {MAX_EXACT_ROWS:,}; "
            "use fewer points, or the variances alone"
        )


def check_basis_size(rows: int, terms: int) -> None:
    """Refuse a matrix of basis functions that is empty or would not fit in memory."""
    if not terms:
        raise ValueError("the basis has no terms")
    if rows * terms > MAX_BASIS_ENTRIES:
        raise ValueError(
            f"{rows:,} rows of {terms:,} terms are above the limit of {MAX_BASIS_ENTRIES:,} entries. "
            "Use a smaller basis or a subset of the rows."
        )


def _by_name(name: str, table: Any, wanted: tuple[str, ...] | None, dtype: str) -> Any:
    """A table as an array, with a DataFrame's columns in the order `wanted`."""
    columns = _columns(table)
    if columns is None or wanted is None:
        return array(name, table, dtype)
    if missing := [key for key in wanted if key not in columns]:
        raise ValueError(
            f"{name} lacks the column{'s' * (len(missing) > 1)} {missing}; it has {list(columns)}"
        )
    return _stack(name, {key: columns[key] for key in wanted}, dtype)


def _points(name: str, x: Any, layout: Layout) -> tuple[Any, bool]:
    dtype = precision(layout.dtype)
    if layout.names and not callable(labels := getattr(x, "index", None)) and labels is not None:
        if not hasattr(x, "columns") and set(layout.names) <= set(map(str, labels)):  # one row of a DataFrame
            x = [x[key] for name in layout.names for key in labels if str(key) == name]
    x = _by_name(name, x, layout.names, dtype)
    d = layout.inputs
    single = x.shape == ((d,) if d > 1 else ())
    if not (single or x.shape[1:] == (d,) or x.ndim == d == 1 or x.shape == (0,)):
        raise ValueError(
            f"{name} has shape {x.shape}, but the model was fitted to x of shape {(layout.rows, d)}: "
            f"give points as (m, {d})"
        )
    return x.reshape(-1, d), single


def points(x_new: Any, layout: Layout, name: str = "x_new", check: bool = True) -> tuple[Any, bool]:
    """Points to predict at, as an array (m, d), and whether the user gave one point with no row axis."""
    x, single = _points(name, x_new, layout)
    return finite(name, x) if check else x, single


def further_runs(x: Any, y: Any, noise: Any, mask: Any, layout: Layout) -> Runs:
    """More runs for a fitted model, checked against the form of its data."""
    x, single = _points("x", x, layout)
    named = layout.outputs if layout.outputs and layout.outputs[0] != "y[0]" else None
    y = _by_name("y", y, named, layout.dtype)
    y = y[None] if single and y.ndim == bool(layout.outputs) else y
    runs = _runs(x, y, noise, mask, layout.dtype, layout.outputs is not None)
    if runs.y.shape[1:] != ((len(layout.outputs),) if layout.outputs else ()):
        raise ValueError(f"y has shape {y.shape}, but the model has {len(layout.outputs or 'y')} outputs")
    return runs


def derivatives(gradients: Any, noise: Any, mask: Any, runs: Runs, layout: Layout) -> Runs:
    """A table of gradients (n, d) as n·d runs with no x."""
    shape, values = runs.x.shape, _by_name("gradients", gradients, layout.names, layout.dtype)
    if values.shape != shape and (*values.shape, 1) != shape:
        raise ValueError(f"gradients has shape {values.shape}, but x has shape {shape}")

    def per_entry(name: str, value: Any) -> Any:
        table = array(name, value, layout.dtype)
        return (
            table
            if table.shape == shape
            else per_row(name, table, shape[0], layout.dtype)[:, None] * np.ones(shape, layout.dtype)
        )

    values, noise = values.reshape(shape), per_entry("gradient_noise", noise)
    mask = per_entry("gradient_mask", True if mask is None else mask) * runs.mask[:, None]
    if is_concrete(mask) and not np.isin(mask, (0, 1)).all():
        raise ValueError("gradient_mask must be True or False for each row or entry")
    if is_concrete(values, mask) and (bad := (~np.isfinite(values) & (mask > 0)).any(1)).any():
        raise ValueError(
            f"gradients is NaN or infinite in {some_rows(bad)}. To leave those out, pass "
            "gradient_mask=np.isfinite(gradients)."
        )
    if is_concrete(noise, mask) and (bad := (~(np.isfinite(noise) & (noise >= 0)) & (mask > 0)).any(1)).any():
        raise ValueError(f"gradient_noise must be a finite variance, but is not in {some_rows(bad)}")
    return Runs(None, values.ravel(), noise.ravel(), mask.ravel())


def replicates(variances: Any, counts: Any, runs: Runs, least: int) -> tuple[Any, Any]:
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
                f"each site needs a whole number of replicates, at least {least}, unlike {some_rows(bad)} of the sites{remedy}"
            )
        if (
            is_concrete(variances)
            and (bad := ~(np.isfinite(variances) & (variances >= 0)) & (counts > 1)).any()
        ):
            raise ValueError(f"variances must be finite, and zero or more, but are not in {some_rows(bad)}")
    return variances, counts


def levels(x: Any, y: Any, noise: Any, mask: Any) -> list[tuple[Any, ...]]:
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
        else per_row("mask", mask, len(flat), "float64") > 0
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
            f"{len(classes)} classes are above the limit of {MAX_CLASSES}. For a numeric response, use js.fit."
        )
    place = {label: float(index) for index, label in enumerate(classes)}
    places = np.array(
        [place.get(label, np.nan) if keep else np.nan for label, keep in zip(flat, present, strict=True)]
    )
    if is_concrete(mask) and (bad := np.isnan(places) & used).any():
        raise ValueError(
            f"the label is missing, or not among the classes, in {some_rows(bad)}. To leave those out, pass mask=."
        )
    return places, classes


def existing_runs(x: Any, y: Any, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """The runs that a loop starts from, as x (n, d) and y (n, k). y may hold NaN, for failed runs."""
    if x is None or y is None:
        raise ValueError("existing runs need both x and y; to choose the first points to run, pass initial=")
    runs = _runs(array("x", x, "float64"), y, None, False, "float64", several_outputs=True)
    if runs.x.shape[1] != inputs:
        raise ValueError(f"x has shape {runs.x.shape}, but bounds has shape {(inputs, 2)}")
    return finite("x", runs.x), runs.y if runs.y.ndim == 2 else runs.y[:, None]


def result(value: Any, outputs: int | None) -> list[float]:
    """What a simulator returned, as finite numbers: so many `outputs`, if that is known."""
    try:
        values = array("a result", value, "float64").ravel()
    except ValueError:
        values = np.array([np.nan])
    if not (values.size and np.isfinite(values).all()):
        raise ValueError(f"returned {value!r}")
    if outputs not in (None, values.size):
        raise ValueError(f"returned {values.tolist()}, which is {values.size} numbers instead of {outputs}")
    return values.tolist()


def capacity(rows: int) -> int:
    """The size to which so many rows are padded, so that data of similar sizes share one compilation."""
    step = 40 if rows <= 200 else 50 if rows <= 500 else 100 if rows <= 2000 else 250
    return -(-rows // step) * step


def padded(rows: Any) -> Any:
    """Runs, or any pytree of rows, with zeros added up to their `capacity`. Traced rows stay as they are."""
    if not is_concrete(rows):
        return rows

    def pad(leaf: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [leaf, np.zeros((capacity(len(leaf)) - len(leaf), *leaf.shape[1:]), leaf.dtype)]
        )

    return jax.tree.map(pad, rows)


def unpadded(values: Any, rows: int) -> Any:
    """The first `rows` rows of each array in a pytree."""
    if is_concrete(values):  # slicing on the device would compile once for every size
        return jax.tree.map(lambda leaf: jax.device_put(np.asarray(leaf)[:rows]), values)
    return jax.tree.map(lambda leaf: leaf[:rows], values)
