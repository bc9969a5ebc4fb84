"""Check the fields read from a model file against their classes' annotations."""

from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from askless.core.arrays import Bools, Floats, Ints

_ARRAY_KINDS = {Floats: "f", Ints: "iu", Bools: "b"}


def check_fields(kind: type, parts: dict[str, Any]) -> None:
    """Raise TypeError unless each part has the type that `kind` declares for it."""
    hints = get_type_hints(kind)
    for name, value in parts.items():
        if not _conforms(value, hints[name]):
            raise TypeError(f"the {name} of a {kind.__name__} cannot be a {type(value).__name__}")


def _conforms(value: Any, hint: Any) -> bool:
    origin, members = get_origin(hint), get_args(hint)
    if hint in _ARRAY_KINDS:
        return isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS[hint]
    if origin in (Union, UnionType):
        return any(_conforms(value, member) for member in members)
    if origin is Literal:
        return isinstance(value, str) and value in members
    if origin is dict:
        return isinstance(value, dict) and all(_conforms(member, members[1]) for member in value.values())
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        members = members[:1] * len(value) if members[-1] is ... else members
        return len(value) == len(members) and all(map(_conforms, value, members))
    if hint is Any:
        return isinstance(value, bool | int | float | str | NoneType)
    return isinstance(value, int | float if hint is float else origin or hint)
