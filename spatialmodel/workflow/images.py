"""What a run takes from an image: what the user asked for must work, and the rest is taken if it can be."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

import spatialmodel as sm

from ..core.errors import InputError, listing
from ..results.notes import tell
from .steps import Step

if TYPE_CHECKING:
    from .analysis import Analysis


def appearance_helps(analysis: Analysis) -> bool:
    """Only if every section has one: a domain with a look of its own would be missed in the others."""
    tissue = analysis.tissue
    if not _wants_appearance(analysis) or "appearance" not in tissue.table.obsm:
        return False
    is_seen = ~np.isnan(np.asarray(tissue.table.obsm["appearance"])[:, 0])
    bare = tissue.sections.categories.difference(tissue.sections[is_seen].unique())
    if len(bare) and "modalities" not in analysis.settings.tables["domains"]:
        tell(f"There is no image of {listing(bare)}, so appearance was left out of the domains.")
    return not len(bare)


def _find_nuclei(analysis: Analysis, step: Step) -> None:
    tissue = analysis.tissue
    tables = analysis.settings.tables
    alone = analysis.settings.steps == ["nuclei"]
    asked = alone or bool(tables["nuclei"])
    unused = tables["domains"].get("composition", "auto") not in ("auto", "composition")
    if ("composition" in tissue.table.obsm or unused) and not (asked or analysis.supplied):
        return
    counting = Step.named("composition")

    def from_image(*tolerated: type[Exception]) -> None:
        try:
            analysis.call(step)
            analysis.call(counting)
        except tolerated as error:
            tell(f"{error} The analysis goes on without the image's nuclei.")

    if "nuclei" in analysis.supplied or "nuclei" in tables["composition"]:
        analysis.call(counting)
    elif alone:
        from_image()
    elif asked or "image" in analysis.supplied:
        from_image(sm.histology.ImageTooCoarse, sm.histology.UnknownScale)
    elif any(tissue.element("nuclei", own) in tissue.names("points") for own in tissue.sections.categories):
        analysis.call(counting)
    elif _has_colour_image(tissue):
        from_image(InputError)  # Nobody asked for these nuclei, so any doubt is reason to leave them out.


def _describe_image(analysis: Analysis, step: Step) -> None:
    own = analysis.settings.tables["appearance"]
    is_stored = "appearance" in analysis.tissue.table.obsm and "image" not in analysis.supplied
    if not own and (is_stored or not _wants_appearance(analysis) or not _has_colour_image(analysis.tissue)):
        return
    scale = analysis.settings.tables["nuclei"].get("microns_per_pixel")
    try:
        analysis.call(step, microns_per_pixel=own.get("microns_per_pixel", scale))
    except InputError as error:
        if own:
            raise
        tell(f"{error} The analysis goes on without the image's appearance.")


def _wants_appearance(analysis: Analysis) -> bool:
    """The image helps to find domains, unless the user chose a paper's setting or what to fit."""
    domains = analysis.settings.tables["domains"]
    if "modalities" in domains:
        return any(
            "appearance" in (own.values() if isinstance(own, dict) else [own])
            for own in domains["modalities"]
        )
    declined = "preset" in domains or domains.get("composition") == "none"
    return "appearance" in analysis.settings.steps and not declined


def _has_colour_image(tissue: sm.Tissue) -> bool:
    pictures = (picture for section in tissue.sections.categories for picture in tissue.images(section))
    return any(picture.pixels.shape[0] in (3, 4) for picture in pictures)


#: How these steps are taken, in place of a plain call.
STEPS: dict[str, Callable[[Analysis, Step], None]] = {"nuclei": _find_nuclei, "appearance": _describe_image}
