"""`js.multifidelity.fit`, for one output, a few, or a field."""

import math
from collections.abc import Sequence

from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import kernels
from jaxsurr.fields.model import Field
from jaxsurr.kernels.base import Kernel
from jaxsurr.multifidelity.fields import fit_fields
from jaxsurr.multifidelity.model import MultiFidelity, fit_levels
from jaxsurr.multifidelity.outputs import SeveralOutputs, fit_outputs
from jaxsurr.space.space import Space
from jaxsurr.space.tables import stacked_columns

_ADDITIVE = kernels.weighted_product(kernels.matern(3.5))
_FEW_OUTPUTS = 8


def fit(
    x: Sequence[ArrayLike],
    y: Sequence[ArrayLike],
    kernel: Kernel = _ADDITIVE,
    noise: ArrayLike | Sequence[ArrayLike | None] | None = 0.0,
    *,
    mask: Sequence[ArrayLike | None] | None = None,
    tol: float | None = None,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> MultiFidelity | SeveralOutputs | Field:
    """A model of the highest fidelity, helped by runs of cheaper ones.

    Args:
        x, y: lists with the runs of each fidelity, cheapest first. Each but the first needs 3 runs or more.
            y may have several outputs, the same at every fidelity. Up to 8 are modelled one by one. More, or
            an array of them, make a model like that of `js.fields.fit`, which takes no kernel or known noise.
        kernel: of the discrepancy, over the inputs and then the lower level's mean, each scaled to [0, 1].
            The lowest level is fitted by `js.fit`.
        noise: as for `js.fit`; for all the levels, or a list with an entry for each.
        mask: a list with an entry, or None, for each level.
        space: as for `js.fit`.

    Returns:
        A model for `js.predict`, with `.rho`, `.lower`, `.weights` and `.status`. `js.loo` leaves out the
        runs of the highest fidelity.

    Examples:
        >>> cheap = 0.8 * np.sin(5 * x_new[:40, 0]) + x_new[:40, 1]
        >>> model = js.multifidelity.fit([x_new[:40], x], [cheap, y])
    """
    levels = checks.levels(x, y, noise, mask)
    space = checks.space_of(stacked_columns(x), space)
    names = checks.names(y[0])
    outputs = [
        checks.by_name(f"y[{j}]", each, names if len(names or ()) > 1 else None, checks.precision(dtype))
        for j, each in enumerate(y)
    ]
    if all(math.prod(each.shape[1:]) == 1 for each in outputs):
        return fit_levels(levels, kernel, tol, space, dtype)
    if len(shapes := {each.shape[1:] for each in outputs}) > 1:
        raise ValueError(
            f"every fidelity needs the same outputs; got the shapes {[each.shape for each in outputs]}. "
            "Interpolate a coarse field to the points of the fine one."
        )
    for points, values, variance, used in levels:
        checks.same_row_order(points, y=values, noise=variance, mask=used)
    levels = [(points, values, *rest) for (points, _, *rest), values in zip(levels, outputs, strict=True)]
    shape = shapes.pop()
    model: SeveralOutputs | Field
    if len(shape) == 1 and shape[0] <= _FEW_OUTPUTS:
        model = fit_outputs(levels, kernel, tol, space, dtype)
    elif kernel is _ADDITIVE and not any(checks.noise_treatment(level[2]).known for level in levels):
        model = fit_fields(levels, tol, space, dtype)
    else:
        raise ValueError(f"a field of shape {shape} takes no kernel= and no known noise=: it estimates both")
    return model.replace(schema=model.schema._replace(outputs=names or model.schema.outputs))
