"""Describes the image around each location."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.component import describe
from ..core.errors import InputError, listing
from ..core.runtime import Runtime, Seed
from ..data.tissue import Tissue
from ..histology.appearance import Grid, averaging, encode, side_for, standardised
from ..histology.defaults import DEFAULTS
from ..histology.encoder import SQUARE, Encoder, resolve_encoder
from ..histology.errors import Misaligned
from ..histology.scans import section_scans
from ..results.slots import require_key
from ..spatial.graph import measure_spacing


def appearance(
    data: Any,
    encoder: Encoder | str | Mapping[str, Any] = "texture",
    microns_per_pixel: float | None = None,
    *,
    image: str | None = None,
    table_key: str | None = None,
    section_key: str | None = None,
    key_added: str = "appearance",
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> None:
    """Describe how the tissue looks around each location, from a full scan or a thumbnail.

    An encoder describes each 16 µm square of the image. A location gets the mean of the squares within half
    the distance to its neighbours. Each feature is then standardised in each section.

    Parameters
    ----------
    data
        A SpatialData with an image, or an AnnData with scanpy's `uns["spatial"]`.
    encoder
        An `Encoder` or its name. The built-in one measures stain and texture. With the deep plugin, any timm
        model will do, such as "timm/resnet18.a1_in1k".
    microns_per_pixel
        The size of the image's finest pixels. By default it follows from the spacing of the locations.
    image
        The image to use. By default, each section's finest in colour.
    key_added
        Where to write.
    table_key, section_key, n_jobs, client, rng
        As in `sm.fit`.

    Returns
    -------
    Nothing. Writes `obsm["appearance"]`, locations × features, with NaN for locations off the image, and
    the settings in `uns["appearance"]`.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(100, 20), microns_per_pixel=2)
    >>> sm.pp.appearance(sdata)
    >>> sdata["table"].obsm["appearance"].shape
    (100, 72)
    """
    runtime = Runtime.create(rng, n_jobs, client)
    chosen = resolve_encoder(encoder)
    tissue = Tissue.of(data, table_key=table_key, section_key=section_key)
    _require_free(key_added, tissue.table)
    scans = section_scans(tissue, image, microns_per_pixel, runtime, guess=True)
    if not scans:
        raise Misaligned("No image shares a coordinate system with the table's locations.")
    side = side_for(chosen, scans.values())
    described = []
    with runtime.running():
        for section, scan in scans.items():
            grid = Grid.of(scan, side, chosen, runtime)
            rows = np.flatnonzero(tissue.sections == section)
            points = grid.place(tissue.coordinates[rows])
            radius = measure_spacing(points).pitch / 2
            on_image = grid.holds(points)
            squares = grid.near(points[on_image], radius + DEFAULTS.appearance.disc_margin)
            means = averaging(points[on_image], squares, radius) @ encode(grid, squares, chosen, runtime)
            described.append((rows[on_image], standardised(means, tissue.in_tissue[rows[on_image]])))

    values = np.full((len(tissue), described[0][1].shape[1]), np.nan, np.float32)
    for rows, means in described:
        values[rows] = means
    if (bare := np.isnan(values[:, 0]) & tissue.in_tissue).any():
        runtime.note(
            f"{bare.sum():,} locations are on no image, and have no appearance: "
            f"{listing(tissue.locations[bare], 3)}."
        )
    tissue.table.obsm[key_added] = values
    tissue.table.uns[key_added] = {
        "encoder": json.dumps(describe(chosen)),
        "microns_per_pixel": SQUARE / side,
        "notes": json.dumps(runtime.notes),
    }


def _require_free(key: str, table: Any) -> None:
    require_key(key)
    ours = isinstance(table.uns.get(key), Mapping) and "encoder" in table.uns[key]
    if not ours and (key in table.uns or (key in table.obsm and key != "appearance")):
        raise InputError(f"The table already holds other data under {key!r}. Choose another key_added.")
