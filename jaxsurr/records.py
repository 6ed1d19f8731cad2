"""The immutable pytree from which kernels, bases and models are made."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax


def static(**options: Any) -> Any:
    """Declare a field as hashable configuration: part of the compiled program, not an array."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
class Record:
    """A frozen dataclass that passes through `jit`, `vmap` and `grad`. Subclass it and list the fields."""

    def __init_subclass__(cls) -> None:
        dataclass: Any = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(dataclass)
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]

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

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"
