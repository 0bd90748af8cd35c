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
from ..models.domains.edits import as_labelled
from ..models.domains.kind import n_fitted
from ..models.markers.within import column_of
from ..models.modules.defaults import PRESETS as MODULE_PRESETS
from ..models.modules.kind import MEMBER
from ..results import slots
from .cell_types import source
from .comparisons import Comparison
from .donor_methods import adjusting, between_donors
from .gradients import border
from .results import Results, other_criterion, scale_of
from .sentences import Sentence, counted, joined, listed
from .sheets import Summary

_LAYOUTS = {
    "hexagonal": "on a hexagonal lattice",
    "square": "on a square lattice",
    "irregular": "irregularly",
}

#: The built-in components, as a paper spells them. Any other name is quoted.
_SPELLINGS = {
    "matern": "Matérn",
    "potts": "Potts",
    "spike_and_slab": "spike-and-slab",
    "squared_exponential": "squared-exponential",
}

_DOMAIN_OPTIONS = {
    "emission": "The likelihood was {}.",
    "graph_key": "Neighbours came from the graph {}.",
    "known": "The labels in {} were held fixed.",
    "init": "The fit started from the labels in {}.",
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
                sentences = _learnt_domains(results, key)
            edits = _edits(results, key) if kind == "domains" else ()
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


def _is_carried(settings: Mapping[str, Any]) -> bool:
    """Whether a fit was learnt from a cohort's sample, and then applied to each section."""
    return bool(settings.get("in_parts", {}).get("n_sampled"))


def _image(results: Results, sheets: Sequence[Summary]) -> Iterator[str]:
    table = results.tissue.table
    if isinstance(found := table.uns.get("nuclei_found"), Mapping):
        classifier = _named(json.loads(found["classifier"]))
        yield f"Nuclei were found and typed in the image by the {classifier} classifier."
    counting = table.uns.get("composition")
    if isinstance(counting, Mapping) and "classes" in counting:
        classes = listed(map(str, counting["classes"]))
        if "composition_proportions" in table.obsm:
            yield f"Cell types ({classes}) were estimated from the counts by latent Dirichlet allocation."
        else:
            yield f"Nuclei of the classes {classes} were counted at each location."
    for key in results.tissue.appearances:
        encoder = _named(json.loads(table.uns[key]["encoder"]))
        yield f"The image around each location was described by the {encoder} encoder."


def _domains(results: Results, key: str, n_sections: int) -> Iterator[str]:
    estimates, settings = results.stored[key]
    model = settings["model"]
    learnt = estimates.attrs
    yield (
        f"Domains{_under(key, 'domain')} {_how_made(settings)} a Bayesian mixture model under a Markov "
        f"random field, after iIMPACT (Jiang et al. 2024){_in_preset(model)}."
    )
    if _is_carried(settings):
        yield "The model was fitted to the sample, and then applied to each whole section."
    elif n_sections > 1 and not settings.get("transferred"):
        yield "The sections were fitted jointly, with shared labels and no neighbours across sections."
    if n_sections > 1 and not settings.get("transferred"):
        named = f" (“{model['batch_key']}”)" if model.get("batch_key") else ""
        if (n_batches := learnt.get("n_batches", n_sections)) > 1:
            yield f"Expression was corrected between {n_batches} batches{named}."
        else:
            yield "No batch correction was applied."
    yield from _domain_inputs(results, key)
    if results.has(key, "candidates"):
        tried = estimates["candidate"].to_numpy()
        rule = "comparing what each further domain explains with what a division of noise would"
        if criterion := other_criterion(model):
            rule = f"the criterion “{criterion}”"
        yield (
            f"The number of domains, {learnt['n_domains']}, was chosen among {tried.min()} to {tried.max()} "
            f"by {rule}."
        )
    elif not settings.get("transferred"):
        yield f"The number of domains was set to {learnt['n_domains']}."
    if results.has(key, "reproducibility") and not model.get("preset"):
        yield "The labels started from the consensus of repeated fits."
    strength = f", with a strength of {learnt['strength']:.2g}" if "strength" in learnt else ""
    yield f"Neighbours' labels were tied by a {_named(model.get('prior'))} prior{strength}."
    sizes = estimates.sizes
    if (engine := _named(settings.get("inference"))) == "“gibbs”" and "draw" in sizes:
        yield f"The posterior was sampled by {sizes['chain']} Gibbs chains of {sizes['draw']} draws."
    else:
        yield f"The inference was {engine}."


def _edits(results: Results, key: str) -> Iterator[str]:
    """What the user did to the domains, under the names that they had then."""
    estimates, settings = results.stored[key]
    if "restrict_to" in settings:
        column, chosen = settings["restrict_to"]
        yield f"That fit divided {listed(chosen)} of “{column}”, whose other labels were kept."
    estimates = as_labelled(estimates)
    for merge in (merges := estimates.attrs.get("merges", ())):
        yield f"Domains {listed(merge['parts'])} were then merged by hand into “{merge['name']}”."
    n = len(estimates["value"].attrs["categories"])
    if merges:
        yield f"That left {counted(n, 'domain')}."
    elif n != n_fitted(estimates) and "restrict_to" not in settings:
        yield f"The domains were then edited by hand, which left {n}."


def _learnt_domains(results: Results, key: str) -> Iterator[str]:
    estimates, settings = results.stored[key]
    learnt = estimates.attrs
    where = " of other tissue" if settings.get("transferred") else ""
    yield (
        f"Domains{_under(key, 'domain')} were learnt from {counted(learnt['n_marks'], 'location')}{where}, "
        f"marked with {learnt['n_domains']} classes (“{settings['model']['labels']}”), by Gaussian-process "
        "regression at several scales of averaging over neighbours, together with a normal mixture of the "
        "expression."
    )
    if _is_carried(settings):
        yield "The model was fitted to the sample's marks, and then applied to each whole section."
    if n_genes := estimates.sizes.get("read_gene"):
        yield f"Expression was that of {counted(n_genes, 'gene')}."
    shares = [f"{name} ({share:.0%})" for name, share in estimates.attrs["worth"].items()]
    yield f"The process drew on {listed(shares)}."
    if learnt["accuracy"] < 1:
        yield f"Its accuracy on unmarked locations was estimated at {learnt['accuracy']:.0%}."


def _domain_inputs(results: Results, key: str) -> Iterator[str]:
    estimates, settings = results.stored[key]
    model = settings["model"]
    learnt = estimates.attrs
    if model.get("grid"):
        yield f"Cells were binned into squares of {results.length(model['grid'])}."
    if learnt.get("from_counts"):
        # After a division, the record also has the genes of the fit that was divided.
        n_genes = "restrict_to" not in settings and estimates.sizes.get("read_gene")
        genes = f" of {counted(n_genes, 'selected gene')}" if n_genes else ""
        yield (
            f"The counts{genes} were normalised for each location's depth, log-transformed, and reduced to "
            f"{learnt['n_components']} components."
        )
    elif model.get("use_rep"):
        yield f"Expression entered as the embedding “{model['use_rep']}”."
    if learnt.get("pooling"):
        scale = f", a scale of about {scale_of(learnt)}" if "scale" in learnt else ""
        yield f"Values were averaged over neighbours (pooling {learnt['pooling']:.2g}{scale})."
    if learnt.get("image_weight"):
        named = "" if model.get("composition") in (None, "auto") else f" (“{model['composition']}”)"
        yield f"Cell composition{named} entered with a weight of {learnt['image_weight']:.2g}."
    for name, weight in learnt.get("modality_weights", {}).items():
        yield f"The modality “{name}” entered with a learnt weight of {weight:.2g}."
    for setting, sentence in _DOMAIN_OPTIONS.items():
        if model.get(setting):
            yield sentence.format(_named(model[setting]))


def _markers(results: Results, key: str, n_sections: int) -> Iterator[str]:
    estimates, settings = results.stored[key]
    model = settings["model"]
    n_genes = int(estimates["padj"].notnull().any("contrast").sum())
    is_of_domains = model["groupby"] == results.first("domains")
    groups = "domains" if is_of_domains else f"groups of “{model['groupby']}”"
    sizes = {"total": "each location's total count"}.get(model["size_factors"], _named(model["size_factors"]))
    yield (
        f"{counted(n_genes, 'gene')}{_under(key, 'markers')} {'was' if n_genes == 1 else 'were'} tested "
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
        f"Modules{_under(key, 'modules')} {_how_made(settings)} variational spatial factorization, after "
        f"STModule (Wang et al. 2025){_in_preset(model)}, with a {_named(model.get('kernel'))} kernel and a "
        f"{_named(model.get('prior'))} prior on the loadings."
    )
    n_genes = int(estimates["loading"].notnull().any("module").sum())
    is_pearson = resolve_preset(model.get("preset"), MODULE_PRESETS).scaling == "pearson"
    scaling = "Pearson residuals of counts normalised for depth" if is_pearson else "counts per 10,000"
    yield f"They describe {scaling}{f', for {n_genes:,} genes' if n_genes else ''}."
    if _is_carried(settings):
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
        f"The axis{_under(key, 'axis')} is the first diffusion component of expression pooled over "
        "neighbours."
    )


def _distance(results: Results, key: str, n_sections: int) -> Iterator[str]:
    groupby = results.stored[key].settings["model"]["groupby"]
    where = "" if groupby == results.first("domains") else f" in “{groupby}”"
    yield Sentence(
        f"Signed distances{_under(key, 'distance')} to the border of ",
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
        f"the image's features ({_named(model['encoder'])}), and checked on spots held out in blocks."
    )


def _cell_types(results: Results, key: str, n_sections: int) -> Iterator[str]:
    estimates, settings = results.stored[key]
    genes = f" of {counted(int(estimates['used'].isin([True]).sum()), 'gene')}" if "used" in estimates else ""
    yield (
        f"Cell types{_under(key, 'cell_types')} {_how_made(settings)} a mixture model of the counts{genes}, "
        "with a factor for the platform's bias in each gene."
    )
    yield f"The profiles of the {estimates.sizes['type']} types started from {source(settings['model'])}."
    if _is_carried(settings):
        yield "They were fitted to the sample, and then applied to each whole section."
    if results.has(key, "mixtures"):
        yield "Each location was given a share of each type."
    else:
        yield "Each cell was given its most probable type."


def _other(results: Results, key: str, n_sections: int) -> Iterator[str]:
    settings = results.stored[key].settings
    engine = f", run by {_named(settings['inference'])}" if settings.get("inference") else ""
    yield f"The result “{key}” comes from the model {_named(settings['model'])}{engine}."
    if settings.get("transferred"):
        yield "It was fitted to other tissue, and applied to this."


#: Each kind's built-in model, and its paragraph. Another model of that kind is only named.
_DESCRIPTIONS: dict[str | None, tuple[type[Model] | None, Callable[[Results, str, int], Iterator[str]]]] = {
    "cell_types": (models.CellTypeModel, _cell_types),
    "domains": (models.MRFMixture, _domains),
    "markers": (models.NegativeBinomialGLM, _markers),
    "modules": (models.SpatialFactorization, _modules),
    "axis": (models.TissueAxis, _axis),
    "distance": (models.BorderDistance, _distance),
    "signature": (models.Signature, _signature),
    "trends": (models.TrendGLM, _trends),
    "upsampling": (None, _upsampling),
    None: (None, _other),
}


def _named(component: Any) -> str:
    name = component["name"] if isinstance(component, Mapping) else component
    return _SPELLINGS.get(name, f"“{name}”")


def _under(key: str, usual: str) -> str:
    return "" if key == usual else f" (“{key}”)"


def _how_made(settings: Mapping[str, Any]) -> str:
    return "were transferred from other tissue, fitted by" if settings.get("transferred") else "were found by"


def _in_preset(model: Mapping[str, Any]) -> str:
    if isinstance(model.get("preset"), Mapping):
        return ", with constants of the user's own"
    return ", in its published setting" if model.get("preset") else ""
