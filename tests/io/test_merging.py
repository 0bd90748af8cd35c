"""What is kept when several inputs become one table."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import spatialmodel as sm
from spatialmodel.data.tissue import PART_KEY
from spatialmodel.io.conforming import conform

N_GENES = 40
IDS = np.array([f"ENSG{number:011}" for number in range(N_GENES)], object)
OLD = np.array([f"G{number}" for number in range(N_GENES)], object)
#: Ten genes were renamed, and two took each other's symbols.
NEW = np.r_[[f"NEW{number}" for number in range(10)], ["G11", "G10"], OLD[12:]]
SPELLINGS = {
    "10x": pd.DataFrame({"gene_ids": IDS}, OLD),
    "newer": pd.DataFrame({"gene_ids": IDS}, NEW),
    "versions": pd.DataFrame({"gene_id": IDS + ".7"}, NEW),
    "cellxgene": pd.DataFrame({"feature_name": NEW}, IDS),
    "bare ids": pd.DataFrame(index=IDS + ".2"),
    "bare symbols": pd.DataFrame(index=np.r_[NEW[:10], OLD[10:]]),
}


def section(var, **obs):
    """Each gene's count is its number, plus one."""
    counts = sp.csr_matrix(np.tile(np.arange(1, len(var) + 1, dtype=np.float32), (4, 1)))
    positions = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]])
    return anndata.AnnData(counts, pd.DataFrame(obs, list("abcd")), var.copy(), obsm={"spatial": positions})


def merged(folder, tables, **options):
    for number, table in enumerate(tables):
        sm.write(table, folder / f"{number}.h5ad")
    return sm.read([folder / f"{number}.h5ad" for number in range(len(tables))], **options)


@pytest.mark.parametrize(
    "spellings",
    [
        ["10x", "newer"],
        ["cellxgene", "10x"],
        ["bare symbols", "10x", "versions"],
        ["bare ids", "10x", "newer"],
    ],
    ids=" + ".join,
)
def test_genes_are_joined_by_id(tmp_path, spellings):
    first, *others = (section(SPELLINGS[name]) for name in spellings)
    others = [table[:, ::-1].copy() for table in others]
    table = merged(tmp_path, [first, *others])["table"]
    assert table.var_names.tolist() == first.var_names.tolist()
    assert (table.X.toarray() == np.arange(1, N_GENES + 1)).all()
    assert table.varm["measured"].all(axis=None)
    assert sm.Tissue.of(table).locate_genes(["G20", IDS[3]]).tolist() == [20, 3]
    for own in first, *others:  # A large cohort's sections are fitted to the table one by one.
        own.uns = {"spatialdata_attrs": {}, PART_KEY: "section"}
        template = anndata.AnnData(table.X, var=table.var)
        assert (conform(own, template).X.toarray() == np.arange(1, N_GENES + 1)).all()


@pytest.mark.parametrize("backed", [False, True])
def test_counts_in_raw_are_kept(tmp_path, backed):
    tables = [section(SPELLINGS[name]) for name in ("10x", "newer", "10x")]
    for number, genes in enumerate([slice(0, 20), slice(5, 30)]):
        tables[number].raw = tables[number].copy()
        tables[number] = tables[number][:, genes].copy()
        tables[number].X = tables[number].X.log1p()
    data = merged(tmp_path, tables, backed=backed)
    tissue = sm.Tissue.of(data, layer="raw")
    assert tissue.counts.margins.gene_totals.tolist() == list(12 * np.arange(1, N_GENES + 1))
    assert tissue.measured.all()


def test_columns_of_some_inputs_are_kept_and_saved(tmp_path):
    known = {"note": list("wxyz"), "grade": [1, 2, 3, 4], "necrotic": [True, False] * 2}
    fields = {"fov": [1, 1, 2, 2], "x_global_px": [0, 0, 90, 90], "y_global_px": [0, 1, 0, 1]}
    tables = [section(SPELLINGS["10x"], **own) for own in (known, {}, known | fields)]
    sm.write(merged(tmp_path, tables), tmp_path / "all.zarr")
    data = sm.read(tmp_path / "all.zarr")
    obs = data["table"].obs[list(known)]
    assert obs.iloc[:4].to_dict("list") == obs.iloc[8:].to_dict("list") == known
    assert obs.iloc[4:8].isna().all(axis=None)
    assert np.isfinite(sm.Tissue.of(data).coordinates).all()


def test_without_ids_renamed_genes_are_not_taken_for_zeros(tmp_path, shared):
    tables = []
    for patient in "ABCEFH":
        whole = anndata.read_h5ad(shared / "data" / "sections" / f"her2_{patient}1.h5ad")
        tables.append(section(whole.var[[]]))
        tables[-1].X = sp.csr_matrix(np.outer([1, 0, 0, 0], whole.X.sum(axis=0)))
    assert merged(tmp_path, tables)["table"].varm["measured"].all(axis=None)
    renamed = tables[0].var_names[np.argsort(-tables[0].X.toarray()[0])[200:1_200:20]]
    for table in tables[::2]:
        table.var_names = [f"{name}-new" if name in renamed else name for name in table.var_names]
    is_measured = merged(tmp_path, tables)["table"].varm["measured"].all(axis=1)
    assert not is_measured[[*renamed, *(renamed + "-new")]].any()
    assert is_measured.mean() > 0.98
