"""The report's part on the image: how far upsampled maps can be trusted, and the classes of nuclei."""

from dataclasses import dataclass

from .. import get
from .results import Results
from .tables import Table


@dataclass(frozen=True)
class Histology:
    """The scores of each upsampled result, by its key."""

    upsampled: dict[str, Table]

    @classmethod
    def of(cls, results: Results) -> "Histology | None":
        upsampled = {
            key: Table.plain(key, get.upsampled(results.tissue, key)) for key in results.keys("upsampling")
        }
        return cls(upsampled) if upsampled else None
