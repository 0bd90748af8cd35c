import pandas as pd
import pytest

import spatialmodel as sm
from spatialmodel.workflow.sheet import Sheet

CLEAN = "path,donor,age,image_scale\na 1.h5ad,007,61.5,0.5\nb.h5ad,Zoë,40,\n"


@pytest.fixture
def load(tmp_path):
    for name in ("a 1.h5ad", "b.h5ad", "x/outs/file", "y/outs/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def load(text, encoding="utf-8", **cohort):
        (tmp_path / "sheet.csv").write_bytes(text.encode(encoding))
        return Sheet.load({"samples": str(tmp_path / "sheet.csv"), **cohort})

    return load


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace("1.5", "1,5").replace("0.5", "0,5"), "cp1252"),
        ("The path of each slide,,,\n\n" + CLEAN.replace(",", " , ") + ",,,\n\n", "utf-8"),
        (CLEAN.replace("path", "Path").replace("image_scale", "Image scale").replace("40,", "40"), "utf-8"),
        (
            '"","path","donor","age","image_scale"\n"1","a 1.h5ad","007",61.5,0.5\n"2","b.h5ad","Zoë",40,NA',
            "utf-8",
        ),
        (
            '"path" "donor" "age" "image_scale"\n"1" "a 1.h5ad" "007" 61.5 0.5\n"2" "b.h5ad" "Zoë" 40 NA',
            "utf-8",
        ),
    ],
    ids=["clean", "Windows", "Unicode text", "German Excel", "title", "typed", "write.csv", "write.table"],
)
def test_a_sheet_means_the_same_however_it_is_saved(load, tmp_path, text, encoding):
    sheet = load(text, encoding)
    assert sheet.inputs.to_dict("list") == {
        "path": [str(tmp_path / "a 1.h5ad"), str(tmp_path / "b.h5ad")],
        "image_scale": [0.5, None],
    }
    assert sheet.facts.to_dict("list") == {"donor": ["007", "Zoë"], "age": [61.5, 40]}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("path\na 1.h5ad\nb.h5ad\n", ["a_1", "b"]),
        ("path\nx\\outs\ny/outs\n", ["x", "y"]),
        ("sample,path\n02,x\n01,y\n", ["02", "01"]),
        ("sample,path\nsame,x\nsame,y\n", ["x", "y"]),
    ],
)
def test_sections_are_named_by_a_column_or_else_by_their_paths(load, text, names):
    assert load(text).inputs.index.tolist() == names


def test_columns_are_found_whatever_their_case_and_numbered_batches_are_labels(load):
    sheet = load("path,Batch,Patient ID\nx,1,5\ny,2,6\n", donor="patient id")
    assert sheet.roles == {"batch_key": "Batch", "donor": "Patient_ID"}
    assert sheet.facts.to_dict("list") == {"Batch": ["1", "2"], "Patient_ID": ["5", "6"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,donor\nx,1\n", "no column called path"),
        ("path,donor\n", "no rows"),
        ("path,donor\nx,1\nz,2\n", "line 3: the path .*z does not exist"),
        ("path,donor\nx,1\n,2\n", "line 3, has no path"),
        ("path,donor\nx,1\n./x,2\n", "line 3, repeats the path"),
        ("path,donor\nx,1\ny,NA\n", "line 3, has no donor"),
        ("path,donor\nx,p1\ny,P1\n", "'p1', 'P1'"),
        ("path,donor\nx,1\ny,1.0\n", "'1', '1.0'"),
        ("path,donor\nx,1\ny,Smith, J\n", "line 3, has 3 cells"),
        ("path,donor\nx,Doe, J\ny,Smith, J\n", "line 2"),
        ("path,donor,donor\nx,1,2\n", "two columns called 'donor'"),
        ("path,image_scale\nx,half\n", "line 2, column 'image_scale'"),
    ],
)
def test_a_faulty_sheet_is_refused_with_its_line(load, text, cause):
    with pytest.raises(sm.InputError, match=cause):
        load(text, donor="donor")


@pytest.mark.parametrize("cell", ["n/a", "N/A", "n.d.", "?", "Unknown", "-"])
def test_a_number_that_is_not_known_leaves_the_others_numbers(load, cell):
    ages = load(f"path,age\nx,61\ny,{cell}\nb.h5ad,40\n").facts["age"]
    assert ages.fillna(0).tolist() == [61, 0, 40]


def test_odd_cells_are_named(load, caplog):
    load("path,age,sex\nx,61,F\ny,>89,f\nb.h5ad,40,M\n")
    assert "the sex 'F', 'f'" in caplog.text
    assert "line 3: the age '>89'" in caplog.text


def test_a_workbook_is_read_from_the_worksheet_with_the_paths(load, tmp_path):
    cells = {"path": ["a 1.h5ad", "b.h5ad"], "donor": ["007", "Zoe\u0308"], "age": [61.5, 40]}
    with pd.ExcelWriter(tmp_path / "sheet.xlsx") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="Notes")
        samples = pd.DataFrame(cells).assign(image_scale=[0.5, None])
        samples.to_excel(book, sheet_name="Samples", index=False, startrow=2, startcol=1)
    sheet = Sheet.load({"samples": str(tmp_path / "sheet.xlsx")})
    assert sheet.inputs.equals(load(CLEAN).inputs)
    assert sheet.facts.equals(load(CLEAN).facts)
