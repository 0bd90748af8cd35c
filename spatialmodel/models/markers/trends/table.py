"""Turns the genes' tests into the table of trends, for one table or for a cohort's parts together."""

from collections.abc import Callable, Mapping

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
from ..spillover import note_spillover, spilt
from ..summary import Tested
from ..support import Morans
from ..table import STATUS_NAMES, Status, with_excluded
from ..within import ALL_CELLS, NotesByType
from .curves import SHAPES
from .defaults import DEFAULTS
from .genes import stored_bins
from .scores import Shapes, joint_pvalues

_NULL = "The gene changes along the column no more than its own spatial variation would make it by chance"


def estimates(found: Tested, note: Callable[[str], None]) -> xr.Dataset:
    """The table of trends of all the locations."""
    table = _table(found, _kept(found, note), note)
    note_spillover(table["status"].to_numpy(), note)
    return table


def estimates_by_type(types: Mapping[str, Tested], note: Callable[[str], None]) -> xr.Dataset:
    """The types' tables as one, which is empty without types. `ALL_CELLS` judge a fitted column.

    What is by gene gains the dimension `within`. The curves' positions follow each other, type by type.
    """
    kept = None
    if (whole := types.get(ALL_CELLS)) and (shares := _kept(whole, note)) is not None:
        kept = shares[whole.totals["own"]]
    notes = NotesByType()
    tables = {name: _table(found, kept, notes.of(name)) for name, found in types.items() if name != ALL_CELLS}
    notes.tell(note)
    if not tables:
        return xr.Dataset()
    names = xr.Variable("within", np.array(list(tables), object))
    tests = xr.concat([table.drop_dims("position") for table in tables.values()], names, data_vars="all")
    note_spillover(tests["status"].to_numpy(), note)
    curves = [table[["curve", "curve_se", "positions"]] for table in tables.values()]
    n_positions = "within", [own.sizes["position"] for own in curves]
    return tests.transpose("gene", ...).assign(xr.concat(curves, "position")).assign(n_positions=n_positions)


def of_type(table: xr.Dataset, name: str) -> xr.Dataset:
    """One type's part of what `estimates_by_type` gave, laid out as by `estimates`."""
    number = table.indexes["within"].get_loc(name)
    ends = np.r_[0, np.cumsum(table["n_positions"].to_numpy())]
    return table.isel(within=number, position=slice(*ends[number : number + 2]))


def _statuses(found: Tested) -> np.ndarray:
    fits, totals = found
    status = fits["status"].copy()
    if totals["n_levels"] < DEFAULTS.min_levels:
        status[status == Status.OK] = Status.CONFOUNDED
    own = totals["own"].to_numpy()
    status[own] = with_excluded(status[own], totals["excluded"].to_numpy())
    return status


def _z(fits: Fits) -> np.ndarray:
    return fits["effect"] / np.sqrt(fits["variance"] * fits["inflation"])


def _table(found: Tested, kept: np.ndarray | None, note: Callable[[str], None]) -> xr.Dataset:
    """`kept` is the share of each statistic that a fitted column leaves. It is None for a given one."""
    fits, totals = found
    own = totals["own"].to_numpy()
    is_fitted = kept is not None
    filled = np.flatnonzero(totals["n_locations"])
    stored = totals.isel(bin=filled[stored_bins(len(filled))])
    status = _statuses(found)
    if totals["lacks_depth"]:
        status[_without_direction(fits["curve"], status == Status.OK, stored, note)] = Status.DEPTH_UNKNOWN
    z = _z(fits)[own]
    kept = np.ones(z.shape) if kept is None else kept[own]
    fits = {name: values[own] for name, values in fits.items()}
    status = status[own]
    deviates = Deviates(fits["trial_effects"], fits["trial_deviates"]).of(kept * np.abs(fits["effect"]))
    pvalue = joint_pvalues(2 * stats.norm.sf(deviates), Shapes.of(totals["place"].to_numpy()).weight)
    strongest = np.abs(z).argmax(axis=1, keepdims=True)
    changes = np.take_along_axis(totals["spillover"].to_numpy(), strongest[None], axis=2)[:, :, 0]
    status[(status == Status.OK) & spilt(changes, pvalue)] = Status.FROM_NEIGHBOURS
    done = status == Status.OK
    padj = np.ones(len(pvalue))
    padj[done] = stats.false_discovery_control(pvalue[done])
    if totals["is_patchy"] and is_fitted:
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
    widening = 1 / np.take_along_axis(kept, strongest, axis=1)
    by_position = {"curve": fits["curve"], "curve_se": fits["curve_se"] * widening}
    fitting = "allowing for its fit to these counts" if is_fitted else "taking it as given"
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


def _kept(found: Tested, note: Callable[[str], None]) -> np.ndarray | None:
    """Examined genes × shapes: the share of each statistic that the fitting of the column leaves."""
    fits, totals = found
    if not totals["fitted"].any():
        return None
    z = _z(fits)
    kept = np.ones(z.shape)
    done = _statuses(found) == Status.OK
    if not totals["fitted"][done].any():
        return kept
    support = Morans.of(totals).support()
    if support.is_lacking:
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
    kept[done] = np.minimum(kept_along_axis(shapes, smoothness, n), support.kept[done, None])
    return kept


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
