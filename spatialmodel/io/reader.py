"""The interface for a platform's files."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ..core.component import Component

if TYPE_CHECKING:
    from anndata import AnnData
    from spatialdata import SpatialData


class Reader(Component):
    """Recognises one platform's files, and reads each sample in them.

    `sm.read` asks every registered reader. It passes its own arguments `locations`, `bin_size` and
    `backed` on to a reader that is a dataclass with a field of that name.
    """

    kind: ClassVar[str] = "reader"
    #: Whether to ask this reader only when no other finds a sample, as for a general format.
    is_fallback: ClassVar[bool] = False

    @abstractmethod
    def find(self, path: Path) -> Mapping[str, Path]:
        """Name the samples at `path`, a file or a folder, each with the file for `read`.

        Return nothing, quickly and without an error, for another platform's files. Subfolders are asked
        about in turn. The name of a sample that is alone may be empty.
        """

    @abstractmethod
    def read(self, path: Path) -> AnnData | SpatialData:
        """Read one sample from the file that `find` gave for it.

        An AnnData has raw counts in `X` and the positions on the slide in `obsm["spatial"]`. Where the
        files say so, it has `uns["microns_per_unit"]`, `obs["fov"]` and `var["feature_types"]`.
        """
