"""A paragraph on every step that ran, from what the results recorded."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from .. import models
from ..core.interfaces import Model
from ..core.presets import resolve_preset
from ..data.labels import as_list
from ..models.markers.within import column_of
from ..models.measures.kinds import measured_to
from ..models.modules.defaults import PRESETS as MODULE_PRESETS
from ..results import slots
from .cell_types import source
from .cohort import subject
from .results import Results, other_criterion, scale_of
from .sheets import Summary

_LAYOUTS = {
    "hexagonal": "on a hexagonal lattice",
    "square": "on a square lattice",
    "irregular": "irregularly",
}

_DOMAIN_OPTIONS = {
    "emission": "The likelihood was {}.",
    "graph_key": "Neighbours came from the graph {}.",
    "known": "The labels in {} were held fixed.",
    "init": "The fit started from the labels in {}.",
}


def methods(results: Results, sheets: Sequence[Summary]) -> list[str]:
    """A paragraph for the data, and one for each result."""
    n_sections = len({sheet.section for sheet in sheets})
    paragraphs = [_data(results, sheets, n_sections), _image(results, sheets)]
    for kind, (model, describe) in _DESCRIPTIONS.items():
        for key in results.keys(kind):
            is_known = model is None or results.is_by(key, model)
            sentences = describe(results, key, n_sections) if is_known else _other(results, key, n_sections)
            if results.is_by(key, models.MarkClassifier):
                sentences = _learnt_domains(results, key)
            paragraphs.append(chain(sentences, ["They are out of date."] * (key in results.stale)))
    return [text for sentences in paragraphs if (text := " ".join(sentences))]


def _data(results: Results, sheets: Sequence[Summary], n_sections: int) -> Iterator[str]:
    settings = [slots.settings_of(results.tissue.table, key) for key in {**results.stored, **results.stale}]
    versions = " and ".join(dict.fromkeys(own["package_version"] for own in settings))
    layouts = " or ".join(sorted({_LAYOUTS[sheet.lattice] for sheet in sheets}))
    where = f" in {n_sections} sections" if n_sections > 1 else ""
    n_locations = sum(sheet.n_locations for sheet in sheets) or len(results.tissue)
    lying = f", lying {layouts}," if layouts else ""
    yield f"{n_locations:,} locations{where}{lying} were analysed with spatialmodel {versions}."
    if n_others := int((~results.tissue.is_gene).sum()):
        yield f"{n_others:,} control probes or antibodies were left out."
    seeds = {own["seed"] for own in settings}
    if len(seeds) == 1 and None not in seeds:
        yield f"The random seed was {seeds.pop()}."


def _image(results: Results, sheets: Sequence[Summary]) -> Iterator[str]:
    table = results.tissue.table
    if isinstance(found := table.uns.get("nuclei_found"), Mapping):
        classifier = _named(json.loads(found["classifier"]))
        yield f"Nuclei were found and typed in the image by the {classifier} classifier."
    counting = table.uns.get("composition")
    if isinstance(counting, Mapping) and "classes" in counting:
        classes = _listed(list(counting["classes"]))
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
    if n_sections > 1 and not settings.get("transferred"):
        yield "The sections were fitted jointly, with shared labels and no neighbours across sections."
        if (n_batches := learnt.get("n_batches", n_sections)) > 1:
            named = f" (“{model['batch_key']}”)" if model.get("batch_key") else ""
            yield f"Expression was corrected between {n_batches} batches{named}."
    yield from _domain_inputs(results, model, learnt)
    if results.has(key, "candidates"):
        tried = estimates["candidate"].to_numpy()
        rule = "what each further domain explains, against what dividing noise does"
        if criterion := other_criterion(model):
            rule = f"the criterion “{criterion}”"
        yield (
            f"The number of domains, {learnt['n_domains']}, was chosen among {tried.min()} to {tried.max()} "
            f"by {rule}."
        )
    elif not settings.get("transferred"):
        yield f"The number of domains was set to {learnt['n_domains']}."
    strength = f", with a strength of {learnt['strength']:.2g}" if "strength" in learnt else ""
    yield f"The label prior was {_named(model.get('prior'))}{strength}."
    sizes = estimates.sizes
    if (engine := _named(settings.get("inference"))) == "“gibbs”" and "draw" in sizes:
        yield f"The posterior was sampled by {sizes['chain']} Gibbs chains of {sizes['draw']} draws."
    else:
        yield f"The inference was {engine}."
    if len(estimates["value"].attrs["categories"]) != learnt["n_domains"]:
        yield "Domains were divided or merged after the first fit; these settings are the latest fit's."


def _learnt_domains(results: Results, key: str) -> Iterator[str]:
    estimates, settings = results.stored[key]
    where = " of other tissue" if settings.get("transferred") else ""
    yield (
        f"Domains{_under(key, 'domain')} were learnt from the marks in “{settings['model']['labels']}”"
        f"{where}, by Gaussian-process regression at several scales of averaging over neighbours, together "
        "with a normal mixture of the expression."
    )
    shares = [f"{name} ({share:.0%})" for name, share in estimates.attrs["worth"].items()]
    yield f"The process drew on {_listed(shares)}."


def _domain_inputs(results: Results, model: Mapping[str, Any], learnt: Mapping[str, Any]) -> Iterator[str]:
    if model.get("grid"):
        yield f"Cells were binned into squares of {results.length(model['grid'])}."
    if learnt.get("from_counts"):
        yield (
            "Counts were normalised for each location's depth, log-transformed, and reduced to "
            f"{learnt['n_components']} components."
        )
    elif model.get("use_rep"):
        yield f"Expression entered as the embedding “{model['use_rep']}”."
    if learnt.get("pooling"):
        scale = f", a scale of about {scale_of(learnt)}" if "scale" in learnt else ""
        yield f"Values were averaged over neighbours (pooling {learnt['pooling']:.2g}{scale})."
    if learnt.get("image_weight"):
        yield f"Cell composition entered with a weight of {learnt['image_weight']:.2g}."
    for name, weight in learnt.get("modality_weights", {}).items():
        yield f"The modality “{name}” entered with a learnt weight of {weight:.2g}."
    for setting, sentence in _DOMAIN_OPTIONS.items():
        if model.get(setting):
            yield sentence.format(_named(model[setting]))


def _markers(results: Results, key: str, n_sections: int) -> Iterator[str]:
    model = results.stored[key].settings["model"]
    errors = f"{model['errors']} errors and " if "errors" in model else ""
    yield (
        f"Genes{_under(key, 'markers')} were tested between the groups of “{model['groupby']}” by "
        f"negative-binomial regression on the raw counts, after iIMPACT (Jiang et al. 2024), with {errors}"
        f"{_named(model.get('size_factors'))} size factors{_adjusting(model)}."
    )
    if n_sections > 1 and model.get("section_effects"):
        yield "Each section had its own baseline."
    yield from _within(model)
    yield "P-values were adjusted within each group by the Benjamini-Hochberg method."


def _within(model: Mapping[str, Any]) -> Iterator[str]:
    if (column := column_of(model.get("within"))) is not None:
        yield f"Each type of “{column}” was tested by itself."


def _pseudobulk(results: Results, key: str, n_sections: int) -> Iterator[str]:
    model = results.stored[key].settings["model"]
    yield (
        f"Counts were summed by “{model['donor']}” within each group of “{model['groupby']}”, and compared "
        f"by “{model['condition']}” in a negative-binomial regression with donors as the replicates"
        f"{_adjusting(model)}. P-values were adjusted by the Benjamini-Hochberg method."
    )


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
    if n_sections > 1 and not settings.get("transferred"):
        yield "The sections were fitted jointly, with shared loadings."
    limit = (
        "the data chose their number"
        if model["n_modules"] == "auto"
        else f"the limit was {model['n_modules']}"
    )
    yield f"The fit kept {estimates.sizes['module']}; {limit}."
    yield "A gene belongs to a module where its inclusion probability exceeds 0.5."


def _abundance(results: Results, key: str, n_sections: int) -> Iterator[str]:
    model = results.stored[key].settings["model"]
    yield (
        f"{subject(model)} were compared by “{model['condition']}” in a regression on one value for each "
        f"“{model['donor']}”{_adjusting(model)}, with the Benjamini-Hochberg adjustment."
    )


def _axis(results: Results, key: str, n_sections: int) -> Iterator[str]:
    yield (
        f"The axis{_under(key, 'axis')} is the first diffusion component of expression pooled over "
        "neighbours."
    )


def _distance(results: Results, key: str, n_sections: int) -> Iterator[str]:
    model = results.stored[key].settings["model"]
    inside = _listed(measured_to(results.stored[key]))
    yield (
        f"Signed distances{_under(key, 'distance')} to the border of {inside} in "
        f"“{model['groupby']}” were measured within each section."
    )


def _signature(results: Results, key: str, n_sections: int) -> Iterator[str]:
    sets = _listed(results.stored[key].estimates["signature"].to_numpy().tolist())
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
    settings = results.stored[key].settings
    yield (
        f"Cell types{_under(key, 'cell_types')} {_how_made(settings)} a mixture model of the counts, with a "
        "factor for the platform's bias in each gene."
    )
    yield f"The types' profiles started from {source(settings['model'])}."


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
    "pseudobulk": (models.PseudobulkGLM, _pseudobulk),
    "modules": (models.SpatialFactorization, _modules),
    "abundance": (models.DonorRegression, _abundance),
    "axis": (models.TissueAxis, _axis),
    "distance": (models.BorderDistance, _distance),
    "signature": (models.Signature, _signature),
    "trends": (models.TrendGLM, _trends),
    "upsampling": (None, _upsampling),
    None: (None, _other),
}


def _named(component: Any) -> str:
    name = component["name"] if isinstance(component, Mapping) else component
    return f"“{name}”"


def _listed(names: Sequence[Any]) -> str:
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last


def _under(key: str, usual: str) -> str:
    return "" if key == usual else f" (“{key}”)"


def _how_made(settings: Mapping[str, Any]) -> str:
    return "were transferred from other tissue, fitted by" if settings.get("transferred") else "were found by"


def _in_preset(model: Mapping[str, Any]) -> str:
    if isinstance(model.get("preset"), Mapping):
        return ", with constants of the user's own"
    return ", in its published setting" if model.get("preset") else ""


def _adjusting(model: Mapping[str, Any]) -> str:
    columns = dict.fromkeys([*as_list(model.get("covariates", ())), *filter(None, [model.get("batch_key")])])
    return f", adjusting for {_listed(list(columns))}" if columns else ""
