"""Charts of a domains fit: the choice of K and convergence."""

from typing import Any

import numpy as np

from .. import get
from ..data.tissue import Tissue
from ..display.colours import palette
from ..get._results import result_of, result_with
from ..models.domains.kind import n_fitted
from ..results.kinds import kind_at
from ._axes import Drawn, add_legend, axes_for, returned, tidy
from ._results import plot


@plot
def candidates(data: Any, *, key: str = "domain", table_key: str | None = None, ax: Any = None) -> Drawn:
    """Show the score, ICL and stability of each number of domains tried, in three panels.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 40, n_domains=2)
    >>> fit = sm.tl.domains(data, [2, 3], inference="icm")
    >>> axes = sm.pl.candidates(data)
    """
    from matplotlib.ticker import MaxNLocator

    tissue = Tissue.of(data, table_key=table_key)
    tried = get.domain_candidates(tissue, key=key).sort_values("n_domains")
    chosen = tried[tried["n_domains"] == n_fitted(result_of(tissue, key, "domains").estimates)]
    titles = {
        "score": "score (higher is better)",
        "icl": "ICL (lower is better)",
        "stability": "agreement between starts",
    }
    axes = axes_for(ax, len(titles), (3.2, 2.6))
    colour, ring = palette(4)[::3]
    for own, (name, title) in zip(axes, titles.items(), strict=True):
        own.plot(tried["n_domains"], tried[name], "o-", color=colour, markersize=4)
        own.plot(
            chosen["n_domains"],
            chosen[name],
            "o",
            color=ring,
            markersize=11,
            fillstyle="none",
            markeredgewidth=2,
        )
        own.xaxis.set_major_locator(MaxNLocator(integer=True))
        tidy(own, title=title, xlabel="number of domains")
    axes[-1].set_ylim(-0.05, 1.08)
    return returned(axes)


@plot
def trace(data: Any, *, key: str = "domain", table_key: str | None = None, ax: Any = None) -> Drawn:
    """Show convergence: each chain's log density for domains, or the ELBO for modules (`key="modules"`).

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 40, n_domains=2)
    >>> fit = sm.tl.domains(data, 2)
    >>> ax = sm.pl.trace(data)
    """
    tissue = Tissue.of(data, table_key=table_key)
    estimates = result_with(tissue, key, "trace").estimates
    kind = kind_at(tissue.table, key)
    (name,) = kind.optional["trace"]
    lines = np.atleast_2d(estimates[name].to_numpy())
    labels = {"xlabel": "sweep after warm-up", "ylabel": "log density"}
    if kind.name == "modules":
        labels = {"xlabel": "iteration", "ylabel": "ELBO"}
    (own,) = axes_for(ax, 1, (5.5, 3))
    colours = palette(len(lines))
    for line, colour in zip(lines, colours, strict=True):
        own.plot(np.arange(1, len(line) + 1), line, color=colour, linewidth=1.5 if len(lines) == 1 else 0.7)
    if len(lines) > 1:
        add_legend(own, [str(chain + 1) for chain in range(len(lines))], colours, "chain")
    own.ticklabel_format(axis="y", useOffset=False)
    tidy(own, **labels)
    return own
