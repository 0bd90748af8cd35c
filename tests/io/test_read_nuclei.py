import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spatialmodel as sm


def read(tmp_path, content, **options):
    path = tmp_path / "nuclei.dat"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return sm.read_nuclei(path, **options).astype({"nucleus_class": str}).to_numpy().tolist()


def square(x, y, half=2):
    corners = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
    return {"type": "Polygon", "coordinates": [[[x + half * i, y + half * j] for i, j in corners]]}


def feature(geometry, name=None, properties=(), **more):
    named = {} if name is None else {"classification": {"name": name}}
    return {"type": "Feature", "geometry": geometry, "properties": {**named, **dict(properties)}, **more}


@pytest.mark.parametrize(
    ("name", "first", "classes"),
    [
        ("lung_tile_1.json", (650.38, 161.05), {"0": 1, "1": 1}),
        ("lung_tile_2.json", (660.54, 25.09), {"0": 2, "1": 45, "2": 16}),
        (
            "JP2K-33003-2_cell_detection.geojson",
            (20290, 9161),
            {"Connective": 34329, "Inflammatory": 3562, "Neoplastic": 36},
        ),
        ("Single_cells.geojson", None, {"single_cells_demo": 121}),
    ],
)
def test_real_outputs(shared, name, first, classes):
    nuclei = sm.read_nuclei(shared / "data" / "nuclei" / "tool_outputs" / name)
    assert list(nuclei) == ["x", "y", "nucleus_class"]
    assert nuclei["nucleus_class"].value_counts().to_dict() == classes
    if first:
        np.testing.assert_allclose(nuclei[["x", "y"]].iloc[0], first, atol=0.01)


def test_a_qupath_table_without_centroids_is_refused_by_name(shared):
    with pytest.raises(sm.InputError, match="QuPath table without the columns Centroid X"):
        sm.read_nuclei(shared / "data" / "nuclei" / "tool_outputs" / "cuisto_detections_first500.tsv")


@pytest.mark.parametrize(
    "content",
    [
        "x,y,nucleus_class\n1.5,2,T/NK\n3,4.25,Tumor cell\n",
        '"X";"Y";"nucleus_class"\r\n"1";1,5;2;"T/NK"\r\n"2";3;4,25;"Tumor cell"\r\n',
        "\ufeffSlide 7\n\ntype\tY\tX\nT/NK\t2\t1.5\n\nTumor cell\t4.25\t3\n",
        "coordinate_x,coordinate_y,area,cell_type\n1.5,2,80,T/NK\n3,4.25,95,Tumor cell\n",
        "x,y,label\n1.5,2,T/NK\n3,4.25,Tumor cell\n",
        gzip.compress(b"x,y,class\n1.5,2,T/NK\n3,4.25,Tumor cell\n", mtime=0),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == [[1.5, 2, "T/NK"], [3, 4.25, "Tumor cell"]]


def test_qupath_measurements(tmp_path):
    content = (
        "Image\tObject type\tClassification\tParent\tCentroid X µm\tCentroid Y µm\n"
        "a.svs\tAnnotation\tTumor\tImage\t500\t500\n"
        "a.svs\tCell\tStroma\tTumor\t10\t20\n"
        "a.svs\tCell\t\tTumor\t30\t40\n"
        "Total\t\t\t\t540\t560\n"
    )
    assert read(tmp_path, content) == [[10, 20, "Stroma"], [30, 40, "unclassified"]]
    assert read(tmp_path, content, microns_per_pixel=0.5)[0] == [20, 40, "Stroma"]


def test_an_unusual_column_of_classes_is_never_silently_ignored(tmp_path):
    content = "x,y,area,call\n1,2,30,a\n3,4,31,b\n5,6,32,a\n"
    with pytest.raises(sm.InputError, match="'call'"):
        read(tmp_path, content)
    assert [row[2] for row in read(tmp_path, content, class_column="call")] == ["a", "b", "a"]


@pytest.mark.parametrize("kind", [{"id": "PathCellObject"}, {}])
def test_older_qupath_lists(tmp_path, kind):
    features = [
        feature(square(500, 500, 400), "Region", id="PathAnnotationObject"),
        feature(square(10, 20), "Tumor", **kind),
        feature(square(30, 40), **kind),
    ]
    assert read(tmp_path, json.dumps(features)) == [[10, 20, "Tumor"], [30, 40, "unclassified"]]


def test_a_cell_is_placed_at_its_nucleus(tmp_path):
    cell = feature(square(10, 10, 8), "Tumor", {"objectType": "cell"}, nucleusGeometry=square(13, 9))
    content = json.dumps({"type": "FeatureCollection", "features": [cell]})
    assert read(tmp_path, content.encode("utf-16")) == [[13, 9, "Tumor"]]


def test_cellvit_outlines(tmp_path):
    parts = {"type": "MultiPolygon", "coordinates": [square(x, 7)["coordinates"] for x in (5, 905)]}
    content = json.dumps([feature(parts, "Dead", {"objectType": "annotation"})])
    assert read(tmp_path, content) == [[5, 7, "Dead"], [905, 7, "Dead"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x,y,label,area\n1,2,0,30\n3,4,1,31\n5,6,0,32\n", "'label'"),
        ("a,b\n1,2\n", "needs the columns x and y"),
        ("x,y,class\n1,2,a\n3,,b\n", "line 3"),
        ('{"nuc": {"1": {"centroid": [1, ', "Cannot read"),
        ('{"name": "settings"}', "neither GeoJSON nor HoVer-Net"),
        ('{"nuc": {"1": {"centroid": [1, null]}}}', "no x or y"),
        ("[1, 2]", "not a list of GeoJSON features"),
        (json.dumps([feature(square(500, 500, 400))]), "regions but no nuclei"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    with pytest.raises(sm.InputError, match=cause):
        read(tmp_path, content)


coordinates = st.integers(-(10**7), 10**7).map(lambda value: value / 16)
names = st.sampled_from(["T/NK", "=1+1", "007", "a, b", 'say "x"', "é"])


@given(st.lists(st.tuples(coordinates, coordinates, names), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_what_was_written_is_read(tmp_path_factory, rows, delimiter):
    content = pd.DataFrame(rows, columns=["x", "y", "nucleus_class"]).to_csv(
        sep=delimiter, float_format="%.4f"
    )
    assert read(tmp_path_factory.mktemp("table"), content) == [list(row) for row in rows]


@pytest.mark.parametrize("names", [{"Neoplastic": 1, "Dead": 2}, {"1": "Neoplastic", "2": "Dead"}])
def test_cellvits_names_of_types_run_either_way(tmp_path, names):
    cells = [{"centroid": [kind, 5], "contour": [[0, 0], [1, 1]], "type": kind} for kind in (1, 2)]
    content = json.dumps({"type_map": names, "cells": cells})
    assert read(tmp_path, content) == [[1, 5, "Neoplastic"], [2, 5, "Dead"]]
