"""A panel's image as square tiles, at sizes that halve from one level to the next."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.runtime import each
from ..data.elements import apply_affine
from ..display.panels import Panel
from ..display.raster import Window, backdrop, white_level

if TYPE_CHECKING:
    from PIL.Image import Image

TILE = 1_024
_JPEG_QUALITY = 78


@dataclass(frozen=True)
class Scan:
    """The part of a panel's image that the page shows. Level 0 is `window`."""

    panel: Panel
    window: Window
    #: How many of the image's pixels lie along one of the window's.
    shrink: float

    @classmethod
    def of(cls, panel: Panel, most_pixels: float, with_slide: bool) -> "Scan":
        """Spend the pixels on detail where the locations lie, and what is left on the slide around them."""
        picture = panel.pictures[0]
        to_frame = panel.frame @ picture.affine
        pixel = to_frame[0, 0]
        size = np.array(picture.pixels.shape[:0:-1])
        under = apply_affine(np.linalg.inv(to_frame), panel.bounds)
        width, height = under[1] - under[0]
        # The margin m at which (width + 2m)(height + 2m) uses the budget up.
        margin = max(0, (math.sqrt((width - height) ** 2 + 4 * most_pixels) - width - height) / 4)
        margin = math.inf if size.prod() <= most_pixels else margin
        margin = margin if with_slide else 0
        low = np.clip(np.floor(under[0] - margin), 0, size - 1)
        high = np.clip(np.ceil(under[1] + margin), low + 1, size)
        shrink = 1 if margin else max(1, math.sqrt((high - low).prod() / most_pixels))
        shape = np.maximum((high - low) // shrink, 1).astype(int).tolist()
        return cls(panel, Window(apply_affine(to_frame, low), pixel * shrink, *shape), shrink)

    @property
    def n_levels(self) -> int:
        return 1 + max(0, math.ceil(math.log2(max(self.window.width, self.window.height) / TILE)))

    def describe(self) -> dict[str, Any]:
        x, y = (self.window.origin - self.panel.bounds[0]).tolist()
        window = self.window
        size = {"step": window.step, "width": window.width, "height": window.height}
        return {"x": x, "y": y, **size, "levels": self.n_levels, "tile": TILE, "shrink": self.shrink}

    def tile(self, level: int, column: int, row: int) -> bytes:
        """Read one tile from the image."""
        if not 0 <= level < self.n_levels or (column, row) not in self._positions(level):
            raise KeyError((level, column, row))
        return as_jpeg(self._read(level, column, row))

    def tiles(self) -> Iterator[tuple[str, bytes]]:
        """Every tile by its name. The image is read once, and each level is made from the one before."""
        from PIL import Image

        positions = self._positions(0)
        pieces = each(lambda position: self._read(0, *position), positions)
        for level in range(self.n_levels):
            whole = Image.new("RGB", self._size(level + 1))
            for (column, row), piece, jpeg in zip(positions, pieces, each(as_jpeg, pieces), strict=True):
                yield f"{level}-{column}-{row}.jpg", jpeg
                whole.paste(piece.reduce(2), (column * TILE // 2, row * TILE // 2))
            positions = self._positions(level + 1)
            pieces = [whole.crop(self._box(level + 1, *position)) for position in positions]

    def _size(self, level: int) -> tuple[int, int]:
        return math.ceil(self.window.width / 2**level), math.ceil(self.window.height / 2**level)

    def _positions(self, level: int) -> list[tuple[int, int]]:
        width, height = self._size(level)
        return list(product(range(math.ceil(width / TILE)), range(math.ceil(height / TILE))))

    def _box(self, level: int, column: int, row: int) -> tuple[int, int, int, int]:
        width, height = self._size(level)
        return column * TILE, row * TILE, min((column + 1) * TILE, width), min((row + 1) * TILE, height)

    def _read(self, level: int, column: int, row: int) -> "Image":
        from PIL import Image

        left, top, right, bottom = self._box(level, column, row)
        step = self.window.step * 2**level
        window = Window(self.window.origin + step * np.array([left, top]), step, right - left, bottom - top)
        return Image.fromarray(backdrop(self.panel, window, self._white))

    @cached_property
    def _white(self) -> float:
        """One for all tiles, or their seams would show."""
        return white_level(self.panel.pictures[-1].pixels)


def as_jpeg(image: "Image") -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=_JPEG_QUALITY)
    return file.getvalue()
