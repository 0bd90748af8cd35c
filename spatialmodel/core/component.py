"""What every pluggable part has in common, and how its settings are recorded."""

import dataclasses
import os
from abc import ABC
from collections.abc import Mapping
from typing import Any, ClassVar


class Component(ABC):
    """A pluggable part: usually a frozen dataclass of settings.

    `kind` is set by the interface, and `name`, the key in the registry, by the implementation.
    """

    kind: ClassVar[str]
    name: ClassVar[str]


def qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def describe(value: Any) -> Any:
    """Turn a component, or one of its settings, into plain JSON values."""
    if isinstance(value, Component):
        # A subclass that merely inherits its name is another component.
        name = vars(type(value)).get("name", qualified_name(type(value)))
        return {"name": name, "class": qualified_name(type(value)), **describe(_settings(value))}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return describe(_settings(value))
    if hasattr(value, "_asdict"):
        return describe(value._asdict())
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return describe(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [describe(item) for item in value]
    return qualified_name(type(value))


def _settings(component: Any) -> dict[str, Any]:
    """A dataclass's fields but those with `repr=False`, or another object's public attributes."""
    if dataclasses.is_dataclass(component):
        fields = [field for field in dataclasses.fields(component) if field.init and field.repr]
        settings = {field.name: getattr(component, field.name) for field in fields}
    else:
        settings = vars(component)
    return {key: value for key, value in settings.items() if key[0] != "_" and key != "name"}
