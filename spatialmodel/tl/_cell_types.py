import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.fit import Fit
from ..core.fitting import fit_into
from ..core.runtime import Seed
from ..data.tissue import Tissue
from ..io.text.gmt import read_gmt
from ..models.cell_types import CellTypeDefaults, CellTypeModel


def cell_types(
    data: Any,
    reference: Any = None,
    labels: str | None = None,
    *,
    markers: Mapping[str, Sequence[str]] | str | os.PathLike[str] | None = None,
    reference_layer: str | None = None,
    single_cells: bool | None = None,
    use_nuclei: bool = True,
    preset: CellTypeDefaults | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    section_key: str | None = None,
    key_added: str = "cell_types",
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit:
    """Find each cell type's share of the cells in spots or bins (deconvolution), or type single cells.

    The counts are a mixture of the types' profiles. Those start from a single-cell reference or from marker
    genes, and are fitted to the section, with a factor for the platform's bias in each gene. With neither,
    a built-in, model-compiled list of markers for human and mouse is used.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    reference
        Labelled cells with raw counts: an AnnData, in memory or backed, or the path of an h5ad file or a
        zarr store. Genes are matched by id or symbol.
    labels
        The reference's `obs` column of cell types.
    markers
        Each type's marker genes, as a mapping or a GMT file.
    reference_layer
        The reference's layer of raw counts, or "raw", if `X` does not hold them.
    single_cells
        Whether each location is one cell. By default the layout, the nuclei and the counts decide.
    use_nuclei
        Use the nuclei in `obsm["composition"]`, or else their number in `obs["n_nuclei"]`, if there are any.
    preset
        Other constants.
    key_added
        Where to write.
    table_key, layer, section_key, n_jobs, client, rng
        As in `spatialmodel.fit`.

    Returns
    -------
    The fit, with which `sm.tl.transfer` finds the same types in another section. It writes:

    - `obsm["cell_types"]`: a DataFrame of shares of cells, or of a single cell's probabilities.
    - `obs["cell_types_unknown"]`: what those lack of one, and belongs to none of the types.
    - `obs["cell_types_label"]`: the leading type, missing where none fits.
    - `obs["cell_types_precision"]`, for spots: the number of counted cells that the shares are worth.
    - `var["cell_types_used"]`: the genes that were read.

    `sm.get.cell_types` sums them up, and `sm.get.cell_type_shares` gives their intervals.

    Examples
    --------
    >>> reference = sm.datasets.tissue(300, 60, n_domains=3)
    >>> data = sm.datasets.tissue(300, 60, n_domains=3)
    >>> fit = sm.tl.cell_types(data, reference, "true_domain")
    >>> data.obsm["cell_types"].shape
    (300, 3)
    """
    tissue = Tissue.of(data, table_key=table_key, layer=layer, section_key=section_key)
    if isinstance(reference, str | os.PathLike):
        reference = _opened(Path(reference).expanduser())
    if isinstance(markers, str | os.PathLike):
        markers = read_gmt(markers)
    model = CellTypeModel(reference, labels, markers, reference_layer, single_cells, use_nuclei, preset)
    return fit_into(tissue, key_added, model, n_jobs=n_jobs, client=client, rng=rng)


def _opened(path: Path) -> Any:
    from ..io.stores.opening import quiet_libraries, read_h5ad, read_zarr

    try:
        with quiet_libraries():
            return (read_zarr if path.is_dir() else read_h5ad)(path, None)
    except (OSError, ValueError, KeyError) as error:
        cause = error if path.exists() else "there is no such file"
        raise InputError(f"The reference {path} cannot be read as h5ad or zarr: {cause}.") from None
