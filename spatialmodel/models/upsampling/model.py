"""Maps finer than the spots, and maps of other slides from their images alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Model
from ...core.presets import resolve_preset
from ...core.runtime import Runtime
from ...histology.encoder import Encoder, resolve_encoder
from ...results.slots import categorical
from . import learning, rasters
from .canvas import Canvas
from .defaults import DEFAULTS, UpsamplingDefaults
from .images import ImageSquares, SectionImage, SectionImages
from .kinds import are_labels
from .scores import pooled
from .values import SpotValues, Values

#: What a fit knows of the images that it learnt from.
_OF_IMAGES = ("side", "microns_per_pixel", "seems_reversed")


class Section(NamedTuple):
    """A section that has an image and values."""

    image: SectionImage
    canvas: Canvas
    #: The canvas's spots × maps.
    numbers: np.ndarray


class Problem(NamedTuple):
    values: Values
    sections: dict[str, Section]
    #: The size of the coarsest image's pixels.
    microns_per_pixel: float


@dataclass(frozen=True)
class Upsampling(Model):
    """Maps at 16 µm, from their values at the spots and the image. `tl.upsample` explains the settings.

    Parameters
    ----------
    of
        An entry of `obsm`, or a column of `obs`.
    genes
        Genes to draw instead.
    preset
        Other constants, as an `UpsamplingDefaults`.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(100, 20), microns_per_pixel=2)
    >>> sm.fit(sdata, sm.models.Upsampling("true_domain")).annotate(sdata, "fine")
    >>> list(sdata.labels)
    ['fine_upsampled_labels']
    """

    name: ClassVar[str] = "upsampling"
    result_kind: ClassVar[str] = "upsampling"
    function: ClassVar[str] = "upsample"
    default_inference: ClassVar[Any] = "direct"
    default_key: ClassVar[str] = "maps_upsampled"
    learns_from_sample: ClassVar[bool] = False

    of: str = "modules"
    genes: Sequence[str] | None = None
    encoder: Encoder | str | Mapping[str, Any] = "texture"
    microns_per_pixel: float | None = None
    image: str | None = None
    preset: UpsamplingDefaults | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoder", resolve_encoder(self.encoder))
        if self.genes is not None:
            object.__setattr__(self, "of", "genes")
        if self.preset is not None:
            object.__setattr__(self, "preset", self.defaults)

    @property
    def defaults(self) -> UpsamplingDefaults:
        """The constants of the chosen preset."""
        return resolve_preset(self.preset, {None: DEFAULTS})

    @property
    def builds_on(self) -> Sequence[str]:
        return [self.of]

    def profiles(self) -> Mapping[str, DataProfile]:
        squares = ImageSquares(
            resolve_encoder(self.encoder), self.microns_per_pixel, self.image, self.defaults
        )
        return {"values": SpotValues(self.of, self.genes, self.defaults.max_maps), "image": squares}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Problem:
        values: Values = views["values"]
        images: dict[str, SectionImage] = views["image"].sections
        sections = {}
        for name, image in images.items():
            assert image.spots is not None
            if image.spots.pitch < self.defaults.min_pitch:
                raise InputError(
                    f"The locations are {image.spots.pitch:.2g} of the maps' pixels apart, so they are about "
                    "as fine already. Upsampling is for spots."
                )
            numbers = values.numbers[image.spots.rows]
            if np.isfinite(numbers).all(axis=1).any():
                sections[name] = Section(image, self._canvas(image, runtime), numbers)
        if not sections:
            raise InputError(f"No location on an image has a value of {self.of!r}.")
        return Problem(values, sections, max(image.scan.microns_per_pixel for image in images.values()))

    def compute(self, problem: Problem, runtime: Runtime) -> tuple[xr.Dataset, xr.Dataset]:
        _, canvases, numbers = zip(*problem.sections.values(), strict=True)
        learnt, scores = learning.learn(canvases, numbers, runtime.rng)
        learnt.attrs |= {
            "side": canvases[0].grid.side,
            "microns_per_pixel": float(problem.microns_per_pixel),
            "seems_reversed": sorted({bool(canvas.seems_reversed()) for canvas in canvases}),
        }
        return learnt, scores

    def summarize(self, problem: Problem, result: tuple[xr.Dataset, xr.Dataset]) -> Mapping[str, xr.Dataset]:
        learnt, scores = result
        drawn = {}
        n_spots = []
        for name, (image, canvas, numbers) in problem.sections.items():
            maps = learning.upsampled(canvas, numbers, learnt)
            drawn[name] = rasters.as_group(canvas, maps, image.systems, image.suffix)
            n_spots.append(np.isfinite(numbers).all(axis=1).sum())
        estimates = scores.assign(n_spots=("section", n_spots))
        estimates = estimates.assign_coords(map=np.array(problem.values.names, object))
        return self._groups(estimates.assign_attrs(are_labels=problem.values.are_labels), learnt, drawn)

    def for_transfer(self, microns_per_pixel: float | None) -> Model:
        return _Prediction(self.of, self.genes, self.encoder, microns_per_pixel, preset=self.preset)

    def learnt(self, fit: Fit, profile: str) -> xr.Dataset:
        """Earlier formats describe the images in their settings."""
        earlier = {name: fit.settings[name] for name in _OF_IMAGES if name in fit.settings}
        return fit["learnt/image"].assign_attrs(earlier)

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        """Predict the maps from the image alone, and their means over any spots."""
        images: SectionImages = views["image"]
        learnt = self.learnt(fit, "image")
        names = fit.estimates["map"].to_numpy()
        means = np.full((images.n_locations, len(names)), np.nan)
        drawn = {}
        for section, image in images.sections.items():
            canvas = self._canvas(image, runtime)
            self._require_same_stain(canvas, image.scan.name, learnt)
            maps = learning.predicted(canvas, learnt)
            if (share := np.isnan(maps[~canvas.on_glass, 0]).mean()) > self.defaults.noted_share:
                runtime.note(
                    f"{share:.0%} of {section!r} gets no prediction: it looks like none of the tissue that "
                    "was learnt from. It is of another kind, or was stained or scanned very differently."
                )
            if image.spots is not None:
                means[image.spots.rows] = canvas.spot_means(maps)
            drawn[section] = rasters.as_group(canvas, maps, image.systems, image.suffix)

        # The scores are those of the slide that was learnt from, and say which maps deserve any trust.
        of_labels = are_labels(fit.estimates, fit.settings)
        estimates = fit.estimates[["r_held_out"]].assign_attrs(are_labels=of_labels)
        if len(weak := names[estimates["r_held_out"].to_numpy() < self.defaults.weak_correlation]):
            runtime.note(f"Even where it was learnt, the image hardly predicted {listing(weak)}.")
        if images.n_locations:
            estimates["score" if of_labels else "value"] = (("location", "map"), means)
            if of_labels:
                codes = np.where(np.isnan(means[:, 0]), -1, means.argmax(axis=1))
                estimates["value"] = categorical("location", codes, names)
        return self._groups(estimates, learnt, drawn)

    def combine(self, parts: Iterable[Fit], sample: Fit | None) -> xr.Dataset:
        """Every section's raster and scores, and each map's scores over all of them."""
        return pooled(part.estimates for part in parts)

    def _canvas(self, image: SectionImage, runtime: Runtime) -> Canvas:
        return Canvas.of(image.grid, image.spots, resolve_encoder(self.encoder), self.defaults, runtime)

    def _require_same_stain(self, canvas: Canvas, image: str, learnt: xr.Dataset) -> None:
        shows_nuclei = canvas.grid.side >= self.defaults.side_for_nuclei
        if shows_nuclei and canvas.seems_reversed() not in learnt.attrs["seems_reversed"]:
            raise InputError(
                f"The nuclei are blue in only one of {image!r} and the image that was learnt from. "
                "The other has another stain, or its channels in OpenCV's order (BGR)."
            )

    def _groups(
        self, estimates: xr.Dataset, learnt: xr.Dataset, drawn: Mapping[str, xr.Dataset]
    ) -> dict[str, xr.Dataset]:
        names = [f"{self.default_key}{group.attrs['suffix']}" for group in drawn.values()]
        estimates = estimates.assign(raster=("section", np.array(names, object)))
        estimates = estimates.assign_coords(section=np.array(list(drawn), object))
        pixels = {f"{rasters.RASTERS}/{position}": group for position, group in enumerate(drawn.values())}
        return {"estimates": estimates, "learnt/image": learnt, **pixels}


class _Prediction(Upsampling):
    """An `Upsampling` on another slide, of which it reads the image alone."""

    result_kind: ClassVar[str] = "prediction"
    default_key: ClassVar[str] = "maps_predicted"
    needs_table: ClassVar[bool] = False

    def profiles(self) -> Mapping[str, DataProfile]:
        return {"image": super().profiles()["image"]}
