"""A table that is cut to a few genes after the domains were fitted."""

import numpy as np

import spatialmodel as sm


def test_raw_still_shows_what_holds_the_borders():
    whole = sm.datasets.tissue(600, 200, n_domains=3, n_modules=0, fold_change=2)
    whole.raw = whole.copy()
    sm.tl.domains(whole, 3, n_jobs=1)
    genes = ["gene150", "gene0", "gene40", "gene70"]
    statistics = []
    for data in whole[:, genes].copy(), whole:
        sm.tl.markers(data, n_jobs=1)
        table = sm.get.markers(data).pivot(index="gene", columns="group", values="statistic")
        statistics.append(table.loc[genes])
    np.testing.assert_allclose(*statistics, rtol=0.02)
