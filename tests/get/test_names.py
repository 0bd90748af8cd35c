"""Leading genes, suggested names and gene sets, from the tables to the report."""

import html

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from click.testing import CliRunner

import spatialmodel as sm
from spatialmodel.cli.commands import commands
from spatialmodel.io.text.gene_sets import read_gene_sets

FAT = ["ADIPOQ", "PLIN1", "FABP4", "PLIN4", "LPL"]
T_CELLS = ["CD3D", "CD3E", "TRAC", "CD2"]
B_CELLS = ["MS4A1", "CD79A", "CD79B", "CD19"]
#: Two markers of astrocytes, as around a liver's central vein, and genes of no type.
UNCLEAR = ["GLUL", "SLC1A2", "OAT", "GULO", "CYP2A5"]
SETS = {"lipid <storage>": FAT, "antigen receptor": T_CELLS + B_CELLS, "other": ["g1", "g2", "g3"]}


@pytest.fixture(scope="module")
def analysed():
    """Three stripes. The fat also has a rare gene, a mitochondrial one, and a slight but very sure rise."""
    rng = np.random.default_rng(0)
    y, x = np.divmod(np.arange(576), 24)
    region = np.array(["fat", "lymphoid", "unclear"])[y // 8]
    genes = [*FAT, *T_CELLS, *B_CELLS, *UNCLEAR, "RARE", "MT-CO1", "ACTB", *(f"g{j}" for j in range(200))]
    means = pd.DataFrame(1.0, region, genes).assign(RARE=0.0, ACTB=60.0)
    for name, raised in ("fat", [*FAT, "MT-CO1"]), ("lymphoid", T_CELLS + B_CELLS), ("unclear", UNCLEAR):
        means.loc[name, raised] = 6
    means.loc["fat", ["RARE", "ACTB", "MT-CO1"]] = 0.15, 110, 9
    data = anndata.AnnData(
        sp.csr_matrix(rng.poisson(means), dtype=np.float32), obsm={"spatial": np.c_[x, y] * 1.0}
    )
    data.var_names = genes
    data.obs["region"] = region
    sm.tl.domains(data, 3, inference="icm")
    sm.tl.markers(data)
    return data, sm.tl.modules(data, 3), data.obs.groupby("region", observed=True)["domain"].first()


def test_a_type_is_named_only_by_several_of_its_markers(analysed):
    data, _, domain = analysed
    found = sm.get.names(data).set_index("group").loc[domain].set_axis(domain.index)
    assert found["cell_types"]["fat"] == "Adipocytes"
    assert set(found["cell_types"]["lymphoid"].split(" and ")) == {"T cells", "B cells"}
    assert set(found["name"]["fat"].removeprefix("Adipocytes (")[:-1].split(", ")) < set(FAT)
    assert set(found["name"]["unclear"].replace("+", "").split()) < set(UNCLEAR)
    assert sm.get.domains(data).set_index("domain")["name"][domain].tolist() == found["name"].tolist()


def test_a_comparison_with_one_group_names_no_type(analysed):
    data = analysed[0].copy()
    sm.tl.markers(data, "region", reference="unclear")
    found = sm.get.names(data).set_index("group")
    assert set(found["cell_types"]) == {""}
    assert set(found["name"]["fat"].replace("+", "").split()) < set(FAT)


def test_informative_genes_lead(analysed):
    data, _, domain = analysed
    leading = sm.get.leading_genes(data, 8).query(f"group == '{domain['fat']}'")
    assert set(leading["evidence"]) == {"marker"}
    assert set(leading["gene"][:5]) == set(FAT) and leading["gene"].iloc[-1] == "MT-CO1"


def test_modules_are_named_and_led_by_informative_genes(analysed):
    data, fit, _ = analysed
    table = sm.get.modules(data)
    pd.testing.assert_frame_equal(sm.get.modules(fit), table)
    fat = table[table["name"].str.startswith("Adipocytes")].squeeze()
    assert sm.get.module_genes(data, fat["module"])["gene"][0] == "ACTB"
    assert set(fat["top_genes"].split(", ")[:3]) < set(FAT)


def test_mouse_symbols_behind_ids_name_alike(analysed):
    data = analysed[0].copy()
    data.var["feature_name"] = data.var_names.str.capitalize()
    data.var_names = [f"ENSMUSG{j:011}" for j in range(data.n_vars)]
    assert sm.get.names(data)["name"].str.upper().equals(sm.get.names(analysed[0])["name"].str.upper())


def test_a_users_name_wins(analysed):
    data, _, domain = analysed
    data = data.copy()
    sm.tl.rename_domains(data, {domain["fat"]: "marrow"})
    names = sm.get.domains(data).set_index("domain")["name"]
    assert names["marrow"] == "marrow" and "cells (" in names[domain["lymphoid"]]


def test_gene_sets_read_alike_in_every_form(tmp_path):
    table = pd.DataFrame(
        [(name, gene, 1.0) for name in SETS for gene in SETS[name]] + [("other", "g9", -2.0)]
    )
    table.columns = ["source", "target", "weight"]
    table.to_csv(tmp_path / "net.csv", sep=";", decimal=",", encoding="utf-8-sig")
    (tmp_path / "sets.gmt").write_text("".join("\t".join([name, "", *SETS[name]]) + "\n" for name in SETS))
    msigdb = table[:-1].set_axis(["geneset", "genesymbol", "collection"], axis=1)
    for source in SETS, table, msigdb, tmp_path / "net.csv", tmp_path / "sets.gmt":
        assert read_gene_sets(source) == SETS
    with pytest.raises(sm.InputError, match="'source' and 'target'"):
        read_gene_sets(table.rename(columns={"source": "set"}))


def test_a_run_reports_names_and_gene_sets(analysed, tmp_path):
    data, _, domain = analysed
    out = tmp_path / "out"
    sm.write(data, tmp_path / "in.h5ad")
    with pytest.raises(sm.InputError, match="same kind of name"):
        sm.run(tmp_path / "in.h5ad", out=out, gene_sets={"worm": ["unc-54"]})
    sm.run(tmp_path / "in.h5ad", out=out, steps=["markers"], gene_sets={"other": SETS["other"]})
    assert "No set is enriched" in (out / "report.html").read_text()

    (tmp_path / "sets.gmt").write_text("".join("\t".join([name, "", *SETS[name]]) + "\n" for name in SETS))
    arguments = ["report", out / "result.zarr", "--gene-sets", tmp_path / "sets.gmt", "--out", out]
    assert CliRunner().invoke(commands, list(map(str, arguments))).exit_code == 0
    found = pd.read_csv(out / "marker_gene_sets.csv", dtype={"group": str}).query("padj < 0.05")
    expected = {domain["fat"]: "lipid <storage>", domain["lymphoid"]: "antigen receptor"}
    assert dict(zip(found["group"], found["gene_set"], strict=True)) == expected
    assert "antigen receptor" in set(
        pd.read_csv(out / "module_gene_sets.csv").query("padj < 0.05")["gene_set"]
    )
    page = (out / "report.html").read_text()
    assert page.count(f"Gene sets: {html.escape('lipid <storage>')}") == 2
    assert "Gene sets were tested for over-representation" in page
    for name in "domain_summary.csv", "module_summary.csv":
        assert all(f">{own}<" in page for own in pd.read_csv(out / name)["name"])
    assert "sets.gmt" in (out / "settings.toml").read_text()
