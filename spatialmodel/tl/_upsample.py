"""Maps finer than the spots."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..core.errors import InputError, listing
from ..core.fit import Fit
from ..core.fitting import fit_into
from ..core.runtime import Seed
from ..data.tissue import Tissue
from ..histology.encoder import Encoder
from ..models.upsampling import Upsampling
from ..results.slots import kind_of, stored_keys


def upsample(
    sdata: Any,
    key: str | Sequence[str] = "modules",
    encoder: Encoder | str | Mapping[str, Any] = "texture",
    microns_per_pixel: float | None = None,
    *,
    image: str | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Draw modules, domains or genes at 16 µm, between the spots too, with the help of the image.

    Each map is a function of the image's 16 µm squares plus a smooth Gaussian process, learnt from its means
    over the spots. Averaged over a spot, the drawn map has that spot's value. A map for which the image does
    not clearly beat interpolation is only interpolated.

    Parameters
    ----------
    sdata
        A SpatialData with an image. Several sections are learnt from together.
    key
        What to draw: an entry of `obsm` such as "modules", a column of `obs` such as "domain", or a list of
        genes. Genes are drawn as the logarithm of one plus their counts at the median depth.
    encoder, microns_per_pixel, image
        As in `sm.pp.appearance`.
    key_added
        Replaces `key` at the start of the names that are written. For genes, that is "genes".
    table_key, layer, section_key, n_jobs, client, rng
        As in `sm.fit`.

    Returns
    -------
    A `Fit`, with which `sm.tl.transfer` predicts the maps of another slide from its image alone. Writes:

    `images["{key}_upsampled"]`
        A channel for each map, NaN on glass and away from the spots. With several sections, `_{section}`
        ends each name.
    `labels["{key}_upsampled_labels"]`
        For labels, the number of the highest channel, from 1. A channel scores its label from about 0 to 1.
    `uns["{key}_upsampled"]`
        What `sm.get.upsampled` reads: how well the image predicts each map.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(100, 20), microns_per_pixel=2)
    >>> fit = sm.tl.upsample(sdata, "true_domain")
    >>> sdata["true_domain_upsampled"].shape
    (4, 59, 70)
    """
    tissue = Tissue.of(sdata, table_key=table_key, layer=layer, section_key=section_key)
    if not hasattr(tissue.data, "images"):
        raise InputError("Upsampling writes rasters, so it needs a SpatialData, as sm.read gives.")
    drawn: dict[str, Any] = (
        {"of": _entry(tissue.table, key)} if isinstance(key, str) else {"genes": list(key)}
    )
    model = Upsampling(**drawn, encoder=encoder, microns_per_pixel=microns_per_pixel, image=image)
    name = f"{key_added or model.of}_upsampled"
    return fit_into(tissue, name, model, n_jobs=n_jobs, client=client, rng=rng)


def _entry(table: Any, key: str) -> str:
    """An entry of `obsm`, a column of `obs`, or the only result of a kind."""
    if key in table.obsm or key in table.obs:
        return key
    of_kind = [name for name in stored_keys(table) if kind_of(table, name) == key]
    if len(of_kind) != 1:
        raise InputError(
            f"Neither obsm nor obs has {key!r}. The table's results are: {listing(stored_keys(table))}. "
            "Run sm.tl.modules or sm.tl.domains first, or give genes as a list."
        )
    return of_kind[0]
