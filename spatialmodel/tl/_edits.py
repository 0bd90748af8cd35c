"""Rename and merge domains."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..core.errors import InputError, listing
from ..data.labels import MAX_LEVELS, as_list, read_labels
from ..display.labels import labels_of
from ..models.domains.edits import renamed
from ..results import slots
from ..results.inheritance import tissue_of
from ..results.kinds import kind_at


def rename_domains(
    data: Any, names: Mapping[Any, str], *, key: str = "domain", table_key: str | None = None
) -> None:
    """Give domains new names, in place. Domains that then share a name are merged.

    A merged domain's probability is the sum of its parts', so confidence rises along their old border
    and the zones there dissolve. Tests of the domains, such as markers, and their upsampled maps take the new
    names. After a merge, run both again: the tests are marked as stale, and the maps keep the parts apart.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    names
        The new name for each old one. The other domains keep theirs.
    key
        The results of `domains` or `transfer`, or any other `obs` column of labels.
    table_key
        As in `spatialmodel.fit`.

    Returns
    -------
    Nothing. It rewrites `obs["domain"]`, `obsm["domain_probability"]`, `obs["domain_confidence"]`, the zones'
    columns and `uns["domain"]`. Domains keep their colours, through `uns["domain_colors"]`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 40, n_domains=2)
    >>> fit = sm.tl.domains(data, 2, inference="icm")
    >>> sm.tl.rename_domains(data, {"1": "tumour", "2": "stroma"})
    >>> list(data.obsm["domain_probability"])
    ['tumour', 'stroma']
    """
    tissue = tissue_of(data, key, table_key, None)
    table = tissue.table
    labels = read_labels(tissue, key, MAX_LEVELS)
    before = labels_of(tissue, key)
    new_names = _checked(names, list(dict.fromkeys([*labels.categories, *before.names])))
    merges = len({new_names.get(name, name) for name in before.names}) < len(before.names)
    coloured = merges or f"{key}_colors" in table.uns

    if key in slots.stored_keys(table):
        if (edited := kind_at(table, key).renamed(tissue, key, new_names)) is None:
            raise InputError(f"The results {key!r} are not domains.")
        slots.rewrite(tissue, key, edited)
    else:
        table.obs[tissue.obs(key).name] = renamed(labels, new_names)
    for other in slots.stored_keys(table):
        kind_at(table, other).input_renamed(tissue, other, key, new_names)
    if coloured:
        colours = pd.Series(before.colours, [new_names.get(name, name) for name in before.names])
        kept = colours.groupby(level=0).first().reindex(tissue.obs(key).cat.categories)
        if kept.notna().all():
            table.uns[f"{key}_colors"] = kept.tolist()


def merge_domains(
    data: Any,
    domains: Sequence[Any],
    name: str | None = None,
    *,
    key: str = "domain",
    table_key: str | None = None,
) -> None:
    """Make one domain of several, in place. `rename_domains` says what follows, and what is written.

    Parameters
    ----------
    domains
        Two or more names.
    name
        The name of the whole; by default the parts' names, joined by `+`.

    Examples
    --------
    >>> data = sm.datasets.tissue(225, 40, n_domains=3)
    >>> fit = sm.tl.domains(data, 3, inference="icm")
    >>> sm.tl.merge_domains(data, ["1", "3"])
    >>> list(data.obs["domain"].cat.categories)
    ['1+3', '2']
    """
    parts = list(dict.fromkeys(map(str, as_list(domains))))
    if len(parts) < 2:
        raise InputError(f"A merge needs a list of two domains or more, not {domains!r}.")
    whole = "+".join(parts) if name is None else name
    rename_domains(data, dict.fromkeys(parts, whole), key=key, table_key=table_key)


def _checked(names: Mapping[Any, str], present: list[str]) -> dict[str, str]:
    if not isinstance(names, Mapping):
        raise InputError(f"names must be a mapping such as {{'1': 'tumour'}}, not a {type(names).__name__}.")
    if unknown := [old for old in names if str(old) not in present]:
        raise InputError(f"No domain is called {listing(unknown)}. There are {listing(present, most=30)}.")
    if blank := [old for old, new in names.items() if pd.isna(new) or not str(new).strip()]:
        raise InputError(f"The new name of {listing(blank)} is empty.")
    return {str(old): str(new) for old, new in names.items()}
