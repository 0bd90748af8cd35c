"""Turns the genes' tests into the table of trends, for one table or for a cohort's parts together."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy import stats

from ....results.slots import categorical
from ....spatial.patches import summing
from ..composition import undecided, why_undecided
from ..defaults import DEFAULTS as MARKERS
from ..genes import Fits
from ..selection import Evidence, kept_along_axis
from ..spatial import Deviates
from ..support import Morans
from ..table import STATUS_NAMES, Status, with_excluded
from .curves import SHAPES
from .defaults import DEFAULTS
from .genes import stored_bins
from .scores import Shapes, joint_pvalues

_NULL = "The gene changes along the column no more than its own spatial variation would make it by chance"


def estimates(fits: Fits, totals: xr.Dataset, note: Callable[[str], None]) -> xr.Dataset:
    """`fits` are the examined genes' tests, and `totals` what the model summed over the locations."""
    own = totals["own"].to_numpy()
    fitted = totals["fitted"].to_numpy()
    filled = np.flatnonzero(totals["n_locations"])
    stored = totals.isel(bin=filled[stored_bins(len(filled))])
    status = fits["status"]
    if totals["n_levels"] < DEFAULTS.min_levels:
        status[status == Status.OK] = Status.CONFOUNDED
    status[own] = with_excluded(status[own], totals["excluded"].to_numpy())
    if totals["lacks_depth"]:
        status[_without_direction(fits["curve"], status == Status.OK, stored, note)] = Status.DEPTH_UNKNOWN
    done = status == Status.OK
    z = fits["effect"] / np.sqrt(fits["variance"] * fits["inflation"])
    kept = np.ones(z.shape)
    if (done & fitted).any():
        kept[done] = _kept_after_fitting(fits, z, done, totals, note)
    fits = {name: values[own] for name, values in fits.items()}
    status, done, z, kept = status[own], done[own], z[own], kept[own]
    deviates = Deviates(fits["trial_effects"], fits["trial_deviates"]).of(kept * np.abs(fits["effect"]))
    pvalue = joint_pvalues(2 * stats.norm.sf(deviates), Shapes.of(totals["place"].to_numpy()).weight)
    padj = np.ones(len(pvalue))
    padj[done] = stats.false_discovery_control(pvalue[done])
    if totals["is_patchy"] and fitted.any():
        # The axis was drawn through these genes' patches, so that they follow it shows nothing.
        status[padj < MARKERS.alpha] = Status.PATCHY_AXIS
        done = status == Status.OK
        note("The axis is mere patchiness, so no gene is said to have a trend along it.")
    by_gene = {
        "pvalue": pvalue,
        "padj": padj,
        "statistic": np.abs(kept * z).max(axis=1),
        "log2_range": fits["range"] / np.log(2),
        "peak": fits["peak"],
    }
    # The bands widen by as much as the gene's strongest statistic was shrunk.
    widening = 1 / np.take_along_axis(kept, np.abs(z).argmax(axis=1, keepdims=True), axis=1)
    by_position = {"curve": fits["curve"], "curve_se": fits["curve_se"] * widening}
    fitting = "allowing for its fit to these counts" if fitted.any() else "taking it as given"
    table = xr.Dataset(
        {name: ("gene", np.where(done, values, np.nan)) for name, values in by_gene.items()},
        {"gene": totals["gene"].to_numpy()},
        {"null": f"{_NULL}, {fitting}.", "unit": totals.attrs["unit"]},
    )
    for name, values in by_position.items():
        log2 = np.where(done[:, None], values / np.log(2), np.nan)
        table[name] = ("gene", "position"), log2.astype(np.float32)
    table["shape"] = categorical("gene", np.where(done, fits["shape"], -1), SHAPES)
    table["status"] = categorical("gene", status, STATUS_NAMES)
    table["positions"] = "position", (stored["value"] / stored["n_locations"]).to_numpy()
    return table


def _kept_after_fitting(
    fits: Fits, z: np.ndarray, done: np.ndarray, totals: xr.Dataset, note: Callable[[str], None]
) -> np.ndarray:
    """Tested genes × shapes: the share of each statistic that the fitting of the column does not explain."""
    found = Morans.of(totals).support()
    if found.is_lacking:
        note(
            "Neighbouring locations are no more alike than distant ones, so the column seems to have been "
            "fitted to noise, and no gene is said to follow it."
        )
    by_shape = z[done].T, (fits["effect"] ** 2 / fits["variance"])[done].T, fits["inflation"][done].T
    fitted = totals["fitted"].to_numpy()[done]
    shapes = [Evidence(*own, fits["smooth_share"][done], fitted) for own in zip(*by_shape, strict=True)]
    n = int(totals["n_locations"].sum())
    chance = float(totals["place_squares"] * totals["n_edges"]) / n
    smoothness = float(totals["place_products"]) / chance if chance > 0 else 0
    return np.minimum(kept_along_axis(shapes, smoothness, n), found.kept[done, None])


def _without_direction(
    curves: np.ndarray, done: np.ndarray, stored: xr.Dataset, note: Callable[[str], None]
) -> np.ndarray:
    """Mark the genes that need a depth from outside the table, by how their curves follow the sizes."""
    band = (stored["place"].to_numpy() * DEFAULTS.n_bands).astype(int)
    bands = summing(np.unique(band, return_inverse=True)[1], mean=True)
    by_band = bands @ (stored["log_depth"] / stored["n_locations"]).to_numpy()
    by_band -= by_band.mean()
    deepening = np.ptp(by_band, keepdims=True)
    slopes = (bands @ curves.T).T @ by_band / max(by_band @ by_band, 1e-12)
    marked = undecided(np.outer(slopes, deepening), done[:, None], deepening)[:, 0]
    if marked.any():
        note(why_undecided(f"{marked.sum()} genes were not tested for a trend"))
    return marked
