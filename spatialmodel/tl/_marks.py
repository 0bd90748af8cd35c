from collections.abc import Mapping, Sequence
from typing import Any

from ..core import fitting
from ..core.errors import InputError
from ..core.fit import Fit
from ..core.runtime import Seed
from ..data.tissue import Tissue
from ..models.marks import MarkClassifier, MarkDefaults
from ..profiles.modality import Modality


def learn_domains(
    data: Any,
    marks: str = "marks",
    *,
    composition: str | None = "auto",
    use_rep: str | None = None,
    modalities: Sequence[Modality | str | Mapping[str, Any]] = (),
    batch_key: str | None = None,
    graph_key: str | None = None,
    preset: MarkDefaults | Mapping[str, Any] | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str = "domain",
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Annotate all the tissue from a few marks: supervised domains, with a probability for every label.

    A Gaussian process classifies each location by its expression at several scales, its nuclei, any other
    measurements and its position, and learns what each is worth. `sm.get.questions` says where to mark next.

    Parameters
    ----------
    data
        A SpatialData or an AnnData with raw counts.
    marks
        An `obs` column with the class of each marked location. Elsewhere it is missing, blank, -1 or
        "unannotated". Single clicks, strokes and whole annotated sections may be mixed.
    composition, use_rep, modalities, batch_key, graph_key
        As in `domains`.
    preset
        A `sm.models.marks.MarkDefaults` with constants of your own, or a mapping that changes some.
    key_added
        The name of the results, `domain` below.
    table_key, layer, section_key, n_jobs, client, rng
        As in `spatialmodel.fit`.

    Returns
    -------
    The fit, which `transfer` carries to other sections. The table gets:

    `obs["domain"]`
        The classes of the marks. A marked location keeps its mark.
    `obs["domain_confidence"]`, `obsm["domain_probability"]`
        The probability of that label, and of each.
    `obs["domain_zone"]`, `obs["domain_zone_id"]`
        Whether the confidence is under 0.9, and which connected area of such locations this is.
    `obs["domain_question"]`, `obs["domain_doubt"]`, `obs["domain_suggestion"]`, `uns["domain"]`
        What `sm.get.questions` and `sm.get.marks` read.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    >>> data.obs["marks"] = data.obs["true_domain"].sample(30, random_state=0)
    >>> fit = sm.tl.learn_domains(data, "marks")
    >>> bool((data.obs["domain"] == data.obs["true_domain"]).mean() > 0.9)
    True
    """
    if not isinstance(marks, str):
        raise InputError("`marks` is the name of a column. Put the marks into obs['marks'] first.")
    if marks == key_added:
        raise InputError(f"The results would replace the marks in obs[{marks!r}]. Give another key_added.")
    model = MarkClassifier(
        marks,
        composition=composition,
        use_rep=use_rep,
        modalities=modalities,
        batch_key=batch_key,
        graph_key=graph_key,
        preset=preset,
    )
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    return fitting.fit_into(tissue, key_added, model, n_jobs=n_jobs, client=client, rng=rng)
