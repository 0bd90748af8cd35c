"""Text tables as R and spreadsheets save them."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spatialmodel as sm
from spatialmodel.io.text.delimited import read_table

IDS, GENES = ["007", "012", "100"], ["HLA-A", "MARCH1", "NA", "NA"]
COUNTS = [[0, 1200, 3, 0], [4, 0, 0, 1], [0, 0, 0, 0]]
XY = [[1.5, 20.25], [-3.0, 4.0], [1005.125, 6.0]]
COUNT_TEXT = "id,HLA-A,MARCH1,NA,NA\n007,0,1200,3,0\n012,4,0,0,1\n100,0,0,0,0\n"
LOCATION_TEXT = "id,x,y\n100,1005.125,6\n007,1.5,20.25\n012,-3,4\n"


def lines(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


DIALECTS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " "),
    "padded": lambda text: text.replace(",", " , "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "thousands": lambda text: text.replace("1200", '"1,200"').replace("1005.125", '"1,005.125"'),
    "short header": lambda text: text.removeprefix("id,"),
    "unnamed ids": lambda text: text.removeprefix("id"),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.strip,
    "quotes": lines(lambda line: '"' + line.replace(",", '","') + '"'),
    "gzip": lambda text: gzip.compress(text.encode()),
    "capitals": lambda text: text.replace("x,y", "X,Y"),
    "title": lambda text: "Slide 4, exported in May\n\n" + text,
    "padded title": lambda text: "Slide 4,,\n,,\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "remarks": lambda text: lines(lambda line: line + ",checked")(text).replace("checked", "Remarks", 1),
    "group names": lambda text: "about,values,values\n" + text,
    "empty columns": lines(lambda line: f",{line},,"),
}


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def read(save):
    def both(counts, locations=None):
        return sm.read(save("counts.txt", counts), locations and save("locations.dat", locations))["table"]

    return both


def assert_clean(table, ids=IDS):
    assert list(table.obs_names) == ids
    assert list(table.var_names) == GENES
    assert table.X.toarray().tolist() == COUNTS
    assert table.obsm["spatial"].tolist() == XY


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_every_dialect_gives_the_clean_result(read, dialect):
    assert_clean(read(dialect(COUNT_TEXT), dialect(LOCATION_TEXT)))


def test_genes_in_rows_are_recognised_from_the_ids(read):
    turned = pd.DataFrame(COUNTS, IDS, GENES).T
    assert_clean(read(turned.to_csv(), LOCATION_TEXT))
    assert_clean(read(turned.add_prefix("X").to_csv(), LOCATION_TEXT))  # as R rewrites a header


@pytest.mark.parametrize("turned", [False, True])
def test_coordinates_come_from_ids(read, turned):
    ids = ["1.5x20.25", "-3x4", "1005.125x6"]
    frame = pd.DataFrame(COUNTS, ids, GENES)
    assert_clean(read((frame.T if turned else frame).to_csv(sep="\t")), ids)


def test_coordinates_among_the_counts_are_not_genes(read):
    assert_clean(read(pd.DataFrame(np.hstack([XY, COUNTS]), IDS, ["x", "y", *GENES]).to_csv()))


def test_coordinates_among_the_counts_share_one_decimal_mark_and_may_be_three(read):
    table = read("X\tx\ty\tz\tA\tB\n4\t12,345\t1\t0\t3\t0\n9\t12,5\t2\t7\t1\t2\n")
    assert table.obsm["spatial"].tolist() == [[12.345, 1, 0], [12.5, 2, 7]]
    assert (list(table.obs_names), list(table.var_names)) == (["4", "9"], ["A", "B"])
    assert read("x,y,A\n1,2,3\n4,5,6\n").X.toarray().tolist() == [[3], [6]]


def test_ids_may_come_last_and_totals_are_dropped(read):
    counts = pd.DataFrame(COUNTS, columns=GENES)
    assert_clean(read(counts.assign(barcode=IDS).to_csv(), LOCATION_TEXT))
    turned = counts.set_axis(IDS).T
    assert_clean(read(pd.concat([turned, turned.sum().to_frame("Total").T]).to_csv(), LOCATION_TEXT))


def test_files_without_ids_are_joined_by_row(read):
    counts = pd.DataFrame(COUNTS, columns=GENES).to_csv(index=False)
    cells = pd.DataFrame(XY, columns=["x", "y"]).assign(type=["T/NK", "Tumor cell", "T/NK"], sample="01")
    table = read(counts, cells.to_csv(index=False))
    assert_clean(table, ["1", "2", "3"])
    assert set(table.obs["sample"]) == {"01"}
    assert list(table.obs["cell_type"]) == list(cells["type"])
    assert table.obsm["composition"].to_numpy().tolist() == [[1, 0], [0, 1], [1, 0]]


def test_row_numbers_are_not_matched_to_numeric_ids(read):
    counts = pd.DataFrame(COUNTS, ["3", "1", "2"], GENES).to_csv()
    assert_clean(read(counts, ",cell,x,y\n1,3,1.5,20.25\n2,1,-3,4\n3,2,1005.125,6\n"), ["3", "1", "2"])


@pytest.mark.parametrize(
    ("counts", "locations", "message"),
    [
        (COUNT_TEXT[:-5], LOCATION_TEXT, "line 4.*cut short"),
        (gzip.compress(COUNT_TEXT.encode(), mtime=0)[:-12], LOCATION_TEXT, "Cannot read"),
        (COUNT_TEXT.replace("1200", "many"), LOCATION_TEXT, "line 2, column 'MARCH1'.*'many'"),
        (COUNT_TEXT.replace("1200", "NA"), LOCATION_TEXT, "line 2, column 'MARCH1'.*missing"),
        (COUNT_TEXT, LOCATION_TEXT.replace("012", "013"), "no coordinates for '012'"),
        (COUNT_TEXT, LOCATION_TEXT.replace("-3", ""), "missing coordinate: '012'"),
        (COUNT_TEXT, LOCATION_TEXT + "012,1,1\n", "'012' repeat"),
        (COUNT_TEXT, "id,x,y\na,1,2\nb,3,4\nc,5,6\n", "are not those of the counts"),
        (COUNT_TEXT, "x,y,tag\n1,2,a\n3,4,b\n5,6,c\n", "are not those of the counts"),
        (COUNT_TEXT, "x,y\n1,2\n3,4\n", "2 locations and the counts have 3"),
        (COUNT_TEXT, "x;y\n1.234;2\n3;4\n5;6\n", "line 2.*can mean 1234 or 1.234"),
        (COUNT_TEXT, LOCATION_TEXT.replace("x,y", "a,b"), "columns called x and y"),
        (COUNT_TEXT.replace("\n", "\n,-,-,-,-\n", 1), LOCATION_TEXT, "line 2.*'-' is not a number"),
        ("a,b\nsome,1\n2,3\n2,4\n", "x,y\n1,2\n3,4\n5,6\n", "line 2, column 'a'.*'some'"),
        (COUNT_TEXT, None, "Give locations"),
        (bytes(range(256)) * 9, LOCATION_TEXT, "is not text"),
        ("", LOCATION_TEXT, "is empty"),
        ("id,a,b\n", LOCATION_TEXT, "no rows"),
    ],
)
def test_a_damaged_or_ambiguous_file_names_its_fault(read, counts, locations, message):
    with pytest.raises(sm.InputError, match=message) as caught:
        read(counts, locations)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["α", "Tγδ±", "细胞", "é"])
def test_utf_8_is_never_taken_for_windows_text(save, name):
    table = read_table(save("cells.csv", f"T cell, {name}\tsource\tCD3E\n1\t2\t3\n4\t5\t6\n"))
    assert table.frame.columns[0] == f"T cell, {name}"


def test_windows_text_and_loose_column_names(save):
    table = read_table(save("cells.csv", "Class;Centroid X µm\nNécrose;1,5\n".encode("cp1252")))
    assert table.frame[table.find("class")].tolist() == ["Nécrose"]
    assert table.numbers(table.find("centroid_x_um")).tolist() == [[1.5]]


NAMES = st.text("abXY019 -_.,;'\"=<é", min_size=1, max_size=6).map(str.strip).filter(lambda name: name)


@given(
    genes=st.lists(NAMES.map("g".__add__), min_size=2, max_size=5),
    ids=st.lists(NAMES, min_size=2, max_size=8, unique=True),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
    turned=st.booleans(),
    seed=st.integers(0, 99),
)
def test_a_reader_returns_what_was_written_or_refuses(
    tmp_path_factory, genes, ids, delimiter, quoting, turned, seed
):
    folder, random = tmp_path_factory.mktemp("tables"), np.random.default_rng(seed)
    counts = pd.DataFrame(random.poisson(2, (len(ids), len(genes))), ids, genes)
    places = pd.DataFrame(random.normal(0, 1000, (len(ids), 2)).round(2), ids, ["x", "y"])
    style = {"sep": delimiter, "quoting": quoting, "decimal": "," if delimiter == ";" else "."}
    (counts.T if turned else counts).to_csv(folder / "counts", **style)
    places.iloc[::-1].to_csv(folder / "places", **style)
    try:
        table = sm.read(folder / "counts", folder / "places")["table"]
    except sm.InputError:
        return
    assert (list(table.obs_names), list(table.var_names)) == (ids, genes)
    np.testing.assert_array_equal(table.X.toarray(), counts)
    np.testing.assert_array_equal(table.obsm["spatial"], places)


def test_formulas_stay_text_in_a_csv_file(tmp_path):
    names = ["=1+1", "@cmd", "-2+3", " =A1", "-1", "HLA-A", "<script>", None]
    frame = pd.DataFrame({"gene": names, "=group": pd.Categorical(names), "fold": -1.5})
    sm.io.write_csv(frame, tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    expected = ["'=1+1", "'@cmd", "'-2+3", "' =A1", "-1", "HLA-A", "<script>", ""]
    assert header == ["gene", "'=group", "fold"]
    assert rows == [[name, name, "-1.5"] for name in expected]
    assert frame["gene"][0] == "=1+1"


def test_a_csv_file_keeps_ids_but_not_row_numbers(tmp_path):
    obs = pd.DataFrame({"domain": ["a", "b"]}, ["007", "=1+1"])
    expected = [
        (obs, "id,domain\n007,a\n'=1+1,b\n"),
        (obs.rename_axis("location")[:1], "location,domain\n007,a\n"),
        (obs.rename_axis("domain")[:1], "domain\na\n"),
        (obs.reset_index(drop=True).iloc[[1, 0]], "domain\nb\na\n"),
    ]
    for frame, text in expected:
        sm.io.write_csv(frame, tmp_path / "out.csv")
        assert (tmp_path / "out.csv").read_text() == text
