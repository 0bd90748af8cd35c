"""What a user or a method developer can bring to the domain model, and take from it."""

from dataclasses import dataclass

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.models.domains import Normal

pytestmark = pytest.mark.usefixtures("few_replicates")


def tissue(n=625, k=3, **options):
    return sm.datasets.tissue(n, **{"n_genes": 120, "n_domains": k, "n_modules": 0, **options})


def fit(data, k=3, **options):
    return sm.tl.domains(data, k, **{"inference": "icm", "n_jobs": 1, **options})


def accuracy(data, truth="true_domain"):
    return adjusted_rand_score(data.obs[truth], data.obs["domain"].cat.codes)


def right_half(data):
    x = data.obsm["spatial"][:, 0]
    return x > np.median(x)


@dataclass(frozen=True)
class Uncompiled(Normal):
    """A subclass takes the route of any plugin's emission."""


@pytest.mark.parametrize("covariance", ["shared", "diagonal", "full"])
def test_the_normal_emission_keeps_its_contract_and_has_scipys_density(covariance):
    emission = Normal(covariance)
    sm.testing.check_emission(emission)
    values = np.random.default_rng(0).normal(size=(40, 3))
    drawn = emission.draw(values, np.arange(40) % 2, 2, 1, None, None)
    spreads = (
        drawn["variance"] if covariance == "diagonal" else np.broadcast_to(drawn["covariance"], (2, 3, 3))
    )
    exact = [
        stats.multivariate_normal(*pair).logpdf(values) for pair in zip(drawn["mean"], spreads, strict=True)
    ]
    assert np.ptp(emission.log_likelihood(values, drawn) - np.transpose(exact)) < 1e-6


def test_the_contract_catches_an_emission_that_ignores_its_means():
    class Flat(Normal):
        def log_likelihood(self, values, parameters):
            return np.zeros((len(values), len(parameters["mean"])))

    with pytest.raises(AssertionError, match="likeliest"):
        sm.testing.check_emission(Flat())


def test_another_emission_is_searched_and_transferred():
    source, target = tissue(225), tissue(225, rng=1)
    sm.tl.transfer(target, fit(source, emission=Uncompiled(), n_components=4, pooling=0.5))
    assert accuracy(anndata.concat([source, target], index_unique="-")) > 0.9


def test_a_saved_fit_transfers_with_its_own_engine(tmp_path):
    source, target = tissue(), tissue(rng=1)
    fit(source).save(tmp_path / "fit.zarr")
    assert sm.tl.transfer(target, tmp_path / "fit.zarr")["posterior"].sizes["draw"] == 1
    assert accuracy(target) > 0.95
    np.testing.assert_allclose(target.obsm["domain_probability"].sum(axis=1), 1, atol=1e-5)


def test_a_protein_adds_its_domain_and_noise_gets_no_weight():
    def with_proteins(seed):
        data = tissue(900, n_modules=1, rng=seed)
        extra = right_half(data) & (data.obs["true_domain"] == "domain 1").to_numpy()
        data.obs["truth"] = np.where(extra, 3, data.obs["true_domain"].cat.codes)
        rng = np.random.default_rng(seed)
        data.obsm["protein"] = rng.poisson(20 * (1 + 3 * np.outer(extra, np.arange(10) < 3)))
        data.obsm["noise"] = rng.normal(size=(900, 60))
        return data

    source, target = map(with_proteins, (0, 1))
    result = fit(source, 4, modalities=["protein", "noise"])
    assert result.estimates.attrs["modality_weights"] == {"protein": 1, "noise": 0}
    sm.tl.transfer(target, result)
    assert min(accuracy(source, "truth"), accuracy(target, "truth")) > 0.9
    del target.obsm["protein"]
    assert "which this table lacks" in sm.tl.transfer(target, result).settings["notes"][0]
    assert accuracy(target[target.obs["true_domain"] != "domain 1"]) > 0.9


def test_a_smooth_modality_that_knows_nothing_does_no_harm():
    data = tissue(fold_change=1.6)
    data.obsm["stain"] = tissue(n_modules=4, rng=5).obsm["true_modules"]
    fit(data, modalities=["stain"])
    assert accuracy(data) > 0.9


def test_a_profile_that_nothing_reads_is_an_error():
    class WithProtein(sm.models.MRFMixture):
        def profiles(self):
            return {**super().profiles(), "protein": sm.profiles.Modality("spatial")}

    with pytest.raises(sm.InputError, match=r"'protein'.*modalities"):
        sm.fit(tissue(100), WithProtein(2))


def test_known_locations_keep_their_labels_and_name_the_domains():
    data = tissue()
    names = (
        data.obs["true_domain"].map({"domain 1": "pia", "domain 2": "grey", "domain 3": ""}).astype(object)
    )
    marked = (np.arange(data.n_obs) % 15 == 0) & (names != "").to_numpy()
    data.obs["marks"] = names.where(marked, "")
    mistaken = np.flatnonzero(names == "")[-1]
    data.obs.loc[data.obs_names[mistaken], "marks"] = "pia"
    fit(data, known="marks", inference=sm.inference.Gibbs(2, 10, 20))
    held = data.obs[data.obs["marks"] != ""]
    assert list(held["domain"]) == list(held["marks"])
    assert (held["domain_confidence"] == 1).all()
    assert (data.obs["domain"].astype(object) == names.replace("", "1")).mean() > 0.97
    with pytest.raises(sm.InputError, match="has 2 labels"):
        fit(data, 1, known="marks")


def test_init_chooses_among_good_partitions():
    data = tissue()
    for joined in ("domain 1", "domain 3"):
        data.obs["start"] = np.where(data.obs["true_domain"].isin([joined, "domain 2"]), "both", "single")
        wanted = data.obs["start"].copy()
        data.obs.loc[data.obs_names[::7], "start"] = None
        fit(data, "auto", init="start")
        assert (data.obs["domain"].astype(object) == wanted).mean() > 0.97


def test_one_domain_is_divided_and_the_others_stay(tmp_path):
    data = tissue(1_200, n_genes=200)
    inner = (data.obs["true_domain"] == "domain 2").to_numpy()
    counts = data.X.toarray()
    counts[inner & right_half(data), -20:] += np.random.default_rng(0).poisson(1.5, 20)
    data.X = sp.csr_matrix(counts)
    data.obs["truth"] = np.where(inner & right_half(data), 3, data.obs["true_domain"].cat.codes)
    fit(data)
    before = data.obs["domain"].astype(str)
    chosen = before[inner].mode()[0]
    fit(data, 2, restrict_to=("domain", [chosen]))
    assert accuracy(data, "truth") > 0.9
    assert [name.split(",")[0] for name in data.obs["domain"]] == list(before)
    assert set(data.obs["domain"][before == chosen]) == {f"{chosen},1", f"{chosen},2"}
    np.testing.assert_allclose(data.obsm["domain_probability"].sum(axis=1), 1, atol=1e-5)
    assert sm.get.domains(data)["reproducibility"].notna().all()
    assert sm.get.domain_contacts(data).shape == (4, 4)
    data.write_h5ad(tmp_path / "data.h5ad")
    with pytest.raises(sm.InputError, match="no label '9'"):
        fit(data, 2, restrict_to=("domain", ["9"]))


def test_any_column_can_be_divided():
    data = tissue()
    data.obs["side"] = np.where(right_half(data), "right", "left")
    fit(data, restrict_to=("side", ["left"]))
    assert set(data.obs["domain"]) == {"right", "left,1", "left,2", "left,3"}
    assert accuracy(data[~right_half(data)]) > 0.9


def test_the_tree_leads_to_fewer_and_to_more_domains():
    data = tissue(900, 4)
    fit(data)
    for k in range(1, 8):
        sm.tl.cut_domains(data, k)
        assert data.obs[f"domain_{k}"].nunique() == k
    assert adjusted_rand_score(data.obs["true_domain"], data.obs["domain_4"]) > 0.85
    assert (data.obs["domain_3"].astype(str) == data.obs["domain"].astype(str)).all()
    assert data.obs.groupby("domain_5", observed=True)["domain_2"].nunique().max() == 1
    assert sm.get.domain_tree(data)["height"].is_monotonic_decreasing
    assert {text.get_text() for text in sm.pl.domain_tree(data).texts} == {"1", "2", "3"}
    with pytest.raises(sm.InputError, match="from 1 to 7"):
        sm.tl.cut_domains(data, 8)


def test_the_scale_is_in_micrometres_and_can_be_asked_for():
    data = tissue(layout="irregular", pitch=10)
    data.uns["microns_per_unit"] = 2.0
    chosen = fit(data, scale=90).estimates.attrs
    assert (chosen["scale"], chosen["scale_unit"]) == (pytest.approx(90), "µm")
    data.uns["microns_per_unit"] = 1.0
    assert fit(data, scale=90).estimates.attrs["pooling"] > 3 * chosen["pooling"]


def test_a_given_graph_is_used_and_the_graph_is_stored_in_the_tables_order():
    data = tissue(400)
    data.X = sp.csr_matrix(data.X.toarray() * (np.arange(400) != 7)[:, None])
    chain = sp.csr_matrix(sp.diags_array(np.ones(399), offsets=1))
    data.obsp["chain"] = chain
    result = fit(data, graph_key="chain")
    expected = (chain + chain.T).toarray()
    expected[7] = expected[:, 7] = 0
    np.testing.assert_array_equal(data.obsp["domain_connectivities"].toarray(), expected)
    part = data[::-1][:300].copy()
    result.annotate(part, "again")
    np.testing.assert_array_equal(
        part.obsp["again_connectivities"].toarray(), expected[::-1, ::-1][:300, :300]
    )


def test_classes_from_the_counts_are_no_evidence():
    data = tissue(225)
    data.obsm["composition"] = 10 * pd.get_dummies(data.obs["true_domain"]).astype(int)
    assert fit(data).estimates.attrs["image_weight"] > 0
    data.obsm["composition_proportions"] = data.obsm["composition"] / 10
    assert fit(data).estimates.attrs["image_weight"] == 0
