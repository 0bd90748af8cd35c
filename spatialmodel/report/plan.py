"""What every sheet of a report holds, decided once so that sections can be drawn one at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

from .gene_maps import GeneMaps
from .layers import RASTER, Layer, layers_of
from .own_labels import sample_columns
from .results import Results


@dataclass(frozen=True)
class Budget:
    """The most that a page holds, over all its sections."""

    #: Image pixels. Nuclei can be told apart on a 90-megapixel scan at this size, which takes about 7 MB.
    pixels: float = 18e6
    #: Places for domains and confidence, at about three bytes each.
    places: float = 1.5e6
    nuclei: float = 400_000
    #: Locations that a reader can mark. Each needs its id, at about eight bytes.
    marks: float = 300_000
    #: Values of upsampled maps.
    pixel_values: float = 4e6
    #: Values of modules and genes, at up to a byte each.
    values: float = 10e6
    #: Rows of a table of tests, at about 15 bytes each.
    tests: float = 400_000


IN_A_FILE = Budget()
SERVED = Budget(*[math.inf] * len(fields(Budget)))
# The page inflates a whole block of genes to show one of them.
_VALUES_PER_BLOCK = 500_000


@dataclass(frozen=True)
class Plan:
    """The layers and genes to draw, and each section's share of the budget."""

    layers: list[Layer]
    genes: GeneMaps
    domain_key: str | None
    table_key: str | None
    layer: str | None
    pixels: float
    nuclei: float
    #: The most that one section has, by the name of the places.
    most_places: dict[str, float]
    #: The columns of `obs` with the "donor" and the "condition", where there are any.
    sample_columns: dict[str, str]
    #: Whether a scan shows the slide around the locations too, where a label may be.
    with_slide: bool

    @cached_property
    def by_id(self) -> dict[str, Layer]:
        return {layer.id: layer for layer in self.layers}

    @classmethod
    def of(
        cls,
        results: Results,
        named_genes: Sequence[int],
        further_genes: Sequence[int],
        budget: Budget,
        sizes: Sequence[float],
        table_key: str | None,
    ) -> "Plan":
        """Make room for the genes that the page names, and fill what is spare with the `further_genes`.

        `sizes` has each section's number of locations, which is infinite if it is not known.
        """
        n_sections = len(sizes)
        layers = layers_of(results)
        n_named = len(set(named_genes))
        n_maps = n_named + sum(layer.places == "coarse" for layer in layers)
        coarse = min(budget.values / max(n_maps, 1), budget.places)
        n_genes = results.tissue.table.n_vars
        per_block = 1
        if math.isfinite(coarse):
            n_places = min(coarse, sum(sizes))
            n_genes = max(n_named, int(budget.values / n_places))
            per_block = max(1, int(_VALUES_PER_BLOCK / n_places), n_genes * n_sections // 2_000)
        genes = GeneMaps.of(results.tissue, [*named_genes, *further_genes], n_genes, per_block)
        n_fine = max(1, sum(layer.places == "fine" for layer in layers) / 5)
        rasters = [layer.places for layer in layers if layer.places.startswith(RASTER)]
        places = {"fine": budget.places / n_fine, "coarse": coarse, "marks": budget.marks}
        places = {name: _most_of_one(most, sizes) for name, most in places.items()}
        places |= {name: budget.pixel_values / len(rasters) / n_sections for name in rasters}
        keys = (results.first("domains"), table_key, results.tissue.layer)
        shares = (budget.pixels / n_sections, budget.nuclei / n_sections)
        return cls(layers, genes, *keys, *shares, places, sample_columns(results), not results.anonymous)


def _most_of_one(total: float, sizes: Sequence[float]) -> float:
    """The most places that any section may have. What the small ones leave goes to the others."""
    for n_left, size in zip(range(len(sizes), 1, -1), sorted(sizes), strict=False):
        if size >= total / n_left:
            return total / n_left
        total -= size
    return total
