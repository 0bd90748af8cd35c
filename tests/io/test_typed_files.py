"""The encoding and the delimiter are judged from the start of a file, which may mislead."""

import pytest

import spatialmodel as sm
from spatialmodel.io.images.frames import parse_alignment
from spatialmodel.io.text import delimited
from spatialmodel.io.text.labels import one_spelling
from spatialmodel.io.text.sheets import read_sheet


@pytest.mark.parametrize("head", ["the quick brown fox,is here\n", "BMP4,ID3\n", "é,é\n"])
@pytest.mark.parametrize("size", [200, 201])
def test_utf_8_is_read_past_the_part_that_was_judged(tmp_path, monkeypatch, head, size):
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", size)
    (tmp_path / "a.csv").write_bytes((text := head * 50 + "Nécrose,γδ\n").encode())
    with delimited.open_text(tmp_path / "a.csv", "a table") as stream:
        assert stream.read() == text


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("path\nmy slide 1\nmy slide 2\n", [["my slide 1"], ["my slide 2"]]),
        ("path;Age, years\na;61,5\nb;40\n", [["a", "61,5"], ["b", "40"]]),
        ("path,donor\nmy slide 1\nmy slide 2,P 2\n", [["my slide 1", ""], ["my slide 2", "P 2"]]),
        ('"path" "donor"\n"a" "Doe, J"\n"b" "Roe, K"\n', [["a", "Doe, J"], ["b", "Roe, K"]]),
    ],
)
def test_spaces_and_commas_in_a_sheets_cells_do_not_part_them(tmp_path, text, cells):
    (tmp_path / "a.csv").write_text(text)
    assert read_sheet(tmp_path / "a.csv", "path", "a sheet").frame.to_numpy().tolist() == cells


def test_an_empty_file_is_neither_a_sheet_nor_an_alignment(tmp_path):
    (tmp_path / "a.csv").touch()
    assert parse_alignment(tmp_path / "a.csv") is None
    with pytest.raises(sm.InputError, match="no column called path"):
        read_sheet(tmp_path / "a.csv", "path", "a sheet")


@pytest.mark.parametrize(("delimiter", "mark"), [",.", " .", "\t.", ";,", "\t,"])
def test_an_alignment_may_have_any_dialect(tmp_path, delimiter, mark):
    text = "9.25|0|-312.5\n0|9.25|44.1\n0|0|1\n".replace(".", mark).replace("|", delimiter)
    (tmp_path / "a.csv").write_text(text)
    assert parse_alignment(tmp_path / "a.csv").tolist() == [[9.25, 0, -312.5], [0, 9.25, 44.1], [0, 0, 1]]


def test_only_a_whole_number_loses_its_decimal_zero():
    labels = ["1", "1", "1.0", "10", "CD4", "CD4.0"]
    assert list(one_spelling(labels)) == ["1", "1", "1", "10", "CD4", "CD4.0"]
