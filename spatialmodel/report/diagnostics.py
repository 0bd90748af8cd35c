"""The figures behind the verdict, for readers who know the methods."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import get
from ..display.colours import palette
from ..models.domains.kind import n_fitted
from .charts import Series, chart
from .results import Results
from .tables import Table


@dataclass(frozen=True)
class Diagnostics:
    """Charts by their captions, and tables by their titles."""

    charts: dict[str, dict[str, Any]]
    tables: dict[str, Table]

    @classmethod
    def of(cls, results: Results) -> "Diagnostics":
        charts: dict[str, dict[str, Any]] = {}
        tables = {}
        if (key := results.first("domains")) is not None and key not in results.stale:
            charts |= _domain_charts(results, key)
            if results.has(key, "candidates"):
                tried = get.domain_candidates(results.tissue, key=key)
                tables["Each number of domains that was tried"] = Table.plain("candidates", tried)
            if results.has(key, "diagnostics"):
                chains = get.domain_diagnostics(results.tissue, key=key)
                tables["Whether the fit's repeated runs (chains) agree: R-hat is near 1 if so"] = Table.plain(
                    "chains", chains
                )
        if (key := results.first("modules")) is not None and results.has(key, "trace"):
            elbo = results.stored[key].estimates["elbo"].to_numpy()
            line = Series(1 + np.arange(len(elbo)), elbo, palette(1)[0])
            charts["The modules' fit improves step by step, and should level off."] = chart(
                [line], "step", "fit (ELBO)"
            )
        return cls(charts, tables)


def _domain_charts(results: Results, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    estimates = results.stored[key].estimates
    if results.has(key, "candidates"):
        tried = estimates["candidate"].to_numpy()
        score = estimates["candidate_score"].to_numpy()
        chosen = tried == n_fitted(estimates)
        colour, ring = palette(4)[::3]
        marks = [Series(tried, score, colour), Series(tried[chosen], score[chosen], ring, "rings")]
        yield "The ringed number of domains was chosen.", chart(marks, "number of domains", "score")
    if results.has(key, "trace") and estimates["trace"].size:
        traces = np.atleast_2d(estimates["trace"].to_numpy())
        lines = [
            Series(1 + np.arange(len(trace)), trace, colour)
            for trace, colour in zip(traces, palette(len(traces)), strict=True)
        ]
        yield "Repeated runs of the domains' fit should overlap.", chart(lines, "step", "fit (log density)")
