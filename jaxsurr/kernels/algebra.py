"""Sums and products of kernels, and a kernel on some of the inputs."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.pytree import pick, static
from jaxsurr.kernels.base import Kernel, as_kernel, compiled, starting_variance
from jaxsurr.kernels.composite import Composite
from jaxsurr.kernels.parameters import FreeParameter, Parameter, checked, is_free
from jaxsurr.space.box import Box


class Combination(Kernel):
    """Several kernels on the same points."""

    parts: tuple[Kernel, ...]

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {
            f"parts[{index}].{name}": value
            for index, part in enumerate(self.parts)
            for name, value in part.parameters.items()
        }

    def _joined(self, sign: str) -> str:
        return sign.join(
            f"({part.name})" if isinstance(part, Combination) and len(part.parts) > 1 else part.name
            for part in self.parts
        )


class Product(Combination):
    @property
    def name(self) -> str:
        return self._joined(" × ")

    @property
    def is_correlation(self) -> bool:
        return all(part.is_correlation for part in self.parts)

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        return reduce(jnp.multiply, (part(a, b) for part in self.parts))


class Sum(Combination):
    """Σ wᵢ·kᵢ. A weight that is None counts as one, until a fit estimates it."""

    scales: tuple[Parameter, ...]  # the weights; or if `normalised`, numbers in proportion to them
    normalised: bool = static(default=False)

    @property
    def name(self) -> str:
        return self._joined(" + ")

    @property
    def is_correlation(self) -> bool:
        return self.normalised and all(part.is_correlation for part in self.parts)

    @property
    def weights(self) -> Array:
        """The weight of each of `parts`."""
        scales = jnp.stack(
            jnp.broadcast_arrays(*(1.0 if scale is None else scale for scale in self.scales)), -1
        )
        return scales / scales.sum(-1, keepdims=True) if self.normalised else scales

    @property
    def parameters(self) -> dict[str, Parameter]:
        weights = self.scales if any(map(is_free, self.scales)) else self.weights.T
        return super().parameters | {f"weights[{index}]": weight for index, weight in enumerate(weights)}

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        return reduce(
            jnp.add, (weight * part(a, b) for weight, part in zip(self.weights, self.parts, strict=True))
        )

    def unknowns(self, box: Box, release: bool = False) -> Self:
        parts, scales = tuple(part.unknowns(box, release) for part in self.parts), list(self.scales)
        # σ² scales the whole sum. If no weight is held, the first is, and all are then divided by their sum.
        normalised = self.normalised or all(scale is None for scale in scales)
        anchor = next((index for index, scale in enumerate(scales) if scale is not None), 0)
        scales[anchor] = jnp.ones((), box.lower.dtype) if scales[anchor] is None else scales[anchor]
        variances = [starting_variance(part, box) for part in parts]
        for index, scale in enumerate(scales):
            if scale is None or release and index != anchor:
                unit = scales[anchor] * variances[anchor] / variances[index]
                scales[index] = FreeParameter(unit, (), "log", (-25.0, 25.0), prior_std=3.0)
        return self.replace(parts=_started_apart(parts), scales=tuple(scales), normalised=normalised)


def _started_apart(parts: tuple[Kernel, ...]) -> tuple[Kernel, ...]:
    """The parts, with shorter starting lengths for each repeat of one. Equal starts would never part."""

    def shortened(part: Kernel, repeats: int) -> Kernel:
        def move(path: tuple[Any, ...], leaf: Parameter) -> Parameter:
            is_length = is_free(leaf) and jax.tree_util.keystr(path[-1:], simple=True) == "theta"
            return leaf.replace(start=leaf.start - 2.0 * repeats) if is_length else leaf

        return jax.tree.map_with_path(move, part, is_leaf=is_free)

    kinds = [jax.tree.structure(part) for part in parts]
    return tuple(shortened(part, kinds[:index].count(kinds[index])) for index, part in enumerate(parts))


def add(left: Kernel, right: Kernel) -> Kernel:
    """`left + right`, as one flat sum."""
    if not isinstance(right, Kernel):
        raise TypeError(
            f"only a kernel can be added to a kernel; got {right!r}. For a constant, use the trend."
        )
    first, second = (
        kernel if isinstance(kernel, Sum) and not kernel.normalised else Sum((kernel,), (None,))
        for kernel in (left, right)
    )
    return Sum(first.parts + second.parts, first.scales + second.scales)


def multiply(left: Kernel, right: Kernel | ArrayLike) -> Kernel:
    """`left * right`. A number is a weight that a fit holds."""
    if not isinstance(right, Kernel):
        if right is None:
            raise TypeError("a kernel's weight must be a number; to estimate it, leave it out")
        return Sum((left,), (checked("a kernel's weight", right, per_input=False),))
    first, second = (kernel.parts if isinstance(kernel, Product) else (kernel,) for kernel in (left, right))
    return Product(first + second)


class OnColumns(Composite):
    columns: tuple[int | str, ...] = static()

    @property
    def name(self) -> str:
        base = f"({self.base.name})" if isinstance(self.base, Combination) else self.base.name
        return f"{base} of column{'s' * (len(self.columns) > 1)} {', '.join(map(str, self.columns))}"

    @property
    def parameters(self) -> dict[str, Parameter]:
        found: dict[str, Parameter] = {}
        for name, value in self.base.parameters.items():
            if value is not None and not is_free(value) and jnp.shape(value) == (len(self.columns),):
                found |= {f"{name} of column {column}": value[j] for j, column in enumerate(self.columns)}
            else:
                found[f"its {name}"] = value
        return found

    def _places(self, inputs: int) -> np.ndarray:
        if names := [column for column in self.columns if isinstance(column, str)]:
            raise ValueError(f"the kernel acts on the columns {names}, but these points have no names")
        places = np.array(self.columns)
        if (places >= inputs).any() or (places < -inputs).any():
            raise ValueError(
                f"the kernel acts on the columns {list(self.columns)}, but the data have {inputs} inputs"
            )
        return places

    def _box(self, box: Box) -> Box:
        return pick(box, self._places(len(box.lower)))

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        places = self._places(a.shape[1])
        return self.base(a[:, places], None if b is None else b[:, places])

    def unknowns(self, box: Box, release: bool = False) -> Self:
        return self.replace(base=self.base.unknowns(self._box(box), release))

    def lengths(self, box: Box) -> Array:
        everywhere = jnp.full_like(box.lower, jnp.inf)
        return everywhere.at[self._places(len(everywhere))].set(self.base.lengths(self._box(box)))

    def with_candidates(self, x: Array, y: Array, mask: Array) -> Self:
        return self.replace(base=self.base.with_candidates(x[:, self._places(x.shape[1])], y, mask))

    def for_names(self, names: tuple[str, ...]) -> Self:
        def places(column: int | str) -> list[int]:
            if not isinstance(column, str) or column in names:
                return [names.index(column) if isinstance(column, str) else column]
            return [
                j for j, name in enumerate(names) if name == f"log {column}" or name.startswith(f"{column}=")
            ]

        if missing := [column for column in self.columns if not places(column)]:
            raise ValueError(f"the kernel acts on the columns {missing}, but the inputs are {list(names)}")
        numbered = self.replace(columns=tuple(j for column in self.columns for j in places(column)))
        return numbered.replace(
            base=self.base.for_names(tuple(names[j] for j in numbered._places(len(names))))
        )


def on_columns(base: Kernel, columns: int | str | Sequence[int | str]) -> OnColumns:
    """`base` on some of the inputs alone, to be added to or multiplied by kernels on others.

    Args:
        base: any kernel. A parameter with a value for each input has one for each of `columns`.
        columns: one or several, by number or by their names in a table. A category's name stands for
            all its indicators, which a number counts one by one.

    Examples:
        >>> kernel = js.kernels.on_columns(js.kernels.periodic(), 0) * js.kernels.matern(2.5)
    """
    chosen = tuple(np.ravel(np.array(columns, object)))
    valid = all(isinstance(each, int | np.integer | str) and not isinstance(each, bool) for each in chosen)
    if not (chosen and valid and len(set(chosen)) == len(chosen)):
        raise ValueError(f"columns must be numbers or names, each given once; got {columns!r}")
    return OnColumns(as_kernel(base), tuple(each if isinstance(each, str) else int(each) for each in chosen))
