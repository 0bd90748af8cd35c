"""One rule finds a result stale, also through a chain, and a harmless edit leaves it current."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spatialmodel as sm
from spatialmodel.results.inputs import row_hashes

BETWEEN_DONORS = {"abundance", "levels", "contacts", "pseudobulk"}
OF_DOMAINS = {"markers", "abundance", "contacts", "pseudobulk", "distance", "trends"}


@pytest.fixture(scope="module")
def analysed():
    data = sm.datasets.cohort(6, 225, 40, growth=4)
    data.obs["piece"] = data.obs.pop("library_id")
    data.obsm["protein"] = np.random.default_rng(0).normal(size=(data.n_obs, 3))
    data.layers["counts"] = data.X
    data.X = data.X.log1p()
    few = sm.models.domains.Defaults(n_replicates=4)
    sm.tl.domains(data, 4, few, inference="icm", modalities=["protein"], section_key="piece", layer="counts")
    sm.tl.markers(data)
    for test in sm.tl.abundance, sm.tl.compare_contacts, sm.tl.pseudobulk:
        test(data, "condition", "donor")
    sm.tl.compare_levels(data, "condition", "donor", "true_modules")
    sm.tl.distance(data, "1")
    sm.tl.trends(data, "distance")
    return data


@pytest.fixture
def data(analysed):
    return analysed.copy()


def stale(data):
    getters = dict.fromkeys(["abundance", "levels", "contacts"], sm.get.abundance)
    getters |= dict.fromkeys(["markers", "pseudobulk"], sm.get.markers)
    getters |= {"domain": sm.get.domains, "distance": sm.get.distance, "trends": sm.get.trends}
    return {key for key, getter in getters.items() if getter(data, key=key).attrs["stale"]}


def correct(data, column, value):
    data.obs.loc[data.obs["donor"] == data.obs["donor"].iloc[0], column] = value


def test_a_corrected_condition_or_donor_and_a_dropped_donor_outdate_the_tests(analysed):
    for column in "condition", "donor":
        data = analysed.copy()
        correct(data, column, data.obs[column].iloc[-1])
        assert stale(data) == BETWEEN_DONORS
    assert stale(analysed[analysed.obs["donor"] != analysed.obs["donor"].iloc[0]]) == BETWEEN_DONORS


def test_a_merge_outdates_the_distance_and_its_trends_only_across_the_border(data):
    sm.tl.merge_domains(data, ["3", "4"])
    assert stale(data) == OF_DOMAINS - {"distance", "trends"}
    sm.tl.merge_domains(data, ["1", "2"])
    assert stale(data) == OF_DOMAINS


@pytest.mark.usefixtures("few_replicates")
def test_another_fit_outdates_all_that_built_on_the_first(data):
    sm.tl.domains(data, 2, inference="icm", section_key="piece", layer="counts")
    assert stale(data) >= OF_DOMAINS - {"distance", "trends"}
    data.obs["domain"] = data.obs["domain"].sample(frac=1, random_state=0).array
    assert stale(data) == OF_DOMAINS


def test_a_changed_input_of_the_domains_reaches_the_end_of_the_chain(data):
    data.obsm["protein"][7, 1] += 0.01
    assert stale(data) == {"domain", *OF_DOMAINS}


def test_sections_that_no_key_named_are_an_input():
    data = sm.datasets.cohort(2, 100, 20)
    sm.tl.distance(data, "domain 1", "true_domain")
    data.obs["library_id"] = data.obs["library_id"].cat.rename_categories(["left", "right"])
    assert not sm.get.distance(data).attrs["stale"]
    data.obs["library_id"] = data.obs["library_id"].array[::-1].take(np.roll(np.arange(len(data)), 7))
    assert sm.get.distance(data).attrs["stale"]


def test_harmless_edits_outdate_nothing(data, tmp_path):
    sm.tl.rename_domains(data, {"1": "2", "2": "1", "3": "stroma"})
    data.obs["donor"] = "patient " + data.obs["donor"].astype(str)
    data.obs_names = "spot " + data.obs_names
    data.obsm["protein"] = data.obsm["protein"].astype(np.float32)
    data.obs["remark"] = 1
    data = data[np.random.default_rng(0).permutation(data.n_obs), 5:].copy()
    for suffix in "h5ad", "zarr":
        sm.write(data, tmp_path / f"table.{suffix}")
        assert stale(sm.read(tmp_path / f"table.{suffix}")) == set()


def test_tables_follow_swapped_conditions(data):
    data.obs["condition"] = data.obs["condition"].map({"control": "treated", "treated": "control"})
    followed = sm.get.abundance(data), sm.get.markers(data, key="pseudobulk")
    for test in sm.tl.abundance, sm.tl.pseudobulk:
        test(data, "condition", "donor", reference="treated")
    pd.testing.assert_frame_equal(followed[0], sm.get.abundance(data))
    pd.testing.assert_frame_equal(followed[1], sm.get.markers(data, key="pseudobulk"))


def test_other_doses_are_no_renaming(data):
    data.obs["dose"] = data.obs["donor"].cat.codes // 2
    sm.tl.abundance(data, "dose", "donor")
    data.obs["dose"] **= 2
    assert sm.get.abundance(data).attrs["stale"]


def test_the_report_shows_no_stale_figure(data, tmp_path):
    correct(data, "condition", "treated")
    verdict = sm.report.write(data, tmp_path / "report.html")
    doubts = [finding.text for finding in verdict.doubts if "out of date" in finding.text]
    assert len(doubts) == len(BETWEEN_DONORS)
    assert "the column 'condition' has changed" in doubts[0]
    assert not verdict.summary and "donors" not in str(verdict)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "tests-markers" in page
    assert "tests-pseudobulk" not in page


def test_later_steps_inherit_the_sections_and_the_layer(data):
    inherited = sm.get.markers(data)
    sm.tl.markers(data, section_key="piece", layer="counts")
    pd.testing.assert_frame_equal(inherited, sm.get.markers(data))
    with pytest.raises(sm.InputError, match="layer='counts'"):
        sm.tl.markers(data, layer="X")


@pytest.mark.usefixtures("few_replicates")
def test_a_key_s_name_changes_no_statistic():
    data = sm.datasets.tissue(400, 80, n_domains=2, n_modules=0, fold_change=4, mean_count=3)
    first = (data.obs["true_domain"] == "domain 1").to_numpy()
    x = data.obsm["spatial"][:, 0]
    patch = first & (x > np.median(x[first]))
    proteins = np.random.default_rng(0).poisson(20 * (1 + 3 * np.outer(patch, np.arange(10) < 3)))

    def probability(key):
        data.obsm[key] = proteins
        fit = sm.tl.domains(data, [2, 3], inference="icm", modalities=[key])
        return fit.estimates["probability"].to_numpy()

    as_proteins = probability("protein")
    np.testing.assert_array_equal(probability("appearance"), as_proteins)
    assert as_proteins.shape[1] == 3
    # What pp.appearance wrote adds no domain, under any key.
    data.uns["stain"] = {"encoder": '{"name": "texture"}'}
    assert probability("stain").shape[1] == 2


def test_a_fit_that_is_written_late_knows_what_it_read(data):
    fit = sm.fit(data, sm.models.NegativeBinomialGLM())
    sm.tl.merge_domains(data, ["1", "2"])
    fit.annotate(data, "markers")
    assert sm.get.markers(data).attrs["stale"]


def test_a_plugin_goes_stale_without_listing_its_inputs(data):
    class Column(sm.DataProfile):
        def extract(self, tissue, runtime, learnt=None):
            return sm.View(tissue.obs("distance").to_numpy())

    @dataclass(frozen=True)
    class Doubled(sm.Model):
        default_inference = "direct"

        def profiles(self):
            return {"column": Column()}

        def prepare(self, views, runtime):
            return views["column"]

        def compute(self, problem, runtime):
            return 2 * problem

        def summarize(self, problem, result):
            return {"estimates": xr.Dataset({"value": ("location", result)})}

    sm.fit(data, Doubled(), section_key="piece").annotate(data, "doubled")
    assert not sm.get.along(data, "distance", "doubled").attrs["stale"]
    sm.tl.merge_domains(data, ["1", "2"])
    assert sm.get.along(data, "distance", "doubled").attrs["stale"]


@given(st.integers(0, 2**32 - 1), st.integers(1, 9))
def test_a_row_s_hash_follows_its_numbers_and_not_their_type(seed, width):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(1, (40, width))
    hashes = row_hashes(counts)
    for same in counts.astype(np.float32), sp.csr_matrix(counts), pd.DataFrame(counts):
        np.testing.assert_array_equal(row_hashes(same), hashes)
    assert len(np.unique(hashes)) == len(np.unique(counts, axis=0))
