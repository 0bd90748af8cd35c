"""Phrases that the paragraphs of the methods share."""

from collections.abc import Mapping
from typing import Any

#: The built-in components, as a paper spells them. Any other name is quoted.
_SPELLINGS = {
    "matern": "Matérn",
    "potts": "Potts",
    "spike_and_slab": "spike-and-slab",
    "squared_exponential": "squared-exponential",
}


def is_carried(settings: Mapping[str, Any]) -> bool:
    """Whether a fit was learnt from a cohort's sample, and then applied to each section."""
    return bool(settings.get("in_parts", {}).get("n_sampled"))


def spelt(component: Any) -> str:
    name = component["name"] if isinstance(component, Mapping) else component
    return _SPELLINGS.get(name, f"“{name}”")


def under(key: str, usual: str) -> str:
    return "" if key == usual else f" (“{key}”)"


def how_made(settings: Mapping[str, Any]) -> str:
    return "were transferred from other tissue, fitted by" if settings.get("transferred") else "were found by"


def in_preset(model: Mapping[str, Any]) -> str:
    if isinstance(model.get("preset"), Mapping):
        return ", with constants of the user's own"
    return ", in its published setting" if model.get("preset") else ""
