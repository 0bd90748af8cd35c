"""One table of a SpatialData or an AnnData, as models see it: counts, coordinates, sections and images."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.errors import InputError, listing
from ..core.limits import MAX_GENES, MAX_LOCATIONS
from . import elements, images
from .axes import stored_coordinates
from .counts import Counts, MissingCounts
from .elements import Picture
from .fields import field_codes, laid_out, slide_positions
from .frames import Frames
from .gene_classes import technical_class
from .gene_matching import gene_labels, match_genes
from .genes import MEASURED_KEY, WHOLE_TRANSCRIPTOME, find_genes, gene_symbols, infer_measured, unique_names
from .layers import matrix_of, where_counts_are
from .reads import record_read
from .sections import are_stacked, libraries_in_barcodes, require_fields_apart, require_one_section

#: In `uns`, it marks a table as some sections of a cohort, and names the first. A sample has "".
PART_KEY = "spatialmodel_part"
ONE_SECTION = "section"
_LOCATED = ("points", "shapes", "labels")


def choose_table(sdata: Any, table_key: str | None) -> str:
    """The name of the table to use: the one given, or the only one, or the only one with genes."""
    if not sdata.tables:
        raise InputError("The SpatialData has no table.")
    names = [name for name, table in sdata.tables.items() if table.n_vars] or list(sdata.tables)
    if table_key is None and len(names) == 1:
        return names[0]
    if table_key is None or table_key not in sdata.tables:
        raise InputError(f"Choose a table with table_key: {listing(sdata.tables)}.")
    return table_key


def _as_sections(labels: pd.Series) -> pd.Categorical:
    if labels.isna().any():
        raise InputError(f"obs[{labels.name!r}] names no section for {listing(labels.index[labels.isna()])}.")
    sections = pd.Categorical(labels).remove_unused_categories()
    return sections.rename_categories(unique_names(sections.categories))


@dataclass(frozen=True)
class Tissue:
    """One table and its geometry, in the table's order. Each part is read and checked at first use."""

    data: Any
    table: Any
    layer: str | None = None
    section_key: str | None = None
    #: The table's rows that this tissue covers (None: all). Every array below has only these.
    rows: np.ndarray | None = None
    #: The tissue on all rows, if this is a subset of it.
    whole: "Tissue | None" = field(default=None, repr=False)
    #: The columns that may count as genes (None: all).
    columns: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        data: Any,
        *,
        table_key: str | None = None,
        layer: str | None = None,
        section_key: str | None = None,
    ) -> "Tissue":
        """Wrap a SpatialData or an AnnData. A `Tissue` is returned as it is."""
        if isinstance(data, Tissue):
            return data
        table = data
        if hasattr(data, "tables"):
            table = data.tables[choose_table(data, table_key)]
        if not hasattr(table, "obs_names"):
            raise InputError(f"Expected a SpatialData or an AnnData, not {type(data).__name__}.")
        if not isinstance(table.obs, pd.DataFrame):
            raise InputError("The table's obs is lazy. Open it with sm.read(path, backed=True) instead.")
        if table.n_obs == 0:
            raise InputError("The table has no rows.")
        if table.n_obs > MAX_LOCATIONS or table.n_vars > MAX_GENES:
            raise InputError(
                f"The table is {table.n_obs:,} × {table.n_vars:,}, past the limit of "
                f"{MAX_LOCATIONS:,} locations and {MAX_GENES:,} genes."
            )
        return cls(data, table, layer, section_key)

    @classmethod
    def of_images(cls, sdata: Any) -> "Tissue":
        """Wrap a SpatialData that has no table, as a tissue of no locations."""
        from anndata import AnnData

        return cls(sdata, AnnData())

    def __len__(self) -> int:
        return self.table.n_obs if self.rows is None else len(self.rows)

    @property
    def is_part(self) -> bool:
        """Whether the table holds only some of a cohort's locations."""
        return PART_KEY in self.table.uns

    @property
    def is_sample(self) -> bool:
        """Whether those are tiles of all its sections."""
        return bool(self.table.uns.get(PART_KEY) == "")

    @property
    def has_several_sections(self) -> bool:
        """Whether the table, or the cohort that it is part of, needs a section's name to tell them apart."""
        return self.is_part or len(self.named_sections.categories) > 1

    def reading(self, layer: str | None, section_key: str | None) -> "Tissue":
        """The same rows with another layer or other sections. What was checked is kept if neither differs."""
        if (layer, section_key) == (self.layer, self.section_key):
            return self
        whole = self.whole and self.whole.reading(layer, section_key)
        return replace(self, layer=layer, section_key=section_key, whole=whole)

    def subset(self, mask: np.ndarray) -> "Tissue":
        """The same tissue on fewer rows, without copying the table or checking its counts again."""
        tissue = replace(
            self, rows=self.own_rows(np.arange(self.table.n_obs))[mask], whole=self.whole or self
        )
        if "counts" in vars(self):
            vars(tissue)["counts"] = self.counts.subset(mask)
        return tissue

    def only_genes(self, mask: np.ndarray) -> "Tissue":
        """The same tissue as if its other genes had not been measured. They keep their place, as zeros."""
        return self if mask[self.is_gene].all() else replace(self, columns=mask & self.is_gene)

    def own_rows(self, values: Any) -> Any:
        """This tissue's rows of something that has one for each row of the table."""
        if self.rows is None:
            return values
        return values.iloc[self.rows] if hasattr(values, "iloc") else values[self.rows]

    def obs(self, column: str) -> pd.Series:
        """One column of `obs`. If a profile reads it, the result goes stale when the column changes."""
        values = self._column(column)
        record_read("obs", str(values.name))
        return values

    def labels(self, column: str) -> pd.Categorical:
        """One column of `obs` as labels. Unlike `obs`, it says that other names would change nothing."""
        values = self._column(column)
        record_read("obs", str(values.name), as_labels=True)
        return pd.Categorical(values)

    def has_column(self, column: str) -> bool:
        """Whether `obs` can read this column."""
        return self._saved_name(column) in self.table.obs

    def _saved_name(self, column: str) -> str:
        """A column is also known by the name that it had before `read` made that fit for a store."""
        return column if column in self.table.obs else re.sub(r"[^\w.-]", "_", str(column))

    def _column(self, column: str) -> pd.Series:
        if not self.has_column(column):
            raise InputError(
                f"obs has no column {column!r}. It has {listing(self.table.obs.columns, most=20)}."
            )
        return self.own_rows(self.table.obs[self._saved_name(column)])

    @property
    def obsm_keys(self) -> list[str]:
        """The entries of `obsm` that hold data, which a result's record of its inputs does not."""
        records = {f"{key}_inputs" for key in self.table.uns}
        return [key for key in self.table.obsm if key not in records]

    @property
    def appearances(self) -> list[str]:
        """The entries of `obsm` that `pp.appearance` wrote. Its record in `uns` tells, whatever their key."""
        records = {key: self.table.uns.get(key) for key in self.table.obsm}
        return [key for key, record in records.items() if isinstance(record, Mapping) and "encoder" in record]

    def obsm(self, key: str) -> Any:
        """One entry of `obsm`: an array, a sparse matrix or a DataFrame."""
        if key not in self.obsm_keys:
            raise InputError(f"obsm has no entry {key!r}. It has {listing(self.obsm_keys, most=20)}.")
        record_read("obsm", key)
        return self.own_rows(self.table.obsm[key])

    @cached_property
    def locations(self) -> pd.Index:
        """A unique id for each location."""
        return self.own_rows(unique_names(self.table.obs_names))

    @cached_property
    def genes(self) -> pd.Index:
        """A unique name for each gene: its own, with a suffix on repeats."""
        return unique_names(self.table.var_names)

    @property
    def gene_order(self) -> np.ndarray:
        """The genes' positions by symbol and then by name, so that the table's order cannot matter."""
        return np.lexsort([self.genes, self.symbols])

    @cached_property
    def symbols(self) -> pd.Index:
        """Each gene's symbol: its name, unless that is an id and `var` has the symbol. These may repeat."""
        return gene_symbols(self.table.var)

    @cached_property
    def gene_labels(self) -> xr.DataArray:
        """`genes` with their ids and symbols. A fit keeps its genes' `coords`, for `locate_genes`."""
        return gene_labels(self.table.var)

    def locate_genes(self, wanted: Iterable[Any]) -> np.ndarray:
        """The column of each wanted gene, or -1. Give names, symbols, ids or a fit's `gene` coordinate."""
        return match_genes(wanted, self.gene_labels)

    @cached_property
    def gene_classes(self) -> np.ndarray:
        """Each gene's technical class, such as "mitochondrial". An ordinary gene has ""."""
        return technical_class(self.symbols)

    @cached_property
    def is_gene(self) -> np.ndarray:
        """For each column: False for control probes, blanks and antibodies, which `counts` reads as zeros."""
        return find_genes(self.table.var) if self.columns is None else self.columns

    @cached_property
    def measured(self) -> np.ndarray:
        """Sections × columns: False where a section's panel lacks a gene, so that its zeros mean nothing.

        This is the record that `sm.read` keeps or, in a table that the user joined, what the counts show.
        """
        parts, measured = (self.whole or self)._panels
        sections = self.named_sections
        holds = np.zeros((len(sections.categories), len(measured)), bool)
        holds[sections.codes, self.own_rows(parts)] = True
        return np.stack([measured[own].all(axis=0) for own in holds])

    @cached_property
    def shared_genes(self) -> np.ndarray:
        """For each column: whether it is a gene that every section measured."""
        return self.is_gene & self.measured.all(axis=0)

    @cached_property
    def _panels(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's part of the table, and the columns that each part measured."""
        record = self.table.varm.get(MEASURED_KEY)
        if isinstance(record, pd.DataFrame) and "library_id" in self.table.obs:
            libraries = _as_sections(self._column("library_id"))
            if libraries.categories.isin(record.columns).all():
                return libraries.codes, record[libraries.categories].to_numpy(bool).T
        sections = self.named_sections
        if len(sections.categories) == 1 or self.table.n_vars == 0:
            return np.zeros(len(self), np.int8), np.ones((1, self.table.n_vars), bool)
        measured = infer_measured(self.counts.totals_by(sections.codes, len(sections.categories)))
        if self.counts.gaps is not None:
            listed = ~self.counts.gaps.genes
            measured = listed | (measured & (listed.sum(axis=1, keepdims=True) >= WHOLE_TRANSCRIPTOME))
        return sections.codes, measured

    @cached_property
    def fields(self) -> np.ndarray | None:
        """A code from 0 for each location's field of view, never shared between sections. None if unknown."""
        if self._fields is None:
            return None
        in_section = self.named_sections.codes.astype(np.int64) * (self._fields.max() + 1) + self._fields
        return pd.factorize(in_section, sort=True)[0].astype(np.int32)

    @cached_property
    def _fields(self) -> np.ndarray | None:
        codes = field_codes(self.table.obs, ["library_id", self.section_key or "library_id"])
        return None if codes is None else self.own_rows(codes)

    @cached_property
    def in_tissue(self) -> np.ndarray:
        """False for spots that the platform marked as outside the tissue."""
        if "in_tissue" not in self.table.obs:
            return np.ones(len(self), bool)
        codes, values = pd.factorize(self._column("in_tissue"), use_na_sentinel=False)
        return ~values.astype(str).isin(["0", "0.0", "False", "FALSE"])[codes]

    @cached_property
    def coordinates(self) -> np.ndarray:
        """Locations × 2 or 3, float64: `obsm["spatial"]`, or else the centres of the annotated elements.

        If those are positions within each field of view, the table's positions on the slide take their place.
        """
        coordinates = self._on_slide
        missing = ~np.isfinite(coordinates).all(axis=1)
        if missing.any():
            raise InputError(
                f"These locations have a missing coordinate: {listing(self.locations[missing])}."
            )
        if coordinates.shape[1] == 3 and not np.ptp(coordinates[:, 2]):
            return np.ascontiguousarray(coordinates[:, :2])
        return coordinates

    @cached_property
    def _on_slide(self) -> np.ndarray:
        if self.whole is not None and self._fields is not None:
            return self.own_rows(self.whole._on_slide)
        if "spatial" in self.table.obsm:
            on_array = self.table.obs.filter(["array_col", "array_row"])
            stored = stored_coordinates(
                self.own_rows(self.table.obsm["spatial"]), self.own_rows(on_array).to_numpy()
            )
        else:
            stored = self._frames.centres()
        if self._fields is None:
            return stored
        others = [self.own_rows(positions) for positions in slide_positions(self.table)]
        if self._frames.field_moves and "spatial" in self.table.obsm:
            others.append(self._frames.with_fields_moved(stored))
        return laid_out([stored, *others], self._fields) if others else stored

    @cached_property
    def _frames(self) -> Frames:
        key = self.table.uns.get("spatialdata_attrs", {}).get("instance_key")
        ids = self._column(key) if key in self.table.obs else None
        return Frames(None if self.data is self.table else self.data, self.regions, ids, self._fields)

    @cached_property
    def regions(self) -> pd.Categorical | None:
        """The element that each row annotates, if the table says."""
        key = self.table.uns.get("spatialdata_attrs", {}).get("region_key")
        return _as_sections(self._column(key)) if key in self.table.obs else None

    @cached_property
    def named_sections(self) -> pd.Categorical:
        """The sections that `section_key`, or else the regions and `library_id`, name. Maybe just one."""
        if self.section_key is not None:
            return _as_sections(self._column(self.section_key))
        found = [_as_sections(self._column("library_id"))] if "library_id" in self.table.obs else []
        if self.regions is not None and not self._fields_adjoin(found):
            found.append(self.regions)
        found = [labels for labels in found if len(labels.categories) > 1]
        if not found and (numbers := libraries_in_barcodes(self.table.obs_names)) is not None:
            return _as_sections(self.own_rows(numbers))
        if not found:
            name = self.table.uns.get(PART_KEY) or ONE_SECTION
            return pd.Categorical.from_codes(np.zeros(len(self), np.int8), pd.Index([name]))
        codes, pairs = pd.MultiIndex.from_arrays(found).factorize(sort=True)
        finest = max(found, key=lambda labels: len(labels.categories))
        if len(finest.categories) == len(pairs):
            return finest
        return pd.Categorical.from_codes(codes, unique_names(["-".join(pair) for pair in pairs]))

    def _fields_adjoin(self, libraries: list[pd.Categorical]) -> bool:
        """Whether the regions are only fields of view that lie side by side, and so are not sections."""
        if self._fields is None or not self._frames.regions_are_fields:
            return False
        slides = pd.Series(self._fields).groupby(libraries[0].codes if libraries else np.zeros(len(self)))
        return not any(
            are_stacked(self.coordinates[rows], self._fields[rows]) for rows in slides.indices.values()
        )

    @cached_property
    def sections(self) -> pd.Categorical:
        """Each location's section, with text categories that all occur. Unnamed overlaps are refused."""
        sections = self.named_sections
        in_table = pd.Series(self.own_rows(np.arange(self.table.n_obs)))
        for rows in in_table.groupby(sections.codes).indices.values():
            if self._fields is not None:
                require_fields_apart(self.coordinates[rows], self._fields[rows])
            if self.section_key is None:
                require_one_section(self.coordinates[rows], self.table.obs, in_table.to_numpy()[rows])
        return sections

    @cached_property
    def counts(self) -> Counts:
        """The genes' raw counts, checked. Columns that are not genes keep their place, as zeros."""
        return self._checked(self.is_gene)

    @cached_property
    def all_counts(self) -> Counts:
        """The raw counts with controls and antibodies, for showing them."""
        return self.counts if self.is_gene.all() else self._checked(np.ones_like(self.is_gene))

    def _checked(self, columns: np.ndarray) -> Counts:
        matrix = matrix_of(self.table, self.layer)
        try:
            counts = Counts.of(matrix, self.rows).only(columns)
            try:
                _ = counts.margins
            except MissingCounts:
                # Joining dense tables fills the genes that a section lacks with NaN.
                counts = counts.without_gaps((self.whole or self).named_sections.codes)
                _ = counts.margins
        except InputError as error:
            raise InputError(f"{error}{where_counts_are(self.table, self.layer)}") from None
        return counts

    def names(self, *kinds: str) -> list[str]:
        """The elements of these kinds: "images", "points", "shapes" or "labels". An AnnData has none."""
        return [name for kind in kinds for name in getattr(self.data, kind, ())]

    def affine(self, name: str, section: str | None = None) -> np.ndarray | None:
        """The 3 × 3 matrix from an element's (x, y, 1) to a section's coordinates.

        For a raster these are its finest pixels. None if the two share no coordinate system.
        """
        own = elements.systems(self.data[name])
        if self._annotated(section) is None and len(own) == 1:
            return next(iter(own.values()))
        return elements.between(own, self.systems(section), name)

    def systems(self, section: str | None = None) -> dict[str, np.ndarray]:
        """The matrix from a section's coordinates to each coordinate system that it is in."""
        if (region := self._annotated(section)) is None:
            return {"global": np.eye(3)}
        return self._frames.systems(region, self._on_slide if "spatial" in self.table.obsm else None)

    def element(self, name: str, section: str | None = None) -> str:
        """`{name}_{section}` if it is there, as `read` names those of several inputs, or else `name`."""
        known = self.names(*_LOCATED)
        own = (f"{name}_{end}" for end in (section, str(self._annotated(section)).removeprefix("locations_")))
        return next((candidate for candidate in own if candidate in known), name)

    def points(self, name: str, section: str | None = None) -> pd.DataFrame | None:
        """Points, or the centres of shapes or labels, with `x` and `y` in a section's coordinates.

        None if the section's `element` of that name shares no coordinate system with it.
        """
        known = self.names(*_LOCATED)
        if (chosen := self.element(name, section)) not in known:
            where = f" for the section {section!r}" if len(self.named_sections.categories) > 1 else ""
            raise InputError(f"There is no element {name!r}{where}. There are: {listing(known, most=20)}.")
        if (affine := self.affine(chosen, section)) is None:
            return None
        points = elements.as_points(self.data[chosen])
        moved = elements.apply_affine(affine, points[["x", "y"]].to_numpy(np.float64))
        return points.assign(x=moved[:, 0], y=moved[:, 1])

    def images(self, section: str | None = None) -> list[Picture]:
        """Every resolution of every image that can be placed on a section, finest first."""
        in_uns = images.in_library(self.library(section))
        return images.finest_first(
            in_uns + images.in_elements(self.data, partial(self.affine, section=section))
        )

    def library(self, section: str | None = None) -> Any:
        """A section's entry in `uns["spatial"]`, where scanpy keeps Visium's images and scale factors."""
        libraries = images.libraries(self.table)
        if not libraries or (len(libraries) == 1 and len(self.named_sections.categories) == 1):
            return next(iter(libraries.values()), {})
        return libraries.get(self.library_id(section), {})

    def library_id(self, section: str | None = None) -> str | None:
        """The name that a section has in `obs["library_id"]`, by which `uns` knows it."""
        if "library_id" not in self.table.obs:
            return section
        return self._commonest(_as_sections(self._column("library_id")), section)

    def _commonest(self, labels: pd.Categorical, section: str | None) -> str:
        codes = labels.codes if section is None else labels.codes[self.named_sections == section]
        return str(labels.categories[np.bincount(codes).argmax()])

    def _annotated(self, section: str | None) -> str | None:
        """The name of the element that a section's rows annotate, if it is there."""
        region = None if self.regions is None else self._commonest(self.regions, section)
        return None if region is None or self._frames.element(region) is None else region
