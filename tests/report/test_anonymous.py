"""A report for mailing names no donor, section or file."""

import base64
import re
import zlib
from contextlib import suppress

import pandas as pd
import pytest

import spatialmodel as sm
from spatialmodel.report.aliases import Aliases
from spatialmodel.report.other_models import OtherResult
from spatialmodel.report.tables import Table
from spatialmodel.results.notes import Note

from .test_report import manifest, report, words

SECRETS = "(?i)MRN|Biopsy_|Smith"


def everything_in(page):
    """The page's text, and what its packed data hold, where that is text."""
    texts = [re.sub(r"base64,[\w+/=]+", "", page)]
    for packed in re.findall(r"base64,([\w+/=]+)", page):
        with suppress(zlib.error, UnicodeDecodeError):
            texts.append(zlib.decompress(base64.b64decode(packed)).decode())
    return "\n".join(texts)


@pytest.fixture(scope="module")
def named(cohort):
    data = cohort.copy()
    for column, name in ("donor", "MRN-40{}"), ("library_id", "Biopsy_{}"):
        data.obs[column] = data.obs[column].cat.rename_categories([name.format(n) for n in range(6)])
    data.obs_names = "Smith" + data.obs_names
    data.obs["field"] = data.obs["library_id"].astype(str) + ["_left", "_right"] * 300
    data.obs["core"] = ["Smith A", "Smith B"] * 300
    data.obs["side"] = ["left", "right"] * 300
    data.obs["case"] = data.obs["donor"].cat.rename_categories([*"QRSTUV"])
    options = {"errors": "independent", "section_effects": False}
    sm.tl.markers(data, "side", groups=["left"], key_added="sides", **options)
    sm.tl.markers(data, "case", groups=["Q"], key_added="cases", **options)
    sm.tl.markers(data, "donor", groups=["MRN-400"], **options)
    return data


def test_no_name_is_left_in_the_text_or_the_packed_data(named, reader, tmp_path):
    notes = [
        Note("Jo Smith.tif lies askew. The donors 'MRN-401', 'Smith' have no 'condition'.", "doubt"),
        "In Biopsy_2, Biopsy_3: some spots are empty.",
    ]
    options = {"title": "Biopsy_0", "notes": notes, "settings": 'path = "Smith.h5ad"'}
    page = report(named, tmp_path, **options)
    assert {"MRN", "Biopsy_", "Smith"} == set(re.findall(SECRETS, everything_in(page)))
    assert '"Q"' in everything_in(page)
    assert f'"{named.obs_names[0]}"' in everything_in(page)
    assert "it holds maps of the tissue, file names and any ids of donors" in words(page, "verdict")

    page = report(named, tmp_path, anonymous=True, **options)
    assert re.findall(f"{SECRETS}.{{,30}}", everything_in(page)) == []
    assert '"Q"' not in everything_in(page)
    assert [own["id"] for own in manifest(page)["layers"] if own["group"] == "Your labels"] == ["obs/side"]
    said = words(page, "verdict")
    assert "cell types, and your labels in “side”." in said
    assert "Caution (A remark that names a file is left out.) The donors 'Donor 2', '…' have no 'cond" in said
    assert "In Section 3, Section 4: some spots are empty." in said
    assert [(own["title"], own["donor"]) for own in manifest(page)["sheets"]][5] == ("Section 6", "Donor 6")
    reader.open(tmp_path / "report.html")
    assert sorted({row[0] for row in reader.rows("abundance-donors")})[0] == "Donor 1"
    assert not reader.find("#start-marking").is_displayed()


def test_notes_and_a_plugins_table_lose_even_the_shortest_ids():
    aliases = Aliases({"A": "Section 1", "101": "Section 2"}, {"1": "Donor 1"}, {}, None, frozenset({"1"}))
    assert aliases.note("In 'A' and '1', all is well.") == "In 'Section 1' and '…', all is well."
    frame = pd.DataFrame({"slide": ["101", "A"], "domain": ["1", "1"], "n": [101, 1]})
    hidden = aliases.other(OtherResult("own", "plugin", {"By slide": Table.plain("own", frame)}))
    assert hidden.tables["By slide"].frame.to_numpy().tolist() == [
        ["Section 2", "1", 101],
        ["Section 1", "1", 1],
    ]


def test_a_folder_stays_anonymous_until_told_otherwise(command, tmp_path):
    data = sm.datasets.tissue(36, 8, n_domains=2, n_modules=0)
    sm.write(data, tmp_path / "Smith.h5ad")
    out = tmp_path / "out"
    distance = {"to": "domain 1", "groupby": "true_domain"}
    sm.run(tmp_path / "Smith.h5ad", out=out, steps=["distance"], distance=distance, anonymous=True)
    assert "Smith" not in (out / "report.html").read_text(encoding="utf-8")
    for options in [], ["--no-anonymous"]:
        assert command("report", out / "result.zarr", "--out", out, *options) == 0
        assert ("Smith" in (out / "report.html").read_text(encoding="utf-8")) == bool(options)
    with pytest.raises(sm.InputError, match="anonymous must be"):
        sm.run(tmp_path / "Smith.h5ad", out=out, anonymous="yes")
