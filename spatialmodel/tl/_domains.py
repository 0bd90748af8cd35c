from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted

from ..core import fitting
from ..core.errors import InputError, listing, require_integer
from ..core.fit import Fit
from ..core.interfaces import Inference, Model
from ..core.registry import resolve
from ..core.runtime import Runtime, Seed
from ..data.labels import MAX_LEVELS, label_text, read_labels
from ..data.tissue import Tissue
from ..inference.relabel import mean_agreement
from ..models.domains import Criterion, Defaults, Emission, LabelPrior, MRFMixture
from ..models.domains.edits import as_labelled, renamed
from ..models.domains.splitting import with_parts
from ..models.domains.tree import with_present_names
from ..models.markers.origin import LabelOrigin
from ..profiles.geospatial import Geospatial
from ..profiles.modality import Modality
from ..results import slots
from ..results.inheritance import inherited
from ..results.inputs import snapshot
from ..results.kinds import kind_at


def domains(
    data: Any,
    n_domains: int | str | Sequence[int] = "auto",
    preset: Defaults | str | Mapping[str, Any] | None = None,
    composition: str | None = "auto",
    use_rep: str | None = None,
    image_weight: float | None = None,
    grid: float | None = None,
    prior: LabelPrior | str | Mapping[str, Any] = "potts",
    inference: Inference | str = "gibbs",
    *,
    scale: float | None = None,
    batch_key: str | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    known: str | None = None,
    init: str | None = None,
    modalities: Sequence[Modality | str | Mapping[str, Any]] = (),
    graph_key: str | None = None,
    emission: Emission | str | Mapping[str, Any] | None = None,
    criterion: Criterion | str | Mapping[str, Any] = "slope_heuristic",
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

    The model is iIMPACT's Bayesian mixture under a Markov random field (Jiang et al. 2024). A search compares
    numbers of domains and scales, and repeated fits, as to halves of the genes, vote on each label.

    Parameters
    ----------
    data
        A SpatialData or an AnnData with raw counts.
    n_domains
        The number of domains, a list of candidates, or `"auto"`.
    preset
        `"iimpact"` for the published setting, or a `sm.models.domains.Defaults` with constants of your own.
        A mapping changes some of the usual ones.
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
        `"gibbs"`, `"icm"`, or an `Inference` such as a `Gibbs` with other numbers of chains and draws.
    scale
        The width over which expression is averaged: in micrometres where the table's scale is known, and
        otherwise in the coordinates' units.
    batch_key
        The `obs` column that names each section's batch. Nothing is corrected within a batch.
    restrict_to
        An `obs` column and some of its labels. Only those locations are divided, with genes and components
        learnt among them. The parts of "2" are called "2,1", "2,2", ..., and the other labels stay.
    known
        An `obs` column that labels some locations. They keep their labels, which name the domains.
    init
        An `obs` column of labels to start from, which also name the domains.
    modalities
        `obsm` keys of further measurements, such as proteins or `"appearance"`. Each one's weight is learnt.
        A `sm.profiles.Modality` in place of a key can say whether it may add domains.
    graph_key
        An `obsp` key of the neighbour graph to use.
    emission
        An `Emission`: another likelihood than the normal one, of the embedding or of raw counts.
    criterion
        A `Criterion`, the rule that chooses the number of domains: `"slope_heuristic"` or a plugin's.
    covariance
        `"shared"` (the default), `"diagonal"` (the preset's) or `"full"`.
    n_components
        The number of components of the embedding.
    pooling
        The scale in other units: steps of averaging over neighbours.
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
        The probability of that label, and of each. They cover the uncertainty of the partition too.
    `obs["domain_zone_probability"]`, `obs["domain_zone"]`, `obs["domain_zone_id"]`
        The highest probability within the chosen partition, whether it is under 0.9, and which connected
        area of such locations this is.
    `obs["domain_leaf"]`
        The finest part in the tree of domains; see `cut_domains`.
    `obsm["domain_embedding"]`, `obsp["domain_connectivities"]`
        The expression's scores, corrected for batches but not pooled, and the neighbour graph.
    `var["domain_used"]`, `varm["domain_loadings"]`
        The genes in the embedding and their weights, if counts were read.
    `uns["domain"]`
        Statuses, the tree, candidates and diagnostics, which `spatialmodel.get` reads.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    >>> fit = sm.tl.domains(data)
    >>> list(data.obs["domain"].cat.categories)
    ['1', '2', '3']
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
        scale=scale,
        emission=emission,
        criterion=criterion,
        modalities=modalities,
        batch_key=batch_key,
        graph_key=graph_key,
        known=known,
        init=init,
    )
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    slots.require_key(key_added, tissue.table)
    run = partial(fitting.fit, model=model, inference=inference, n_jobs=n_jobs, client=client, rng=rng)
    if restrict_to is not None:
        return divide(tissue, restrict_to, run, key_added)
    fit = run(tissue)
    fit.annotate(tissue, key_added)
    return fit


def divide(
    tissue: Tissue,
    restrict_to: Any,
    run: Callable[[Tissue], Fit],
    key_added: str,
    fitted_labels: Sequence[str] | None = None,
) -> Fit:
    """Fit or transfer within some labels, and write the parts among the others.

    A transfer gives the `fitted_labels` that the column had in the fit, of which this table may lack any.
    """
    if not (
        isinstance(restrict_to, tuple | list) and len(restrict_to) == 2 and isinstance(restrict_to[0], str)
    ):
        raise InputError(
            f"restrict_to is a column and some of its labels, such as ('domain', ['2']), not {restrict_to!r}."
        )
    column, chosen = restrict_to
    table = tissue.table
    is_fitted = column in slots.stored_keys(table) and slots.kind_of(table, column) == "domains"
    is_fitted = is_fitted and kind_at(table, column).has(slots.stored(table, column).estimates, "probability")
    tissue = inherited(tissue, [column])
    labels = read_labels(tissue, column, MAX_LEVELS)
    earlier = as_labelled(slots.stored(table, column).estimates) if is_fitted else None
    if fitted_labels is not None:
        # Stored domains list their own, so that those which were renamed or divided since are noticed.
        expected = fitted_labels if earlier is None else earlier["domain"].to_numpy()
        labels = labels.set_categories(list(dict.fromkeys([*expected, *labels.categories])))
    chosen = [label_text(name) for name in np.atleast_1d(np.array(chosen, object))]
    missing = [name for name in chosen if name not in labels.categories]
    if missing or not chosen:
        raise InputError(
            f"obs[{column!r}] has no label {listing(missing)}. It has {listing(labels.categories, most=30)}."
        )
    chosen = [name for name in labels.categories if name in chosen]
    fit = run(tissue.subset(np.asarray(labels.isin(chosen))))
    fit.settings |= {
        "restrict_to": [column, chosen],
        "labels_before": list(labels.categories),
        "key": key_added,
    }
    runtime = Runtime.create()
    with runtime.running():
        graph = Geospatial(fit.settings["model"]["graph_key"]).extract(tissue, runtime).value.graph
    behind = tissue.genes[LabelOrigin(column).extract(tissue, runtime).value]
    whole = with_parts(labels, earlier, behind.to_numpy(dtype=object), chosen, fit.estimates, graph)
    locations = tissue.locations.to_numpy(dtype=object)
    read = [] if fit.inputs is None else fit.inputs.values()
    reads = {(item.attrs["slot"], item.attrs["name"]): "categories" in item.attrs for item in read}
    inputs = snapshot(tissue, reads | {("obs", str(tissue.obs(column).name)): True})
    slots.write(tissue, key_added, whole.assign_coords(location=locations), fit.settings, inputs)
    if f"{key_added}_connectivities" not in table.obsp:
        slots.write_graph(tissue, key_added, slots.graph_group(graph).assign_coords(location=locations))
    return fit


def cut_domains(
    data: Any,
    n_domains: int,
    *,
    key: str = "domain",
    key_added: str | None = None,
    table_key: str | None = None,
) -> None:
    """Move to fewer or more domains without a new fit, by cutting their tree.

    Unions are named like "1+3", and the parts of domain "2" like "2a" and "2b". Domains that you merged
    are the first to join.

    Parameters
    ----------
    n_domains
        From 1 to about twice the number that was fitted.
    key_added
        The `obs` column to write: by default `"domain_5"` for five domains.

    Examples
    --------
    >>> data = sm.datasets.tissue(225, 40, n_domains=3)
    >>> fit = sm.tl.domains(data, 3)
    >>> sm.tl.cut_domains(data, 5)
    >>> data.obs["domain_5"].nunique()
    5
    """
    table = Tissue.of(data, table_key=table_key).table
    estimates = with_present_names(slots.stored(table, key).estimates)
    if "leaf" not in estimates:
        raise InputError(
            f"The results {key!r} have no tree of domains. sm.tl.domains makes one, but not with "
            "restrict_to. A transfer has the tree of its fit, unless an earlier version saved that."
        )
    require_integer("n_domains", n_domains, 1, estimates.sizes["tree_n_domains"] + 1)
    column = key_added or f"{key}_{n_domains}"
    slots.require_key(column, table)
    if column in slots.stored_keys(table):
        raise InputError(f"obs[{column!r}] holds a fit's own labels. Choose another key_added.")
    labels = slots.as_categorical(estimates["leaf"])
    merges = estimates[["tree_left", "tree_right", "tree_parent"]].to_dataframe().loc[:n_domains]
    for left, right, parent in merges.itertuples(index=False):
        labels = renamed(labels, {left: parent, right: parent})
    table.obs[column] = labels.reorder_categories(natsorted(labels.categories))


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

    Examples
    --------
    >>> data = sm.datasets.tissue(225, 40, n_domains=3)
    >>> sm.pp.composition(data, sm.datasets.nuclei(data))
    >>> fit = sm.tl.domains(data, 3, inference="icm")
    >>> sm.tl.image_weight_path(data, [0, 0.1])["image_weight"].tolist()
    [0.0, 0.1]
    """
    table = Tissue.of(data, table_key=table_key).table
    estimates, settings = slots.stored(table, key)
    if "composition" not in estimates.indexes.get("parameter", []):
        raise InputError(f"The results {key!r} are not domains fitted with a composition.")
    if "restrict_to" in settings:
        raise InputError(f"The domains {key!r} were divided with restrict_to, so no single fit gives them.")
    model: MRFMixture = resolve(settings["model"], Model)
    tissue = Tissue.of(
        data, table_key=table_key, layer=settings["layer"], section_key=settings["section_key"]
    )
    stored = estimates["value"].to_numpy()
    rows = []
    for weight in weights:
        variant = replace(model, n_domains=estimates.attrs["n_domains"], image_weight=weight)
        again = fitting.fit(
            tissue, variant, n_jobs=n_jobs, client=client, rng=settings["seed"] or 0
        ).estimates
        labels = again["value"].to_numpy()
        both = np.minimum(stored, labels) >= 0
        agreement = mean_agreement([stored[both], labels[both]])
        zones = again["zone"].to_numpy()[both].mean()
        rows.append((weight, agreement, zones, slots.as_categorical(again["value"])))
    return pd.DataFrame(rows, columns=["image_weight", "agreement", "zone_share", "labels"])
