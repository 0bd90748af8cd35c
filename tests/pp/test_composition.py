import anndata
import numpy as np
import pandas as pd
import pytest
import spatialdata
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from spatialdata.models import Labels2DModel, PointsModel, ShapesModel, TableModel
from spatialdata.transformations import Scale

import spatialmodel as sm
from spatialmodel.histology import Misaligned

CLASSES = ["lymphocyte", "stroma", "tumour"]


def pair(layout="hexagonal", n=100):
    table = sm.datasets.tissue(n, 10, layout=layout)
    return table, sm.datasets.nuclei(table)


def counted(table, nuclei, **options):
    table = table.copy()
    sm.pp.composition(table, nuclei, **options)
    return table.obsm["composition"]


def profile(table, key="composition", learnt=None):
    return sm.profiles.Image(key).extract(sm.Tissue.of(table), sm.Runtime.create(), learnt)


def moved(nuclei, matrix, shift=0):
    x, y = (nuclei[["x", "y"]].to_numpy() @ np.transpose(matrix) + shift).T
    return nuclei.assign(x=x, y=y)


def test_nearest_counts_each_nucleus_once():
    table, nuclei = pair("square")
    far = pd.DataFrame({"x": [-500.0], "y": [0.0], "nucleus_class": ["tumour"]})
    sm.pp.composition(table, pd.concat([nuclei, far]))
    nearest = cdist(nuclei[["x", "y"]], table.obsm["spatial"]).argmin(axis=1)
    np.testing.assert_array_equal(
        table.obsm["composition"], pd.crosstab(nearest, nuclei["nucleus_class"])[CLASSES]
    )
    assert table.obs["n_nuclei"].sum() == len(nuclei)


@pytest.mark.parametrize(("layout", "reach"), [("hexagonal", np.sqrt(3) / 2), ("square", 1 / np.sqrt(2))])
def test_overlap_is_the_papers_count(layout, reach):
    table, nuclei = pair(layout)
    within = cdist(table.obsm["spatial"], nuclei[["x", "y"]]) <= 101 * reach
    expected = within @ pd.get_dummies(nuclei["nucleus_class"])[CLASSES].to_numpy(int)
    np.testing.assert_array_equal(counted(table, nuclei, assign="overlap"), expected)


@given(st.floats(0, 6.28), st.sampled_from([1e-3, 1, 137.4]), st.integers(0, 99))
def test_units_rotation_and_order_do_not_matter(angle, unit, seed):
    table, nuclei = pair(n=64)
    matrix = unit * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    other = table[np.random.default_rng(seed).permutation(64)].copy()
    other.obsm["spatial"] = other.obsm["spatial"] @ matrix.T - 1e4
    found = counted(other, moved(nuclei, matrix, -1e4).sample(frac=1, random_state=seed))
    pd.testing.assert_frame_equal(found.loc[table.obs_names], counted(table, nuclei))


def test_classes_are_renamed_merged_and_dropped():
    table, nuclei = pair()
    plain = counted(table, nuclei)
    merged = counted(table, nuclei, classes={"stroma": "other", "lymphocyte": "other"})
    assert merged["other"].equals(plain["stroma"] + plain["lymphocyte"])
    assert counted(table, nuclei, classes={"stroma": None, "tumour": None}).equals(plain[["lymphocyte"]])
    with pytest.raises(sm.InputError, match=r"'tumor'.*'tumour'"):
        counted(table, nuclei, classes={"tumor": None})


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_class_names_and_empty_spots_survive_saving(tmp_path, suffix):
    table, nuclei = pair()
    names = {"tumour": "Tumor cell", "stroma": "T-NK", "lymphocyte": "T/NK"}
    sm.pp.composition(table, nuclei[nuclei["x"] < 880], classes=names)
    sm.write(table, tmp_path / f"saved.{suffix}")
    (back,) = sm.read(tmp_path / f"saved.{suffix}").tables.values()
    found = profile(back).value
    assert found.classes == ("T-NK", "T/NK", "Tumor cell")
    np.testing.assert_array_equal(found.counts, table.obsm["composition"])
    assert (found.counts.sum(axis=1) == 0).sum() >= 10


@pytest.mark.parametrize("name", ["her2_A1", "her2_C1", "her2_H1"])
def test_real_nuclei_in_a_wrong_frame_are_refused_by_cause(shared, section, name):
    table, nuclei = section(name), sm.read_nuclei(shared / "data" / "sections" / f"{name}_nuclei.csv.gz")
    assert counted(table, nuclei).to_numpy().sum() > 0.97 * len(nuclei)
    ends = nuclei[["x", "y"]].min().to_numpy() + nuclei[["x", "y"]].max().to_numpy()
    for matrix, shift, cause in [
        ([[0, 1], [1, 0]], 0, "x and y swapped"),
        ([[1, 0], [0, -1]], ends * [0, 1], "y flipped"),
        ([[-1, 0], [0, 1]], ends * [1, 0], "x flipped"),
        (0.29 * np.eye(2), 0, r"another scale, 0\.2[89]"),
        (np.eye(2), 1_000, "shifted"),
    ]:
        with pytest.raises(Misaligned, match=cause):
            sm.pp.composition(table, moved(nuclei, matrix, shift))
    assert "composition" not in table.obsm
    assert counted(table, moved(nuclei, [[0, 1], [1, 0]]), check_alignment=False).to_numpy().any()


@pytest.mark.parametrize("share", [0.3, 0.6, 0.85])
def test_tissue_that_overflows_the_locations_is_accepted(share):
    table, nuclei = pair(n=900)
    place = table.obsm["spatial"] / table.obsm["spatial"].max(axis=0)
    part = table[(np.abs(place - 0.55) < share / 2).all(axis=1)]
    assert counted(part, nuclei).sum(axis=1).min() >= 8


def test_nuclei_that_miss_the_locations_are_refused():
    table, nuclei = pair()
    with pytest.raises(Misaligned, match="scale"):
        counted(table, moved(nuclei.head(5), 40 * np.eye(2)))


def test_each_section_gets_its_own_nuclei():
    table, nuclei = pair()
    both = anndata.concat({"a": table, "b": table}, label="sample", index_unique="-")
    other = nuclei.assign(nucleus_class="other")
    with pytest.raises(sm.InputError, match="same nuclei fall on several sections"):
        counted(both, nuclei, section_key="sample")
    found = counted(both, {"a": nuclei, "b": other}, section_key="sample")
    np.testing.assert_array_equal(found[CLASSES][:100], counted(table, nuclei))
    assert not found["other"][:100].any()
    stacked = pd.concat([other.assign(section="b"), nuclei.assign(section="a")])
    assert counted(both, stacked, section_key="sample").equals(found)


@pytest.mark.parametrize("kind", ["points", "shapes", "labels"])
def test_elements_are_transformed_and_joined_by_region_and_id(kind):
    table, nuclei = pair(n=25)
    pixels, ids = (nuclei[["x", "y"]].to_numpy() // 4).astype(int), np.arange(len(nuclei)) + 1
    nuclei[["x", "y"]] = (pixels + 0.5) * 4
    to_table = {"global": Scale([4, 4], ("x", "y"))}
    raster = np.zeros(pixels.max(axis=0)[::-1] + 1, np.int32)
    raster[pixels[:, 1], pixels[:, 0]] = ids
    element = {
        "points": lambda: PointsModel.parse(
            pd.DataFrame(pixels + 0.5, ids, ["x", "y"]), transformations=to_table
        ),
        "shapes": lambda: ShapesModel.parse(
            pixels + 0.5, geometry=0, radius=1, index=ids, transformations=to_table
        ),
        "labels": lambda: Labels2DModel.parse(raster, dims=("y", "x"), transformations=to_table),
    }[kind]
    own = pd.DataFrame({"where": "cells", "which": ids, "call": nuclei["nucleus_class"].astype(str)})
    obs = pd.concat([own, own.assign(where="decoy", call="wrong")], ignore_index=True).sample(
        frac=1, random_state=0
    )
    obs = obs.astype({"where": "category"}).rename(index=str)
    classes = TableModel.parse(anndata.AnnData(obs=obs), ["cells", "decoy"], "where", "which")
    data = spatialdata.SpatialData(
        **{kind: {"cells": element(), "decoy": element()}}, tables={"spots": table.copy(), "classes": classes}
    )
    sm.pp.composition(data, "cells")
    assert data["spots"].obsm["composition"].equals(counted(table, nuclei))


def test_other_data_are_not_overwritten():
    table, nuclei = pair()
    with pytest.raises(sm.InputError, match="other data"):
        sm.pp.composition(table, nuclei, key_added="true_modules")


def test_cell_types_become_one_count_each():
    table = sm.datasets.tissue(4, 10)
    table.obs["type"] = pd.Categorical(["b", None, "T/NK", "b"], ["T/NK", "absent", "b"])
    found = profile(table, "type").value
    assert (found.classes, found.single_cells) == (("T/NK", "b"), True)
    assert found.counts.tolist() == [[0, 1], [0, 0], [1, 0], [0, 1]]


def test_a_transfer_aligns_classes_by_name():
    table = sm.datasets.tissue(4, 10)
    table.obs["first"], table.obs["second"], table.obs["third"] = list("abca"), list("ccbz"), list("xyza")
    learnt = profile(table, "first").learnt
    assert profile(table, "second", learnt).value.counts.tolist() == [
        [0, 0, 1],
        [0, 0, 1],
        [0, 1, 0],
        [0, 0, 0],
    ]
    with pytest.raises(sm.InputError, match="never saw"):
        profile(table, "third", learnt)


@pytest.mark.parametrize(
    ("value", "cause"), [(-1.0, "negative.*'spot2'"), (np.inf, "infinite"), (0.0, "empty")]
)
def test_impossible_counts_are_refused(value, cause):
    table = sm.datasets.tissue(4, 10)
    table.obsm["composition"] = np.zeros((4, 2))
    table.obsm["composition"][2, 1] = value
    with pytest.raises(sm.InputError, match=cause):
        profile(table)


@pytest.mark.parametrize("column", ["label", "Class"])
def test_numbered_classes_are_kept(column):
    table, nuclei = pair()
    numbered = nuclei[["x", "y"]].assign(
        area=40 + nuclei.index % 9, **{column: nuclei["nucleus_class"].cat.codes}
    )
    np.testing.assert_array_equal(
        counted(table, numbered), counted(table, nuclei)[["tumour", "stroma", "lymphocyte"]]
    )


@pytest.mark.parametrize(("source", "name"), [("A1", "H1"), ("B1", "H1"), ("H1", "C1"), ("C1", "E1")])
def test_another_sections_nuclei_are_refused(shared, section, source, name):
    nuclei = sm.read_nuclei(shared / "data" / "sections" / f"her2_{source}_nuclei.csv.gz")
    with pytest.raises(Misaligned, match="another section"):
        counted(section(f"her2_{name}"), nuclei)


def test_part_of_a_section_is_accepted_because_its_nuclei_follow_its_depth(shared, section):
    table, nuclei = section("her2_H1"), sm.read_nuclei(shared / "data" / "sections" / "her2_H1_nuclei.csv.gz")
    x = table.obsm["spatial"][:, 0]
    assert counted(table[x < np.median(x)], nuclei).sum(axis=1).mean() > 20


def test_a_deconvolved_composition_says_so():
    table, nuclei = pair()
    sm.pp.composition(table, nuclei)
    assert not profile(table).value.from_counts
    sm.pp.deconvolve(table, proportions=np.ones((100, 2)))
    assert profile(table).value.from_counts
    sm.pp.composition(table, nuclei)
    assert not profile(table).value.from_counts
