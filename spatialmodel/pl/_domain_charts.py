"""Charts of a domains fit: the choice of K and convergence."""

from typing import Any

import numpy as np

from ..data.tissue import Tissue
from ..display.colours import palette
from ..results.slots import stored
from ._axes import Drawn, add_legend, axes_for, returned, tidy
from ._results import estimates_with


def candidates(data: Any, *, key: str = "domain", table_key: str | None = None, ax: Any = None) -> Drawn:
    """Show the score, ICL and stability of each number of domains tried, in three panels.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 40, n_domains=2)
    >>> fit = sm.tl.domains(data, [2, 3])
    >>> axes = sm.pl.candidates(data)
    """
    from matplotlib.ticker import MaxNLocator

    table = Tissue.of(data, table_key=table_key).table
    estimates = estimates_with(table, key, "candidate_score", "Fit the domains with n_domains='auto'.")
    titles = {
        "score": "score (higher is better)",
        "icl": "ICL (lower is better)",
        "stability": "agreement between starts",
    }
    axes = axes_for(ax, len(titles), (3.2, 2.6))
    colour, ring = palette(4)[::3]
    for own, (name, title) in zip(axes, titles.items(), strict=True):
        values = estimates[f"candidate_{name}"]
        chosen = values[values["candidate"] == estimates.attrs["n_domains"]]
        own.plot(values["candidate"], values, "o-", color=colour, markersize=4)
        own.plot(
            chosen["candidate"], chosen, "o", color=ring, markersize=11, fillstyle="none", markeredgewidth=2
        )
        own.xaxis.set_major_locator(MaxNLocator(integer=True))
        tidy(own, title=title, xlabel="number of domains")
    axes[-1].set_ylim(-0.05, 1.08)
    return returned(axes)


def trace(data: Any, *, key: str = "domain", table_key: str | None = None, ax: Any = None) -> Drawn:
    """Show convergence: each chain's log density for domains, or the ELBO for modules (`key="modules"`).

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 40, n_domains=2)
    >>> fit = sm.tl.domains(data, 2)
    >>> ax = sm.pl.trace(data)
    """
    table = Tissue.of(data, table_key=table_key).table
    estimates = stored(table, key).estimates
    if "elbo" in estimates:
        lines = estimates["elbo"].to_numpy()[None]
        labels = {"xlabel": "iteration", "ylabel": "ELBO"}
    else:
        estimates = estimates_with(table, key, "trace", "Only a fit of domains or modules has one.")
        lines = estimates["trace"].to_numpy()
        labels = {"xlabel": "sweep after warm-up", "ylabel": "log density"}
    (own,) = axes_for(ax, 1, (5.5, 3))
    colours = palette(len(lines))
    for line, colour in zip(lines, colours, strict=True):
        own.plot(np.arange(1, len(line) + 1), line, color=colour, linewidth=1.5 if len(lines) == 1 else 0.7)
    if len(lines) > 1:
        add_legend(own, [str(chain + 1) for chain in range(len(lines))], colours, "chain")
    own.ticklabel_format(axis="y", useOffset=False)
    tidy(own, **labels)
    return own
