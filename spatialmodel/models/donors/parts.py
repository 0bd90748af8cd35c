"""A test between donors needs only a few sums of each part of a cohort, and gives the same result on those.

A part's sums have a `row` for each kind of location that the test tells apart, with its values in `obs`.
The rows of all parts form a small table, from which the samples are read as from a table of locations.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import NoData
from ...core.fit import Fit
from ...core.fitting import note_left_out
from ...core.interfaces import DataProfile, Inference, Model, View
from ...core.registry import resolve
from ...core.runtime import Runtime
from ...data.genes import MEASURED_KEY, unique_names
from ...data.labels import text_labels
from ...data.reads import recorded_reads
from ...data.tissue import Tissue
from ...results.slots import as_categorical, categorical
from .individuals import trait_columns
from .samples import Design, DonorProfile, Tally, is_joined, read_samples, read_weights

#: The column of sections in the table of rows. No store allows this name, so it is not the user's.
_SECTION = "part/section"


@dataclass(frozen=True)
class PartSums(DataProfile):
    """A part's labels as tested, its rows and their sums, as the groups of a fit."""

    test: DonorProfile

    def usable(self, tissue: Tissue) -> np.ndarray | None:
        return self.test.usable(tissue)

    def extract(
        self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None
    ) -> View[dict[str, xr.Dataset]]:
        row, obs = _rows(tissue, self.test)
        labels = {name: text_labels(tissue.labels(key)) for name, key in self.test.tested(tissue).items()}
        estimates = {name: categorical("location", own.codes, own.categories) for name, own in labels.items()}
        groups = {
            "estimates": xr.Dataset(estimates),
            "obs": xr.Dataset({f"column_{i}": _stored(obs[name]) for i, name in enumerate(obs)}),
            "tally": _tally(tissue, self.test.design, row),
            "sums": self.test.sums(tissue, row, runtime),
        }
        if "gene" in groups["sums"].dims:
            groups["genes"] = _genes(tissue)
        return View(groups)


@dataclass(frozen=True)
class DonorSums(Model):
    """What each part of a cohort gets in place of a test between donors."""

    result_kind: ClassVar[str] = "abundance"
    default_inference: ClassVar[Any] = "direct"

    test: DonorProfile
    columns: Sequence[str]

    @property
    def builds_on(self) -> Sequence[str]:
        return self.columns

    def profiles(self) -> Mapping[str, DataProfile]:
        return {"sums": PartSums(self.test)}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Mapping[str, xr.Dataset]:
        return views["sums"]

    def compute(self, problem: Mapping[str, xr.Dataset], runtime: Runtime) -> Mapping[str, xr.Dataset]:
        return problem

    def summarize(self, problem: Any, result: Mapping[str, xr.Dataset]) -> Mapping[str, xr.Dataset]:
        return result


class DonorModel(Model):
    """A test between donors, whose one profile is a `DonorProfile`."""

    def for_part(self) -> Model:
        [test] = self.profiles().values()
        assert isinstance(test, DonorProfile)
        return DonorSums(test, self.builds_on)

    def combine(self, parts: Iterable[Fit], sample: Fit | None) -> xr.Dataset:
        [(name, test)] = self.profiles().items()
        assert isinstance(test, DonorProfile)
        if not (parts := list(parts)):
            raise NoData("No section has data for a test between donors.")
        runtime = Runtime.current()
        tallies = [part["tally"] for part in parts]
        note_left_out(sum(own.n_used for own in tallies), sum(own.n_obs for own in tallies), runtime)

        tissue = _table_of_rows(parts, sample)
        tally = Tally(*(_stacked(tallies, field) for field in Tally._fields))
        samples = read_samples(tissue, test.design, tally)
        members = np.split(samples.member, np.cumsum([own.sizes["row"] for own in tallies]))
        sums = _added([part["sums"] for part in parts], members, len(samples.table))
        views = {name: test.from_sums(tissue, samples, sums)}
        groups = self.solve(views, resolve(self.default_inference, Inference), runtime)
        return groups["estimates"].drop_dims("location", errors="ignore")


def _rows(tissue: Tissue, test: DonorProfile) -> tuple[np.ndarray, pd.DataFrame]:
    """Each location's row, and the rows' columns: those that the test names, and the donors' traits."""
    design = test.design
    named = [*design.sample_columns, *design.covariates, *test.tested(tissue).values()]
    named += filter(None, [design.batch_key])
    with recorded_reads():
        columns = [tissue.obs(name) for name in [*named, *tissue.table.obs.filter(["library_id"])]]
    row = _numbered([tissue.named_sections, *columns])

    # A stored result goes stale by what was read, so a part reads what the whole table would.
    for name in named:
        tissue.labels(name)
    for name in [design.condition, *design.adjusted]:
        tissue.obs(name)
    traits = [tissue.obs(name) for name in trait_columns(tissue.table.obs, is_part=True)]

    columns += [values for values in traits if values.groupby(row).nunique().max() <= 1]
    return row, pd.DataFrame({values.name: values.groupby(row).first() for values in columns})


def _tally(tissue: Tissue, design: Design, row: np.ndarray) -> xr.Dataset:
    first = np.unique(row, return_index=True)[1]
    by_row = {
        "first": tissue.locations[first].to_numpy(object),
        "section": tissue.named_sections.codes[first],
        "n_locations": np.bincount(row, read_weights(tissue, design.weights)),
    }
    if design.is_placed(tissue):
        keys = [tissue.labels(column) for column in design.sample_columns]
        by_row["n_joined"] = np.bincount(row, is_joined(tissue, _numbered(keys), _numbered(keys[:2])))
    attrs = {"n_used": len(tissue), "n_obs": len(tissue.whole or tissue)}
    return xr.Dataset({name: ("row", values) for name, values in by_row.items()}, attrs=attrs)


def _genes(tissue: Tissue) -> xr.Dataset:
    """Which columns are genes, and the record of what the part's libraries measured, if it has one."""
    genes = xr.Dataset({"is_gene": ("gene", tissue.is_gene)}, {"gene": tissue.genes.to_numpy(object)})
    record = tissue.table.varm.get(MEASURED_KEY)
    if isinstance(record, pd.DataFrame) and "library_id" in tissue.table.obs:
        own = record.filter(text_labels(tissue.table.obs["library_id"]).categories)
        genes["measured"] = ("gene", "library"), own.to_numpy(bool)
        genes["library"] = own.columns.to_numpy(object)
    return genes


def _table_of_rows(parts: list[Fit], sample: Fit | None) -> Tissue:
    from anndata import AnnData

    obs = _joined_columns([part["obs"] for part in parts], sample)
    tallies = [part["tally"] for part in parts]
    part_number = np.repeat(np.arange(len(parts)), [own.sizes["row"] for own in tallies])
    obs[_SECTION] = _numbered([part_number, _stacked(tallies, "section")])
    obs.index = unique_names(np.concatenate([own["first"] for own in tallies]))
    if "genes" not in parts[0].tree.children:
        return Tissue.of(AnnData(obs=obs), section_key=_SECTION)

    genes = [part["genes"] for part in parts]
    table = AnnData(obs=obs, var=genes[0][["is_gene"]].to_dataframe())
    if all("measured" in own and own.sizes["library"] for own in genes):
        record = pd.concat([own["measured"].to_pandas() for own in genes], axis=1)
        table.varm[MEASURED_KEY] = record.loc[:, ~record.columns.duplicated()]
    else:  # The counts then show which genes a section's panel lacks.
        table.X = _stacked([part["sums"] for part in parts], "counts")
    return Tissue.of(table, section_key=_SECTION)


def _joined_columns(parts: list[xr.Dataset], sample: Fit | None) -> pd.DataFrame:
    """The columns that all parts have. Labels take the fullest order that the sample or a part knows."""
    frames = [pd.DataFrame({item.attrs["name"]: _restored(item) for item in own.values()}) for own in parts]
    obs = pd.concat(frames, join="inner", ignore_index=True)
    known = [*((sample and sample.inputs) or {}).values(), *(item for own in parts for item in own.values())]
    for name in obs.select_dtypes(exclude="number"):
        orders = [item.attrs.get("categories", []) for item in known if item.attrs.get("name") == name]
        labels = text_labels(obs[name])
        order = dict.fromkeys([*max(orders, key=len), *labels.categories])
        obs[name] = labels.set_categories(list(order)).remove_unused_categories()
    return obs


def _added(parts: list[xr.Dataset], members: list[np.ndarray], n_samples: int) -> xr.Dataset:
    """The sums by sample, given the sample of each part's rows. A sum that some part lacks is left out."""
    if "pair" in parts[0].dims:
        ends = [member[own["ends"].to_numpy()] for own, member in zip(parts, members, strict=False)]
        pairs = {"ends": (("pair", "end"), np.vstack(ends)), "n_pairs": ("pair", _stacked(parts, "n_pairs"))}
        return xr.Dataset(pairs)
    total = xr.Dataset()
    for name in [name for name in parts[0] if all(name in own for own in parts)]:
        dimension = parts[0][name].dims[1]
        columns = pd.Index(pd.unique(np.concatenate([own[dimension] for own in parts])), dtype=object)
        sums = np.zeros((n_samples, len(columns)))
        for own, member in zip(parts, members, strict=False):
            np.add.at(sums, np.ix_(member, columns.get_indexer(own[dimension])), own[name].to_numpy())
        total[name] = xr.DataArray(sums, {dimension: columns}, ("row", dimension))
    return total


def _stacked(parts: list[xr.Dataset], name: str) -> Any:
    """None unless every part has it."""
    return np.concatenate([own[name] for own in parts]) if all(name in own for own in parts) else None


def _stored(values: pd.Series) -> xr.Variable:
    """Numbers stay numbers. Labels keep their unused categories, which tell their order in the cohort."""
    if pd.api.types.is_any_real_numeric_dtype(values):
        numbers = values.to_numpy(np.float64, na_value=np.nan) if values.hasnans else values.tolist()
        return xr.Variable("row", numbers, {"name": values.name})
    categories = pd.Categorical(values).categories
    order = text_labels(pd.Series(pd.Categorical(categories, categories))).categories
    variable = categorical("row", text_labels(values).set_categories(order).codes, order)
    variable.attrs["name"] = values.name
    return variable


def _restored(column: xr.DataArray) -> np.ndarray:
    return np.asarray(as_categorical(column), object) if "categories" in column.attrs else column.to_numpy()


def _numbered(columns: Sequence[Any]) -> np.ndarray:
    """A number from 0 for each combination of values."""
    codes = pd.DataFrame({number: pd.factorize(column)[0] for number, column in enumerate(columns)})
    return codes.groupby(list(codes)).ngroup().to_numpy()
