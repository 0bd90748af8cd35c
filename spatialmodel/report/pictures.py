"""Turns maps and charts into pictures to embed. Their size follows a budget of pixels, not the data."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..display.colours import MISSING, as_bytes
from ..display.labels import Labels
from ..display.panels import Panel
from ..display.raster import Window, backdrop, paint, tiles

# Five bits a pixel at worst, which is what bounds the file.
_LEVELS = 33


class Sheet(NamedTuple):
    """A panel on a grid of pixels, each with the row of its location."""

    panel: Panel
    window: Window
    rows: np.ndarray

    def labels(self, labels: Labels) -> str:
        return _png(paint(labels.codes + 2, self.rows, 0), [MISSING, *labels.colours])

    def outlines(self, labels: Labels) -> str:
        """Each domain's rim in its own colour, so that the tissue shows through."""
        codes = paint(labels.codes + 2, self.rows, 0)
        return _png(
            np.where(_rim(codes, 3 + 2 * (max(codes.shape) // 400)), codes, 0), [MISSING, *labels.colours]
        )

    def values(self, values: np.ndarray, cmap: str, low: float, high: float) -> str:
        level = np.rint(np.clip((values - low) / (high - low), 0, 1) * (_LEVELS - 1))
        codes = np.nan_to_num(level + 2, nan=1).astype(np.uint8)
        return _png(paint(codes, self.rows, 0), [MISSING, *ramp(cmap)])

    def photo(self) -> str | None:
        from PIL import Image

        if not self.panel.pictures:
            return None
        image = Image.fromarray(backdrop(self.panel, self.window))
        return _embed("jpeg", lambda file: image.save(file, "JPEG", quality=82))

    def tags(self, labels: Labels) -> list[dict[str, Any]]:
        """Where to write each domain's name: the point deepest inside it, as shares of the sheet."""
        codes = np.pad(paint(labels.codes, self.rows[::4, ::4], -1), 1, constant_values=-1)
        depth = ndimage.distance_transform_edt(~_rim(codes, 3))[1:-1, 1:-1]
        codes, tags = codes[1:-1, 1:-1], []
        for code in np.unique(codes[codes >= 0]):
            y, x = np.unravel_index(np.where(codes == code, depth, -1).argmax(), codes.shape)
            tags.append(
                {"name": labels.names[code], "x": (x + 0.5) / codes.shape[1], "y": (y + 0.5) / len(codes)}
            )
        return tags


def sheets_of(panels: Sequence[Panel], longest: int, budget: float) -> list[Sheet]:
    """Rasterise the panels with at most `longest` pixels a side, and about `budget` pixels in all."""
    side = max(8, min(longest, int(np.sqrt(budget / len(panels)))))
    windows = [Window.over(panel.bounds, side) for panel in panels]
    return [Sheet(panel, window, tiles(panel, window)) for panel, window in zip(panels, windows, strict=True)]


def ramp(cmap: str) -> list[str]:
    """The colours of a scale, from low to high."""
    import matplotlib as mpl

    return [mpl.colors.to_hex(colour) for colour in mpl.colormaps[cmap](np.linspace(0, 1, _LEVELS))]


def chart(draw: Callable[..., object], size: tuple[float, float] = (5.6, 2.8), n_axes: int = 1) -> str:
    """Run a plot on new axes, without pyplot and whatever the user's style."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", {"font.size": 9}]):
        figure = Figure(size, layout="constrained")
        draw(ax=figure.subplots(1, n_axes))
        return _embed(
            "png", lambda file: figure.savefig(file, format="png", dpi=200, metadata={"Software": None})
        )


def _rim(codes: np.ndarray, width: int) -> np.ndarray:
    return ndimage.maximum_filter(codes, width) != ndimage.minimum_filter(codes, width)


def _png(codes: np.ndarray, colours: Sequence[str]) -> str:
    """Code 0 is transparent, and the others count through `colours`."""
    from PIL import Image

    image = Image.fromarray(codes.astype(np.uint8))
    image.putpalette(as_bytes(["white", *colours])[:, :3].tobytes())
    return _embed("png", lambda file: image.save(file, "PNG", transparency=0))


def _embed(kind: str, save: Callable[[io.BytesIO], None]) -> str:
    file = io.BytesIO()
    save(file)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
