import json

import anndata
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from spatialdata import SpatialData
from spatialdata.models import Image2DModel
from spatialdata.transformations import Affine

import spatialmodel as sm
from spatialmodel.io.export import write_geojson, write_loupe


def labelled(n=400, **options):
    section = sm.datasets.tissue(n, 6, pattern="patches", **options)
    section.obs["domain"] = section.obs["true_domain"].cat.rename_categories(["1", "2", "3", "4"])
    return section


def outlines(path):
    features = json.loads(path.read_text())["features"]
    return {
        f["properties"]["classification"]["name"]: shapely.geometry.shape(f["geometry"]) for f in features
    }


def share_inside(shapes, labels, points):
    return np.mean(
        [shapes[f"domain {k}"].contains(shapely.Point(p)) for k, p in zip(labels, points, strict=True)]
    )


@settings(max_examples=6)
@given(st.sampled_from(["hexagonal", "square"]), st.sampled_from([1e-3, 1, 137.4]), st.integers(0, 99))
def test_outlines_hold_their_own_locations_and_no_others(tmp_path_factory, layout, pitch, seed):
    section = labelled(layout=layout, pitch=pitch, rng=seed)
    section.obs["domain"] = np.random.default_rng(seed).permutation(section.obs["domain"])
    (path,) = write_geojson(section, tmp_path_factory.mktemp("out") / "domains.geojson")
    for name, shape in outlines(path).items():
        assert shape.is_valid
        inside = shapely.contains_xy(shape, *section.obsm["spatial"].T)
        assert (inside == ("domain " + section.obs["domain"].astype(str) == name)).all()


def test_a_ring_keeps_its_hole_and_unlabelled_locations_are_outside(tmp_path):
    section = labelled(441, layout="square", pitch=1)
    distance = np.abs(section.obsm["spatial"] - 11).max(axis=1)
    section.obs["domain"] = pd.Categorical(np.select([distance < 3, distance < 7], ["core", "rim"], None))
    shapes = outlines(write_geojson(section, tmp_path / "a.geojson")[0])
    assert {name: shape.area for name, shape in shapes.items()} == pytest.approx(
        {"core": 25, "rim": 144}, rel=0.08
    )
    assert len(shapes["rim"].interiors) == 1


def test_outlines_are_in_the_pixels_of_a_turned_image(tmp_path):
    section = labelled()
    to_table = np.array([[0, 4.0, -40], [4.0, 0, 20], [0, 0, 1]])
    image = Image2DModel.parse(
        np.zeros((3, 600, 500), np.uint8),
        dims="cyx",
        transformations={"global": Affine(to_table, "xy", "xy")},
    )
    sdata = SpatialData(images={"he": image}, tables={"table": section})
    pixels = (section.obsm["spatial"] - [-40, 20])[:, ::-1] / 4
    labels = section.obs["domain"]
    assert share_inside(outlines(write_geojson(sdata, tmp_path / "a.json")[0]), labels, pixels) == 1
    plain = outlines(write_geojson(sdata, tmp_path / "a.json", image=False)[0])
    assert share_inside(plain, labels, section.obsm["spatial"]) == 1


def test_annotations_have_the_properties_that_qupath_writes(tmp_path, shared):
    theirs = json.loads((shared / "data/nuclei/tool_outputs/Single_cells.geojson").read_text())["features"][0]
    ours = json.loads(write_geojson(labelled(), tmp_path / "a.geojson")[0].read_text())["features"][0]
    assert ours["properties"]["objectType"] == theirs["properties"]["objectType"] == "annotation"
    assert ours["properties"]["classification"].keys() == theirs["properties"]["classification"].keys()
    assert ours["properties"]["classification"] == {"name": "domain 1", "color": [0, 114, 178]}


def test_loupe_gets_barcodes_and_labels_as_text(tmp_path):
    section = labelled(4)
    section.obs_names = ["AAAC-1", "AAAG-1", "AACT-1", "ACGT-1"]
    section.obs["domain"] = pd.Categorical(["2", None, "=1+1", "a, b"])
    (path,) = write_loupe(section, tmp_path / "loupe.csv")
    assert path.read_text().splitlines() == ["Barcode,domain", "AAAC-1,2", "AACT-1,'=1+1", 'ACGT-1,"a, b"']


def test_each_section_gets_a_file_with_its_original_barcodes(tmp_path):
    for name in "AB":
        section = labelled(16)
        section.obs_names = [f"ACGT{i}-1" for i in range(16)]
        sm.write(section, tmp_path / f"{name}.h5ad")
    paths = write_loupe(sm.read([tmp_path / "A.h5ad", tmp_path / "B.h5ad"]), tmp_path / "loupe.csv")
    assert [path.name for path in paths] == ["loupe_A.csv", "loupe_B.csv"]
    assert pd.read_csv(paths[1])["Barcode"].tolist() == list(section.obs_names)


def test_sections_with_awkward_names_do_not_share_a_file(tmp_path):
    joined = anndata.concat(
        {name: labelled(16) for name in ("a/b", "a b", "A_b")}, label="slide", index_unique="-"
    )
    paths = write_geojson(joined, tmp_path / "d.geojson", section_key="slide")
    assert len({path.name.lower() for path in paths}) == 3
    assert sorted(paths) == sorted(tmp_path.iterdir())


@pytest.mark.parametrize("write", [write_geojson, write_loupe])
def test_missing_labels_are_refused_and_nothing_is_written(tmp_path, write):
    with pytest.raises(sm.InputError, match="no column 'domain'"):
        write(sm.datasets.tissue(16, 6), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_random_cells_give_solid_outlines_but_a_real_hole_stays(tmp_path):
    cells = sm.datasets.tissue(3_000, 6, n_domains=1, layout="irregular", pitch=1)
    cells = cells[np.linalg.norm(cells.obsm["spatial"] - 28, axis=1) > 6].copy()
    (shape,) = outlines(write_geojson(cells, tmp_path / "a.geojson", key="true_domain")[0]).values()
    (hole,) = shape.interiors
    assert shapely.Polygon(hole).area == pytest.approx(np.pi * 36, rel=0.2)


def test_xenium_explorer_gets_the_instruments_own_ids(tmp_path):
    cells = sm.datasets.tissue(4, 20, n_domains=2)
    ids = ["aaaaaaaa-1", "aaaaaaab-1"]
    cells.obs["library_id"] = ["left", "left", "right", "right"]
    cells.obs_names = [f"{id_}-{section}" for section in ("left", "right") for id_ in ids]
    cells.obs["kind"] = ["tumour", None, "stroma", "tumour"]
    files = sm.io.write_xenium_explorer(cells, tmp_path / "groups.csv", key="kind")
    assert [file.read_text().split() for file in files] == [
        ["cell_id,group", "aaaaaaaa-1,tumour"],
        ["cell_id,group", "aaaaaaaa-1,stroma", "aaaaaaab-1,tumour"],
    ]
