"""What the report holds and says. `test_viewer.py` uses it in a browser."""

import base64
import gc
import html
import http.client
import io
import json
import re
import threading
import weakref
import zlib
from contextlib import closing
from dataclasses import replace
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import spatialmodel as sm
from spatialmodel.cli import main
from spatialmodel.report import page as page_module
from spatialmodel.report import plan
from spatialmodel.report.packing import coded
from spatialmodel.report.places import Places
from spatialmodel.report.results import Results
from spatialmodel.report.run_record import RunRecord
from spatialmodel.report.server import Viewer
from spatialmodel.results import slots
from spatialmodel.spatial.graph import measure_spacing

QUICK = {"name": "gibbs", "chains": 2, "warmup": 10, "draws": 20}


def report(data, folder, **options):
    sm.report.write(data, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def parts_of(page):
    return re.findall(r'<section id="([\w-]+)"', page)[2:]


def words(page, part=None):
    page = page[page.index(f'<section id="{part}"') :].partition("</section>")[0] if part else page
    markup = r"<(script|style|pre).*?</\1>|<[^>]*>"
    return " ".join(html.unescape(re.sub(markup, "", page, flags=re.DOTALL)).split())


def manifest(page):
    return json.loads(re.search(r'id="manifest" type="application/json">(.*?)</script>', page)[1])


def assets(page):
    found = re.findall(r'id="asset/(.*?)" type="text/plain">data:.*?;base64,(.*?)</script>', page)
    return {name: base64.b64decode(content) for name, content in found}


def gene_map(page, sheet, gene, n_places):
    """A gene's values in the order of the places, with NaN for none."""
    genes = manifest(page)["genes"]
    block, position = divmod(genes["names"].index(gene), genes["perBlock"])
    row = np.frombuffer(zlib.decompress(assets(page)[f"{sheet}/genes-{block}"]), np.uint8)
    return decoded(row.reshape(-1, 8 + n_places)[position])


def decoded(row):
    low, high = row[:8].view("<f4").astype(float)
    return np.where(row[8:] == 0, np.nan, low + (row[8:] - 1.0) * (high - low) / 254)


def without(table, *keys):
    for key in keys:
        del table.uns[key]
    return table


@pytest.fixture(scope="module")
def page(analysed, tmp_path_factory):
    options = {"title": "<b>Slide</b> & co", "notes": ["A <i>note</i>"], "settings": 'input = "</pre>"'}
    return report(analysed, tmp_path_factory.mktemp("report"), **options)


def test_the_page_has_every_part_and_fetches_nothing(page):
    assert parts_of(page) == ["domains", "markers", "modules", "image", "methods"]
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "10.1186/s13059-024-03289-5" in page and "10.1186/s13073-025-01441-9" in page


def test_users_text_is_escaped(page):
    for text in ("<b>Slide</b> & co", "A <i>note</i>", "<script>alert(1)</script>"):
        assert text not in page
    assert "<b>Slide</b> & co" in words(page) and "A <i>note</i>" in words(page) and "&lt;/pre&gt;" in page


def test_the_page_opens_with_the_verdict_and_folds_the_jargon_away(page, analysed):
    verdict = sm.report.verdict(analysed, notes=["A <i>note</i>"])
    plain, _, folded = words(page, "verdict").partition("The figures behind this")
    assert re.match(r"Findings (. cautions? ↓ )?3 domains", plain) and all(
        own.text in plain for own in verdict.findings
    )
    assert plain.index("of the tissue") < plain.index(verdict.headline) < plain.index("A <i>note")
    assert str(verdict).startswith("Findings\n- 3 domains") and "1 to 3" in plain
    assert "more were not tried" in plain
    assert (
        not re.search("R-hat|ICL|chain|reproducib|units", plain)
        and "R-hat" in folded
        and "should overlap" in folded
    )


def test_the_verdict_never_reassures_beside_a_warning(table):
    assert "No check" not in sm.report.verdict(table, notes="Half of the spots are empty.").headline
    table.obs["domain"] = table.obs["domain"].cat.add_categories("speck").where(np.arange(400) > 1, "speck")
    verdict = sm.report.verdict(table)
    assert re.fullmatch(f"{len(verdict.doubts)} reasons? for caution.", verdict.headline)
    assert "Caution: Domain speck: too few locations" in str(verdict)


@pytest.mark.parametrize(("agreement", "is_doubted"), [(0.95, False), (0.6, True)])
def test_chains_are_doubted_for_their_labels_and_not_for_r_hat(table, agreement, is_doubted):
    estimates, settings = slots.stored(table, "domain")
    estimates = estimates.assign(r_hat=estimates["r_hat"] * 0 + 1.5).assign_attrs(chain_agreement=agreement)
    slots.write(sm.Tissue.of(table), "domain", estimates.assign_coords(location=table.obs_names), settings)
    assert ("Repeated runs" in str(sm.report.verdict(table))) == is_doubted


def test_a_section_left_wholly_unassigned_is_a_caution(table, tmp_path):
    table.obs["domain"] = table.obs["domain"].where(np.zeros(400, bool))
    assert "Caution No location was given a domain" in words(report(table, tmp_path))


def test_domains_that_are_the_patients_get_one_caution_with_its_remedy(tmp_path):
    data = sm.datasets.tissue(400, 60, n_domains=2, n_modules=0, fold_change=5)
    data.obs["patient"] = data.obs["true_domain"]
    data.obs["slide"] = "first"
    sm.tl.domains(data, 2, section_key="patient", batch_key="slide", inference=QUICK)
    sm.tl.markers(data, section_key="patient")
    text = " ".join(str(sm.report.verdict(data)).split())
    assert "Nothing was corrected within a group of “slide”" in text
    assert text.count("not tested") == 1 and "Domains 1, 2: not tested for markers" in text
    assert "section_effects" not in text and "No check" not in text
    report(data, tmp_path, notes=["On reading.", *slots.settings_of(data, "markers")["notes"]])
    assert RunRecord.of(tmp_path / "report.html", "").notes == ["On reading."]


def test_the_methods_name_every_step(page, cohort, tmp_path):
    text = words(page, "methods")
    for step in (
        "Nuclei",
        "normalised",
        "was chosen among 1 to 3",
        "negative-binomial",
        "STModule",
        "seed was 0",
    ):
        assert step in text
    text = words(report(cohort, tmp_path), "methods")
    for step in (
        "in 6 sections",
        "fitted jointly",
        "was set to 4",
        "6 donors (3 control and 3 treated) as the replicates, named by “donor”",
        "domains' shares were tested by logistic regression",
        "counts of genes within domains were summed for each donor",
    ):
        assert step in text


@pytest.mark.parametrize("kept", ["domain", "markers", "modules"])
def test_any_result_may_be_absent(table, tmp_path, kept):
    page = report(without(table, *{"domain", "markers", "modules"} - {kept}), tmp_path)
    assert parts_of(page) == [kept.removesuffix("s") + "s", "image", "methods"]


def test_one_domain_and_no_module_are_said_plainly(tmp_path):
    noise = sm.datasets.tissue(100, 30, n_domains=1, n_modules=0)
    sm.tl.domains(noise, 1, inference=QUICK)
    sm.tl.markers(noise)
    sm.tl.modules(noise, 2)
    text = words(report(noise, tmp_path))
    assert "The tissue is one domain" in text and "No module was found" in text
    assert str(sm.report.verdict(noise)).count("No module was found") == 1
    assert not re.search(r"\bnan\b", text, re.IGNORECASE)


def test_sections_in_three_dimensions_with_empty_spots_under_another_key(tmp_path):
    simulate = partial(sm.datasets.tissue, 100, 30, n_domains=2, fold_change=5)
    joined = anndata.concat({"A": simulate(rng=0), "B": simulate(rng=1)}, label="slide", index_unique="-")
    joined.X = joined.X.toarray() * (np.arange(200) != 7)[:, None]
    joined.obsm["spatial"] = np.column_stack([joined.obsm["spatial"], 20.0 * (np.arange(200) % 2)])
    sm.tl.domains(joined, 2, section_key="slide", key_added="niche", inference=QUICK)
    page = report(joined, tmp_path)
    titles = [sheet["title"] for sheet in manifest(page)["sheets"]]
    assert titles == ["A, z = 0", "A, z = 20", "B, z = 0", "B, z = 20"]
    assert "cohort" in parts_of(page) and "1 of 200 locations are empty" in words(page, "verdict")


def test_edited_domains_are_reported_as_they_now_are_and_earlier_markers_are_not_theirs(
    table, tmp_path, page
):
    sm.tl.rename_domains(table, {"1": "stroma", "2": "tumour", "3": "tumour"})
    later = report(table[::2].copy(), tmp_path)
    assert manifest(later)["layers"][0]["names"] == ["stroma", "tumour"] and "Domain 1" not in later
    tree = manifest(later)["domains"]["tree"]
    assert (tree["splits"][-1]["parent"], tree["splits"][-1]["parts"]) == ("tumour", ["2", "3"])
    assert set(tree["unions"][0]["sides"]) == {"stroma", "tumour"}
    assert re.search(r"gene\d", words(page, "domains")) and "out of date" not in words(page, "verdict")
    assert not re.search(r"gene\d", words(later, "domains")) and "tests-markers" not in later
    assert "'markers' are out of date: the column 'domain' has changed" in words(later, "verdict")


def test_a_model_that_the_report_does_not_know_gets_its_maps_and_tables(table, tmp_path):
    estimates = xr.Dataset(
        {
            "value": ("location", np.linspace(-1, 1, 400)),
            "call": slots.categorical("location", np.arange(400) % 2, ["cold", "hot"]),
            "weight": (("location", "factor"), np.ones((400, 2))),
            "score": (("gene", "factor"), np.ones((80, 2))),
            "size": ("factor", [3, 4]),
            "noise": 0.5,
        },
        {"location": table.obs_names, "gene": table.var_names, "factor": ["u", "v"]},
    )
    settings = slots.settings_of(table, "markers") | {"model": {"name": "hot_spots"}, "kind": "hot_spots"}
    slots.write(sm.Tissue.of(without(table, "domain", "markers", "modules")), "hot", estimates, settings)
    page = report(table, tmp_path)
    layers = [layer for layer in manifest(page)["layers"] if layer["group"] == "hot"]
    assert [layer["title"] for layer in layers] == ["hot", "hot_call", "hot_weight: u", "hot_weight: v"]
    assert layers[0]["limits"] == pytest.approx([-1, 1], abs=0.02) and layers[1]["names"] == ["cold", "hot"]
    assert re.findall(r'"rows":(\d+)', page) == ["1", "160", "2"]
    assert "By gene and factor" in words(page, "result-hot") and "hot_spots" in words(page, "methods")


def test_columns_that_divide_a_section_are_layers_and_those_of_ids_or_of_patients_stay_out(cohort, tmp_path):
    data = cohort.copy()
    data.obs["region"] = np.where(np.arange(len(data)) % 3, "stroma", "duct")
    data.obs["barcode"] = pd.Categorical([f"secret{row // 2}" for row in range(len(data))])
    data.obs["surname"] = "secret " + data.obs["donor"].astype(str)
    data.obs["remarks"] = ["secret one", "secret two", *[None] * (len(data) - 2)]
    page = report(data, tmp_path)
    shown = manifest(page)
    assert [layer["title"] for layer in shown["layers"] if layer["group"] == "Your labels"] == [
        "true_domain",
        "region",
    ]
    assert "secret" not in page and shown["domains"]["bestLabels"] == "obs/true_domain"
    facts = data.obs.groupby("library_id", observed=True)[["donor", "condition"]].first()
    assert [[sheet["donor"], sheet["condition"]] for sheet in shown["sheets"]] == facts.to_numpy().tolist()

    # A microarray has all its patients in one section.
    cores = sm.datasets.tissue(100, 30, n_domains=2)
    cores.obs["Patient_ID"] = np.arange(100) // 50
    cores.obs["surname"] = "secret " + cores.obs["Patient_ID"].astype(str)
    sm.tl.distance(cores, "domain 1", "true_domain")
    assert "secret" not in report(cores, tmp_path)


def test_counts_come_from_the_fits_layer_and_without_any_there_are_no_gene_maps(tmp_path):
    section = sm.datasets.tissue(100, 30, n_domains=2)
    section.layers["counts"] = section.X.copy()
    section.X = section.X / 7
    sm.tl.markers(section, "true_domain", layer="counts")
    shown = manifest(report(section, tmp_path))
    assert shown["genes"]["mapped"] == 30 and shown["layers"][0]["names"] == ["domain 1", "domain 2"]
    del section.layers["counts"]
    assert manifest(report(section, tmp_path))["genes"]["mapped"] == 0


def test_a_gene_that_a_section_did_not_measure_is_missing_there_not_zero(cohort, tmp_path):
    data = cohort.copy()
    sections = data.obs["library_id"].cat.categories
    data.varm["measured"] = pd.DataFrame(True, data.var_names, sections)
    data.varm["measured"].loc["gene3", "section2"] = False
    page = report(data, tmp_path)
    assert (
        np.isnan(gene_map(page, 1, "gene3", 100)).all() and np.isfinite(gene_map(page, 0, "gene3", 100)).all()
    )


def test_sections_opened_one_at_a_time_give_the_same_maps_and_leave_the_memory(cohort, tmp_path):
    opened = []

    def load(name):
        gc.collect()
        assert all(earlier() is None for earlier in opened)
        section = cohort[cohort.obs["library_id"] == name].copy()
        opened.append(weakref.ref(section))
        return section

    loaders = {name: partial(load, name) for name in cohort.obs["library_id"].cat.categories[:3]}
    whole = report(cohort, tmp_path)
    streamed = report(cohort, tmp_path, sections=loaders)
    assert len(opened) == 3 and "300 locations" in words(streamed)
    assert manifest(streamed)["sheets"] == manifest(whole)["sheets"][:3]
    for name in ("2/places-fine", "2/layer-0", "2/layer-1"):
        assert assets(streamed)[name] == assets(whole)[name]
    np.testing.assert_array_equal(gene_map(streamed, 2, "gene3", 100), gene_map(whole, 2, "gene3", 100))


def test_a_large_section_gets_the_places_that_small_ones_leave(cohort):
    results = Results.of(cohort, None)

    def most(*sizes):
        return plan.Plan.of(results, [], [], plan.Budget(marks=300), sizes, None).most_places["marks"]

    assert most(250, 20, 30) == 250 and most(900, 20, 500) == 140
    assert most(900, 200, 500) == most(np.inf, np.inf, np.inf) == 100


def test_a_scan_past_the_budget_keeps_its_detail_where_the_locations_lie(table, tmp_path, monkeypatch):
    image = (
        np.random.default_rng(0).integers(256, size=(30, 30, 3), dtype=np.uint8).repeat(100, 0).repeat(100, 1)
    )
    table.obsm["spatial"] = table.obsm["spatial"] / 2 + 1_000
    table.uns["spatial"] = {"a": {"images": {"hires": image}, "scalefactors": {"tissue_hires_scalef": 1}}}
    monkeypatch.setattr(page_module, "IN_A_FILE", replace(plan.IN_A_FILE, pixels=3e6))
    page = report(without(table, "markers", "modules"), tmp_path)
    scan = manifest(page)["sheets"][0]["scan"]
    assert scan["step"] == 1 and scan["width"] * scan["height"] == pytest.approx(3e6, rel=0.01)
    corner = (
        table.obsm["spatial"].min(axis=0)
        - (manifest(page)["sheets"][0]["width"] - np.ptp(table.obsm["spatial"][:, 0])) / 2
    )
    x, y = np.rint(corner + np.array([scan["x"], scan["y"]])).astype(int)
    for name, step, left in (("0-1-0", 1, x + 1_024), ("1-0-0", 2, x)):
        tile = np.asarray(Image.open(io.BytesIO(assets(page)[f"0/{name}.jpg"]))).astype(int)
        expected = image[y::step, left::step][: len(tile), : tile.shape[1]]
        assert np.abs(tile - expected).mean() < 4
    # A slide's label lies around the tissue.
    (sheet,) = manifest(report(table, tmp_path, anonymous=True))["sheets"]
    assert sheet["scan"]["width"] < sheet["width"] + 2 < scan["width"]


@given(st.integers(1, 3_000), st.integers(0, 100))
def test_places_keep_to_their_budget_and_near_their_locations(most, seed):
    points = np.random.default_rng(seed).exponential(100, size=(1_000, 2))
    places = Places.of(points, measure_spacing(points), most)
    assert len(places) <= most and places.sums(np.ones(1_000)).min() >= 1
    assert np.linalg.norm(places.points[places.of_location] - points, axis=1).max() <= places.reach


@given(st.lists(st.floats(-1e6, 1e6, width=32, allow_subnormal=False) | st.just(np.nan), min_size=1))
def test_coded_values_come_back_to_within_half_a_step(values):
    known = [value for value in values if not np.isnan(value)] or [0]
    back = decoded(coded(np.array([values]))[0])
    np.testing.assert_allclose(back, values, atol=np.ptp(known) / 500, rtol=1e-6)


def test_the_same_results_give_the_same_file(table, tmp_path):
    assert report(without(table, "modules"), tmp_path) == report(table, tmp_path)


def test_a_refusal_leaves_what_was_there(table, tmp_path):
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(sm.InputError, match="no results to report"):
        report(sm.datasets.tissue(16, 6), tmp_path)
    with pytest.raises(sm.InputError, match="is a folder"):
        sm.report.write(without(table, "domain", "modules"), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_view_serves_its_result_on_loopback_and_nothing_else(tmp_path, monkeypatch, capsys):
    table = sm.datasets.tissue(100, 80, n_domains=2, n_modules=0)
    sm.tl.distance(table, "domain 1", "true_domain")  # A result of few arrays is stored quickly.
    sm.write(table, tmp_path / "result.zarr")
    sm.report.write(table, tmp_path / "report.html", notes="A </script> note of the run.")
    (tmp_path / "private.txt").write_text("private")
    answers = {}

    def browse(viewer):
        answers["host"] = viewer.server_address[0]
        assert "A </script> note of the run." in words(viewer.html.decode(), "verdict")
        own = f"/{viewer.secret}/"
        found = [own, f"{own}0/layer-0", f"{own}0/genes-79"]
        absent = ["/", "/0/layer-0", "/private.txt", f"{own}../private.txt", f"{own}0/../../private.txt"]
        absent += [f"{own}result.zarr/zarr.json", f"{own}1/layer-0", f"{own}0/genes-80", f"{own}0/0-0-0.jpg"]
        for name, paths in (("found", found), ("absent", absent)):
            answers[name] = {status(viewer, path) for path in paths}
        raise KeyboardInterrupt

    def status(viewer, path):
        threading.Thread(target=viewer.handle_request).start()
        with closing(http.client.HTTPConnection(*viewer.server_address)) as connection:
            connection.request("GET", path)
            with connection.getresponse() as response:
                response.read()
                return response.status

    monkeypatch.setattr(Viewer, "serve_forever", browse)
    with pytest.raises(SystemExit, match="0"):
        main(["view", str(tmp_path), "--no-browser"])
    assert answers == {"host": "127.0.0.1", "found": {200}, "absent": {404}}
    assert "Open http://127.0.0.1:" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main(["view", str(tmp_path / "elsewhere")])
    assert "result.zarr" in capsys.readouterr().err
