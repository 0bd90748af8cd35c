"""The findings on conditions: what differs between them, what does not, and what could not be tested."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from .comparisons import UNTESTED, Comparison
from .sentences import Finding, Mention, Sentence, capitalized, counted, joined, listed, named

#: The most differences of one kind, and genes in one direction, that are named.
_MOST_NAMED = 5
#: A difference is doubted if one of its donors has fewer locations, cells or contacts.
FEWEST_SOUND = 20
#: With fewer donors in a condition, finding no difference says little.
_ENOUGH_DONORS = 6


def summary(comparisons: Sequence[Comparison]) -> str:
    """One line, such as "16 genes and 1 module differ between control and treated"."""
    if not comparisons:
        return ""
    differing: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for each in comparisons:
        noun = {"genes": "gene", "contacts": "border", "shares": "share"}.get(each.measure, each.group_kind)
        tests = each.differing.assign(key=each.key)
        distinct = ["group"] if each.measure == "genes" else ["key", "within", "group"]
        differing[noun or "level"].update(tests[distinct].itertuples(index=False, name=None))
    totals = {noun: len(own) for noun, own in differing.items()}
    found = listed(counted(n, noun) for noun, n in totals.items() if n)
    if not found:
        return f"No difference was found {_between(comparisons)}"
    return f"{found} {'differs' if sum(totals.values()) == 1 else 'differ'} {_between(comparisons)}"


def differences(comparisons: Sequence[Comparison]) -> Iterator[Finding]:
    by_condition = defaultdict(list)
    for each in comparisons:
        by_condition[each.model["condition"]].append(each)
    for own in by_condition.values():
        for each in own:
            yield from _differing_genes(each) if each.measure == "genes" else _differing(each)
            yield from _thin(each)
        yield from _alike(own)
        yield from _untested(own)


def _between(comparisons: Sequence[Comparison]) -> str:
    columns = list(dict.fromkeys(each.model["condition"] for each in comparisons))
    conditions = max((each.n_donors.index for each in comparisons), key=len)
    if len(columns) == 1 and not comparisons[0].is_slope and 2 <= len(conditions) <= 3:
        return f"between {listed(conditions)}"
    return f"by {listed(f'“{column}”' for column in columns)}"


def _direction(comparison: Comparison, test: pd.Series, is_up: bool) -> str:
    if comparison.is_slope:
        return f"{'higher' if is_up else 'lower'} with more “{comparison.model['condition']}”"
    return f"{'higher' if is_up else 'lower'} in {test['condition']} than in {test['reference']}"


def _differing(comparison: Comparison) -> Iterator[Finding]:
    modules = comparison.results.modules if comparison.group_kind == "module" else None
    for _, test in comparison.differing.head(_MOST_NAMED).iterrows():
        subject = comparison.subject(test)
        if modules is not None and (name := modules.set_index("module")["name"].get(test["group"])):
            subject = Sentence(subject, f", {name},")
        figures = f"adjusted p {test['padj']:.2g}"
        if comparison.measure != "levels" and not comparison.is_slope:
            means = comparison.donors_of(test).groupby("condition", observed=True)["value"].mean()
            figures = f"{means[test['condition']]:.1%} against {means[test['reference']]:.1%}, {figures}"
        direction = _direction(comparison, test, test["effect"] > 0)
        text = capitalized(Sentence(subject, f" is {direction} ({figures})."))
        yield Finding("result", text, evidence=comparison.anchor)
    if (n_more := len(comparison.differing) - _MOST_NAMED) > 0:
        text = Sentence(f"The {comparison.title} show {counted(n_more, 'more difference')}.")
        yield Finding("result", text, evidence=comparison.anchor)


def _differing_genes(comparison: Comparison) -> Iterator[Finding]:
    """The comparisons with the most genes come first."""
    found = [tests for _, tests in comparison.differing.groupby(["within", "pair"], sort=False)]
    found.sort(key=len, reverse=True)
    for tests in found[:_MOST_NAMED]:
        first = tests.iloc[0]
        clauses: list[str] = []
        for is_up in True, False:
            genes = [Mention("gene", gene) for gene in tests["group"][(tests["effect"] > 0) == is_up]]
            if genes:
                verb = "is" if len(genes) == 1 else "are"
                direction = _direction(comparison, first, is_up)
                said = (
                    f"{counted(len(genes), 'gene')} {verb} {direction.split()[0] if clauses else direction}"
                )
                clauses.append(Sentence(said, ": ", listed(genes, _MOST_NAMED)))
        text = Sentence("In ", comparison.place(first["within"]), ", ", joined(clauses, ". "), ".")
        yield Finding("result", text, evidence=comparison.anchor)
    if others := dict.fromkeys(tests["within"].iloc[0] for tests in found[_MOST_NAMED:]):
        text = Sentence("More genes differ in ", comparison.place(*others), ".")
        yield Finding("result", text, evidence=comparison.anchor)


def _thin(comparison: Comparison) -> Iterator[Finding]:
    """Differences that rest on a donor with hardly any of the tissue."""
    fewest: dict[str, float] = {}
    tests = comparison.differing.drop_duplicates(["within", "condition", "reference"])
    for _, test in tests.iterrows():
        donors = comparison.donors_of(test)
        if not comparison.is_slope:
            donors = donors[donors["condition"].isin([test["condition"], test["reference"]])]
        if len(donors) and (size := donors["size"].min()) < fewest.get(test["within"], FEWEST_SOUND):
            fewest[test["within"]] = size
    if fewest:
        where = Sentence(" in ", comparison.place(*fewest)) if comparison.within else ""
        size = f"{min(fewest.values()):,.0f} {comparison.size_unit}"
        text = Sentence(
            f"The differences in {comparison.things}", where, f" rest on donors with as few as {size}."
        )
        yield Finding("doubt", text, evidence=comparison.anchor)


def _alike(comparisons: Sequence[Comparison]) -> Iterator[Finding]:
    alike = [each.title for each in comparisons if each.differing.empty and each.tests["padj"].count()]
    fullest = max(comparisons, key=lambda each: each.n_donors.sum())
    sentences = [f"No difference shows in the {listed(dict.fromkeys(alike), last='or')}."] if alike else []
    sentences += filter(None, (each.only_against for each in comparisons))
    if len(fullest.n_donors):
        least = fullest.n_donors.sum() / 2 if fullest.is_slope else fullest.n_donors.min()
        weak = ", so only large differences can show" if least < _ENOUGH_DONORS else ""
        sentences.append(f"The tests of “{fullest.model['condition']}” have {fullest.donors}{weak}.")
    if sentences:
        yield Finding("result", " ".join(sentences), evidence="cohort")


def _untested(comparisons: Sequence[Comparison]) -> Iterator[Finding]:
    """One note for the groups in which the same things were not tested, for the same reason."""
    things = defaultdict(list)
    for each in comparisons:
        has_pairs = len(each.tests.drop_duplicates(["condition", "reference"])) > 1
        for (within, condition, reference), tests in each.tests.groupby(["within", "condition", "reference"]):
            if tests["status"].isin(UNTESTED).all():
                pair = f"between {condition} and {reference}" if has_pairs else "between the conditions"
                reason = _reason(each, tests["status"].iloc[0])
                things[each.within_kind, str(within), pair, reason].append(each.things)
    places = defaultdict(list)
    for (kind, within, pair, reason), own in things.items():
        places[kind, bool(within), listed(dict.fromkeys(own)), pair, reason].append(within)
    for (kind, has_place, what, pair, reason), own in places.items():
        start = Sentence("In ", named(kind, own), ", the") if has_place else "The"
        yield Finding(
            "note", Sentence(start, f" {what} were not tested {pair}: {reason}."), evidence="cohort"
        )


def _reason(comparison: Comparison, status: str) -> str:
    if status == "confounded":
        return "the condition cannot be told apart from the batches or covariates"
    reason = "too few donors have enough of that tissue" if comparison.within else "there are too few donors"
    return f"{reason} to allow for the covariates" if comparison.model.get("covariates") else reason
