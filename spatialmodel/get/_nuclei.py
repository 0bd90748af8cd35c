"""What the classes of nuclei stand for on a slide, and what they look like."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing, require_integer
from ..core.runtime import Runtime
from ..data import elements
from ..data.tissue import Tissue
from ..display.panels import point_panels
from ..histology.meaning import beyond_depth, correlations
from ..histology.slide import Slide, Window
from ..profiles.image import Image
from ..results.inheritance import inherited
from ._results import says_if_stale

# The genes with the most counts, and the locations, that are enough to find what follows a class.
_MOST_GENES = 2_000
_MOST_LOCATIONS = 20_000
_FEWEST_LOCATIONS = 30
# A gene follows a class at this false discovery rate, if the correlation is also large enough to matter.
_RATE = 0.05
_LEAST_CORRELATION = 0.1
_EXAMPLE_PIXELS = 48


@says_if_stale
def nuclei_classes(
    data: Any,
    key: str = "composition",
    *,
    modules_key: str = "modules",
    n_genes: int = 6,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
) -> pd.DataFrame:
    """Describe each class of nuclei by the genes and modules that follow it here, or say that none does.

    A class's share of each location's nuclei is rank-correlated with each of the 2,000 commonest genes, and
    with each module's map. Depth and the number of nuclei are first taken out of both. The test allows for
    spatial autocorrelation, and holds the false discovery rate to 5%. A gene that follows a class comes from
    the same places, and not necessarily from the same cells.

    Parameters
    ----------
    data
        A SpatialData or an AnnData, after `sm.pp.composition`.
    key, modules_key
        The composition, and the modules' maps if there are any.
    n_genes
        How many genes to name for each class.
    table_key, layer, section_key
        As in `sm.fit`.

    Returns
    -------
    A row for each `class`: its `share` of the nuclei, `n_genes` that follow it, the leading `genes` and their
    best `correlation`, the `modules` that follow it, and a `description` in words.

    Examples
    --------
    >>> table = sm.datasets.tissue(400, 60, n_domains=3)
    >>> sm.pp.composition(table, sm.datasets.nuclei(table))
    >>> sm.get.nuclei_classes(table, n_genes=2)["description"].tolist()
    ['Follows gene..., gene....', 'Follows gene..., gene....', 'Follows gene..., gene....']
    """
    require_integer("n_genes", n_genes, 1)
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    tissue = inherited(tissue, [modules_key])
    composition = Image(key).extract(tissue, Runtime.create()).value
    if composition.from_counts:
        raise InputError(
            f"The classes of {key!r} were deconvolved from the genes, so genes cannot test them."
        )
    numbers = composition.counts.sum(axis=1)
    counts = tissue.counts.only(tissue.shared_genes)
    depth = counts.margins.location_totals
    has_maps = modules_key in tissue.table.obsm
    maps = pd.DataFrame(tissue.obsm(modules_key) if has_maps else np.empty((len(tissue), 0)))
    rows = np.flatnonzero(
        tissue.in_tissue & (numbers > 0) & (depth > 0) & maps.notna().all(axis=1).to_numpy()
    )
    if len(rows) < _FEWEST_LOCATIONS:
        raise InputError(
            f"Only {len(rows)} locations have nuclei and counts; {_FEWEST_LOCATIONS} are needed."
        )
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_LOCATIONS])
    totals = counts.margins.gene_totals
    genes = np.argsort(-totals, kind="stable")[: min(_MOST_GENES, np.count_nonzero(totals))]
    sections = tissue.sections.codes[rows]
    covariates = np.column_stack([depth, numbers])[rows]
    classes = beyond_depth(_residuals(composition.counts[rows], numbers[rows]), covariates, sections)

    def followers(values: np.ndarray, names: pd.Index) -> list[pd.Series]:
        """For each class, the correlations of the columns that follow it, largest first."""
        from scipy.stats import false_discovery_control

        adjusted = beyond_depth(values, covariates, sections)
        correlation, pvalues = correlations(classes, adjusted, tissue.coordinates[rows], sections)
        rates = false_discovery_control(pvalues.ravel()).reshape(pvalues.shape)
        follows = (rates < _RATE) & (correlation > _LEAST_CORRELATION)
        found = (
            pd.Series(own, names.astype(str))[kept] for own, kept in zip(correlation, follows, strict=True)
        )
        return [own.sort_values(ascending=False) for own in found]

    by_gene = followers(_residuals(counts.select(rows, genes).toarray(), depth[rows]), tissue.genes[genes])
    by_module = followers(maps.to_numpy(np.float64)[rows], maps.columns)
    table = pd.DataFrame(
        {
            "class": composition.classes,
            "share": composition.counts.sum(axis=0) / numbers.sum(),
            "n_genes": [len(found) for found in by_gene],
            "genes": [", ".join(found.index[:n_genes]) for found in by_gene],
            "correlation": [found.max() for found in by_gene],
            "modules": [", ".join(found.index) for found in by_module],
        }
    )
    return table.assign(description=list(map(_in_words, table["genes"], table["modules"])))


def nuclei_examples(sdata: Any, key: str = "nuclei", n: int = 8) -> dict[str, np.ndarray]:
    """Cut nuclei of each class out of the image. They are drawn at random, and not chosen to look typical.

    Parameters
    ----------
    sdata
        A SpatialData with classified nuclei and their image. It needs no table.
    key
        The points element. Elements called `{key}_{section}` are pooled.
    n
        The most nuclei of a class.

    Returns
    -------
    For each class, nuclei × 48 × 48 × 3 in uint8 RGB. Each picture has its nucleus in the middle, and is
    about three times as wide as the distance between neighbouring nuclei.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(25, 20))
    >>> sm.get.nuclei_examples(sdata, "true_nuclei", 3)["tumour"].shape
    (3, 48, 48, 3)
    """
    require_integer("n", n, 1, 1_000)
    pictures: list[Any] = []
    frames = []
    for panel, points in point_panels(sdata, key, True):
        if panel.pictures:
            picture = panel.pictures[0]
            pixels = elements.apply_affine(np.linalg.inv(picture.affine), points[["x", "y"]].to_numpy(float))
            half = max(4, round(1.5 * _usual_distance(pixels)))
            whole = ((pixels >= half) & (pixels < np.subtract(picture.pixels.shape[:0:-1], half))).all(axis=1)
            names = points.get("nucleus_class", pd.Series("nucleus", points.index)).astype(str).to_numpy()
            frame = pd.DataFrame(pixels.round().astype(int), columns=["x", "y"])
            frames.append(frame.assign(name=names, picture=len(pictures), half=half)[whole])
            pictures.append(picture.pixels)
    if not pictures:
        raise InputError(
            f"No image lies under {key!r}. The images are: {listing(elements.photographs(sdata))}."
        )
    chosen = pd.concat(frames).sample(frac=1, random_state=0).groupby("name").head(n)
    return {
        str(name): np.stack([_cut(pictures[row.picture], row.x, row.y, row.half) for row in own.itertuples()])
        for name, own in chosen.groupby("name")
    }


def _residuals(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Pearson residuals against the same shares everywhere."""
    expected = np.outer(totals, counts.sum(axis=0) / totals.sum())
    return (counts - expected) / np.sqrt(expected + 1e-12)


def _in_words(genes: str, modules: str) -> str:
    if not genes and not modules:
        return "No gene or module follows this class beyond depth."
    return f"Follows {'; and the maps of '.join(filter(None, [genes, modules]))}."


def _usual_distance(points: np.ndarray) -> float:
    from scipy.spatial import KDTree

    distances = KDTree(points, balanced_tree=False).query(points[:: 1 + len(points) // 2_000], [2])[0]
    return float(np.median(distances)) if len(points) > 1 else _EXAMPLE_PIXELS / 3


def _cut(pixels: Any, x: int, y: int, half: int) -> np.ndarray:
    part = pixels[:, y - half : y + half, x - half : x + half]
    return Slide(part, (_EXAMPLE_PIXELS, _EXAMPLE_PIXELS)).read(
        Window(0, 0, _EXAMPLE_PIXELS, _EXAMPLE_PIXELS)
    )
