"""Looks up what a step's name stands for: a function of `sm.pp` or `sm.tl`, or any registered model."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import spatialmodel as sm

from ..core.errors import require_choice
from ..core.fitting import fit_into
from ..core.registry import components, resolve
from .settings import OF_CELL_TYPES, Settings


@dataclass(frozen=True)
class Step:
    """Something to run on the data. `function` takes the data, and the step's table as keywords."""

    name: str
    function: Callable[..., Any]
    #: The model behind it, if there is one.
    model: type[sm.Model] | None

    @classmethod
    def named(cls, name: str) -> "Step":
        models = [entry.cls for entry in components() if issubclass(entry.cls, sm.Model)]
        functions = {known: getattr(place, known) for place in (sm.pp, sm.tl) for known in place.__all__}
        functions |= {known: _abundance_with(key_added=known, **own) for known, own in OF_CELL_TYPES.items()}
        require_choice("Each step", name, sorted({*functions, *(model.name for model in models)}))
        if name in functions:
            behind = (model for model in models if _is_built_in(model) and _function_of(model) == name)
            return cls(name, functions[name], next(behind, None))
        model = next(model for model in models if model.name == name)
        return cls(name, partial(fit_model, name), model)

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @property
    def is_bare_model(self) -> bool:
        """Whether the step's table holds a model's own settings, since it has no function."""
        return isinstance(self.function, partial)

    @property
    def prepares(self) -> bool:
        """Whether the step adds to a section's inputs, and fits nothing."""
        return self.name in sm.pp.__all__ and self.model is None

    @property
    def learns_from_sample(self) -> bool:
        return self.model is None or self.model.learns_from_sample

    def marks(self, settings: Settings) -> list[str]:
        """The columns in which the user has labelled some locations for this step."""
        given = settings.tables[self.name]
        if "marks" in self.parameters:
            return [given.get("marks", self.parameters["marks"].default)]
        return [given[name] for name in (self.model.marks if self.model else ()) if name in given]

    def labels_to_sample(self, settings: Settings) -> list[str]:
        """The columns of whose every label the step must meet some locations."""
        return [*self.marks(settings), *settings.tables[self.name].get("restrict_to", [])[:1]]

    @property
    def needs_genes(self) -> bool:
        return (
            "layer" in self.parameters
            and "use_rep" not in self.parameters
            and not self.prepares
            and self.name != "transfer"
        )

    def key(self, arguments: Mapping[str, Any]) -> str | None:
        """Where the step writes in the table, given its arguments."""
        if "key_added" in arguments:
            return str(arguments["key_added"])
        if "fit" in arguments:
            return str(sm.Fit.load(arguments["fit"]).settings["key"])
        if self.is_bare_model and self.model is not None:
            return _default_key(self.model)
        return self.parameters["key_added"].default if "key_added" in self.parameters else None


def can_transfer(model: type[sm.Model] | None) -> bool:
    return model is not None and model.transfer is not sm.Model.transfer


def combines(fit: sm.Fit) -> bool:
    """Whether a cohort's estimates are made from those of its parts, and are not just the sample's."""
    model: sm.Model = resolve(fit.settings["model"], sm.Model)
    methods = ("combine", "combine_and_revisit")
    return any(getattr(type(model), name) is not getattr(sm.Model, name) for name in methods)


def fit_model(
    name: str,
    /,
    data: Any,
    *,
    inference: sm.Inference | str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    rng: int = 0,
    **settings: Any,
) -> sm.Fit:
    """What the functions of `sm.tl` do, for a model that has none."""
    model: sm.Model = resolve({"name": name, **settings}, sm.Model)
    key = key_added or _default_key(type(model))
    return fit_into(sm.Tissue.of(data), key, model, inference, n_jobs=n_jobs, client=client, rng=rng)


def _abundance_with(**defaults: str) -> Callable[..., sm.Fit]:
    """`tl.abundance` with other defaults, since a run takes each step once."""

    @wraps(sm.tl.abundance)
    def function(*args: Any, **kwargs: Any) -> sm.Fit:
        return sm.tl.abundance(*args, **defaults | kwargs)

    function.__signature__ = inspect.signature(partial(sm.tl.abundance, **defaults))  # type: ignore[attr-defined]
    return function


def _default_key(model: type[sm.Model]) -> str:
    return model.name if model.default_key == sm.Model.default_key else model.default_key


def _function_of(model: type[sm.Model]) -> str | None:
    return model.function or model.result_kind


def _is_built_in(model: type) -> bool:
    return model.__module__.partition(".")[0] == sm.__name__
