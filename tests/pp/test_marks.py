"""Marks from the browser's file, QuPath and Loupe."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
import shapely

import spatialmodel as sm


def marks_of(table, files, **options):
    sm.pp.marks(table, files, **options)
    return table.obs["marks"].dropna().to_dict()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="marks.csv"):
        if not isinstance(content, str):
            features = [
                {"geometry": shape.__geo_interface__, "properties": {"classification": own and {"name": own}}}
                for own, shape in content
            ]
            content = json.dumps({"features": features})
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.fixture
def pair(table):
    """Two sections with the same ids, joined as `sm.read` joins them."""
    return anndata.concat({"A1": table, "A1_left": table}, label="library_id", index_unique="-")


@pytest.mark.parametrize(
    "text",
    [
        "location,class\ns3,tumour\ns1,NA\n,fat\n",
        "\ufeffMy marks\r\nClass;Location;Why\r\ntumour;s3;dense\r\nNA;s1;\r\n;s2;\r\nTumour ;s3;again\r\n",
        "section,location,class\nB2,s3,tumour\nB2,s1,NA\n",
        "Barcode,Pathology\ns3,tumour\ns0,\ns1,NA\n",
    ],
)
def test_a_list_gives_its_classes_in_its_order(table, saved, text):
    assert marks_of(table, saved(text)) == {"s1": "NA", "s3": "tumour"}
    assert table.obs["marks"].cat.categories.tolist() == ["tumour", "NA"]


def test_outlines_points_and_lines_mark_their_locations(table, saved):
    drawn = [
        ("stroma", shapely.box(0, 0, 30, 20)),
        ("vessel", shapely.box(12, 12, 19, 19)),
        ("tumour", shapely.MultiPoint([(44, 7), (37, 14)])),
        ("fat", shapely.LineString([(4, 37), (27, 34)])),
        ("nerve", shapely.box(41, 31, 43, 33)),
        (None, shapely.box(0, 20, 50, 30)),
    ]
    found = pd.Series(marks_of(table, saved(drawn, "drawn.geojson")))
    assert {name: sorted(ids) for name, ids in found.groupby(found).groups.items()} == {
        "stroma": ["s0", "s1", "s2", "s5", "s7"],
        "vessel": ["s6"],
        "tumour": ["s4", "s8"],
        "fat": ["s15", "s16", "s17"],
        "nerve": ["s19"],
    }


def test_a_section_is_told_by_a_column_a_key_or_the_files_name(pair, saved):
    expected = {"s1-A1": "tumour", "s1-A1_left": "stroma"}
    both = saved("section,location,class\nA1,s1,tumour\nA1_left,s1,stroma\n")
    assert marks_of(pair, both) == expected
    assert marks_of(pair, {"A1": both}) == {"s1-A1": "tumour"}
    loupe = saved("Barcode,Regions\ns1,tumour\n", "loupe A1.csv")
    point = saved([("stroma", shapely.Point(15, 5))], "A1_left.geojson")
    assert marks_of(pair, [loupe, point]) == expected
    assert marks_of(pair, {"A1_left": loupe}) == {"s1-A1_left": "tumour"}
    assert marks_of(pair, saved("location,class\ns1-A1,tumour\ns1-A1_left,stroma\n")) == expected


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (
            "location,class\ns1,a\ns2,b\ns77,b\n",
            "A1.csv",
            "1 of 3 locations that the section 'A1' lacks: 's77'",
        ),
        ("location,class\ns1,a\ns1,b\n", "A1.csv", "in conflict: 's1-A1' is 'b' in .*, and 'a' in"),
        ("section,location,class\nA2,s1,a\n", "marks.csv", "the section 'A2', which is not among 'A1'"),
        ("section,location,class\nA1,s1,a\n,s2,b\n", "marks.csv", "line 3, has no section"),
        ("location,class\ns1,\n,a\n", "A1.csv", "No location has a class"),
        ('{"geometry": {"type": "Point", "coordinates": [1, Infinity]}}', "A1.json", "not a finite number"),
        ("location,x,y\ns1,1,2\n", "A1.csv", "needs a column called class"),
        ("Barcode,Regions\ns1,a\n", "A10.csv", "does not say which section"),
        ([("a", shapely.box(0, 0, 30, 20))], "drawn.json", "does not say which section"),
        ([("a", shapely.box(0, 0, 30, 20)), ("b", shapely.box(15, 0, 50, 20))], "A1.json", "50% of the 'a'"),
        ([("a", shapely.box(0, 0, 30, 20)), ("b", shapely.box(0, 0, 30, 20))], "A1.json", "in conflict"),
        ([(None, shapely.box(0, 0, 30, 20))], "A1.json", "no annotation with a class"),
    ],
)
def test_faulty_marks_are_refused_and_change_nothing(pair, saved, content, name, cause):
    pair.obs["marks"] = "earlier"
    with pytest.raises(sm.InputError, match=cause):
        sm.pp.marks(pair, saved(content, name))
    assert (pair.obs["marks"] == "earlier").all()


def test_a_column_of_the_users_own_is_kept(table, saved):
    table.obs["marks"] = "mine"
    marks_of(table, saved("location,class\ns3,tumour\n"))
    assert (table.obs["marks_previous"] == "mine").all()


@pytest.mark.parametrize("heading", ["location,class", "Barcode,annotation"])
def test_a_label_that_stands_for_no_mark_is_not_read(saved, heading):
    table = sm.datasets.tissue(16, 4, n_domains=1, n_modules=0)
    table.obs_names = list("abcdefghijklmnop")
    file = saved(f"{heading}\na,tumour\nb,unannotated\nc,nan\nd,-1\ne,stroma\n")
    assert marks_of(table, file) == {"a": "tumour", "e": "stroma"}


def test_no_click_is_dropped_in_silence(saved, caplog):
    table = sm.datasets.tissue(100, 4, n_domains=1, n_modules=0)
    xy = table.obsm["spatial"]
    tumour = "tumour", shapely.MultiPoint(xy[[0, 20, 40, 60, 80]])
    with pytest.raises(sm.InputError, match="nearest to both 'tumour' and 'fat'"):
        sm.pp.marks(table, saved([tumour, ("fat", shapely.MultiPoint(xy[[9, 29, 49, 69, 80]]))], "a.geojson"))
    beside = "fat", shapely.MultiPoint([xy[9], xy.max(axis=0) + np.ptp(xy, axis=0) / 3])
    assert len(marks_of(table, saved([tumour, beside], "b.geojson"))) == 6
    assert "'fat' lie off the tissue" in caplog.text
