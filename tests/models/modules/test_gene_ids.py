"""Modules of a table that is named by Ensembl ids are those under its symbols."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm


def by_symbol():
    data = sm.datasets.planted_modules(256, 250, n_modules=2, fold_change=4)
    data.var_names = [f"MT-{name}" if number < 40 else name for number, name in enumerate(data.var_names)]
    data.var["gene_ids"] = [f"ENSG{900 - number:011}" for number in range(data.n_vars)]
    return data


def by_id():
    data = by_symbol()
    data.var = pd.DataFrame({"feature_name": data.var_names}, data.var["gene_ids"].to_numpy() + ".3")
    return data


@pytest.fixture(scope="module")
def fits():
    return {make: (data := make(), sm.tl.modules(data, 2)) for make in (by_symbol, by_id)}


def test_maps_and_statuses_are_the_same(fits):
    named, coded = fits[by_symbol][0], fits[by_id][0]
    pd.testing.assert_frame_equal(named.obsm["modules"], coded.obsm["modules"])
    assert sorted(sm.get.modules(coded)["status"]) == ["ok", "technical: mitochondrial"]


@pytest.mark.parametrize("source", [by_symbol, by_id])
def test_a_saved_fit_finds_its_genes_under_any_names(fits, source, tmp_path):
    fits[source][1].save(tmp_path / "fit")
    saved = sm.Fit.load(tmp_path / "fit")
    renamed = by_symbol()
    renamed.var_names = np.roll(renamed.var_names, 60)
    without_ids = by_symbol()
    del without_ids.var["gene_ids"]
    for target in (by_id(), renamed, without_ids):
        sm.tl.transfer(target, saved)
        expected = fits[source][0]
        assert target.obsm["modules"].corrwith(expected.obsm["modules"]).min() > 0.99
        np.testing.assert_array_equal(target.varm["modules_loading"], expected.varm["modules_loading"])


def test_genes_are_asked_for_by_symbol(fits):
    coded, fit = fits[by_id]
    sets = {"symbols": coded.var["feature_name"][:40], "ids": by_symbol().var["gene_ids"][:40]}
    table = sm.get.enrichment(coded, sets, key="modules")
    assert table.loc[table["padj"] < 0.01, "gene_set"].tolist() == ["symbols", "ids"]
    for first in (fit, coded):
        assert sm.get.module_overlap(first, fits[by_symbol][1], 20)["overlap"].tolist()[::3] == [20, 20]
    assert np.ravel(sm.pl.genes(coded, "gene50"))[0].get_title() == "gene50"
    plt.close("all")
