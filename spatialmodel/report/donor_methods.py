"""The methods' paragraph on the tests between donors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import models
from ..data.labels import as_list
from .comparisons import Comparison
from .sentences import listed

_TESTS = {
    "genes": "were summed for each donor, and tested by quasi-likelihood negative-binomial regression, with "
    "size factors and empirical-Bayes dispersions",
    "shares": "were tested by logistic regression with beta-binomial variance",
    "levels": "were averaged for each donor, and tested by linear regression with HC2 standard errors",
}
_TESTS["contacts"] = _TESTS["shares"]


def between_donors(comparisons: Sequence[Comparison]) -> Iterator[Iterator[str]]:
    """A paragraph for the comparisons that share a design."""
    designs = defaultdict(list)
    for each in comparisons:
        model = each.model
        designs[model["condition"], model["donor"], adjusting(model), model.get("batch_key")].append(each)
    return map(_paragraph, designs.values())


def adjusting(model: Mapping[str, Any]) -> str:
    columns = [f"“{name}”" for name in as_list(model.get("covariates", ())) if name != model.get("batch_key")]
    return f", adjusting for {listed(columns)}" if columns else ""


def _paragraph(comparisons: Sequence[Comparison]) -> Iterator[str]:
    fullest = max(comparisons, key=lambda each: each.n_donors.sum())
    model = fullest.model
    effect = "A linear trend with" if fullest.is_slope else "The effect of"
    donors = fullest.donors if len(fullest.n_donors) else "the donors"
    yield (
        f"{effect} “{model['condition']}” was tested with {donors} as the replicates, named by "
        f"“{model['donor']}”{adjusting(model)}. A donor's sections of one condition were pooled."
    )
    if fullest.n_donors.sum() > fullest.values["donor"].nunique():
        yield (
            "Each test compared the donors that had both of its conditions with themselves, unless the other "
            "donors gave more replicates."
        )
    if model.get("batch_key"):
        yield (
            f"Conditions were compared within the batches (“{model['batch_key']}”) or between them, "
            "whichever gave more replicates."
        )
    titles = defaultdict(list)
    for each in comparisons:
        is_known = each.model["name"] in (models.PseudobulkGLM.name, models.DonorRegression.name)
        how = _TESTS[each.measure] if is_known else f"were tested by the model “{each.model['name']}”"
        titles[how].append(f"counts of {each.title}" if each.measure == "genes" else each.title)
    for how, own in titles.items():
        yield f"The {listed(dict.fromkeys(own))} {how}."
    yield from filter(None, (each.only_against for each in comparisons))
    if any(each.within for each in comparisons):
        yield "A donor with only a few stray locations of a tissue was left out of the tests within it."
    scopes = ("each comparison of genes" if each.measure == "genes" else "each table" for each in comparisons)
    yield (
        f"P-values were adjusted by the Benjamini-Hochberg method, within {listed(dict.fromkeys(scopes))}."
    )
