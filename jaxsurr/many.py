"""Many independent fits in one call: outputs, bootstrap samples, or data sets of different sizes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxsurr import inputs, kriging, text
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.mapping import batched, on_mesh, spread
from jaxsurr.model import Folds, Model, outputs_last, regression
from jaxsurr.numerics import is_concrete, pick
from jaxsurr.process import Probe
from jaxsurr.records import static
from jaxsurr.runs import Runs
from jaxsurr.status import Code


class Batch(Model):
    """Models of several data sets. To `js.predict` they are the outputs of one model; `batch[i]` is one."""

    models: Any  # stacked
    sizes: tuple[int, ...] = static()  # the rows of each data set

    def __len__(self) -> int:
        return len(self.layout.outputs or ())

    def __getitem__(self, index: int) -> Any:
        name = (self.layout.outputs or ())[index]
        layout = self.layout._replace(rows=self.sizes[index], outputs=None, response=name)
        return pick(self.models, index).replace(layout=layout)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def compiled_form(self) -> Self:
        return super().compiled_form().replace(sizes=())

    def _each(self, function: Callable[..., Any], points: int, *others: Any) -> Any:
        return batched(lambda row: function(*row), (self.models, *others), points * self.models.layout.rows)

    @property
    def runs(self) -> Runs:
        raise TypeError("each model of a batch has its own runs: take one model, as batch[i]")

    @property
    def extent(self) -> Box:
        boxes = jax.vmap(lambda model: model.extent)(self.models)
        return Box(boxes.lower.min(0), boxes.upper.max(0))

    @property
    def width(self) -> int:
        return self.models.layout.rows + len(self)

    @property
    def noise(self) -> Array:
        """That of each model."""
        return self.models.noise

    @property
    def importance(self) -> Array:
        """That of each model: (d, sets)."""
        return self.models.importance.T

    @property
    def dof(self) -> Array | None:
        return self.models.dof

    def mean_at(self, x: Array) -> Array:
        return self._each(lambda model: model.mean_at(x), len(x)).T

    def probe(self, x: Array) -> Probe:
        probes = self._each(lambda model: model.probe(x), len(x))
        return Probe(probes.mean.T, probes.var.T, probes)

    def noise_at(self, x: Array, probe: Probe) -> Array:
        return self._each(lambda model, probe: model.noise_at(x, probe), len(x), probe.parts).T

    def between(self, a: Probe, b: Probe) -> Array:
        matrices = self._each(lambda model, a, b: model.between(a, b), len(a.mean), a.parts, b.parts)
        return outputs_last(matrices, self.layout)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        raise TypeError("each model of a batch has its own runs: validate one model, as js.loo(batch[i])")

    def summary(self) -> str:
        codes = np.asarray(self.models.status.code)
        sizes = f"{min(self.sizes)} to " * (min(self.sizes) < max(self.sizes)) + str(max(self.sizes))
        outcomes = {
            Code(code).name.lower().replace("_", " "): str((codes == code).sum()) for code in set(codes)
        }
        heading = (
            f"{len(self)} {type(self.models).__name__} models of {sizes} runs, {self.layout.inputs} inputs"
        )
        return "\n".join([heading, *text.fields(outcomes)])


@jit("fit", "held", "mesh")
def _fit(rows: dict[str, Any], shared: Any, fit: Any, held: Any, mesh: Mesh | None) -> Any:
    """`shared` holds the arrays among the options, and `held` the rest of them with their structure."""

    def one(arrays: Any, row: dict[str, Any]) -> Model:
        leaves = [value if array is None else array for array, value in zip(arrays, held[0], strict=True)]
        given = dict(row)
        model = fit(given.pop("x"), given.pop("y"), **given, **jax.tree.unflatten(held[1], leaves))
        regression(model)
        return model

    width = 20 * rows["y"].shape[1] ** 2
    return spread(lambda shared, rows: batched(partial(one, shared), rows, width), shared, rows, mesh)


def fit(
    x: Any,
    y: Any,
    fit: Callable[..., Model] = kriging.fit,
    *,
    mask: Any = None,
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
    """
    own = {name: options.pop(name) for name in ("noise", "weights") if inputs.is_per_set(options.get(name))}
    rows, layout, sizes = inputs.data_sets(x, y, mask, own, options.get("dtype"), not keep_failed)
    leaves, structure = jax.tree.flatten(options)
    arrays = [leaf if isinstance(leaf, np.ndarray | Array) else None for leaf in leaves]
    held = tuple(leaf if array is None else None for leaf, array in zip(leaves, arrays, strict=True))
    models = on_mesh(_fit, mesh, rows, arrays, fit, (held, structure))
    if is_concrete(models.status) and not keep_failed and not (ok := np.asarray(models.status.ok)).all():
        first = int(ok.argmin())
        raise ValueError(
            f"data set {first}: {pick(models.status, first).message}. With keep_failed=True, the {ok.sum()} "
            "other fits are returned."
        )
    # The batch as a whole serves as long as any of its models does.
    return Batch(layout, pick(models.status, models.status.code.argmin()), models, sizes)
