"""Puts the parts of a divided domain back among the other labels."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...results.slots import categorical
from .tree import unused_name
from .zones import CONFIDENT, number_zones


def with_parts(
    labels: pd.Categorical,
    earlier: xr.Dataset | None,
    earlier_genes: np.ndarray,
    divided: list[str],
    parts: xr.Dataset,
    graph: sp.csr_array,
) -> xr.Dataset:
    """Estimates for the whole table.

    Parameters
    ----------
    labels, earlier, earlier_genes
        The labels before the split, their estimates if they were fitted, and the genes that shaped them.
    divided, parts
        The labels that were divided, and the estimates of the fit to their rows.
    """
    names = list(labels.categories)
    inside = np.asarray(labels.isin(divided))
    if earlier is None:
        earlier = _certain(labels)
    fitted = list(earlier["domain"].to_numpy())
    kept = [name for name in fitted if name not in divided]
    prefix = "-".join(divided)
    new_names = [unused_name(f"{prefix},{name}", [*names, *fitted]) for name in parts["domain"].to_numpy()]
    parts = parts.assign_coords(domain=new_names)

    # A location outside the domain could have belonged to any of its parts.
    before = pd.DataFrame(earlier["probability"].to_numpy(), columns=fitted)
    conditional = np.full((len(labels), len(new_names)), 1 / len(new_names), np.float32)
    conditional[inside] = parts["probability"].to_numpy()
    in_domain = before.drop(columns=kept).sum(axis=1).to_numpy(np.float32, copy=True)
    # A location that the user put into the domain by hand is surely in it.
    by_hand = inside & (in_domain < earlier["confidence"].fillna(1).to_numpy() - 1e-6)
    before.loc[by_hand] = 0
    in_domain[by_hand] = 1
    probability = np.hstack([before[kept].to_numpy(np.float32), in_domain[:, None] * conditional])

    # Labels that the user added by hand have no probabilities, but they stay.
    categories = [
        *kept,
        *new_names,
        *(name for name in names if name not in fitted and name not in divided),
    ]
    codes = labels.set_categories(categories).codes.astype(np.int32)
    own = parts["value"].to_numpy()
    codes[inside] = np.where(own >= 0, len(kept) + own, -1)
    has_column = (codes >= 0) & (codes < probability.shape[1])
    probability[codes < 0] = np.nan
    confidence = np.where(has_column, probability[np.arange(len(codes)), codes * has_column], np.nan)
    zone_probability = earlier.get("zone_probability", earlier["confidence"]).to_numpy().astype(np.float32)
    zone_probability[by_hand] = 1
    zone_probability[inside] *= parts["zone_probability"].to_numpy()
    zones = number_zones(zone_probability < CONFIDENT, graph)

    whole = parts.drop_dims(
        ["location", "domain", "gene", "read_gene", "axis", "tree_n_domains", "voted_domain"], errors="ignore"
    )
    whole = whole.assign_coords(
        location=earlier["location"].to_numpy(), domain=np.array([*kept, *new_names], object)
    )
    whole["value"] = categorical("location", codes, categories)
    whole["confidence"] = "location", confidence
    whole["probability"] = ("location", "domain"), probability
    whole["zone_probability"] = "location", zone_probability
    whole["zone"] = "location", zones >= 0
    whole["zone_id"] = categorical("location", zones, range(1, zones.max() + 2))
    for name, unknown in (("status", "ok"), ("reproducibility", np.nan)):
        old = earlier[name].sel(domain=kept).to_numpy() if name in earlier else np.full(len(kept), unknown)
        new = parts[name].to_numpy() if name in parts else np.full(len(new_names), unknown)
        whole[name] = "domain", np.concatenate([old, new])
    return _with_genes(whole, earlier, earlier_genes, parts)


def _certain(labels: pd.Categorical) -> xr.Dataset:
    """The estimates of labels that no fit made."""
    probability = (labels.codes[:, None] == np.arange(len(labels.categories))).astype(np.float32)
    variables = {
        "probability": (("location", "domain"), probability),
        "confidence": ("location", np.where(labels.codes >= 0, 1, np.nan)),
    }
    return xr.Dataset(variables, {"domain": np.array(labels.categories, object)})


def _with_genes(whole: xr.Dataset, earlier: xr.Dataset, genes: np.ndarray, parts: xr.Dataset) -> xr.Dataset:
    """The labels now rest on the genes of both fits. The embedding of the whole tissue stays."""
    if "embedding" in earlier:
        whole["embedding"] = earlier["embedding"].variable
        whole = whole.assign_coords(axis=earlier["axis"].to_numpy())
    if "used" in parts:
        genes = pd.unique(np.concatenate([genes, parts["gene"].to_numpy()]))
    if len(genes):
        whole["used"] = xr.DataArray(np.ones(len(genes), bool), {"gene": genes})
        whole["genes_read"] = "read_gene", np.asarray(genes, object)
    return whole.assign_attrs(from_counts=len(genes) > 0)
