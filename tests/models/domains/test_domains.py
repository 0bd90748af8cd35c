"""`sm.tl.domains` and its readers, on simulated truth and on awkward input."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.models.domains.defaults import Defaults
from spatialmodel.models.domains.zones import call_labels, merge_islands, number_zones
from spatialmodel.profiles.molecular import MolecularDefaults

SHORT = sm.inference.Gibbs(chains=2, warmup=20, draws=40)


def tissue(n=400, k=3, **options):
    return sm.datasets.tissue(n, **{"n_genes": 80, "n_domains": k, "n_modules": 0, **options})


def fit(data, k=3, **options):
    return sm.tl.domains(data, k, **{"inference": SHORT, "n_components": 5, "n_jobs": 1, **options})


def accuracy(data):
    return adjusted_rand_score(data.obs["true_domain"], data.obs["domain"].cat.codes)


def with_nuclei(data, shares=((0.7, 0.2, 0.1), (0.1, 0.7, 0.2), (0.2, 0.1, 0.7))):
    rng = np.random.default_rng(0)
    local = rng.gamma(8 * np.array(shares)[data.obs["true_domain"].cat.codes])
    counts = rng.multinomial(20, local / local.sum(axis=1, keepdims=True))
    data.obsm["composition"] = pd.DataFrame(counts, data.obs_names, ["tumour", "stroma", "immune cell"])
    return data


@pytest.fixture(scope="module")
def fitted():
    data = with_nuclei(tissue(900, fold_change=1.5, rng=5))
    return data, sm.tl.domains(data, 3)


def test_slots(fitted, tmp_path):
    data, result = fitted
    assert accuracy(data) > 0.9
    assert list(data.obs["domain"].cat.categories) == list(data.obsm["domain_probability"]) == ["1", "2", "3"]
    np.testing.assert_allclose(data.obsm["domain_probability"].sum(axis=1), 1, atol=1e-6)
    np.testing.assert_array_equal(data.obs["domain_confidence"], data.obsm["domain_probability"].max(axis=1))
    assert data.obs["domain_zone"].equals(data.obs["domain_zone_probability"] < 0.9)
    assert (data.obs["domain_confidence"] <= data.obs["domain_zone_probability"] + 1e-6).mean() > 0.99
    assert sm.get.domain_diagnostics(data)["r_hat"].max() < 1.1
    assert result["posterior"]["mean"].dims == ("chain", "draw", "domain", "component")
    data.write_h5ad(tmp_path / "data.h5ad")
    assert sm.get.composition(anndata.read_h5ad(tmp_path / "data.h5ad")).equals(sm.get.composition(data))


def test_composition_and_names(fitted):
    data, _ = fitted
    label = data.obs.groupby("true_domain", observed=True)["domain"].agg(lambda labels: labels.mode()[0])
    tumour = sm.get.composition(data).set_index(["cell_type", "domain"]).loc["tumour"].loc[list(label)]
    np.testing.assert_allclose(tumour["mean"], [0.7, 0.1, 0.2], atol=0.03)
    # Multinomial intervals for 6,000 nuclei would be 0.023 wide; these counts vary three times as much.
    assert 0.033 < (tumour["upper"] - tumour["lower"]).iloc[0] < 0.06
    names = sm.get.domains(data).set_index("domain")["name"][list(label)]
    assert list(names) == ["tumour-rich", "stroma-rich", "immune cell-rich"]
    richer = sm.get.enrichment_probability(data).set_index(["cell_type", "domain", "other"])["probability"]
    assert (
        richer["tumour", label.iloc[0], label.iloc[1]]
        == 1 - richer["tumour", label.iloc[1], label.iloc[0]]
        == 1
    )


def test_zones_and_contacts_follow_the_layers(fitted):
    data, _ = fitted
    first, middle, last = data.obs.groupby("true_domain", observed=True)["domain"].agg(lambda x: x.mode()[0])
    contacts, zones = sm.get.domain_contacts(data), sm.get.zones(data)
    assert contacts.loc[first, last] == 0 < contacts.loc[first, middle]
    assert zones["n_locations"].sum() == data.obs["domain_zone"].sum() > 0
    assert all(middle in joined for joined in zones["domains"])
    richness = sm.get.zone_richness(data)
    assert len(richness) == (richness["n_border"] > 0).sum() == 2
    assert richness["n_zone"].sum() == zones["n_locations"].sum()


@pytest.mark.usefixtures("few_replicates")
def test_image_weight_is_learnt_and_can_be_varied():
    data = with_nuclei(tissue(fold_change=1.1))
    assert 0.05 < fit(data).estimates.attrs["image_weight"] < 0.5
    path = sm.tl.image_weight_path(data, [0, 0.3])
    assert path["agreement"][0] < 0.7 < path["agreement"][1]
    data.obsm["composition"] = np.random.default_rng(0).permutation(data.obsm["composition"].to_numpy())
    assert fit(data).estimates.attrs["image_weight"] == 0


@pytest.mark.parametrize(
    "options",
    [
        {"covariance": "diagonal"},
        {"covariance": "full"},
        {"expression": False},
        {"composition": None, "prior": "edge_potts"},
        {"prior": "edge_potts", "min_island": 5},
        {"preset": "iimpact"},
        {"preset": "iimpact", "covariance": "full"},
        {"composition": "true_domain", "grid": 170},
    ],
    ids=str,
)
@pytest.mark.usefixtures("few_replicates")
def test_every_variant_fits_and_transfers(options, tmp_path):
    source, target = (with_nuclei(tissue(rng=seed)) for seed in (0, 1))
    fit(source, **options).save(tmp_path / "fit.zarr")
    sm.tl.transfer(target, tmp_path / "fit.zarr")
    both = anndata.concat([source, target], index_unique="-")
    assert accuracy(both) > 0.8


@pytest.mark.parametrize("k", [1, 3, 5])
@pytest.mark.usefixtures("few_replicates")
def test_number_of_domains_is_found(k):
    data = tissue(625, k, n_modules=1)
    fit(data, "auto", n_components=10)
    candidates = sm.get.domain_candidates(data)
    assert candidates["n_domains"][0] == data.obs["domain"].nunique() == k
    assert np.isfinite(candidates.to_numpy(float)).all()


@settings(max_examples=4)
@given(
    st.integers(0, 99),
    st.floats(0, 6),
    st.sampled_from([1e-3, 137.4]),
    st.sampled_from(["square", "irregular"]),
)
def test_result_ignores_order_frame_storage_and_threads(seed, angle, unit, layout):
    data, rng = tissue(225, layout=layout, fold_change=1.4), np.random.default_rng(seed)
    rows = rng.permutation(data.n_obs)
    other = data[rows, rng.permutation(data.n_vars)].copy()
    other.obs_names = data.obs_names
    other.X = other.X.toarray().astype(np.uint16)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    other.obsm["spatial"] = other.obsm["spatial"] @ turn * unit - 1e4
    one_for_each_embedding = Defaults(n_replicates=9, scales=Defaults.scales[:3])
    fit(data, preset=one_for_each_embedding)
    fit(other, preset=one_for_each_embedding, n_jobs=2)
    np.testing.assert_array_equal(
        other.obsm["domain_probability"], data.obsm["domain_probability"].iloc[rows]
    )


def sections(kept, shift=0.4):
    parts = {}
    for seed, domains in enumerate(kept):
        part = tissue(900, 4, rng=seed)
        part = part[part.obs["true_domain"].cat.codes.isin(domains)].copy()
        rng = np.random.default_rng(seed)
        thinning = np.minimum(1, 0.6 * rng.lognormal(0, shift, part.n_vars))
        part.X = sp.csr_matrix(rng.binomial(part.X.toarray().astype(int), thinning))
        parts[f"s{seed}"] = part
    return anndata.concat(parts, label="slide", index_unique="-")


@pytest.mark.parametrize(
    "kept", [[(0, 1, 2), (1, 2, 3)], [(0, 1, 2, 3), (0, 1), (2,)], [(0, 1, 2), (3,)]], ids=str
)
@pytest.mark.usefixtures("few_replicates")
def test_batch_shifts_go_and_a_domain_of_one_section_stays(kept):
    data = sections(kept)
    fit(data, 4, section_key="slide")
    assert accuracy(data) > 0.85
    assert list((sm.get.domain_sections(data) > 30).sum()) == [len(domains) for domains in kept]


@pytest.mark.usefixtures("few_replicates")
def test_unmeasured_genes_are_not_taken_for_zeros():
    first, second = tissue(), tissue(rng=1)

    def joined(left, right):
        return anndata.concat(
            [first[:, left], second[:, right]], join="outer", label="slide", index_unique="-"
        )

    data = joined(slice(None), slice(None, None, 2))
    assert "40 genes were not measured" in fit(data, section_key="slide").settings["notes"][0]
    assert set(data.var_names[data.var["domain_used"]]) == set(first.var_names[::2])
    assert accuracy(data) > 0.9
    with pytest.raises(sm.InputError, match="only 2 genes in common"):
        fit(joined(slice(41), slice(39, None)), section_key="slide")


@pytest.mark.usefixtures("few_replicates")
def test_transfer_aligns_genes_by_name():
    source, target = tissue(), tissue(rng=1)
    result = fit(source)
    target = target[target.obs["true_domain"] != "domain 1", ::-1][:, np.arange(80) % 4 > 0].copy()
    target.var_names = target.var_names.str.upper()
    assert "genes are not in this table" in " ".join(sm.tl.transfer(target, result).settings["notes"])
    assert accuracy(anndata.concat([source, target], index_unique="-")) > 0.9
    with pytest.raises(sm.InputError, match="too few"):
        sm.tl.transfer(target[:, :5].copy(), result)


@pytest.mark.usefixtures("few_replicates")
def test_three_dimensions_from_an_embedding_alone():
    rng = np.random.default_rng(0)
    points = rng.random((700, 3))
    truth = (3 * points[:, 2]).astype(int)
    obs = pd.DataFrame({"true_domain": truth}, index=np.arange(700).astype(str))
    embedding = 1e4 * (np.eye(3)[truth, :2] + rng.normal(0, 0.3, (700, 2)) + 100)
    data = anndata.AnnData(obs=obs, obsm={"spatial": points, "umap": embedding})
    fit(data, use_rep="umap")
    assert accuracy(data) > 0.8


def test_large_sparse_tissue_is_searched_in_groups_and_labelled_singly():
    preset = Defaults(n_replicates=4, sample_size=1_000, molecular=MolecularDefaults(sample_size=600))
    data = tissue(10_000, layout="square", mean_count=0.05, fold_change=4)
    assert fit(data, preset=preset).estimates.attrs["pooling"] > 4
    empty = np.asarray(data.X.sum(axis=1)).ravel() == 0
    np.testing.assert_array_equal(data.obs["domain"].isna(), empty)
    assert accuracy(data[~empty]) > 0.9


@pytest.mark.parametrize(("n", "k"), [(200, 1), (200, 6), (3, 3), (4, "auto"), (12, 12)])
@pytest.mark.parametrize("preset", [None, "iimpact"])
@pytest.mark.usefixtures("few_replicates")
def test_noise_gives_exactly_the_domains_asked_for(n, k, preset):
    data = tissue(n, 1)
    fit(data, k, preset=preset)
    assert data.obs["domain"].nunique() == (1 if k == "auto" else k)
    assert data.obs["domain_confidence"].notna().all()


@pytest.mark.usefixtures("few_replicates")
def test_duplicates_and_an_isolated_spot():
    data = tissue(layout="irregular", fold_change=4)
    data = anndata.concat([data, data[:40]], index_unique="-")
    data.obsm["spatial"][100] = 1e6
    fit(data)
    assert accuracy(data) > 0.9
    alike = data.obs["true_domain"] == data.obs["true_domain"].iloc[100]
    assert data.obs["domain"].iloc[100] == data.obs["domain"][alike].mode()[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 101}, "only 100 locations"),
        ({"k": 0}, "n_domains"),
        ({"k": "seven"}, "n_domains"),
        ({"k": 2.5}, "n_domains"),
        ({"grid": 1e5}, "only 1 squares"),
        ({"grid": -1}, "grid"),
        ({"preset": "impact"}, "iimpact"),
        ({"prior": "ising"}, "potts"),
        ({"image_weight": 0.1}, "needs a composition"),
        ({"image_weight": 2}, "image_weight"),
        ({"expression": False}, "need a composition"),
        ({"use_rep": "absent"}, "absent"),
        ({"use_rep": "broken"}, "spot7"),
    ],
    ids=str,
)
def test_bad_settings_are_named_and_nothing_is_written(options, cause):
    data = tissue(100)
    data.obsm["broken"] = np.where(np.arange(200).reshape(100, 2) == 14, np.inf, 1)
    with pytest.raises(sm.InputError, match=cause):
        fit(data, **options)
    assert "domain" not in data.obs
    assert not data.uns


def test_zones_islands_and_missing_labels_on_a_line():
    graph = sp.csr_array(sp.diags_array([np.ones(9)] * 2, offsets=[-1, 1]))
    uncertain = np.array([1, 0, 0, 1, 1, 1, 0, 1, 1, 0], bool)
    assert list(number_zones(uncertain, graph)) == [2, -1, -1, 0, 0, 0, -1, 1, 1, -1]
    assert list(merge_islands(np.array([0, 0, 1, 0, 0, 0, 1, 1, 1, 2]), graph, 2)) == [0] * 6 + [1, 1, 1, 2]
    assert list(call_labels(np.array([[0.9, 0.1], [0.6, 0.4], [0.8, 0.2]]), keep_all=True)) == [0, 1, 0]


@pytest.mark.usefixtures("few_replicates")
def test_a_cropped_image_does_no_harm():
    data = tissue(900, 4, n_genes=120, fold_change=1.5)
    nuclei = sm.datasets.nuclei(data)
    sm.pp.composition(data, nuclei[nuclei["x"] < nuclei["x"].quantile(0.6)])
    fit(data, 4)
    assert accuracy(data) > 0.8


def test_domains_in_noise_are_called_unstable():
    noise = tissue(k=1)
    assert "unstable" in fit(noise, 4, n_components=None).settings["notes"][0]
    assert set(sm.get.domains(noise)["status"]) == {"unstable"}


@pytest.mark.usefixtures("few_replicates")
def test_transfer_to_unrelated_tissue_is_noted():
    data = tissue()
    other = data[:, np.random.default_rng(0).permutation(data.n_vars)].copy()
    other.var_names, result = data.var_names, fit(data)
    assert "another kind of tissue" in sm.tl.transfer(other, result).settings["notes"][0]
    assert not sm.tl.transfer(tissue(rng=1), result).settings["notes"]


def test_names_follow_renamed_domains(fitted):
    data = fitted[0].copy()
    before = sm.get.domains(data)
    data.obs["domain"] = data.obs["domain"].cat.rename_categories(["a", "3", "2"])
    after = sm.get.domains(data)
    assert list(after["domain"]) == ["a", "3", "2"]
    assert after["reproducibility"].equals(before["reproducibility"])
    assert list(after["name"]) == ["a", *before["name"][1:]]
