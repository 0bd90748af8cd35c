"""Finds the constants that a model's `preset` stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from numbers import Real
from typing import Any, TypeVar

from .errors import InputError, listing, require_choice

Defaults = TypeVar("Defaults")


def resolve_preset(preset: object, presets: Mapping[str | None, Defaults]) -> Defaults:
    """`preset` is a key of `presets`, an instance like theirs, or its fields as a fit recorded them."""
    usual = presets[None]
    if isinstance(preset, type(usual)):
        return preset
    if isinstance(preset, Mapping):
        return _like(usual, preset, "preset")
    if preset is not None and not (isinstance(preset, str) and preset in presets):
        names = listing(name for name in presets if name)
        raise InputError(f"preset must be one of {names}, None or a {type(usual).__name__}, not {preset!r}.")
    return presets[preset]


def _like(usual: Any, recorded: Any, name: str) -> Any:
    """Undo `describe`. A field that was not recorded keeps its `usual` value."""
    if is_dataclass(usual) and not isinstance(usual, type) and isinstance(recorded, Mapping):
        return replace(usual, **_changes(usual, [field.name for field in fields(usual)], recorded, name))
    if hasattr(usual, "_fields") and isinstance(recorded, Mapping):
        return usual._replace(**_changes(usual, usual._fields, recorded, name))
    if hasattr(usual, "_fields") and isinstance(recorded, list) and len(recorded) == len(usual):
        return _like(usual, dict(zip(usual._fields, recorded, strict=True)), name)
    if type(usual) is tuple and isinstance(recorded, list):
        return tuple(_like(usual[0], item, f"Each of {name}") if usual else item for item in recorded)
    kind = Real if isinstance(usual, Real) else type(usual)
    if None not in (usual, recorded) and not isinstance(recorded, kind):
        raise InputError(f"{name} must be a value like {usual!r}, not {recorded!r}.")
    return recorded


def _changes(usual: Any, known: Sequence[str], recorded: Mapping[str, Any], name: str) -> dict[str, Any]:
    for key in recorded:
        require_choice(f"A field of {name}", key, known)
    return {key: _like(getattr(usual, key), value, f"{name}.{key}") for key, value in recorded.items()}
