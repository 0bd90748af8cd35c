from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core import fitting, slots
from ..core.errors import InputError
from ..core.fit import Fit
from ..core.interfaces import Inference, Model
from ..core.registry import resolve
from ..core.runtime import Seed
from ..core.tissue import Tissue
from ..inference.relabel import adjusted_rand
from ..models.domains import LabelPrior, MRFMixture


def domains(
    data: Any,
    n_domains: int | str | Sequence[int] = "auto",
    preset: str | None = None,
    composition: str | None = "auto",
    use_rep: str | None = None,
    image_weight: float | None = None,
    grid: float | None = None,
    prior: LabelPrior | str | Mapping[str, Any] = "potts",
    inference: Inference | str = "gibbs",
    *,
    covariance: str | None = None,
    n_components: int | None = None,
    pooling: float | None = None,
    expression: bool = True,
    min_island: int = 0,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str = "domain",
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Find spatial domains, with a probability for every label. Settings left at None are learnt.

    Parameters
    ----------
    data
        A SpatialData or an AnnData with raw counts.
    n_domains
        The number of domains, a list of candidates, or `"auto"` for those from 1 to 20.
    preset
        `"iimpact"` for the published setting.
    composition
        An `obsm` key of nuclei counts, an `obs` column of cell types, None, or `"auto"` for
        `obsm["composition"]` if it is there.
    use_rep
        An `obsm` key of an embedding to use instead of the counts, which are then not read.
    image_weight
        The power of the composition's likelihood, from 0 to 1.
    grid
        Fit squares of this side, in the coordinates' units. Each cell gets its square's results.
    prior
        A `LabelPrior`: `"potts"`, `"edge_potts"` or a plugin's.
    inference
        `"gibbs"`, or a `Gibbs` with other numbers of chains and draws.
    covariance
        `"shared"` (the default), `"diagonal"` (the preset's) or `"full"`.
    n_components
        The number of components of the embedding.
    pooling
        Steps of averaging the embedding over neighbours.
    expression
        False fits the composition alone.
    min_island
        Pieces of a domain with fewer locations take the label that surrounds them.
    key_added
        The name of the results, `domain` below.
    table_key, layer, section_key, n_jobs, client, rng
        As in `spatialmodel.fit`.

    Returns
    -------
    The fit. The table gets:

    `obs["domain"]`
        The labels `"1"`, `"2"`, ... from the largest domain down; missing for empty locations.
    `obs["domain_confidence"]`, `obsm["domain_probability"]`
        The probability of that label, and of each.
    `obs["domain_zone"]`, `obs["domain_zone_id"]`
        Whether no domain reaches 0.9, and which connected area of such locations this is.
    `var["domain_used"]`
        The genes in the embedding, if counts were read.
    `uns["domain"]`
        Composition, contacts, candidates and diagnostics, which `spatialmodel.get` reads.
    """
    model = MRFMixture(
        n_domains,
        prior,
        preset=preset,
        composition=composition,
        use_rep=use_rep,
        image_weight=image_weight,
        grid=grid,
        covariance=covariance,
        n_components=n_components,
        pooling=pooling,
        expression=expression,
        min_island=min_island,
    )
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    slots.require_key(key_added, tissue.table)
    fit = fitting.fit(tissue, model, inference, n_jobs=n_jobs, client=client, rng=rng)
    fit.annotate(tissue, key_added)
    return fit


def image_weight_path(
    data: Any,
    weights: Sequence[float] = (0, 0.02, 0.05, 0.1, 0.2, 0.5, 1),
    *,
    key: str = "domain",
    table_key: str | None = None,
    n_jobs: int | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Fit stored domains again at other weights of the image. Nothing is written.

    Returns
    -------
    A row for each weight: `image_weight`, `agreement` (the adjusted Rand index with the stored
    domains), `zone_share`, and `labels`, a categorical in the table's order.
    """
    table = Tissue.of(data, table_key=table_key).table
    estimates, settings = slots.stored(table, key)
    if "composition_mean" not in estimates:
        raise InputError(f"The results {key!r} are not domains fitted with a composition.")
    model: MRFMixture = resolve(settings["model"], Model)
    tissue = Tissue.of(
        data, table_key=table_key, layer=settings["layer"], section_key=settings["section_key"]
    )
    stored, rows = estimates["value"].to_numpy(), []
    for weight in weights:
        variant = replace(model, n_domains=estimates.attrs["n_domains"], image_weight=weight)
        again = fitting.fit(
            tissue, variant, n_jobs=n_jobs, client=client, rng=settings["seed"] or 0
        ).estimates
        labels = again["value"].to_numpy()
        both = np.minimum(stored, labels) >= 0
        agreement, zones = adjusted_rand(stored[both], labels[both]), again["zone"].to_numpy()[both].mean()
        rows.append((weight, agreement, zones, slots.as_categorical(again["value"])))
    return pd.DataFrame(rows, columns=["image_weight", "agreement", "zone_share", "labels"])
