"""Convergence and data checks, in plain words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from ..core.slots import Stored
from ..core.tissue import Tissue
from ..display.panels import Panel

MOST_R_HAT, LEAST_ESS, LEAST_AGREEMENT, MOST_ZONE_SHARE = 1.1, 50, 0.8, 0.5
_LAYOUTS = {
    "hexagonal": "on a hexagonal lattice, as on Visium",
    "square": "on a square lattice",
    "irregular": "irregularly, as cells or beads do",
}


class Check(NamedTuple):
    """A finding: "fine", a "note" to know, or something to "look" into."""

    verdict: Literal["fine", "note", "look"]
    text: str


def data_checks(
    tissue: Tissue, results: Mapping[str, Stored], panels: Sequence[Panel], notes: Iterable[str]
) -> list[Check]:
    """The layout, and what the readers and the fits noticed about the data, each said once."""
    counting = tissue.table.uns.get("composition")
    found = [*notes, *(counting.get("notes", ()) if isinstance(counting, Mapping) else ())]
    found += [note for result in results.values() for note in result.settings.get("notes", ())]
    checks = [Check("note", str(note)) for note in dict.fromkeys(found)]
    return [*_layout(panels), *(checks or [Check("fine", "Reading and fitting the data raised no concern.")])]


def _layout(panels: Sequence[Panel]) -> Iterator[Check]:
    """Say how the coordinates were understood: a lattice that reads as irregular suggests a wrong file."""
    kinds = sorted({_LAYOUTS[panel.spacing.lattice] for panel in panels})
    if kinds:
        yield Check("note", f"The locations lie {' or '.join(kinds)}.")


def fit_checks(results: Mapping[str, Stored]) -> list[Check]:
    """Whether each fit that ran a loop settled."""
    checks: list[Check] = []
    if "domains" in results:
        checks += _domain_checks(results["domains"].estimates)
    if "modules" in results and "converged" in results["modules"].estimates:
        estimates = results["modules"].estimates
        n = estimates.sizes["iteration"]
        checks.append(
            Check("fine", f"The module fit settled after {n:,} rounds.")
            if estimates["converged"]
            else Check("look", f"The module fit was still improving when it stopped after {n:,} rounds.")
        )
    return checks


def _domain_checks(estimates: xr.Dataset) -> Iterator[Check]:
    if "r_hat" in estimates and np.isfinite(estimates["r_hat"]).any():
        r_hat, ess = float(estimates["r_hat"].max()), float(estimates["ess"].min())
        figures = f"(worst R-hat {r_hat:.2f}, lowest effective sample size {ess:,.0f})"
        if r_hat > MOST_R_HAT:
            yield Check(
                "look", f"The chains differ on what some domains are like {figures}. Longer chains may help."
            )
        elif ess < LEAST_ESS:
            yield Check("look", f"The chains agree but move slowly {figures}, so intervals are rough.")
        else:
            yield Check("fine", f"The chains that sample the domains agree {figures}.")
    if estimates.sizes["domain"] == 1:
        return
    if np.isfinite(stability := estimates.attrs.get("stability", np.nan)):
        figure = f"(adjusted Rand index {stability:.2f}, where 1 is identical)"
        if stability >= LEAST_AGREEMENT:
            yield Check("fine", f"Other summaries of the genes give much the same domains {figure}.")
        else:
            yield Check(
                "look",
                f"Other summaries of the genes give different domains {figure}. "
                "The most typical are shown. Their confidence speaks of their borders, not of this doubt.",
            )
    if (share := float(estimates["zone"].mean())) > MOST_ZONE_SHARE:
        yield Check(
            "look", f"{share:.0%} of the locations have no clear domain. The data may not support this many."
        )
