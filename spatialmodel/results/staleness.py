"""The one rule for a stale result: an input has changed in a way that its kind cannot follow, or is stale."""

from collections.abc import Collection
from typing import NamedTuple

from ..data.tissue import Tissue
from . import slots
from .inputs import USED, changes, n_used
from .kinds import kind_at
from .migrations import inputs_of
from .notes import tell


class _Checked(NamedTuple):
    #: What has changed, or None if the result is current.
    cause: str | None
    #: The result under its labels' present names, if it had to be read for that.
    followed: slots.Stored | None = None


def current(tissue: Tissue, key: str) -> slots.Stored:
    """Read a result under the names that its labels have now. `estimates.attrs["stale"]` says if it is."""
    stored = slots.stored(tissue.table, key)
    cause, followed = _check(tissue, key, ())
    if cause is not None:
        tell(stale_note(key, cause), "doubt")
    estimates, settings = followed or stored
    return slots.Stored(estimates.assign_attrs(stale=cause is not None), settings)


def why_stale(tissue: Tissue, key: str) -> str | None:
    """What has changed under a result, or None if it is current."""
    return _check(tissue, key, ()).cause


def stale_note(key: str, cause: str) -> str:
    return f"The results {key!r} are out of date: {cause}. Compute them again."


def sources(tissue: Tissue, key: str) -> set[str]:
    """The stored results that a result read."""
    inputs = inputs_of(tissue, key)
    owners = slots.owners(tissue.table)
    return {owners[place] for place in (inputs.places.values() if inputs else ()) if place in owners} - {key}


def dependents(tissue: Tissue, key: str) -> list[str]:
    """The results that build on one, also through others. Each comes after those that it builds on."""
    read = {other: sources(tissue, other) for other in slots.stored_keys(tissue.table)}
    for middle in read:
        for own in read.values():
            if middle in own:
                own |= read[middle]
    later = (other for other in read if key in read[other] and other != key)
    return sorted(later, key=lambda other: len(read[other]))


def _check(tissue: Tissue, key: str, askers: Collection[str]) -> _Checked:
    tissue = tissue.whole or tissue
    if (inputs := inputs_of(tissue, key)) is None:
        return _Checked(None)
    if USED in inputs.frame and not tissue.is_part and n_used(tissue, inputs) != inputs.n_used:
        return _Checked("the set of locations has changed since")
    kind = kind_at(tissue.table, key)
    followed = None
    for slot, name, edit in changes(tissue, inputs):
        followed = followed or slots.stored(tissue.table, key)
        if edit is None or (estimates := kind.follow(followed, edit)) is None:
            return _Checked(f"{slot}[{name!r}] has changed since")
        followed = followed._replace(estimates=estimates)
    for source in sorted(sources(tissue, key).difference(askers)):
        if cause := _check(tissue, source, {*askers, key}).cause:
            return _Checked(f"they build on {source!r}, for which {cause}", followed)
    return _Checked(None, followed)
