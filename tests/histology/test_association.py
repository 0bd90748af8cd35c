import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import spatialmodel as sm
from spatialmodel.histology.association import correlations, rank_residuals


def test_each_class_is_followed_by_its_domains_markers():
    table = sm.datasets.tissue(600, 90, n_domains=3)
    sm.pp.composition(table, sm.datasets.nuclei(table))
    marks = pd.get_dummies(table.obs["true_domain"]).astype(float)
    table.obsm["modules"] = marks.assign(unrelated=table.obsm["true_modules"][:, 0])
    described = sm.get.nuclei_classes(table).set_index("class")
    assert described["share"].sum() == pytest.approx(1)
    for name, row in described.iterrows():
        home = (
            table.obsm["composition"][name].groupby(table.obs["true_domain"], observed=True).mean().idxmax()
        )
        assert set(table.var.loc[row["genes"].split(", "), "true_domain"]) == {home}
        assert row["modules"] == home


def test_a_class_that_follows_only_library_size_is_said_to_follow_nothing():
    table, random = sm.datasets.tissue(600, 90, n_domains=1, n_modules=0), np.random.default_rng(0)
    library_size = pd.Series(np.ravel(table.X.sum(axis=1))).rank(pct=True).to_numpy()
    dark = random.binomial(30, 0.1 + 0.8 * library_size)
    table.obsm["composition"] = pd.DataFrame({"dark": dark, "pale": 30 - dark}, table.obs_names)
    described = sm.get.nuclei_classes(table)
    assert described["n_genes"].tolist() == [0, 0]
    assert described["description"].str.startswith("No gene").all()


def test_independent_smooth_maps_give_honest_p_values():
    noise = np.random.default_rng(0).normal(size=(30, 30, 120))
    maps, sections = ndimage.gaussian_filter(noise, (1.5, 1.5, 0)).reshape(900, -1), np.zeros(900, int)
    adjusted = rank_residuals(maps, np.ones((900, 1)), sections)
    points = np.argwhere(np.ones((30, 30)))
    correlation, pvalues = correlations(adjusted[:, :40], adjusted[:, 40:], points, sections)
    assert np.mean(correlation * 30 > 1.645) > 0.25
    assert 0.03 < np.mean(pvalues < 0.05) < 0.07


def test_examples_show_a_nucleus_of_their_class_in_the_middle():
    sdata = sm.datasets.slide(sm.datasets.tissue(25, 10), microns_per_pixel=0.5)
    red = {name: own[..., 0] for name, own in sm.get.nuclei_examples(sdata, "true_nuclei", 5).items()}
    assert red["lymphocyte"][:, 23:25, 23:25].max() < 90 < red["tumour"][:, 23:25, 23:25].min()
    assert red["tumour"][:, 23:25, 23:25].max() < 150 < np.median(red["tumour"])
