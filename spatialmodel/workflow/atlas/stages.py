"""What is done to each section, and once for the cohort. No stage holds more than one section."""

import json
import shutil
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import anndata
import numpy as np
import pandas as pd
import xarray as xr
from anndata import AnnData

import spatialmodel as sm

from ...io.stores.h5ad_writing import write_h5ad
from ...io.stores.opening import quiet_libraries
from ...io.stores.stacking import blank_like, conform, write_stacked
from ...models import markers
from ...results import slots
from ...results.notes import tell
from ...spatial.tiles import sample_tiles
from .. import outputs
from ..analysis import Analysis
from ..settings import Settings
from ..sheet import Sheet
from ..steps import Step, can_transfer
from . import donors
from .tasks import Workers

Treatment = Literal["prepare", "transfer", "combine", "compare"]


@dataclass(frozen=True)
class Sampling:
    """How many locations the shared parameters are learnt from."""

    #: Ample for some thousands of parameters, and quick to fit. A smaller cohort is fitted whole.
    least: int = 60_000
    #: Large sections get a larger sample, which still needs less memory than one of them does.
    share_of_a_section: float = 0.5
    #: However many sections there are, each gives a few tiles.
    least_of_each: int = 2_500

    def of_section(self, n_locations: int, n_sections: int) -> int:
        in_all = max(self.least, self.share_of_a_section * n_locations)
        return max(int(in_all / n_sections), self.least_of_each)


def treatment(step: Step) -> Treatment | None:
    """How a step reaches all sections without holding them at once, if it can."""
    if step.prepares:
        # What is learnt from the counts, such as topics, would mean something else in each section.
        return None if "layer" in step.parameters else "prepare"
    if can_transfer(step.model) or step.function is sm.tl.transfer:
        return "transfer"
    if step.function is sm.tl.markers:
        return "combine"
    return "compare" if "condition" in step.parameters else None


@dataclass(frozen=True)
class Atlas:
    """A cohort and the folders of its work. Each stage fills the folder that it is given."""

    sheet: Sheet
    settings: Settings
    sampling: Sampling
    #: Each input's store and sample, which do not depend on the other inputs.
    prepared: dict[str, Path]
    shared: Path

    @property
    def learnt(self) -> Path:
        return self.shared / "learnt"

    @property
    def joined(self) -> Path:
        return self.shared / "joined"

    def labelled(self, name: str) -> Path:
        return self.shared / f"section-{name}"

    def prepare(self, name: str, folder: Path, workers: Workers) -> None:
        """Read an input, analyse its image, store it, and cut its share of the sample."""
        row = self.sheet.only(name)
        table_key = self.settings.tables["table"].get("table_key")
        data = row.read(**{"backed": False, **self.settings.tables["input"]}, table_key=table_key)
        analysis = replace(self._analysis(data, workers), supplied=row.supplied(), inputs=list(self.prepared))
        analysis.run(step.name for step in self._steps("prepare"))
        tissue = analysis.tissue
        sm.write(data, folder / "input.zarr")
        np.save(
            folder / "ids.npy", pd.util.hash_array(tissue.table.obs_names.to_numpy(object), categorize=False)
        )

        sections = tissue.table.obs["library_id"].cat
        n_wanted = self.sampling.of_section(len(tissue), len(self.sheet) * len(sections.categories))
        rng = np.random.default_rng([self.settings.seed, *name.encode()])
        for code in range(len(sections.categories)):
            rows = np.flatnonzero((sections.codes.to_numpy() == code) & tissue.in_tissue)
            tiles = sample_tiles(tissue.coordinates[rows], n_wanted, rng)
            sample = tissue.table[rows[tiles]].to_memory(copy=True)
            del sample.uns["spatialdata_attrs"]
            _save(sample, folder / f"sample-{code}.h5ad")
        (folder / "sections.json").write_text(json.dumps(sections.categories.tolist()))

    def learn(self, folder: Path, workers: Workers) -> None:
        """Join the samples, which decides the cohort's genes, and fit what all sections share."""
        files = {
            section: self.prepared[name] / f"sample-{code}.h5ad"
            for name in self.prepared
            for code, section in enumerate(self._sections(name))
        }
        table = sm.read(list(files.values()), names=list(files), backed=False)["table"]
        self._restore_prepared(table, list(files.values()))
        for column, values in self.sheet.facts.select_dtypes("category").items():
            table.obs[column] = pd.Categorical(table.obs[column], values.cat.categories)
        _save(_first_rows(table), folder / "template.h5ad")
        (folder / "ids_repeat.json").write_text(json.dumps(self._ids_repeat()))
        tell(
            f"What the sections share was learnt from {table.n_obs:,} locations, in tiles of every section. "
            "Each section was then analysed whole."
        )
        analysis = self._analysis(table, workers)
        analysis.run(step.name for step in self._steps("transfer", "combine"))
        (folder / "outputs").mkdir()
        outputs.write_fits(analysis.transferable, folder / "outputs")
        _save(table, folder / "sample.h5ad")

    def label(self, name: str, folder: Path, workers: Workers) -> None:
        """Apply the fits to a whole input. Keep its results by location, and its part of the tests."""
        data = self._read(name, self.learnt / "template.h5ad", backed=False)
        analysis = self._analysis(data, workers)
        for step in self._steps("transfer", "combine"):
            saved = self.learnt / "outputs" / "fits" / f"{step.name}.zarr"
            if treatment(step) == "transfer":
                analysis.call(Step.named("transfer"), fit=self.settings.tables[step.name].get("fit", saved))
            elif data["table"].n_vars:
                analysis.call(step)
                fit = analysis.fits[step.name]
                part = xr.DataTree.from_dict(
                    {"estimates": fit.estimates.drop_dims("location", errors="ignore")}
                )
                sm.Fit(part, fit.settings).save(folder / f"{step.name}.zarr")
            analysis.fits.clear()
        if steps := self._steps("compare"):
            _save(donors.summed(analysis.tissue, steps, self.settings), folder / "sums.h5ad")
        (folder / "outputs").mkdir()
        table = data["table"]
        outputs.write_by_location(analysis.tissue, folder / "outputs", name)
        _save(AnnData(obs=table.obs, obsm=dict(table.obsm), obsp=dict(table.obsp)), folder / "results.h5ad")

    def join(self, folder: Path, workers: Workers) -> None:
        """Finish the tests from the sections' parts, and write the cohort's tables and store."""
        out = folder / "outputs"
        out.mkdir()
        template = self._summarise(folder, workers)
        for name in self.prepared:
            for file in (self.labelled(name) / "outputs").iterdir():
                _append_rows(file, out / file.name)
        stores = [prepared / "input.zarr" for prepared in self.prepared.values()]
        write_stacked(template, self._tables(template), stores, out / "result.zarr")

    def summary(self) -> AnnData:
        """The sample, with the results that all sections share."""
        return _load(self.joined / "summary.h5ad")

    def loaders(self) -> dict[str, Callable[[], Any]]:
        """For each input, a function that opens it with all its results."""
        return {name: partial(self._open, name) for name in self.prepared}

    def _restore_prepared(self, table: AnnData, samples: list[Path]) -> None:
        """Joining drops the records in `uns`, and the appearance unless every section has an image."""
        lost = {step.key(self.settings.arguments(step.name)) for step in self._steps("prepare")} - {
            *table.obsm
        }
        first = 0
        for part in map(_load, samples):
            table.uns = {**part.uns, **table.uns}
            for key in lost & set(part.obsm):
                if key not in table.obsm:
                    table.obsm[key] = blank_like(part.obsm[key], table.obs_names)
                stored = table.obsm[key]
                getattr(stored, "iloc", stored)[first : first + part.n_obs] = np.asarray(part.obsm[key])
            first += part.n_obs

    def _summarise(self, folder: Path, workers: Workers) -> AnnData:
        """Give the sample the results of the whole cohort, and return the layout of the cohort's table."""
        sample = _load(self.learnt / "sample.h5ad")
        # A fit has results that a transfer lacks, such as each location's place in the tree of domains.
        transferred = self._results(next(iter(self.prepared)))
        for slot in ("obs", "obsm", "obsp"):
            for name in set(getattr(sample, slot)) - set(getattr(transferred, slot)):
                del getattr(sample, slot)[name]
        self._combine_tests(sample)
        self._compare_donors(sample, workers)
        _save(sample, folder / "summary.h5ad")
        outputs.write_summaries(self._analysis(sample, workers).tissue, folder / "outputs")
        template = _first_rows(sample)
        _save(template, folder / "template.h5ad")
        return template

    def _open(self, name: str) -> Any:
        data = self._with_results(name, backed=True)
        shared = _load(self.joined / "template.h5ad")
        table = data["table"]
        table.var = shared.var
        table.varm = shared.varm
        table.uns = {**shared.uns, "spatialdata_attrs": table.uns["spatialdata_attrs"]}
        return data

    def _read(self, name: str, template: Path, *, backed: bool) -> Any:
        """An input's store, with the cohort's genes and ids."""
        data = sm.read(self.prepared[name] / "input.zarr", backed=backed)
        with quiet_libraries():
            table = conform(data["table"], _load(template))
            if json.loads((self.learnt / "ids_repeat.json").read_text()):
                table.obs_names = table.obs_names + "-" + table.obs["library_id"].astype(str).to_numpy()
            data["table"] = table
        return data

    def _with_results(self, name: str, *, backed: bool) -> Any:
        data = self._read(name, self.learnt / "template.h5ad", backed=backed)
        results = self._results(name)
        table = data["table"]
        table.obs = results.obs
        table.obsm = results.obsm
        table.obsp = results.obsp
        return data

    def _tables(self, template: AnnData) -> Iterator[AnnData]:
        """Each input's finished table. What a section numbers for itself, such as zones, is numbered on."""
        n_earlier: dict[str, int] = {}
        copies = donors.label_copies(template)
        for name in self.prepared:
            table = self._with_results(name, backed=False)["table"]
            for column in table.obs.filter(regex="_zone_id$").select_dtypes("category"):
                first = n_earlier.get(column, 0) + 1
                n_earlier[column] = first + len(table.obs[column].cat.categories) - 1
                numbers = [str(number) for number in range(first, n_earlier[column] + 1)]
                table.obs[column] = table.obs[column].cat.rename_categories(numbers)
            for copy, original in copies.items():
                table.obs[copy] = table.obs[original]
            yield table
            del table

    def _combine_tests(self, sample: AnnData) -> None:
        """Put the tests of all sections in the place of the sample's own."""
        for step in self._steps("combine") if sample.n_vars else ():
            parts = (
                sm.Fit.load(self.labelled(name) / f"{step.name}.zarr").estimates for name in self.prepared
            )
            key = str(step.key(self.settings.arguments(step.name)))
            own, settings = slots.stored(sample, key)
            by_location = {name: item.variable for name, item in own.items() if item.dims == ("location",)}
            tissue = sm.Tissue.of(sample)
            combined = markers.combine_sections(parts).assign(by_location)
            slots.write(tissue, key, combined.assign_coords(location=tissue.locations), settings)

    def _compare_donors(self, sample: AnnData, workers: Workers) -> None:
        if steps := self._steps("compare"):
            parts = (_load(self.labelled(name) / "sums.h5ad") for name in self.prepared)
            with quiet_libraries():
                sums = donors.joined(parts, sample)
            for step in steps:
                donors.compare(step, self._analysis(sums, workers), self._analysis(sample, workers))

    def _results(self, name: str) -> AnnData:
        return _load(self.labelled(name) / "results.h5ad")

    def _ids_repeat(self) -> bool:
        """Whether ids need their section's name, as when `sm.read` joins inputs."""
        hashes = np.concatenate([np.load(prepared / "ids.npy") for prepared in self.prepared.values()])
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any())

    def _sections(self, name: str) -> list[str]:
        return json.loads((self.prepared[name] / "sections.json").read_text())

    def _steps(self, *treatments: Treatment) -> list[Step]:
        return [step for step in map(Step.named, self.settings.steps) if treatment(step) in treatments]

    def _analysis(self, data: Any, workers: Workers) -> Analysis:
        settings = deepcopy(self.settings)
        settings.tables["table"].pop("table_key", None)  # It named the inputs' table.
        return Analysis(data, settings, workers.n_jobs, workers.client, say=lambda _: None)


def _first_rows(table: AnnData) -> AnnData:
    """A row of each section. Slicing would drop the other rows' categories."""
    with anndata.settings.override(remove_unused_categories=False), quiet_libraries():
        return table[~table.obs["library_id"].duplicated().to_numpy()].copy()


def _append_rows(file: Path, target: Path) -> None:
    """Files that several sections have are tables, which go on under one header."""
    if not target.exists():
        shutil.copyfile(file, target)
        return
    with file.open("rb") as rows, target.open("ab") as table:
        rows.readline()
        shutil.copyfileobj(rows, table)


def _save(table: AnnData, path: Path) -> None:
    with quiet_libraries():
        write_h5ad(table, path)


def _load(path: Path) -> AnnData:
    with quiet_libraries():
        return anndata.read_h5ad(path)
