"""Maps finer than the spots, and maps of other slides from their images alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from ..core.component import describe
from ..core.errors import InputError, listing
from ..core.fit import Fit
from ..core.runtime import Runtime, Seed
from ..data import elements as tissue_elements
from ..data.reads import recorded_reads
from ..data.tissue import Tissue
from ..histology.appearance import Grid, side_for
from ..histology.encoder import SQUARE, Encoder, resolve_encoder
from ..histology.errors import ImageTooCoarse, Misaligned
from ..histology.scans import Scan, require_scale, scan_of, section_scans
from ..histology.upsampling import elements, learning
from ..histology.upsampling.canvas import Canvas
from ..histology.upsampling.values import values_of
from ..results.inheritance import inherited
from ..results.inputs import snapshot
from ..results.slots import categorical, require_key

UPSAMPLING = "upsampling"
# In squares. Locations closer than this are about as fine as the maps would be.
_LEAST_PITCH = 2.0
# With so many pixels to a square, the small dark things in an image are nuclei.
_SHOWS_NUCLEI = 8
# Any slide has a little that is foreign, such as folds and dust.
_NOTED_SHARE = 0.02


@dataclass(repr=False, eq=False)
class _FitWithEncoder(Fit):
    #: The live encoder. A loaded fit finds its own by name.
    encoder: Encoder | None = None


def upsample(
    sdata: Any,
    key: str | Sequence[str] = "modules",
    encoder: Encoder | str | Mapping[str, Any] = "texture",
    microns_per_pixel: float | None = None,
    *,
    image: str | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Draw modules, domains or genes at 16 µm, between the spots too, with the help of the image.

    Each map is a function of the image's 16 µm squares plus a smooth Gaussian process, learnt from its means
    over the spots. Averaged over a spot, the drawn map has that spot's value. A map for which the image does
    not clearly beat interpolation is only interpolated.

    Parameters
    ----------
    sdata
        A SpatialData with an image. Several sections are learnt from together.
    key
        What to draw: an entry of `obsm` such as "modules", a column of `obs` such as "domain", or a list of
        genes. Genes are drawn as the logarithm of one plus their counts at the median depth.
    encoder, microns_per_pixel, image
        As in `sm.pp.appearance`.
    key_added
        Replaces `key` at the start of the names that are written. For genes, that is "genes".
    table_key, layer, section_key, n_jobs, client, rng
        As in `sm.fit`.

    Returns
    -------
    A `Fit`, with which `sm.tl.transfer` predicts the maps of another slide from its image alone. Writes:

    `images["{key}_upsampled"]`
        A channel for each map, NaN on glass and away from the spots. With several sections, `_{section}`
        ends each name.
    `labels["{key}_upsampled_labels"]`
        For labels, the number of the highest channel, from 1. A channel scores its label from about 0 to 1.
    `uns["{key}_upsampled"]`
        What `sm.get.upsampled` reads: how well the image predicts each map.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(100, 20), microns_per_pixel=2)
    >>> fit = sm.tl.upsample(sdata, "true_domain")
    >>> sdata["true_domain_upsampled"].shape
    (4, 59, 70)
    """
    runtime = Runtime.create(rng, n_jobs, client)
    if not hasattr(sdata, "images"):
        raise InputError("Upsampling writes rasters, so it needs a SpatialData, as sm.read gives.")
    tissue = Tissue.of(sdata, table_key=table_key, layer=layer, section_key=section_key)
    tissue = inherited(tissue, [key] if isinstance(key, str) else [])
    with recorded_reads() as reads:
        values = values_of(tissue, key)
    name = f"{key_added or values.key}_upsampled"
    require_key(name, tissue.table)
    ends = elements.suffixes(tissue.sections.categories)
    elements.require_free(sdata, name, list(ends.values()))
    known = np.isfinite(values.numbers).all(axis=1)
    scans = _scans(tissue, image, microns_per_pixel, runtime)
    chosen = resolve_encoder(encoder)
    side = side_for(chosen, scans.values())
    with runtime.running():
        canvases = {}
        for section, scan in scans.items():
            grid = Grid.of(scan, side, chosen, runtime)
            spots = elements.spots_on(grid, tissue, section)
            if spots.pitch < _LEAST_PITCH:
                raise InputError(
                    f"The locations are {spots.pitch:.2g} of the maps' pixels apart, so they are about as "
                    "fine already. Upsampling is for spots."
                )
            if known[spots.rows].any():
                canvases[section] = Canvas.of(grid, spots, chosen, runtime)
        if not canvases:
            raise InputError(f"No location on an image has a value of {values.key!r}.")
        numbers = [values.numbers[canvas.spots.rows] for canvas in canvases.values() if canvas.spots]
        learnt, scores = learning.learn(list(canvases.values()), numbers, runtime.rng)
        made = {}
        for (section, canvas), own in zip(canvases.items(), numbers, strict=True):
            maps = learning.upsampled(canvas, own, learnt)
            systems = elements.systems_of(sdata, scans[section], tissue, section)
            made[ends[section]] = elements.as_elements(
                canvas, maps, values.names, systems, labels=values.are_labels
            )

    coordinates = {"map": np.array(values.names, object), "section": np.array(list(canvases), object)}
    scores["raster"] = ("section", np.array([f"{name}{end}" for end in made], object))
    settings = {
        "model": {"name": UPSAMPLING, "encoder": describe(chosen), "of": values.key},
        "kind": UPSAMPLING,
        "prefix": key_added or values.key,
        "are_labels": values.are_labels,
        "side": side,
        "seems_reversed": sorted({canvas.seems_reversed() for canvas in canvases.values()}),
        "microns_per_pixel": max(scan.microns_per_pixel for scan in scans.values()),
        "seed": int(rng) if isinstance(rng, Integral) else None,
        "package_version": version("spatialmodel"),
        "notes": runtime.notes,
    }
    groups = {"estimates": scores.assign_coords(coordinates), "learnt/image": learnt}
    tree = xr.DataTree.from_dict(groups | {"inputs": snapshot(tissue, reads)})
    fit = _FitWithEncoder(tree, settings, encoder=chosen)
    fit.annotate(tissue, name)
    elements.replace_elements(sdata, name, made)
    return fit


def predict_from_image(
    data: Any,
    fit: Fit,
    runtime: Runtime,
    microns_per_pixel: float | None,
    *,
    table_key: str | None,
    section_key: str | None,
    key_added: str | None,
) -> Fit:
    """The transfer of a fit from `upsample`."""
    name = f"{(key_added or fit.settings['prefix']).removesuffix('_predicted')}_predicted"
    has_rasters = hasattr(data, "images")
    tissue = None
    if has_rasters and not data.tables:
        require_key(name)
        scans = _bare_scans(data, microns_per_pixel, fit, runtime)
    else:
        tissue = Tissue.of(data, table_key=table_key, section_key=section_key)
        require_key(name, tissue.table)
        scans = _scans(tissue, None, microns_per_pixel, runtime)
    ends = elements.suffixes(list(scans) if tissue is None else tissue.sections.categories)
    if has_rasters:
        elements.require_free(data, name, list(ends.values()))
    _require_as_fine(scans, fit)
    live = fit.encoder if isinstance(fit, _FitWithEncoder) else None
    encoder = resolve_encoder(live or fit.settings["model"]["encoder"])
    names = list(fit.estimates["map"].to_numpy())
    are_labels = fit.settings["are_labels"]
    means = np.full((0 if tissue is None else len(tissue), len(names)), np.nan)
    made = {}
    with runtime.running():
        for section, scan in scans.items():
            grid = Grid.of(scan, fit.settings["side"], encoder, runtime)
            spots = None if tissue is None else elements.spots_on(grid, tissue, section)
            canvas = Canvas.of(grid, spots, encoder, runtime)
            if grid.side >= _SHOWS_NUCLEI and canvas.seems_reversed() not in fit.settings["seems_reversed"]:
                raise InputError(
                    f"The nuclei are blue in only one of {scan.name!r} and the image that was learnt from. "
                    "The other has another stain, or its channels in OpenCV's order (BGR)."
                )
            maps = learning.predicted(canvas, fit["learnt/image"])
            if (share := np.isnan(maps[~canvas.on_glass, 0]).mean()) > _NOTED_SHARE:
                runtime.note(
                    f"{share:.0%} of {section!r} gets no prediction: it looks like none of the tissue that "
                    "was learnt from. It is of another kind, or was stained or scanned very differently."
                )
            if spots is not None:
                means[spots.rows] = canvas.spot_means(maps)
            if has_rasters:
                systems = elements.systems_of(data, scan, tissue, section)
                made[ends[section]] = elements.as_elements(canvas, maps, names, systems, labels=are_labels)

    # The scores are those of the slide that was learnt from, and say which maps deserve any trust.
    estimates = fit.estimates[["r_held_out"]].assign_coords(
        section=np.array(list(scans)[: len(made)], object)
    )
    estimates["raster"] = ("section", np.array([f"{name}{end}" for end in made], object))
    if weak := [str(map_) for map_, r in zip(names, estimates["r_held_out"], strict=True) if r < 0.2]:
        runtime.note(f"Even where it was learnt, the image hardly predicted {listing(weak)}.")
    settings = {**fit.settings, "kind": "prediction", "transferred": True, "notes": runtime.notes}
    if tissue is not None:
        estimates = estimates.assign_coords(location=tissue.locations.to_numpy(dtype=object))
        estimates["score" if are_labels else "value"] = (("location", "map"), means)
        if are_labels:
            codes = np.where(np.isnan(means[:, 0]), -1, means.argmax(axis=1))
            estimates["value"] = categorical("location", codes, names)
    result = Fit(xr.DataTree.from_dict({"estimates": estimates}), settings)
    if tissue is not None:
        result.annotate(tissue, name)
    elements.replace_elements(data, name, made)
    return result


def _scans(
    tissue: Tissue, image: str | None, microns_per_pixel: float | None, runtime: Runtime
) -> dict[str, Scan]:
    scans = section_scans(tissue, image, microns_per_pixel, runtime, guess=True)
    if not scans:
        raise Misaligned("No image shares a coordinate system with the table's locations.")
    if bare := [section for section in tissue.sections.categories if section not in scans]:
        runtime.note(f"The sections {listing(bare)} have no image, and get no maps.")
    return scans


def _bare_scans(sdata: Any, microns_per_pixel: float | None, fit: Fit, runtime: Runtime) -> dict[str, Scan]:
    """Every image of a SpatialData that has no spots to show their scale."""
    images = tissue_elements.photographs(sdata)
    if not images:
        raise InputError("The data have no image to predict maps from.")
    if microns_per_pixel is None:
        microns_per_pixel = fit.settings["microns_per_pixel"]
        runtime.note(
            f"With no spots to show the scale, a pixel was taken to be {microns_per_pixel:.3g} µm, as on the "
            "slide that was learnt from. Give microns_per_pixel if it is not."
        )
    require_scale(microns_per_pixel)
    return {image: scan_of(sdata, image, microns_per_pixel) for image in images}


def _require_as_fine(scans: dict[str, Scan], fit: Fit) -> None:
    """Texture that was learnt from must be there to be seen."""
    learnt_at = max(SQUARE / fit.settings["side"], fit.settings["microns_per_pixel"])
    for scan in scans.values():
        if scan.microns_per_pixel > 2 * learnt_at:
            raise ImageTooCoarse(
                f"A pixel of {scan.name!r} is {scan.microns_per_pixel:.3g} µm, and the fit was learnt at "
                f"{learnt_at:.3g}. Use a finer scan, or learn from an image that is as coarse."
            )
