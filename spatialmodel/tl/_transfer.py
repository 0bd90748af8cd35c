import os
from functools import partial
from typing import Any

from ..core import fitting
from ..core.errors import InputError, listing
from ..core.fit import Fit
from ..core.interfaces import Model
from ..core.registry import resolve
from ..core.runtime import Seed
from ..data.tissue import Tissue
from ..results.kinds import kind_named
from ..results.slots import kind_in
from ._domains import divide


def transfer(
    data: Any,
    fit: Fit | str | os.PathLike[str],
    *,
    microns_per_pixel: float | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Apply a fit, such as one of domains, modules or cell types, to another section.

    Genes are matched by id or name, and only those that both tables measured are read. Tissue that a
    domains fit never saw gets no label. A fit made with `use_rep` needs the same embedding in `data`. One
    made with `restrict_to` divides the same labels there, if it has any, so transfer the first fit first.

    A fit from `upsample` reads only the image, so `data` needs no counts and no table. For "modules", it
    writes `images["modules_predicted"]`, and its means over any spots in `obsm["modules_predicted"]`.
    Labels such as "domain" go to `obs["domain_predicted"]` and `labels["domain_predicted_labels"]`.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    fit
        A `Fit`, or the path of a saved one.
    microns_per_pixel
        For a fit from `upsample`, as in `sm.pp.appearance`.
    key_added
        Where to write; by default the key under which `fit` was written.
    table_key, layer, section_key, n_jobs, client, rng
        As in `spatialmodel.fit`.

    Returns
    -------
    The fit of the new section. The table gets the same slots, labels and module names as the first one.

    Examples
    --------
    >>> fit = sm.tl.domains(sm.datasets.tissue(225, 40, n_domains=3), 3)
    >>> other = sm.datasets.tissue(400, 60, n_domains=3, rng=1)
    >>> transferred = sm.tl.transfer(other, fit)
    >>> list(other.obs["domain"].cat.categories)
    ['1', '2', '3']
    """
    source = fit if isinstance(fit, Fit) else Fit.load(fit)
    fitted: Model = source.model or resolve(source.settings["model"], Model)
    model = fitted.for_transfer(microns_per_pixel)
    if model.needs_table or not hasattr(data, "tables") or data.tables:
        tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    else:
        tissue = Tissue.of_images(data)
    kind = kind_named(model.result_kind or kind_in(source.settings))
    key = kind.checked_key(tissue, key_added or source.settings["key"])
    run = partial(fitting.transfer, source=source, model=model, n_jobs=n_jobs, client=client, rng=rng)
    if restrict_to := source.settings.get("restrict_to"):
        column, chosen = restrict_to
        if column not in tissue.table.obs:
            raise InputError(
                f"This fit divides {listing(chosen)} of obs[{column!r}], and the table has no such column. "
                "Transfer the domains that it divides first."
            )
        labels = source.settings.get("labels_before", chosen)
        return divide(tissue, restrict_to, partial(run, allow_empty=True), key, labels)
    result = run(tissue)
    result.annotate(tissue, key)
    return result
