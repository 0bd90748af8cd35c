"""Composition, contacts and shapes of any labels."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

import spatialmodel as sm
from spatialmodel.models.composition import Shares, probability_richer


def blank(n=900, layout="square", pitch=1.0):
    points = sm.datasets.tissue(n, 2, n_domains=1, n_modules=0, layout=layout, pitch=pitch).obsm["spatial"]
    return anndata.AnnData(obs=pd.DataFrame(index=np.arange(n).astype(str)), obsm={"spatial": points})


@pytest.fixture(scope="module")
def small_square():
    return blank(64)


@given(st.integers(0, 1_000))
def test_contacts_and_pieces_equal_an_enumeration(small_square, seed):
    data = small_square.copy()
    labels = np.random.default_rng(seed).choice(["a", "b", "c", None], 64)
    data.obs["region"] = labels
    touching = np.isclose(cdist(data.obsm["spatial"], data.obsm["spatial"]), 1)
    contacts = sm.get.domain_contacts(data, key="region")
    pieces = sm.get.domain_shapes(data, key="region").set_index("domain")["n_pieces"]
    listed = sm.get.domain_pieces(data, key="region").groupby("domain")["n_locations"]
    for first in "abc":
        sizes = np.bincount(ndimage.label((labels == first).reshape(8, 8))[0].ravel())[1:]
        assert listed.get_group(first).tolist() == sorted(sizes, reverse=True)
        assert pieces[first] == ndimage.label((labels == first).reshape(8, 8))[1]
        for second in "abc":
            pairs = touching[labels == first][:, labels == second].sum()
            assert contacts.loc[first, second] == pairs // (2 if first == second else 1)


@pytest.mark.parametrize("layout", ["square", "hexagonal", "irregular"])
def test_a_disc_has_its_area_and_circumference_in_micrometres(layout):
    data = blank(3_600, layout, pitch=3)
    data.uns["microns_per_unit"] = 2.0
    points = data.obsm["spatial"]
    data.obs["disc"] = np.linalg.norm(points - points.mean(axis=0), axis=1) < 60
    shapes = sm.get.domain_shapes(data, key="disc").set_index("domain")
    assert shapes.attrs["unit"] == "µm"
    assert shapes.loc["True", "area"] == pytest.approx(np.pi * 120**2, rel=0.02)
    assert shapes["border_length"].to_numpy() == pytest.approx(2 * np.pi * 120, rel=0.06)


@pytest.mark.parametrize("layout", ["hexagonal", "irregular"])
def test_foci_are_listed_with_their_size_place_and_make_up(layout):
    data = blank(2_500, layout, pitch=3)
    data.uns["microns_per_unit"] = 2.0
    points = data.obsm["spatial"]
    centres = np.quantile(points, [0.25, 0.7], axis=0)
    small, large = (cdist(points, centres) < [15, 25]).T
    data.obs["region"] = np.where(small | large, "focus", "stroma")
    data.obs["type"] = np.where(small, "B", np.where(np.arange(len(points)) % 4, "T/NK", "B"))
    table = sm.get.domain_pieces(data, key="region", cell_types="type")
    foci = table[table["domain"] == "focus"]
    assert foci["piece"].tolist() == [1, 2] and set(foci["neighbour"]) == {"stroma"}
    assert foci["area"].to_numpy() == pytest.approx(np.pi * np.array([50, 30]) ** 2, rel=0.1)
    assert np.abs(foci[["x", "y"]] - centres[::-1]).max(axis=None) < 4
    assert foci["share_B"].tolist() == pytest.approx([(data.obs["type"][large] == "B").mean(), 1])
    assert data.obs["region"][table["location"]].tolist() == table["domain"].tolist()


def test_one_table_has_every_result_by_location(analysed):
    table = analysed["table"].copy()
    table.obs["in_tissue"] = np.arange(400) > 0
    table.obsm["spatial"][0] = np.nan
    found = sm.get.locations(table)
    first = ["location", "section", "x", "y", "domain", "domain_confidence", "domain_zone", "domain_piece"]
    assert list(found) == [*first, *table.obsm["modules"]]
    assert found["location"].tolist() == table.obs_names.tolist()
    assert found["domain_piece"].isna().tolist() == [True] + [False] * 399
    np.testing.assert_array_equal(found[["x", "y"]], table.obsm["spatial"])
    np.testing.assert_array_equal(found["module_1"], table.obsm["modules"]["module_1"])


def test_tables_follow_a_subset_and_count_by_section():
    parts = {name: sm.datasets.tissue(400, 6, rng=seed) for seed, name in enumerate("AB")}
    data = anndata.concat(parts, label="library_id", index_unique="-")
    data = data[(data.obs["true_domain"] != "domain 2").to_numpy()]
    contacts = sm.get.domain_contacts(data, key="true_domain")
    assert list(contacts) == ["domain 1", "domain 3", "domain 4"]
    assert contacts.loc["domain 1", "domain 3"] == 0 < contacts.loc["domain 3", "domain 4"]
    assert sm.get.domain_sections(data, key="true_domain").to_numpy().tolist() == [[100, 100]] * 3
    assert len(sm.get.domain_shapes(data, key="true_domain")) == 6
    assert len(sm.pl.domain_shapes(data, key="true_domain")[0].collections[0].get_offsets()) == 6
    drawn = sm.pl.domain_contacts(data, key="true_domain").images[0].get_array()
    assert drawn[1, 2] == 1


@pytest.mark.parametrize("patch", [0, 1.5])
def test_intervals_cover_the_share_of_scattered_and_of_patchy_types(patch):
    data = blank(1_600)
    data.obs["all"] = "tissue"
    rng = np.random.default_rng(0)
    fields = ndimage.gaussian_filter(rng.normal(size=(40, 40, 100)), (patch, patch, 0), mode="wrap")
    present = (fields > 0.8416 * fields.std()).reshape(1_600, -1)
    tables = []
    for column in present.T:
        data.obs["type"] = np.where(column, "rare", "usual")
        tables.append(sm.get.composition(data, key="all", cell_types="type").iloc[0])
    table = pd.DataFrame(tables)
    assert table["mean"].to_numpy() == pytest.approx(present.mean(axis=0))
    assert ((table["lower"] < 0.2) & (table["upper"] > 0.2)).mean() >= 0.9
    assert (table["upper"] - table["lower"]).mean() < 1.7 * 3.92 * table["mean"].std()


def test_the_probability_of_being_richer_equals_that_of_random_draws():
    first = Shares(np.array([0.3, 0.02]), np.array([40, 200]))
    second = Shares(np.array([0.22, 0.05]), np.array([90, 30]))
    draws = [
        own.quantile(levels)
        for own, levels in zip([first, second], np.random.default_rng(0).random((2, 20_000, 1)), strict=True)
    ]
    assert probability_richer([first, second])[0, 1] == pytest.approx(
        (draws[0] > draws[1]).mean(axis=0), abs=0.01
    )


def test_absent_types_and_domains_without_cells():
    data = blank(100)
    data.obs["half"] = np.repeat([1.0, 2.0, np.nan], [50, 40, 10])
    data.obsm["nuclei"] = pd.DataFrame({"a": np.repeat([3, 0], 50), "b": 0}, data.obs_names)
    table = sm.get.composition(data, key="half", cell_types="nuclei").set_index(["domain", "cell_type"])
    assert table.loc[("1", "b"), "lower"] == 0 < table.loc[("1", "b"), "upper"] < 0.03
    assert table.loc[("1", "a"), "upper"] == 1
    assert table.loc["2"].isna().all(axis=None)
    with pytest.raises(sm.InputError, match="give cell_types"):
        sm.get.composition(data, key="half")
