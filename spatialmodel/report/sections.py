"""Goes through a cohort's sections, with one of them in memory at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from ..core.runtime import Runtime
from ..results.inheritance import tissue_of
from .plan import Plan
from .sheets import Summary, sheets_of

#: Opens one section with its results, as a SpatialData or an AnnData.
Loader = Callable[[], Any]


@dataclass(frozen=True)
class Known:
    """Data with what a run has already found out about them. The report takes it wherever it takes data."""

    data: Any
    #: `get.domain_pieces`, by the key of the domains.
    pieces: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    #: If the data are a cohort's sample, the number of locations of each whole section.
    sizes: Sequence[int] = ()

    @classmethod
    def of(cls, data: Any) -> "Known":
        return data if isinstance(data, cls) else cls(data)


def drawn(loaders: Mapping[str, Loader], plan: Plan, client: Any) -> list[Summary]:
    """Every section's sheets with their assets, made on the `client` if there is one."""
    runtime = Runtime.create(client=client)
    label = "Drawing sections"
    if client is not None:
        return [sheet for part in runtime.map(_draw, loaders.items(), plan, label=label) for sheet in part]
    sheets = []
    with runtime.progress(label, len(loaders)) as bar:
        for job in loaders.items():
            sheets += _draw(job, plan)
            bar.update()
    return sheets


def _draw(job: tuple[str, Loader], plan: Plan) -> list[Summary]:
    name, load = job
    known = Known.of(load())
    tissue = replace(tissue_of(known.data, plan.domain_key, plan.table_key, None), layer=plan.layer)
    summaries = [sheet.summary(with_assets=True) for sheet in sheets_of(tissue, plan, known.pieces)]
    if tissue.is_part:  # It knows its sections' names.
        return summaries
    for summary in summaries:
        summary.description["title"] = ", ".join(filter(None, [name, summary.description["title"]]))
    return [summary._replace(section=name) for summary in summaries]
