"""The methods' paragraphs on domains: fitted, learnt from marks, and edited."""

from collections.abc import Iterator

from ..models.domains.edits import as_labelled
from ..models.domains.kind import n_fitted
from .method_words import how_made, in_preset, is_carried, spelt, under
from .results import Results, other_criterion, scale_of
from .sentences import counted, listed

_DOMAIN_OPTIONS = {
    "emission": "The likelihood was {}.",
    "graph_key": "Neighbours came from the graph {}.",
    "known": "The labels in {} were held fixed.",
    "init": "The fit started from the labels in {}.",
}


def fitted_domains(results: Results, key: str, n_sections: int) -> Iterator[str]:
    estimates, settings = results.stored[key]
    model = settings["model"]
    learnt = estimates.attrs
    yield (
        f"Domains{under(key, 'domain')} {how_made(settings)} a Bayesian mixture model under a Markov "
        f"random field, after iIMPACT (Jiang et al. 2024){in_preset(model)}."
    )
    if is_carried(settings):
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
    yield f"Neighbours' labels were tied by a {spelt(model.get('prior'))} prior{strength}."
    sizes = estimates.sizes
    if (engine := spelt(settings.get("inference"))) == "“gibbs”" and "draw" in sizes:
        yield f"The posterior was sampled by {sizes['chain']} Gibbs chains of {sizes['draw']} draws."
    else:
        yield f"The inference was {engine}."


def domain_edits(results: Results, key: str) -> Iterator[str]:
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


def learnt_domains(results: Results, key: str) -> Iterator[str]:
    estimates, settings = results.stored[key]
    learnt = estimates.attrs
    where = " of other tissue" if settings.get("transferred") else ""
    yield (
        f"Domains{under(key, 'domain')} were learnt from {counted(learnt['n_marks'], 'location')}{where}, "
        f"marked with {learnt['n_domains']} classes (“{settings['model']['labels']}”), by Gaussian-process "
        "regression at several scales of averaging over neighbours, together with a normal mixture of the "
        "expression."
    )
    if is_carried(settings):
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
            yield sentence.format(spelt(model[setting]))
