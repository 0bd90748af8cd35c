"""What the map can show besides genes: where each layer's values lie in a table, and their colours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..display.colours import (
    CONFIDENCE,
    CONFIDENCE_RANGE,
    DIVERGING,
    EXPRESSION,
    SEQUENTIAL,
    ZONE,
    label_colours,
    ramp,
    scale_for,
    share_limits,
    symmetric_limit,
)
from ..models.upsampling.kinds import are_labels
from ..models.upsampling.learning import INTERPOLATED
from ..results import slots
from .own_labels import own_columns
from .results import MEASURES, Results

#: The most columns of one estimate that become layers.
MOST_COLUMNS = 100
#: What comes before the key of an upsampled result, in the name of its places.
RASTER = "raster-"
OWN_LABELS = "Your labels"
_CLEAR = "#e8ecf1"


@dataclass(frozen=True)
class Layer:
    """A column of `obs`, or of a frame in `obsm`. Labels have `names`, and numbers `limits`.

    Without limits, the page sets the scale by the values.
    """

    id: str
    title: str
    group: str
    slot: str
    column: int | None = None
    names: Sequence[str] = ()
    limits: tuple[float, float] | None = None
    #: A colour for each name, or those of the scale from its low end to its high one.
    colours: Sequence[str] = ()
    #: "fine" layers keep every location for as long as they can, and "coarse" ones share the genes' budget.
    #: An upsampled map has its raster's pixels. "marks" has a budget of its own, which takes from neither.
    places: str = "coarse"
    caption: str = ""
    #: Whether its names are those of the report's domains, which the reader can change.
    of_domains: bool = False

    def read(self, table: Any, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The values of some rows. Labels are positions in `names`, with -1 for none."""
        if self.group == OWN_LABELS and self.slot not in table.obs:  # Only some sections may have them.
            return np.full(table.n_obs, -1 if self.names else np.nan)[rows]
        values = _column(table, self.slot, self.column).iloc[rows]
        if not self.names:
            return values.to_numpy(np.float64, na_value=np.nan)
        if pd.api.types.is_bool_dtype(values):
            return values.to_numpy(np.int32, na_value=-1)
        labels = pd.Categorical(values)
        return np.append(pd.Index(self.names).get_indexer(labels.categories.astype(str)), -1)[labels.codes]

    def describe(self) -> dict[str, Any]:
        hidden = ("slot", "column")
        return {name: value for name, value in vars(self).items() if name not in hidden}


def layers_of(results: Results) -> list[Layer]:
    """The layers of every result."""
    layers = [
        replace(layer, title=f"{layer.title} (out of date)") if key in results.stale else layer
        for key in results.stored
        for layer in _own_layers(results, key)
    ]
    return [*layers, *_users_labels(results)]


def _own_layers(results: Results, key: str) -> Iterator[Layer]:
    kind = results.kind(key)
    if key == results.first("domains"):
        yield from _domain_layers(results, key)
    elif kind == "modules":
        yield from _module_layers(results, key)
    elif kind == "cell_types":
        yield from _cell_type_layers(results, key)
    elif kind == "upsampling":
        yield from _upsampled_layers(results, key)
    elif kind == "domains" or kind in MEASURES:
        yield from _layers_by_dimensions(
            results, key, ["value"] + ["confidence"] * results.has(key, "confidence")
        )
    elif kind is None:
        yield from _layers_by_dimensions(results, key, list(map(str, results.stored[key].estimates)))


def module_layer_id(key: str, module: str) -> str:
    return f"{key}:{module}"


def _domain_layers(results: Results, key: str) -> Iterator[Layer]:
    assert results.labels is not None
    _, names, colours = results.labels
    common: dict[str, Any] = {"group": "Domains", "places": "fine"}
    yield Layer(
        "domains",
        "Domains",
        slot=key,
        names=names,
        colours=colours,
        caption="Each location colours the area nearest to it.",
        of_domains=True,
        **common,
    )
    if results.has(key, "confidence"):
        yield Layer(
            "confidence",
            "Confidence",
            slot=f"{key}_confidence",
            limits=CONFIDENCE_RANGE,
            colours=ramp(CONFIDENCE),
            caption="The probability that a location belongs to its domain.",
            **common,
        )
    if results.has(key, "zones"):
        yield Layer(
            "zones",
            "Interactive zones",
            slot=f"{key}_zone",
            names=["clear", "zone"],
            colours=[_CLEAR, ZONE],
            caption="Where domains mix. The numbers are those in the list of zones.",
            **common,
        )
    if results.tree is not None:
        leaves = list(results.stored[key].estimates["leaf"].attrs["categories"])
        yield Layer("leaves", "Domains", slot=f"{key}_leaf", names=leaves, **common)


def _module_layers(results: Results, key: str) -> Iterator[Layer]:
    maps = results.stored[key].estimates["value"]
    group = "Modules" if key == results.first("modules") else key
    for column, name in enumerate(maps["module"].to_numpy().tolist()):
        limit = symmetric_limit(_sample(maps.to_numpy()[:, column]))
        scale: dict[str, Any] = {"limits": (-limit, limit), "colours": ramp(DIVERGING)}
        yield Layer(module_layer_id(key, name), name, group, key, column, **scale)


def cell_type_group(results: Results, key: str) -> str:
    return "Cell types" if key == results.first("cell_types") else key


def _cell_type_layers(results: Results, key: str) -> Iterator[Layer]:
    shares = results.stored[key].estimates["value"]
    group = cell_type_group(results, key)
    leading = Layer(f"{key}:label", "Leading type", group, f"{key}_label", places="fine")
    yield _by_type(results.tissue.table, leading)
    caption = "The type's share of the cells." if results.has(key, "mixtures") else "The type's probability."
    for column, name in enumerate(shares["type"].to_numpy()[:MOST_COLUMNS].tolist()):
        limits = share_limits(_sample(shares.to_numpy()[:, column]))
        scale: dict[str, Any] = {"limits": limits, "colours": ramp(EXPRESSION), "caption": caption}
        yield Layer(f"{key}:type:{name}", name, group, key, column, **scale)


def _upsampled_layers(results: Results, key: str) -> Iterator[Layer]:
    """They have the colours of the same maps at the spots."""
    estimates, settings = results.stored[key]
    source = settings["model"]["of"]
    names = estimates["map"].to_numpy().tolist()
    is_plain = estimates["status"].to_numpy() == INTERPOLATED
    common: dict[str, Any] = {"group": key, "slot": key, "places": RASTER + key}
    if are_labels(estimates, settings):
        colours = label_colours(results.tissue.table, source, names)
        caption = f"Interpolation only: {', '.join(np.array(names)[is_plain])}." if is_plain.any() else ""
        common["of_domains"] = source == results.first("domains")
        yield Layer(key, f"{source} below the spot", names=names, colours=colours, caption=caption, **common)
        return
    at_spots = _module_layers(results, source) if source in results.keys("modules") else ()
    scales = {layer.title: {"limits": layer.limits, "colours": layer.colours} for layer in at_spots}
    for column, (name, score) in enumerate(zip(names, estimates["r_held_out"].to_numpy(), strict=True)):
        how = "Interpolation only" if is_plain[column] else "With detail from the image"
        caption = f"{how}. The image alone predicts held-out spots at r = {score:.2f}."
        scale: dict[str, Any] = scales.get(name, {"colours": ramp(SEQUENTIAL)})
        yield Layer(
            f"{key}:{name}", f"{name} below the spot", column=column, caption=caption, **scale, **common
        )


def _layers_by_dimensions(results: Results, key: str, names: list[str]) -> Iterator[Layer]:
    """A layer for each estimate by location, or for each of its columns."""
    table = results.tissue.table
    for name in names:
        estimate = results.stored[key].estimates[name]
        if "location" not in estimate.dims:
            continue
        slot = slots.slot_name(key, name)
        if estimate.ndim == 1:
            yield _by_type(table, Layer(f"{key}:{name}", slot, key, slot, places="fine"))
            continue
        for column, label in enumerate(estimate[estimate.dims[1]].to_numpy()[:MOST_COLUMNS]):
            yield _by_type(table, Layer(f"{key}:{name}:{label}", f"{slot}: {label}", key, slot, column))


def _users_labels(results: Results) -> Iterator[Layer]:
    """The user's own columns of labels. Those that were tested keep as many locations as the domains.

    Any other might hold ids, such as those of a microarray's cores, and so is not in an anonymous report.
    """
    table = results.tissue.table
    keys = results.keys("markers", "pseudobulk", "abundance", "distance")
    tested = [results.stored[key].settings["model"]["groupby"] for key in keys]
    for column in dict.fromkeys([*tested, *([] if results.anonymous else own_columns(results))]):
        if column in table.obs and column not in results.stored:
            places = "fine" if column in tested else "marks"
            layer = Layer(f"obs/{column}", column, OWN_LABELS, column, places=places)
            yield _by_type(table, layer, is_labels=True)


def _by_type(table: Any, layer: Layer, is_labels: bool = False) -> Layer:
    """Give a layer the names or the scale that suits its values."""
    values = _column(table, layer.slot, layer.column)
    changes: dict[str, Any]
    if pd.api.types.is_bool_dtype(values):
        changes = {"names": ["no", "yes"], "colours": [_CLEAR, ZONE]}
    elif pd.api.types.is_numeric_dtype(values) and not is_labels:
        cmap, limits = scale_for(_sample(values.to_numpy(np.float64, na_value=np.nan)))
        changes = {"limits": limits, "colours": ramp(cmap)}
    else:
        names = pd.Categorical(values).categories.astype(str).tolist()
        changes = {"names": names, "colours": label_colours(table, layer.slot, names)}
    return replace(layer, **changes)


def _column(table: Any, slot: str, column: int | None) -> pd.Series:
    return table.obs[slot] if column is None else table.obsm[slot].iloc[:, column]


def _sample(values: np.ndarray) -> np.ndarray:
    """Enough finite values to set a scale by."""
    values = values[:: 1 + len(values) // 100_000]
    return values[np.isfinite(values)]
