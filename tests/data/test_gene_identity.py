"""Genes are the same under symbols and under ids."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm
from spatialmodel.data.genes import gene_ids, gene_symbols
from spatialmodel.data.tissue import Tissue

IDS = ["ENSG00000000011", "ENSG00000000012", "ENSG00000000013"]


def tissue_of(names, **columns):
    return Tissue.of(ad.AnnData(np.ones((2, len(names))), var=pd.DataFrame(columns, index=names)))


@pytest.mark.parametrize("column", ["gene_ids", "gene_id", "ensembl_id", "Ensembl", "feature_id", "ID"])
def test_ids_come_from_the_usual_columns_without_versions(column):
    var = pd.DataFrame({column: pd.Categorical([IDS[0] + ".12", None, IDS[2]])}, ["A", "B", "C"])
    assert list(gene_ids(var)) == [IDS[0], "", IDS[2]]


def test_only_what_is_stable_is_an_id():
    assert list(gene_ids(pd.DataFrame(index=[IDS[0] + ".2", "BLANK_1"]))) == [IDS[0], ""]
    assert list(gene_ids(pd.DataFrame({"gene_ids": ["AC0045.1", "AC0045.3"]}))) == ["AC0045.1", "AC0045.3"]
    assert gene_ids(pd.DataFrame({"gene_ids": [1, 2], "id": [7, 9]}, ["A", "B"])) is None


@pytest.mark.parametrize("column", ["feature_name", "gene_symbols", "SYMBOL", "gene_name", "Gene"])
def test_symbols_replace_only_names_that_are_ids(column):
    var = pd.DataFrame({column: ["MT-CO1", None, "other"]}, [*IDS[:2], "ACTB"])
    assert list(gene_symbols(var)) == ["MT-CO1", IDS[1], "ACTB"]


def test_controls_and_classes_are_known_by_symbol():
    tissue = tissue_of(IDS, feature_name=["MT-CO1", "NegPrb3", "ACTB"])
    assert list(tissue.is_gene) == [True, False, True]
    assert list(tissue.gene_classes) == ["mitochondrial", "", ""]


def test_ids_outrank_names():
    old = tissue_of(["MARCH1", "MARC1", "ACTB"], gene_ids=IDS)
    new = tissue_of(["actb", "MARCH1", "MARCHF1"], gene_ids=[None, IDS[1] + ".4", IDS[0]])
    assert list(new.locate_genes(old.gene_labels)) == [2, 1, 0]


def test_genes_are_found_when_one_side_is_named_by_ids():
    by_id = tissue_of(IDS, feature_name=["A", "B", "C"])
    assert list(by_id.locate_genes(["c", IDS[0] + ".3", "B", "D"])) == [2, 0, 1, -1]
    assert list(tissue_of(["C", "A"]).locate_genes(by_id.gene_labels)) == [1, -1, 0]
    assert list(tissue_of(["x", "y"], gene_ids=IDS[1:]).locate_genes(IDS)) == [-1, 0, 1]


def test_mitochondrial_genes_are_known_by_their_ids_alone():
    tissue = tissue_of(["ENSG00000198804.2", "ENSMUSG00000064351", "ENSG00000198805", "ENSG00000251562"])
    assert list(tissue.gene_classes) == ["mitochondrial", "mitochondrial", "", "nuclear RNA"]


def test_a_mitochondrial_patch_is_no_ordinary_domain_under_ids():
    rng = np.random.default_rng(0)
    points = np.stack(np.meshgrid(np.arange(20.0), np.arange(20.0)), axis=-1).reshape(-1, 2)
    patch = np.linalg.norm(points - 6, axis=1) < 5
    shares = np.ones((400, 60))
    shares[:, :10] *= (rng.lognormal(0, 0.3, 400) * np.where(patch, 5, 1))[:, None]
    symbols = [f"MT-G{number}" if number < 10 else f"G{number}" for number in range(60)]
    var = pd.DataFrame({"feature_name": symbols}, [f"ENSG{number:011}" for number in range(60)])
    counts = rng.multinomial(600, shares / shares.sum(axis=1, keepdims=True))
    data = ad.AnnData(counts, var=var, obsm={"spatial": points})
    sm.tl.domains(data, 2)
    status = sm.get.domains(data).set_index("domain")["status"]
    assert status[data.obs["domain"][patch].mode()[0]] == "follows mitochondrial share"
