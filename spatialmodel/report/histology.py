"""The report's part on the image: the classes of nuclei, and how far upsampled maps can be trusted."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import get
from ..core.errors import InputError
from .packing import data_uri
from .results import Results
from .scan import as_jpeg
from .tables import Table


@dataclass(frozen=True)
class Histology:
    """What is known of each class of nuclei, and the scores of each upsampled result by its key."""

    classes: dict[str, dict[str, Any]]
    upsampled: dict[str, Table]

    @classmethod
    def of(cls, results: Results) -> "Histology | None":
        keys = results.keys("upsampling")
        upsampled = {key: _scores(results, key) for key in keys}
        classes = _classes(results)
        return cls(classes, upsampled) if classes or upsampled else None


def _scores(results: Results, key: str) -> Table:
    of_domains = results.stored[key].settings["model"]["of"] == results.first("domains")
    return Table.plain(key, get.upsampled(results.tissue, key), map="domain" if of_domains else "text")


def _classes(results: Results) -> dict[str, dict[str, Any]]:
    """Each class's `examples` if there is an image, and the `genes` that follow it if there are counts."""
    from PIL import Image

    tissue = results.tissue
    classes: dict[str, dict[str, Any]] = {}
    if "n_nuclei" in tissue.table.obs and "composition" in tissue.table.uns:
        with suppress(InputError):
            described = get.nuclei_classes(tissue, modules_key=results.first("modules") or "")
            for row in [] if described.attrs["stale"] else described.to_dict("records"):
                lists = {name: list(filter(None, row[name].split(", "))) for name in ("genes", "modules")}
                classes[row["class"]] = row | lists
    with suppress(InputError):
        for name, examples in get.nuclei_examples(tissue.data).items():
            strip = as_jpeg(Image.fromarray(np.hstack(list(examples))))
            classes.setdefault(name, {})["examples"] = data_uri(strip, "image/jpeg")
    return classes
