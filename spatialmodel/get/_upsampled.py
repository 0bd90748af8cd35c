"""How far to trust maps that were drawn from the image."""

from typing import Any

import pandas as pd

from ..core.errors import InputError, listing
from ..data.tissue import Tissue
from ..models.upsampling import scores
from ..results.kinds import keys_of_kind
from ..results.staleness import current


def upsampled(
    data: Any, key: str | None = None, *, by_section: bool = False, table_key: str | None = None
) -> pd.DataFrame:
    """Say how well the image predicts each map of `sm.tl.upsample`.

    Parameters
    ----------
    data
        A SpatialData or its table.
    key
        What was upsampled, such as "modules". It is needed only if there are several.
    by_section
        Whether to give a row for each `section` and map. Sections that were learnt from together share their
        scores, and those of a large cohort have their own.
    table_key
        As in `sm.fit`.

    Returns
    -------
    A row for each `map`:

    `status`
        "image detail", or "interpolation only" for a map that shows nothing finer than its spots.
    `r_held_out`
        The correlation of spots held out in blocks with their prediction from the image alone.
    `log_bayes_factor`
        The evidence that the image adds to interpolation. Detail needs more than 4.
    `r2_interpolation`, `r2_with_image`
        The share of the variance explained when each spot is left out in turn.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(100, 20), microns_per_pixel=2)
    >>> fit = sm.tl.upsample(sdata, "true_modules")
    >>> sm.get.upsampled(sdata)["status"].tolist()  # These modules leave no trace in the image.
    ['interpolation only', 'interpolation only']
    """
    tissue = Tissue.of(data, table_key=table_key)
    known = keys_of_kind(tissue.table, "upsampling")
    found = [name for name in known if key is None or name in (key, f"{key}_upsampled")]
    if len(found) != 1:
        raise InputError(f"Run sm.tl.upsample, or choose one of its results with key: {listing(known)}.")
    estimates = current(tissue, found[0]).estimates
    chosen = scores.by_section(estimates) if by_section else scores.overall(estimates)
    table = chosen.to_dataframe(list(chosen["status"].dims)).reset_index().astype({"status": str})
    table.attrs["stale"] = estimates.attrs["stale"]
    return table
