"""Many independent fits in one call: outputs, bootstrap samples, or data sets of different sizes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import kriging
from jaxsurr._jax.batching import map_in_batches, on_mesh, shard_rows
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree, is_concrete, label, owned, pick
from jaxsurr._model import text
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.boundary import as_model_with_runs, working
from jaxsurr._model.outputs import IndependentOutputs, SingleOutput
from jaxsurr._model.status import Code
from jaxsurr.space.box import Box

__all__ = ["fit"]

T = TypeVar("T")


class Batch(IndependentOutputs):
    """Models of several data sets. To `js.predict` they are the outputs of one model; `batch[i]` is one."""

    models: HasRuns  # stacked
    sizes: tuple[int, ...] = label()  # the rows of each data set

    def __len__(self) -> int:
        return len(self.schema.outputs)

    def __getitem__(self, index: int) -> Any:
        own = self.schema._replace(
            rows=self.sizes[index], outputs=(self.schema.outputs[index],), output_axis=False
        )
        return pick(self.models, index).described_by(own)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    @property
    def _rows(self) -> int:
        return self.models.runs.x.shape[-2]

    def for_each_output(self, function: Callable[..., T], points: int, *stacked: PyTree) -> T:
        def of_model(own: tuple[PyTree, ...]) -> T:
            return function(SingleOutput(own[0]), *own[1:])

        return map_in_batches(of_model, (self.models, *stacked), points * self._rows)

    @property
    def extent(self) -> Box:
        boxes = jax.vmap(lambda model: model.extent)(self.models)
        return Box(boxes.lower.min(0), boxes.upper.max(0))

    @property
    def width(self) -> int:
        return self._rows + len(self)

    @property
    def noise(self) -> Array:
        """That of each model."""
        return self.models.noise

    @property
    def importance(self) -> Array:
        """That of each model: (d, sets)."""
        return self.models.described_by(self.schema._replace(outputs=("",), output_axis=False)).importance.T

    @property
    def dof(self) -> Array | None:
        return self.models.dof

    def summary(self) -> str:
        codes = np.asarray(self.models.status.code)
        sizes = f"{min(self.sizes)} to " * (min(self.sizes) < max(self.sizes)) + str(max(self.sizes))
        outcomes = {
            Code(code).name.lower().replace("_", " "): str((codes == code).sum()) for code in set(codes)
        }
        heading = (
            f"{len(self)} {type(self.models).__name__} models of {sizes} runs, {self.schema.inputs} inputs"
        )
        return "\n".join([heading, *text.fields(outcomes)])


@jit("fit", "held", "mesh")
def _fit(
    rows: dict[str, Array],
    shared: PyTree,
    fit: Callable[..., Model],
    held: tuple[Any, Any],
    mesh: Mesh | None,
) -> HasRuns:
    """`shared` holds the arrays among the options, and `held` the rest of them with their structure."""

    def one(arrays: PyTree, row: dict[str, Array]) -> HasRuns:
        leaves = [value if array is None else array for array, value in zip(arrays, held[0], strict=True)]
        given = dict(row)
        model = fit(given.pop("x"), given.pop("y"), **given, **jax.tree.unflatten(held[1], leaves))
        return as_model_with_runs(model)

    width = 20 * rows["y"].shape[1] ** 2
    return shard_rows(
        lambda shared, rows: map_in_batches(partial(one, shared), rows, width), shared, rows, mesh
    )


def fit(
    x: ArrayLike | Sequence[ArrayLike],
    y: ArrayLike | Sequence[ArrayLike],
    fit: Callable[..., Model] = kriging.fit,
    *,
    mask: ArrayLike | Sequence[ArrayLike] | None = None,
    keep_failed: bool = False,
    mesh: Mesh | None = None,
    **options: Any,
) -> Batch:
    """A model for each data set, in one compiled call whose working memory does not grow with their number.

    Args:
        x: the inputs of each data set, as a list or an array (sets, n, d); or one table (n, d) for all.
        y: their responses, as a list or an array (sets, n). A DataFrame's columns are the data sets.
        fit: `js.kriging.fit`, `js.fit`, `js.linear.fit`, or your own function that takes `mask`.
        mask: in the form of y, False in rows to leave out.
        keep_failed: let a fit that fails predict NaN instead of raising. `.models.status.ok` tells which.
        mesh: a `jax.sharding.Mesh`, over whose devices the fits are spread.
        options: for `fit`, the same for all; but `noise` or `weights` may have the form of y.

    Returns:
        A batch, whose predictions (m, sets) have a column for each model. `batch[i]` is an ordinary model,
        and `.models` holds them all, stacked as by `jax.vmap`.

    Examples:
        >>> batch = js.many.fit(x, np.stack([y, y**2]))
        >>> means = js.predict_mean(batch, x_new)
    """
    own = {name: options.pop(name) for name in ("noise", "weights") if checks.is_per_set(options.get(name))}
    space = options.pop("space", None)
    rows, schema, sizes = checks.data_sets(x, y, mask, own, space, options.get("dtype"), not keep_failed)
    options |= {"space": schema.space.changed(allowed=None)} if schema.space else {}
    leaves, structure = jax.tree.flatten(owned(options))
    arrays = [leaf if isinstance(leaf, np.ndarray | Array) else None for leaf in leaves]
    held = tuple(leaf if array is None else None for leaf, array in zip(leaves, arrays, strict=True))
    with working(f"Fitting {len(sizes):,} data sets", schema.rows):
        models = jax.block_until_ready(on_mesh(_fit, mesh, rows, arrays, fit, (held, structure)))
    if is_concrete(models.status) and not keep_failed and not (ok := np.asarray(models.status.ok)).all():
        first = int(ok.argmin())
        raise ValueError(
            f"data set {first}: {pick(models.status, first).message}. With keep_failed=True, the {ok.sum()} "
            "other fits are returned."
        )
    # The batch as a whole serves as long as any of its models does.
    return Batch(schema, pick(models.status, models.status.code.argmin()), models, sizes)
