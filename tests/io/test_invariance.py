"""No model's result depends on row order, gene order, units, rotation or storage type."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import spatialmodel as sm

STORAGE = {
    "dask": lambda counts: da.from_array(counts.toarray().astype(np.int64), (100, 25)),
    "csc": sp.csc_matrix,
    "dense": lambda counts: counts.toarray().astype(np.uint16),
}
# Even the simplest example, which comes first, changes everything.
changes = st.fixed_dictionaries(
    {
        "rows": st.integers(0, 9),
        "genes": st.integers(0, 9),
        "unit": st.sampled_from([137.4, 1e-3]),
        "angle": st.floats(0.1, 6.2),
        "shift": st.sampled_from([-1e4, 1e7]),
        "storage": st.sampled_from(list(STORAGE)),
    }
)


def changed(table, rows, genes, unit, angle, shift, storage):
    order = [
        np.random.default_rng(seed).permutation(n) for seed, n in zip((rows, genes), table.shape, strict=True)
    ]
    other = table[order[0]][:, order[1]].copy()
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    other.obsm["spatial"] = other.obsm["spatial"] @ turn * unit + shift
    other.X = STORAGE[storage](other.X)
    return other


def domains(table):
    sm.tl.domains(table, 3, inference=sm.inference.Gibbs(2, 20, 40), n_jobs=1)
    return table.obsm["domain_probability"]


def markers(table):
    sm.tl.markers(table, "true_domain", n_jobs=1)
    return sm.get.markers(table).set_index(["gene", "group"])[["log2_fold_change", "se"]]


def modules(table):
    sm.tl.modules(table, 4, n_jobs=1)
    return pd.concat([table.obsm["modules"], table.varm["modules_loading"]])


@pytest.fixture(scope="module", params=["hexagonal", "irregular"])
def section(request):
    return sm.datasets.tissue(324, 60, n_domains=3, n_modules=1, layout=request.param, fold_change=2)


@pytest.fixture(scope="module", params=[domains, markers, modules])
def analysis(request, section):
    return request.param, request.param(section.copy())


@settings(max_examples=2)
@given(change=changes)
def test_results_do_not_depend_on_the_presentation(section, analysis, change):
    analyse, expected = analysis
    assert expected.size
    found = analyse(changed(section, **change))
    pd.testing.assert_frame_equal(found.loc[expected.index], expected, atol=0.01, rtol=0.01)
