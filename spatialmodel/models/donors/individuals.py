"""Tells one donor who was seen twice from two who share a number, by what `obs` says of them."""

import re
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ...core.errors import InputError, listing
from ...data.genes import unique_names
from ...data.tissue import Tissue
from .covariates import UNKNOWN, is_age, words
from .defaults import DEFAULTS

_FIXED_TRAIT = re.compile(
    r"(?<![a-z])(sex|gender|(fe)?male|genotype|strain|species|ethnicity|race|ancestry|dob|birth\w*)(?![a-z])"
)
#: A tumour's genotype and a block's age can differ within a person.
_OF_SAMPLE = re.compile(r"(?<![a-z])(tumou?r|lesion|clone|somatic|block|slide|section|tissue)(?![a-z])")
_SEXES = [{"f", "m"}, {"w", "m"}, {"female", "male"}]


class Individuals(NamedTuple):
    """A donor for each location, and a note if they are not those of the column."""

    donors: pd.Categorical
    notes: list[str]


def trait_columns(obs: pd.DataFrame, is_part: bool = False) -> list[str]:
    """The columns that describe a person, and not a sample. A part of a cohort may show one sex only."""
    columns = [column for column in obs if not _OF_SAMPLE.search(words(column))]
    return [column for column in columns if is_age(column) or _is_fixed(column, obs[column], is_part)]


def tell_apart(
    tissue: Tissue, donors: pd.Categorical, conditions: pd.Categorical, condition: str, is_quantity: bool
) -> Individuals:
    """Give donors names of their own where conditions were numbered separately.

    One number with two sexes shows that, and then no number of those conditions is a pair.
    """
    columns = [name for name in trait_columns(tissue.table.obs) if name != condition or not is_age(name)]
    if not columns or not (differing := _differences(traits := _traits(tissue, columns, donors, conditions))):
        return Individuals(donors, [])
    for code, own in traits.groupby("condition"):
        if within := _differences(own):
            raise InputError(
                f"Within {conditions.categories[code]!r}, {_described(within, donors)}. "
                "Give each individual a name of its own."
            )
    series = np.arange(len(conditions.categories)) if is_quantity else _numberings(traits)
    codes, pairs = pd.MultiIndex.from_arrays([series[conditions.codes], donors.codes]).factorize(sort=True)
    names = [f"{donors.categories[donor]} ({conditions.categories[first]})" for first, donor in pairs]
    note = (
        f"Across conditions, {_described(differing, donors)}. So donors who share a name there were taken "
        "for different individuals, and not for pairs."
    )
    return Individuals(pd.Categorical.from_codes(codes, unique_names(names)), [note])


def _numberings(traits: pd.DataFrame) -> np.ndarray:
    """For each condition, the first one whose donors can be its own, as those before and after a drug are."""
    conditions = traits.index.get_level_values("condition")
    series = np.arange(conditions.max() + 1)
    for code in range(1, len(series)):
        for first in np.unique(series[:code]):
            if not _differences(traits[(series[conditions] == first) | (conditions == code)]):
                series[code] = first
                break
    return series


def _traits(
    tissue: Tissue, columns: list[str], donors: pd.Categorical, conditions: pd.Categorical
) -> pd.DataFrame:
    """A row for each section of each donor and condition, with the `columns` that have one value there."""
    values = pd.DataFrame({column: tissue.obs(column).array for column in columns})
    grouped = values.groupby([conditions.codes, donors.codes, tissue.named_sections.codes])
    traits = grouped.first().loc[:, grouped.nunique().max() <= 1]
    traits = traits.droplevel(-1).rename_axis(["condition", "donor"])
    return pd.DataFrame({name: _comparable(name, own) for name, own in traits.items()}, traits.index)


def _comparable(column: str, values: pd.Series) -> np.ndarray:
    """Ages as numbers, and other traits as codes. What is not known is NaN."""
    text = values.astype(object).map(str).astype(object).str.strip().str.lower()
    if is_age(column):
        return text.str.extract(r"(\d+\.?\d*)")[0].to_numpy(float, na_value=np.nan)
    text = text.replace({"female": "f", "male": "m"})
    is_unknown = values.isna() | text.isin(UNKNOWN)
    return np.where(is_unknown, np.nan, pd.factorize(text)[0])


def _differences(traits: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each trait, the donors that have two values of it which one person cannot have."""
    gaps = traits.groupby("donor").max() - traits.groupby("donor").min()
    is_beyond = gaps > [DEFAULTS.samples.most_ageing if is_age(column) else 0 for column in gaps]
    return {
        column: gaps.index[own].to_numpy()
        for column, own in is_beyond.items()
        if own.any() and not (is_age(column) and _is_follow_up(traits[column]))
    }


def _is_follow_up(ages: pd.Series) -> bool:
    """Whether the ages, by condition and donor, are those of people who were seen again years later."""
    visits = ages.groupby(["donor", "condition"])
    if (visits.max() - visits.min() > DEFAULTS.samples.most_ageing).any():
        return False
    table = visits.mean().unstack()
    return all(_age_together(table[list(pair)].dropna().to_numpy()) for pair in combinations(table, 2))


def _age_together(ages: np.ndarray) -> bool:
    """Given donors × two conditions: all are older in the same one, and the older ones stay older."""
    gaps = ages[:, 1] - ages[:, 0]
    if (np.abs(gaps) <= DEFAULTS.samples.most_ageing).all():
        return True
    if gaps.min() < 0 < gaps.max() or not np.ptp(ages, axis=0).all():
        return False
    return bool(stats.pearsonr(*ages.T, alternative="greater").pvalue < DEFAULTS.samples.ageing_pvalue)


def _described(differing: dict[str, np.ndarray], donors: pd.Categorical) -> str:
    names = donors.categories[np.unique(np.concatenate(list(differing.values())))]
    return f"the donors called {listing(names)} each have two values of {listing(differing)}"


def _is_fixed(column: str, values: pd.Series, is_part: bool) -> bool:
    if _FIXED_TRAIT.search(words(column)):
        return True
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return False
    names = {str(name).lower() for name in values.cat.categories[:3]}
    return any(names <= sexes for sexes in _SEXES) if is_part else names in _SEXES
