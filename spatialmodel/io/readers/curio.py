"""The output of Curio Seeker."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ..matrices import read_market
from ..reader import Reader
from ..samples import Sample, samples_at
from ..text.locations import read_locations
from .slideseq import bead_scale

if TYPE_CHECKING:
    from anndata import AnnData


_COUNTS = [r"MoleculesPerMatchedBead\.mtx", r"anndata\.h5ad"]
_BEADS = r"MatchedBeadLocation\.csv"


@dataclass(frozen=True)
class Curio(Reader):
    """Curio Seeker's beads, in micrometres, from its Matrix Market files or else its h5ad file."""

    name: ClassVar[str] = "curio"

    def find(self, path: Path) -> Mapping[str, Path]:
        return {name: file for name, file in samples_at(path, _COUNTS).items() if _is_curio(file)}

    def read(self, path: Path) -> AnnData:
        from ..stores.opening import read_h5ad

        sample = Sample.of(path, _COUNTS)
        if ".mtx" in path.suffixes:
            table = read_market(path, sample)
            beads = read_locations(sample.require("MatchedBeadLocation.csv", _BEADS))
            beads.attach(table, partly=True)
            table = beads.drop_unplaced(table)
        else:
            table = read_h5ad(path, backed=None)
        positions = table.obsm.get("spatial", table.obsm.get("X_spatial"))
        table.uns["microns_per_unit"] = 1.0 if positions is None else bead_scale(positions, usual=1.0)
        return table


def _is_curio(file: Path) -> bool:
    """Anyone may call a file anndata.h5ad, so that needs one of the pipeline's others beside it."""
    companions = (_BEADS, r"cluster_assignment\.txt", r"variable_features_spatial_moransi\.txt")
    return ".mtx" in file.suffixes or Sample.of(file, _COUNTS).find(*companions) is not None
