"""The largest connected pieces of each domain, such as single lymphoid foci."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..data.elements import apply_affine
from ..data.tissue import Tissue
from ..display.panels import Panel
from .tables import Column, Table

#: The most pieces of a domain that one panel lists, and the fewest locations of one.
MOST_PIECES = 25
LEAST_LOCATIONS = 3
_N_TYPES = 3


def pieces_on(tissue: Tissue, panel: Panel, pieces: pd.DataFrame) -> pd.DataFrame:
    """Those of a section's `get.domain_pieces` that are listed for a panel, with where on it to look."""
    own = pieces[pieces["n_locations"] >= LEAST_LOCATIONS]
    own = own[own["location"].isin(tissue.table.obs_names[panel.rows])].groupby("domain").head(MOST_PIECES)
    x, y = (apply_affine(panel.frame, own[["x", "y"]].to_numpy(np.float64)) - panel.bounds[0]).T
    own = own.drop(columns=["section", "location"]).rename(columns={"x": "centre_x", "y": "centre_y"})
    own = own.assign(x=x, y=y, extent=2 * panel.spacing.pitch * np.sqrt(own["n_locations"]))
    if pieces.attrs["unit"] == "µm":
        own = own.assign(area=own["area"] / 1e6).rename(columns={"area": "area_mm2"})
    return own


def pieces_table(
    parts: Sequence[pd.DataFrame], titles: Sequence[str], domains: Sequence[str]
) -> Table | None:
    """Every sheet's pieces, the largest first."""
    found = [
        own.assign(sheet=number, section=title)
        for number, (own, title) in enumerate(zip(parts, titles, strict=True))
        if len(own)
    ]
    if not found:
        return None
    frame = pd.concat(found, ignore_index=True).sort_values("n_locations", ascending=False, kind="stable")
    frame["domain"] = pd.Categorical(frame["domain"], domains).remove_unused_categories()
    if len(parts) == 1:
        del frame["section"]
    if len((shares := frame.filter(regex="^share_")).columns):
        frame["make_up"] = [_make_up(own) for _, own in shares.iterrows()]
    columns = [
        Column("domain", "Domain", "domain"),
        Column("section", "Section"),
        Column("piece", "Piece", "piece"),
        Column("n_locations", "Locations", "count"),
        Column("area_mm2", "Area, mm²", "number"),
        Column("neighbour", "Borders most", "domain"),
        Column("make_up", "Made of"),
    ]
    menus = {name: f"All {name}s" for name in ("domain", "section") if name in frame}
    shown = [column for column in columns if column.name in frame]
    return Table("pieces", frame, shown, menus, unsaved=("sheet", "x", "y", "extent"))


def _make_up(shares: pd.Series) -> str:
    largest = shares[shares >= 0.05].nlargest(_N_TYPES)
    return ", ".join(f"{str(name).removeprefix('share_')} {share:.0%}" for name, share in largest.items())
