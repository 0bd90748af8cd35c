"""Checks a run's settings against the functions and models that will take them, before any data is read."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import spatialmodel as sm

from ..core.component import Component
from ..core.errors import InputError, listing, require_choice
from ..core.registry import resolve
from ..io.reading import read
from .settings import SHARED_TABLES, Settings
from .steps import Step

_OF_THE_TABLE = ("table_key", "layer", "section_key")
_OF_THE_COHORT = ("samples", "condition", "donor", "batch_key", "covariates")
_SET_BY_THE_RUN = ("data", "sdata", "n_jobs", "client", "rng", *_OF_THE_TABLE)


def check(settings: Settings) -> None:
    """Refuse a misspelt setting, an unknown component or an impossible value."""
    tables = settings.tables
    _check_texts("table", tables["table"], _OF_THE_TABLE)
    for name, value in tables["cohort"].items():
        if name == "covariates":
            _check_arguments("cohort", {name: value}, sm.tl.abundance)
        else:
            _check_texts("cohort", {name: value}, _OF_THE_COHORT)
    _check_texts("names", tables["names"], tables["names"])
    _check_texts("names", settings.new_names, settings.new_names)
    _check_texts("named_fit", tables["named_fit"], ["id"])
    for name, value in tables["report"].items():
        require_choice("A setting in [report]", name, ["anonymous"])
        require_choice("anonymous", value, [True, False])
    _check_arguments("input", tables["input"], read)
    _check_arguments("composition", tables["composition"], sm.pp.composition)
    given = [name for name in tables if tables[name] and name not in SHARED_TABLES]
    for name in dict.fromkeys([*settings.steps, *given]):
        _check_step(Step.named(name), settings)


def _check_step(step: Step, settings: Settings) -> None:
    given = settings.arguments(step.name)
    if step.is_bare_model:
        common = {name: value for name, value in given.items() if name in step.parameters}
        _check_arguments(step.name, common, step.function.func)  # type: ignore[attr-defined]
        own = {name: value for name, value in given.items() if name not in common}
        with _wrong_type(f"One of {listing(own)} in [{step.name}]"):
            resolve({"name": step.name, **own}, sm.Model)
        return
    _check_arguments(step.name, settings.tables[step.name], step.function)
    if step.name not in settings.steps:
        return
    known = {*given, *settings.tables["cohort"], *_SET_BY_THE_RUN}
    for name, parameter in step.parameters.items():
        if parameter.default is parameter.empty and name not in known:
            raise InputError(f"The step {step.name!r} needs the setting {name} in [{step.name}].")
    if step.model and step.model.result_kind == step.name and dataclasses.is_dataclass(step.model):
        fields = {field.name for field in dataclasses.fields(step.model)}
        own = settings.of_cohort(fields) | {name: value for name, value in given.items() if name in fields}
        with _wrong_type(f"One of {listing(own)} in [{step.name}]"):
            step.model(**own)


def _check_texts(table: str, given: Mapping[str, Any], known: Collection[str]) -> None:
    for name, value in given.items():
        require_choice(f"A setting in [{table}]", name, known)
        if not isinstance(value, str):
            raise InputError(f"{name} in [{table}] has the wrong type: {value!r}.")


def _check_arguments(table: str, given: Mapping[str, Any], function: Callable[..., Any]) -> None:
    known = [name for name in inspect.signature(function).parameters if name not in _SET_BY_THE_RUN]
    for name, value in given.items():
        require_choice(f"A setting in [{table}]", name, known)
        hint = get_type_hints(function)[name]
        if interface := _component_in(hint):
            with _wrong_type(f"A setting of {name} in [{table}]"):
                resolve(value, interface)
        elif get_origin(hint) is Literal:
            require_choice(f"{name} in [{table}]", value, get_args(hint))
        elif not _has_type(value, hint):
            raise InputError(f"{name} in [{table}] has the wrong type: {value!r}.")


@contextmanager
def _wrong_type(what: str) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise InputError(f"{what} has the wrong type: {error}") from None


def _component_in(hint: Any) -> type[Component] | None:
    """The kind of component that an annotation asks for, if any."""
    parts = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return next((part for part in parts if isinstance(part, type) and issubclass(part, Component)), None)


def _has_type(value: Any, hint: Any) -> bool:
    """Whether a value from TOML can be what an annotation asks for."""
    origin = get_origin(hint) or hint
    parts = get_args(hint)
    if origin in (Union, UnionType):
        return any(_has_type(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (int, float):
        return type(value) in (int, origin)
    if origin is Any or not isinstance(origin, type):
        return True
    if origin is tuple:
        return isinstance(value, Sequence) and not isinstance(value, str)
    if not isinstance(value, origin):
        return False
    return not (parts and isinstance(value, list | tuple)) or all(_has_type(item, parts[0]) for item in value)
