"""A simulated cohort in which one domain grows."""

import anndata
import numpy as np
from anndata import AnnData

from ..core.errors import require_integer
from ._tissue import tissue

_N_DOMAINS = 4
# The standard deviation between donors of a domain's size, in logs.
_DONOR_SPREAD = 0.15


def cohort(
    n_donors: int = 8, n_locations: int = 400, n_genes: int = 60, *, growth: float = 3.0, rng: int = 0
) -> AnnData:
    """Simulate a section like those of `tissue` for each donor, with four layers of varying width.

    Every second donor is treated, which makes `domain 1` larger by the factor `growth` against the others.

    Returns
    -------
    The sections in one table, with `library_id`, `donor` and `condition` in `obs`, beside their truth.

    Examples
    --------
    >>> sm.datasets.cohort(4).obs["condition"].value_counts().tolist()
    [800, 800]
    """
    require_integer("n_donors", n_donors, 1)
    random = np.random.default_rng(rng)
    sections = {}
    for number in range(n_donors):
        treated = number % 2 == 1
        widths = random.lognormal(0, _DONOR_SPREAD, _N_DOMAINS)
        widths[0] *= growth if treated else 1
        ends = np.rint(n_locations * np.cumsum(widths) / widths.sum()).astype(int)
        section = _with_layers(np.diff(ends, prepend=0), n_genes, int(random.integers(2**31)))
        section.obs["donor"] = f"donor {number + 1}"
        section.obs["condition"] = "treated" if treated else "control"
        sections[f"section{number + 1}"] = section
    joined = anndata.concat(sections, label="library_id", index_unique="-", merge="same")
    joined.strings_to_categoricals()
    return joined


def _with_layers(sizes: np.ndarray, n_genes: int, seed: int) -> AnnData:
    """Take these numbers of locations from the layers of a larger section, and lay them out in order."""
    wide = tissue(_N_DOMAINS * int(sizes.max()), n_genes, n_domains=_N_DOMAINS, rng=seed)
    layer = wide.obs["true_domain"].cat.codes.to_numpy()
    section = wide[np.concatenate([np.flatnonzero(layer == k)[:size] for k, size in enumerate(sizes)])].copy()
    section.obsm["spatial"] = wide.obsm["spatial"][: len(section)].copy()
    return section
