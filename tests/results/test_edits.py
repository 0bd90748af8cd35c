"""Everything follows when domains are renamed or merged."""

import anndata
import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.results import slots


@pytest.fixture(scope="module")
def fitted():
    data = sm.datasets.tissue(900, 60, n_domains=3, n_modules=0, fold_change=1.7)
    data.obs["kind"] = data.obs["true_domain"]
    sm.tl.domains(data, 3, inference=sm.inference.Gibbs(2, 20, 40))
    sm.tl.markers(data, errors="independent")
    return data


@pytest.fixture
def data(fitted):
    return fitted.copy()


def layers(data):
    """The fitted labels, from the first layer to the last."""
    return list(data.obs.groupby("true_domain", observed=True)["domain"].agg(lambda own: own.mode()[0]))


def test_swapped_names_carry_their_probabilities_and_markers(data, fitted):
    sm.tl.rename_domains(data, {1: "2", "2": "1", "3": "T/NK rich"})
    assert (data.obs["domain"] == "2").equals(fitted.obs["domain"] == "1")
    assert data.obsm["domain_probability"]["2"].equals(fitted.obsm["domain_probability"]["1"])
    assert data.obs["domain_confidence"].equals(fitted.obs["domain_confidence"])
    assert list(sm.get.markers(data, "T/NK rich")["gene"]) == list(sm.get.markers(fitted, "3")["gene"])
    assert list(sm.get.domains(data)["domain"]) == ["2", "1", "T/NK rich"]
    assert not sm.get.markers(data).attrs["stale"]


def test_a_merge_sums_probabilities_and_dissolves_the_zones_between(data, fitted, tmp_path):
    first, middle, last = layers(data)
    sm.tl.merge_domains(data, [first, middle], "outer")
    data.write_h5ad(tmp_path / "data.h5ad")
    data = anndata.read_h5ad(tmp_path / "data.h5ad")
    summed = fitted.obsm["domain_probability"][[first, middle]].sum(axis=1)
    outer = data.obs["domain"] == "outer"
    np.testing.assert_allclose(data.obsm["domain_probability"]["outer"], summed, atol=1e-6)
    np.testing.assert_allclose(data.obs["domain_confidence"][outer], summed[outer], atol=1e-6)
    in_first = outer & (fitted.obs["true_domain"] == "domain 1")
    assert fitted.obs["domain_zone"][in_first].any()
    assert data.obs["domain_zone"][in_first].sum() < fitted.obs["domain_zone"][in_first].sum() / 3
    assert data.obs["domain_zone_id"].notna().equals(data.obs["domain_zone"])
    assert {frozenset(joined.split(", ")) for joined in sm.get.zones(data)["domains"]} == {
        frozenset(["outer", last])
    }
    for table in sm.get.domains(data), sm.get.composition(data, cell_types="kind"):
        assert set(table["domain"]) == {"outer", last}
    assert set(sm.get.domain_contacts(data)) == set(sm.get.domain_sections(data).index) == {"outer", last}
    assert sm.get.markers(data).attrs["stale"]
    colours = dict(zip(data.obs["domain"].cat.categories, data.uns["domain_colors"], strict=True))
    assert colours[last] == sm.pl.domains(fitted).get_legend().legend_handles[int(last) - 1].get_color()


def test_domains_that_other_fits_confuse_are_reproducible_once_merged(data):
    estimates = slots.stored(data, "domain").estimates
    confused = np.array([[[60, 50, 0], [50, 60, 10], [0, 10, 100]]])
    scores = {
        "vote_overlaps": (estimates["vote_overlaps"].dims, confused),
        "voted_parts": (estimates["voted_parts"].dims, np.eye(3, dtype=bool)),
        "reproducibility": ("domain", [60 / 160, 60 / 180, 100 / 120]),
        "status": ("domain", np.array(["ok"] * 3, object)),
    }
    slots.rewrite(sm.Tissue.of(data), "domain", estimates.drop_dims("vote").assign(scores))
    assert sm.get.domains(data)["status"].tolist() == ["unstable", "unstable", "ok"]
    sm.tl.merge_domains(data, ["1", "2"], "both")
    table = sm.get.domains(data)
    assert table["reproducibility"].tolist() == [220 / 240, 100 / 120] and set(table["status"]) == {"ok"}
    sm.tl.merge_domains(data, ["both", "3"], "all")
    assert sm.get.domains(data)["reproducibility"].tolist() == [1]


def test_a_merged_domain_has_its_place_in_the_tree_and_without_votes_its_parts_mean(data):
    estimates = slots.stored(data, "domain").estimates.drop_dims("voted_domain")
    scores = {
        "reproducibility": ("domain", [0.9, 0.6, 0.3]),
        "status": ("domain", np.array(["ok"] * 3, object)),
    }
    slots.rewrite(sm.Tissue.of(data), "domain", estimates.assign(scores))
    sizes = sm.get.domains(data)["n_locations"]
    # Of 1 and 2, the one that the tree did not join to 3 first.
    other = "2" if sm.get.domain_tree(data)["parent"][1] == "1+3" else "1"
    sm.tl.merge_domains(data, [other, "3"], "both")
    for _ in range(2):
        both = sm.get.domains(data).set_index("domain").loc["both"]
        parts = [int(other) - 1, 2]
        expected = np.average(np.array([0.9, 0.6, 0.3])[parts], weights=sizes[parts])
        assert both["reproducibility"] == pytest.approx(expected) and both["status"] == "partly unstable"
        sm.tl.cut_domains(data, 2)
        assert data.obs["domain_2"].astype(str).equals(data.obs["domain"].astype(str))
        tree = sm.get.domain_tree(data)
        assert tree.loc[1, ["left", "right", "parent"]].tolist() == [other, "3", "both"]
        assert tree["height"].is_monotonic_decreasing
        sm.tl.rename_domains(data, {})


def test_a_merge_by_hand_is_followed_too(data):
    first, middle, _ = layers(data)
    by_hand = data.copy()
    by_hand.obs["domain"] = by_hand.obs["domain"].astype(str).replace({first: middle}).astype("category")
    sm.tl.rename_domains(data, {first: middle})
    assert sm.get.zones(by_hand)["n_locations"].sum() == data.obs["domain_zone"].sum()
    assert sm.get.zone_richness(by_hand).equals(sm.get.zone_richness(data))
    sm.tl.rename_domains(by_hand, {})
    assert by_hand.obsm["domain_probability"].equals(data.obsm["domain_probability"])


def test_a_subset_and_the_users_own_column_can_be_edited(data):
    data = data[data.obs["domain"] != "1"].copy()
    sm.tl.merge_domains(data, ["2", "3"])
    assert set(data.obs["domain"]) == {"2+3"}
    np.testing.assert_allclose(data.obsm["domain_probability"].sum(axis=1), 1, atol=1e-6)
    sm.tl.rename_domains(data, dict.fromkeys(data.obs["kind"].unique(), "all"), key="kind")
    assert set(data.obs["kind"]) == {"all"}


@pytest.mark.parametrize(
    ("names", "cause"), [({"9": "x"}, "No domain"), ({"1": " "}, "empty"), (["a"], "mapping")]
)
def test_a_refused_edit_changes_nothing(data, fitted, names, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.tl.rename_domains(data, names)
    assert data.obs.equals(fitted.obs)
