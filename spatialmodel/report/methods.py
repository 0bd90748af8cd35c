"""A paragraph on every step that ran, from what the results recorded."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .. import models
from ..core.interfaces import Model
from ..core.presets import resolve_preset
from ..data.labels import as_list
from ..get._enrichment import GENE_SETS_KEY
from ..models.markers.within import column_of
from ..models.modules.defaults import PRESETS as MODULE_PRESETS
from ..models.modules.kind import MEMBER
from ..results import slots
from .cell_types import source
from .comparisons import Comparison
from .domain_methods import domain_edits, fitted_domains, learnt_domains
from .donor_methods import adjusting, between_donors
from .gradients import border
from .method_words import how_made, in_preset, is_carried, spelt, under
from .results import Results
from .sentences import Sentence, counted, joined, listed
from .sheets import Summary

_LAYOUTS = {
    "hexagonal": "on a hexagonal lattice",
    "square": "on a square lattice",
    "irregular": "irregularly",
}


def methods(
    results: Results,
    sheets: Sequence[Summary],
    comparisons: Sequence[Comparison],
    n_sections: int,
    n_locations: int,
) -> list[Sentence]:
    """A paragraph for the data, one for each result, and one for the tests between donors."""
    paragraphs = [
        _data(results, sheets, n_sections, n_locations),
        _in_parts(results),
        _image(results, sheets),
    ]
    for kind, (model, describe) in _DESCRIPTIONS.items():
        for key in results.keys(kind):
            is_known = model is None or results.is_by(key, model)
            sentences = describe(results, key, n_sections) if is_known else _other(results, key, n_sections)
            if results.is_by(key, models.MarkClassifier):
                sentences = learnt_domains(results, key)
            edits = domain_edits(results, key) if kind == "domains" else ()
            paragraphs.append(chain(sentences, edits, ["They are out of date."] * (key in results.stale)))
    paragraphs.append(_gene_sets(results))
    paragraphs += between_donors(comparisons)
    compared = {each.key for each in comparisons}
    others = (key for key in results.keys("pseudobulk", "abundance") if key not in compared)
    paragraphs += (_other(results, key, n_sections) for key in others)
    return [text for sentences in paragraphs if (text := joined(sentences))]


def _data(results: Results, sheets: Sequence[Summary], n_sections: int, n_locations: int) -> Iterator[str]:
    settings = [slots.settings_of(results.tissue.table, key) for key in {**results.stored, **results.stale}]
    versions = " and ".join(dict.fromkeys(own["package_version"] for own in settings))
    layouts = " or ".join(sorted({_LAYOUTS[sheet.lattice] for sheet in sheets}))
    where = f" in {n_sections} sections" if n_sections > 1 else ""
    lying = f", lying {layouts}," if layouts else ""
    yield f"{n_locations:,} locations{where}{lying} were analysed with spatialmodel {versions}."
    if n_genes := int(results.tissue.is_gene.sum()):
        yield f"The data had {counted(n_genes, 'gene')}."
    if n_others := int((~results.tissue.is_gene).sum()):
        yield f"{n_others:,} control probes or antibodies were left out."
    seeds = {own["seed"] for own in settings}
    if len(seeds) == 1 and None not in seeds:
        yield f"The random seed was {seeds.pop()}."


def _in_parts(results: Results) -> Iterator[str]:
    """How a cohort that outgrew the sample was analysed."""
    records = [own.settings["in_parts"] for own in results.stored.values() if "in_parts" in own.settings]
    if not records:
        return
    n_parts = counted(max(record["n_parts"] for record in records), "part")
    yield f"The cohort was analysed in {n_parts} of whole sections."
    if n_sampled := max(record["n_sampled"] or 0 for record in records):
        yield f"What the sections share was learnt from a sample: {n_sampled:,} locations, in tiles of each."


def _image(results: Results, sheets: Sequence[Summary]) -> Iterator[str]:
    table = results.tissue.table
    if isinstance(found := table.uns.get("nuclei_found"), Mapping):
        classifier = spelt(json.loads(found["classifier"]))
        yield f"Nuclei were found and typed in the image by the {classifier} classifier."
    counting = table.uns.get("composition")
    if isinstance(counting, Mapping) and "classes" in counting:
        classes = listed(map(str, counting["classes"]))
        if "composition_proportions" in table.obsm:
            yield f"Cell types ({classes}) were estimated from the counts by latent Dirichlet allocation."
        else:
            yield f"Nuclei of the classes {classes} were counted at each location."
    for key in results.tissue.appearances:
        encoder = spelt(json.loads(table.uns[key]["encoder"]))
        yield f"The image around each location was described by the {encoder} encoder."


def _markers(results: Results, key: str, n_sections: int) -> Iterator[str]:
    estimates, settings = results.stored[key]
    model = settings["model"]
    n_genes = int(estimates["padj"].notnull().any("contrast").sum())
    is_of_domains = model["groupby"] == results.first("domains")
    groups = "domains" if is_of_domains else f"groups of “{model['groupby']}”"
    sizes = {"total": "each location's total count"}.get(model["size_factors"], spelt(model["size_factors"]))
    yield (
        f"{counted(n_genes, 'gene')}{under(key, 'markers')} {'was' if n_genes == 1 else 'were'} tested "
        f"between the {groups} by "
        f"negative-binomial regression on the raw counts, after iIMPACT (Jiang et al. 2024), with {sizes} "
        f"as the size factor{adjusting(model)}."
    )
    yield from _contrasts(model, estimates["reference"].to_numpy())
    if model.get("errors") == "spatial":
        yield "Standard errors allowed for spatial correlation."
    else:
        yield "Locations were taken to be independent."
    if "labels that were fitted" in estimates.attrs["null"]:
        yield "The tests allowed for the groups' having been fitted to the same counts."
    if n_sections > 1 and model.get("section_effects"):
        yield "Each section had its own baseline."
    if "in_parts" in settings:
        yield "Each part of the cohort was fitted by itself, and the parts' sums were combined into one test."
    yield from _within(model)
    yield "P-values were adjusted within each group by the Benjamini-Hochberg method."


def _contrasts(model: Mapping[str, Any], references: np.ndarray) -> Iterator[str]:
    if model.get("zones"):
        yield "The zone between two groups was compared with each of them."
    elif model.get("reference") not in (None, "rest"):
        yield f"Each was compared with “{model['reference']}”."
    elif (references == "rest").all():
        yield "Each was compared with the rest of the tissue."
    else:
        yield "Each was compared with the rest of the tissue or, if that gave no marker, with one like it."
    if model.get("groups"):
        yield f"Only {listed(f'“{name}”' for name in as_list(model['groups']))} had such a test."


def _gene_sets(results: Results) -> Iterator[str]:
    if GENE_SETS_KEY in results.tissue.table.uns and results.keys("markers", "pseudobulk", "modules"):
        yield (
            "Gene sets were tested for over-representation by Fisher's one-sided test, against the genes "
            "that were tested, with the Benjamini-Hochberg adjustment. A set needed two of the genes found."
        )


def _within(model: Mapping[str, Any]) -> Iterator[str]:
    if (column := column_of(model.get("within"))) is not None:
        yield f"Each type of “{column}” was tested by itself."


def _modules(results: Results, key: str, n_sections: int) -> Iterator[str]:
    estimates, settings = results.stored[key]
    model = settings["model"]
    yield (
        f"Modules{under(key, 'modules')} {how_made(settings)} variational spatial factorization, after "
        f"STModule (Wang et al. 2025){in_preset(model)}, with a {spelt(model.get('kernel'))} kernel and a "
        f"{spelt(model.get('prior'))} prior on the loadings."
    )
    n_genes = int(estimates["loading"].notnull().any("module").sum())
    is_pearson = resolve_preset(model.get("preset"), MODULE_PRESETS).scaling == "pearson"
    scaling = "Pearson residuals of counts normalised for depth" if is_pearson else "counts per 10,000"
    yield f"They describe {scaling}{f', for {n_genes:,} genes' if n_genes else ''}."
    if is_carried(settings):
        yield "The loadings were fitted to the sample, and then held fixed to map each whole section."
    elif n_sections > 1 and not settings.get("transferred"):
        yield "The sections were fitted jointly, with shared loadings."
    limit = (
        "the data chose their number"
        if model["n_modules"] == "auto"
        else f"the limit was {model['n_modules']}"
    )
    yield f"The fit kept {counted(estimates.sizes['module'], 'module')}; {limit}."
    yield f"A gene belongs to a module where its inclusion probability exceeds {MEMBER}."


def _axis(results: Results, key: str, n_sections: int) -> Iterator[str]:
    yield (
        f"The axis{under(key, 'axis')} is the first diffusion component of expression pooled over neighbours."
    )


def _distance(results: Results, key: str, n_sections: int) -> Iterator[str]:
    groupby = results.stored[key].settings["model"]["groupby"]
    where = "" if groupby == results.first("domains") else f" in “{groupby}”"
    yield Sentence(
        f"Signed distances{under(key, 'distance')} to the border of ",
        border(results, key),
        f"{where} were measured within each section.",
    )


def _signature(results: Results, key: str, n_sections: int) -> Iterator[str]:
    sets = listed(results.stored[key].estimates["signature"].to_numpy().tolist())
    yield (
        f"Gene sets ({sets}) were scored as smoothed counts over those that genes of like abundance predict."
    )


def _trends(results: Results, key: str, n_sections: int) -> Iterator[str]:
    along = results.stored[key].settings["model"]["along"]
    yield (
        f"Genes were tested for a smooth change along “{along}” by negative-binomial regression with "
        "spatial errors, and the Benjamini-Hochberg adjustment."
    )
    yield from _within(results.stored[key].settings["model"])


def _upsampling(results: Results, key: str, n_sections: int) -> Iterator[str]:
    model = results.stored[key].settings["model"]
    yield (
        f"Maps of “{model['of']}” were drawn below the spot by Gaussian-process regression on position "
        "and on "
        f"the image's features ({spelt(model['encoder'])}), and checked on spots held out in blocks."
    )


def _cell_types(results: Results, key: str, n_sections: int) -> Iterator[str]:
    estimates, settings = results.stored[key]
    genes = f" of {counted(int(estimates['used'].isin([True]).sum()), 'gene')}" if "used" in estimates else ""
    yield (
        f"Cell types{under(key, 'cell_types')} {how_made(settings)} a mixture model of the counts{genes}, "
        "with a factor for the platform's bias in each gene."
    )
    yield f"The profiles of the {estimates.sizes['type']} types started from {source(settings['model'])}."
    if is_carried(settings):
        yield "They were fitted to the sample, and then applied to each whole section."
    if results.has(key, "mixtures"):
        yield "Each location was given a share of each type."
    else:
        yield "Each cell was given its most probable type."


def _other(results: Results, key: str, n_sections: int) -> Iterator[str]:
    settings = results.stored[key].settings
    engine = f", run by {spelt(settings['inference'])}" if settings.get("inference") else ""
    yield f"The result “{key}” comes from the model {spelt(settings['model'])}{engine}."
    if settings.get("transferred"):
        yield "It was fitted to other tissue, and applied to this."


#: Each kind's built-in model, and its paragraph. Another model of that kind is only named.
_DESCRIPTIONS: dict[str | None, tuple[type[Model] | None, Callable[[Results, str, int], Iterator[str]]]] = {
    "cell_types": (models.CellTypeModel, _cell_types),
    "domains": (models.MRFMixture, fitted_domains),
    "markers": (models.NegativeBinomialGLM, _markers),
    "modules": (models.SpatialFactorization, _modules),
    "axis": (models.TissueAxis, _axis),
    "distance": (models.BorderDistance, _distance),
    "signature": (models.Signature, _signature),
    "trends": (models.TrendGLM, _trends),
    "upsampling": (None, _upsampling),
    None: (None, _other),
}
