"""Awkward counts go through all three models, and the results stay with the table."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import spatialdata
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.io.stores.opening import quiet_libraries
from spatialmodel.results import slots

ODD_NAMES = ["HLA-A", "MARCH1", "NA", "=1+1", "twin", "twin"]
LEFT_OUT = [3, 40]
QUICK = {"preset": sm.models.domains.Defaults(n_replicates=4), "inference": sm.inference.Gibbs(2, 10, 20)}


def simulated(**settings):
    return sm.datasets.tissue(225, 33, n_domains=3, n_modules=1, fold_change=4, mean_count=4, **settings)


def analyse(data, **options):
    sm.tl.domains(data, 3, **QUICK, **options)
    sm.tl.markers(data, **options)
    sm.tl.modules(data, 4, **options)


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    table = simulated()
    counts = table.X.toarray()
    inside = (table.obs["true_domain"] == "domain 1").to_numpy()
    counts[:, -4:] = np.column_stack([0 * inside, 0 * inside + 3, 50 * (np.arange(225) == 9), 6 * inside])
    counts[3] = 0
    table.X = sp.csr_matrix(counts)
    table.var_names = [*ODD_NAMES, *table.var_names[6:-4], "zero", "constant", "spike", "inside"]
    table.obs["in_tissue"] = (np.arange(225) != 40).astype(int)
    path = tmp_path_factory.mktemp("odd") / "a.h5ad"
    sm.write(table, path)
    sdata = sm.read(path)
    analyse(sdata)
    np.testing.assert_array_equal(sdata["table"].X.toarray(), counts)
    return sdata


def test_empty_and_outside_spots_keep_their_rows_without_results(analysed):
    table = analysed["table"]
    assert np.flatnonzero(table.obs["domain"].isna()).tolist() == LEFT_OUT
    assert np.flatnonzero(table.obsm["modules"].isna().any(axis=1)).tolist() == LEFT_OUT
    assert adjusted_rand_score(*table.obs[["domain", "true_domain"]].dropna().to_numpy().T) > 0.9


def test_odd_genes_keep_their_names_and_harm_no_other(analysed):
    markers = sm.get.markers(analysed)
    assert sorted(markers.query("group == '1'")["gene"]) == sorted(analysed["table"].var_names)
    assert markers.query("gene == 'twin'")["log2_fold_change"].nunique() == 6
    odd = markers["gene"].isin(["zero", "constant", "spike", "inside"])
    assert set(markers["status"][~odd]) == {"ok"}
    assert "ok" not in set(markers["status"][markers["gene"].isin(["zero", "constant", "spike"])])
    assert markers.query("gene == 'inside' and log2_fold_change > 0")["padj"].min() < 0.05


def test_results_survive_subsetting_and_both_formats(analysed, tmp_path):
    expected = slots.stored(analysed["table"], "domain").estimates.isel(location=slice(None, None, -2))
    subset = spatialdata.SpatialData(shapes=dict(analysed.shapes))
    with quiet_libraries():
        subset["table"] = analysed["table"][::-2].copy()
        subset.write(tmp_path / "a.zarr")
        sm.write(subset, tmp_path / "a.h5ad")
        copies = [spatialdata.read_zarr(tmp_path / "a.zarr"), sm.read(tmp_path / "a.h5ad")]
    for copy in copies:
        assert slots.stored(copy["table"], "domain").estimates.equals(expected)
        for getter in (sm.get.markers, sm.get.module_genes):
            pd.testing.assert_frame_equal(getter(copy), getter(analysed))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # of matplotlib, in spatialdata-plot
def test_spatialdata_plot_draws_the_domains(analysed):
    import spatialdata_plot  # noqa: F401  (adds the accessor)

    table, (figure, ax) = analysed["table"], plt.subplots()
    sdata = spatialdata.SpatialData(shapes=dict(analysed.shapes), tables={"table": table[:, 6:].copy()})
    sdata.pl.render_shapes("locations", color="domain", method="matplotlib").pl.show(ax=ax, show=False)
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    x, y = ax.transData.transform(table.obsm["spatial"]).astype(int).T
    plt.close(figure)
    colours = np.unique(pixels[y, x], axis=0, return_inverse=True)[1].ravel()
    assert adjusted_rand_score(table.obs["domain"].cat.codes, colours) == 1


def test_running_again_replaces_everything_and_a_failure_nothing():
    table, fresh = simulated(), simulated()
    sm.pp.composition(table, sm.datasets.nuclei(table))
    sm.tl.domains(table, 4, **QUICK)
    before = slots.stored(table, "domain")
    with pytest.raises(sm.InputError, match="locations"):
        sm.tl.domains(table[:20].copy(), 21)
    table.obsm["spatial"][0, 0], x = np.nan, table.obsm["spatial"][0, 0]
    with pytest.raises(sm.InputError, match="spot0"):
        sm.tl.domains(table, 2)
    assert slots.stored(table, "domain").estimates.identical(before.estimates)
    table.obsm["spatial"][0, 0] = x
    for data in (table, fresh):
        sm.tl.domains(data, 1, composition=None, **QUICK)
    assert set(table.uns["domain"]) == set(fresh.uns["domain"])
    assert slots.stored(table, "domain").estimates.identical(slots.stored(fresh, "domain").estimates)
    assert set(table.obs["domain"]) == {"1"}


@pytest.mark.parametrize("model", [sm.tl.domains, sm.tl.modules])
def test_normalised_values_are_refused_and_nothing_is_written(model):
    table = simulated()
    table.layers["counts"], table.X = table.X, table.X.log1p()
    with pytest.raises(sm.InputError, match="layer='counts'"):
        model(table, 3)
    assert not table.uns


def test_sections_of_other_units_duplicates_and_three_cells(tmp_path):
    first, second = simulated(), simulated(rng=1, pitch=10)
    second.obsm["spatial"][:5] = second.obsm["spatial"][5:10]
    second.obsm["spatial"][-1] = 1e5
    tables = {"a": first, "b": second[:, ::-1].copy(), "c": simulated(rng=2)[:3].copy()}
    for name, table in tables.items():
        sm.write(table, tmp_path / f"{name}.h5ad")
    sdata = sm.read([tmp_path / f"{name}.h5ad" for name in tables])
    analyse(sdata)
    table = sdata["table"]
    assert adjusted_rand_score(table.obs["domain"], table.obs["true_domain"]) > 0.9
    assert np.isfinite(table.obsm["modules"]).all(axis=None)
    assert np.isfinite(sm.get.markers(sdata)["pvalue"]).all()


def test_an_embedding_needs_no_counts():
    table = simulated()
    embedding = pd.get_dummies(table.obs["true_domain"]).to_numpy(float)
    embedding = embedding + np.random.default_rng(0).normal(0, 0.2, embedding.shape)
    bare = AnnData(obs=table.obs, obsm={"spatial": table.obsm["spatial"], "umap": embedding})
    sm.tl.domains(bare, 3, use_rep="umap", **QUICK)
    assert adjusted_rand_score(bare.obs["domain"], bare.obs["true_domain"]) > 0.95
