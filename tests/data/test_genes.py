"""What is a gene, and which sections measured it."""

import anndata
import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm
from spatialmodel.data.genes import find_genes
from spatialmodel.data.tissue import Tissue

CONTROLS = """NegPrb1 Negative10 SystemControl3 Blank-12 Blank.1 BLANK_0006 NegControlProbe_00042
antisense_PROKR2 UnassignedCodeword_0100 ERCC-00002 fov CD3_TotalSeqB"""
GENES = "NEGR1 blanks IDS ERCC1 ERCC6L2 FOV1 ADTRP Negr1 CD4"


def test_controls_are_known_by_their_names_and_other_assays_by_their_types():
    assert not find_genes(pd.DataFrame(index=["ACTB", *CONTROLS.split()]))[1:].any()
    assert find_genes(pd.DataFrame(index=GENES.split())).all()
    kinds = pd.DataFrame({"feature_types": ["Gene Expression", "Antibody Capture", "Negative Control Probe"]})
    assert list(find_genes(kinds)) == [True, False, False]
    assert list(find_genes(kinds[1:])) == [True, False]
    assert list(find_genes(kinds.assign(is_gene=[False, True, False]))) == [False, True, False]
    assert find_genes(pd.DataFrame({"feature_type": ["protein_coding", "lncRNA"]})).all()


def test_antibodies_and_controls_change_no_marker():
    random = np.random.default_rng(0)
    row, column = np.divmod(np.arange(400), 20)
    counts = np.hstack(
        [random.poisson(3, (400, 40)), random.poisson(np.where(row < 10, 5, 500)[:, None], (400, 4))]
    )
    var = pd.DataFrame({"feature_types": ["Gene Expression"] * 42 + ["Antibody Capture"] * 2})
    var.index = [*(f"g{at}" for at in range(40)), "NegPrb1", "Blank-1", "CD3", "CD19"]
    obs = pd.DataFrame({"half": pd.Categorical(np.where(row < 10, "a", "b"))}, np.arange(400).astype(str))
    table = anndata.AnnData(counts, obs, var, obsm={"spatial": np.column_stack([column, row])})
    pvalues = []
    for data in (table, table[:, :40].copy()):
        sm.tl.markers(data, "half")
        pvalues.append(sm.get.markers(data).dropna(subset="pvalue").set_index(["group", "gene"])["pvalue"])
    pd.testing.assert_series_equal(
        pvalues[0].sort_index(), pvalues[1].sort_index(), check_categorical=False, rtol=1e-4
    )
    assert Tissue.of(table).all_counts.margins.gene_totals.tolist() == counts.sum(axis=0).tolist()


@pytest.mark.parametrize("dense", [False, True])
def test_panels_that_the_user_joined_are_told_apart(dense):
    first = sm.datasets.tissue(200, 60, rng=0)
    second = sm.datasets.tissue(200, 60, rng=1)[:, 10:].copy()
    if dense:
        first.X, second.X = first.X.toarray().astype(float), second.X.toarray().astype(float)
    both = anndata.concat({"a": first, "b": second}, join="outer", label="library_id", index_unique="-")
    tissue = Tissue.of(both)
    assert tissue.measured.tolist() == [[True] * 60, list(both.var_names.isin(second.var_names))]
    assert tissue.counts.margins.gene_totals.sum() == first.X.sum() + second.X.sum()
    np.testing.assert_array_equal(tissue.subset(np.arange(both.n_obs) > 380).measured, tissue.measured[1:])
    if dense:
        both.X[-1, np.argmin(tissue.measured[1])] = 3
        with pytest.raises(sm.InputError, match="NaN"):
            _ = Tissue.of(both).counts


@pytest.mark.parametrize(
    ("names", "is_whole"), [(["her2_C1", "her2_F1"], True), (["dlpfc_151507", "dlpfc_151510"], False)]
)
def test_real_sections_keep_every_gene(shared, section, names, is_whole):
    parts = [section(name) for name in names]
    read = Tissue.of(sm.read([shared / f"data/sections/{name}.h5ad" for name in names]))
    joined = Tissue.of(anndata.concat(parts, join="outer", label="library_id", index_unique="-"))
    for tissue in (read, joined):
        assert set(tissue.genes) == {*parts[0].var_names, *parts[1].var_names}
        for measured, part in zip(tissue.measured, parts, strict=True):
            np.testing.assert_array_equal(measured, tissue.genes.isin(part.var_names) | is_whole)
    assert (read.table[: parts[0].n_obs, parts[0].var_names].X != parts[0].X).nnz == 0
    assert (read.table[parts[0].n_obs :, parts[1].var_names].X != parts[1].X).nnz == 0


def test_raw_is_read_as_a_layer(table):
    table.raw = table.copy()
    subset = table[:, [4, 1]].copy()
    subset.X = subset.X / 7
    np.testing.assert_array_equal(
        Tissue.of(subset, layer="raw").counts.select().toarray(), table.X[:, [4, 1]].toarray()
    )
