from typing import Any

import pandas as pd

from ._domain_fit import _long, stored_domains

_NO_COMPOSITION = "were fitted without a composition. Run sm.pp.composition, or name one, and fit again"


def composition(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Each domain's share of each cell type. Domains have the fit's labels, even if `obs` was renamed.

    Returns
    -------
    `domain`, `cell_type`, `mean`, and the 95% credible interval's `lower` and `upper`.
    """
    estimates = stored_domains(data, key, table_key, "composition_mean", _NO_COMPOSITION).estimates
    shares = _long(estimates, "composition_", ["mean", "lower", "upper"])
    return shares[["domain", "cell_type", "mean", "lower", "upper"]]


def enrichment_probability(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """The probability that a cell type has a larger share in one domain than in another.

    Returns
    -------
    `cell_type`, `domain`, `other` and `probability`, for each ordered pair of domains.
    """
    estimates = stored_domains(data, key, table_key, "composition_richer", _NO_COMPOSITION).estimates
    richer = estimates["composition_richer"].transpose("cell_type", ...).rename(other_domain="other")
    table = richer.to_dataframe("probability").reset_index()
    return table[table["domain"] != table["other"]].reset_index(drop=True)


def domain_sections(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Domains × sections: the number of locations when they were fitted."""
    return pd.DataFrame(stored_domains(data, key, table_key).estimates["sizes"].to_pandas())


def domain_contacts(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Domains × domains: the number of pairs of neighbours. The diagonal has those within a domain."""
    return pd.DataFrame(stored_domains(data, key, table_key).estimates["contacts"].to_pandas())
