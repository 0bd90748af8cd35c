"""Checks a run's settings against the functions that will take them, before any data is read."""

import dataclasses
import inspect
from collections.abc import Callable
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import spatialmodel as sm

from ..core.errors import InputError, listing, require_choice
from ..core.registry import resolve
from .settings import Settings

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "input": sm.read,
    "table": sm.Tissue.of,
    "nuclei": sm.pp.nuclei,
    "composition": sm.pp.composition,
    "domains": sm.tl.domains,
    "transfer": sm.tl.transfer,
    "markers": sm.tl.markers,
    "modules": sm.tl.modules,
}
MODELS: dict[str, Any] = {
    "domains": sm.models.MRFMixture,
    "markers": sm.models.NegativeBinomialGLM,
    "modules": sm.models.SpatialFactorization,
}
COMPONENTS: dict[tuple[str, str], Any] = {
    ("nuclei", "classifier"): sm.NucleiClassifier,
    ("domains", "prior"): sm.LabelPrior,
    ("modules", "prior"): sm.LoadingPrior,
    ("modules", "kernel"): sm.Kernel,
    **{(step, "inference"): sm.Inference for step in MODELS},
}
TABLE_ARGUMENTS = {"table_key", "layer", "section_key"}
SET_BY_THE_RUN = {"data", "sdata", "key_added", "n_jobs", "client", "rng"}


def check(settings: Settings) -> None:
    """Refuse a misspelt setting, an unknown component or an impossible value."""
    for table, given in settings.tables.items():
        reserved = SET_BY_THE_RUN | (set() if table == "table" else TABLE_ARGUMENTS)
        known = [name for name in inspect.signature(FUNCTIONS[table]).parameters if name not in reserved]
        for name, value in given.items():
            require_choice(f"A setting in [{table}]", name, known)
            if (table, name) in COMPONENTS:
                try:
                    resolve(value, COMPONENTS[table, name])
                except TypeError as error:
                    raise InputError(
                        f"A setting of {name} in [{table}] has the wrong type: {error}"
                    ) from None
            elif get_origin(hint := get_type_hints(FUNCTIONS[table])[name]) is Literal:
                require_choice(f"{name} in [{table}]", value, get_args(hint))
            elif not _has_type(value, hint):
                raise InputError(f"{name} in [{table}] has the wrong type: {value!r}.")
    for step, model in MODELS.items():
        fields = {field.name for field in dataclasses.fields(model)}
        given = {name: value for name, value in settings.arguments(step).items() if name in fields}
        try:
            model(**given)
        except TypeError as error:
            raise InputError(f"One of {listing(given)} in [{step}] has the wrong type: {error}") from None


def _has_type(value: Any, hint: Any) -> bool:
    """Whether a value from TOML can be what an annotation asks for."""
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(_has_type(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (int, float):
        return type(value) in (int, origin)
    if origin is Any or not isinstance(origin, type):
        return True
    if not isinstance(value, origin):
        return False
    return not (parts and isinstance(value, list | tuple)) or all(_has_type(item, parts[0]) for item in value)
