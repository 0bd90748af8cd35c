"""Checks a run's settings against the functions that will take them, before any data is read."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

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
                resolve(value, COMPONENTS[table, name])
    for step, model in MODELS.items():
        fields = {field.name for field in dataclasses.fields(model)}
        given = {name: value for name, value in settings.tables[step].items() if name in fields}
        try:
            model(**given)
        except TypeError as error:
            raise InputError(f"One of {listing(given)} in [{step}] has the wrong type: {error}") from None
