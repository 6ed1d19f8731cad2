"""The immutable pytree from which kernels, bases and models are made, and functions of pytrees."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import get_opaque_trace_state

PyTree: TypeAlias = Any  # arrays in any nesting of tuples, dicts and records
T = TypeVar("T")


def static(**options: Any) -> Any:
    """Declare a field as hashable configuration: part of the compiled program, not an array.

    Examples:
        >>> class Powers(js.bases.Basis):
        ...     degree: int = js.models.static()
    """
    return dataclasses.field(metadata={"static": True}, **options)


def label(blank: Callable[[Any], Any] = lambda _: None, **options: Any) -> Any:
    """Declare a static field that only people read. The package's compiled code sees `blank(value)`."""
    return dataclasses.field(metadata={"static": True, "blank": blank}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, label))
class Record:
    """A frozen dataclass that passes through `jit`, `vmap` and `grad`. Subclass it and list the fields."""

    _traced: ClassVar[list[str]]
    _blanks: ClassVar[dict[str, Callable[[Any], Any]]]

    def __init_subclass__(cls) -> None:
        dataclass: Any = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(dataclass)
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]
        cls._traced = traced
        cls._blanks = {field.name: field.metadata["blank"] for field in fields if "blank" in field.metadata}

        # The class is part of the static data. With `register_dataclass`, jax 0.10 can take two
        # classes with the same fields for one another, and run the wrong one's compiled code.
        def flatten(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
            return [getattr(record, name) for name in traced], (cls, *(getattr(record, n) for n in fixed))

        def flatten_with_keys(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
            children, tag = flatten(record)
            return list(zip(map(jax.tree_util.GetAttrKey, traced), children, strict=True)), tag

        def unflatten(tag: tuple[Any, ...], children: Any) -> Any:
            return dataclass(**dict(zip(fixed + traced, (*tag[1:], *children), strict=True)))

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def unlabelled(self) -> Self:
        """This record and those in it with their labels blank, so that other labels compile nothing new."""
        changes = {name: blank(getattr(self, name)) for name, blank in self._blanks.items()}
        for name in self._traced:
            part = getattr(self, name)
            if isinstance(part, Record) and (blank := part.unlabelled()) is not part:
                changes[name] = blank
        return self.replace(**changes) if changes else self

    def labelled_like(self, original: Self) -> Self:
        """This record, which compiled code made from `original`, with the labels of that one."""
        return jax.tree.unflatten(jax.tree.structure(original), jax.tree.leaves(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


with jax.core.eval_context():
    _TOP_LEVEL = get_opaque_trace_state()


def at_top_level() -> bool:
    """Whether no transformation is under way, which is quicker to ask than whether a model holds a tracer."""
    return get_opaque_trace_state() == _TOP_LEVEL


def is_concrete(*trees: PyTree) -> bool:
    """Whether values can be read now, as opposed to being traced by `jit`, `vmap` or `grad`."""
    return at_top_level() or not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_eager(*trees: PyTree) -> bool:
    """Whether values can be read now, and so can what is computed from them, unlike constants under `jit`."""
    return at_top_level() or is_concrete(trees, jax.device_put(0))


def namespace(*trees: PyTree) -> Any:
    """NumPy for values that can be read now, which spares compiling each operation; otherwise `jax.numpy`."""
    # Under `jit` even a constant JAX array gives tracers.
    traced = not at_top_level() and any(isinstance(leaf, Array) for leaf in jax.tree.leaves(trees))
    return jnp if traced else np


def on_host(tree: T) -> T:
    """A pytree in NumPy arrays, if its values can be read now."""
    return jax.tree.map(np.asarray, jax.copy_to_host_async(tree)) if is_concrete(tree) else tree


def owned(tree: T) -> T:
    """A pytree with copies of its NumPy arrays, which JAX may otherwise read after a call has returned."""
    return jax.tree.map(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, tree)


def in_type(tree: PyTree, like: Array | np.ndarray) -> PyTree:
    """A pytree of numbers as arrays of the type of `like`."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, like.dtype), tree)


def pick(tree: T, index: int | Array | np.ndarray) -> T:
    """Entry `index` of every array in a pytree."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], tree)


def choose(condition: Array, a: T, b: T) -> T:
    """The pytree a where `condition` holds, else b."""
    return jax.tree.map(partial(namespace(condition, a, b).where, condition), a, b)
