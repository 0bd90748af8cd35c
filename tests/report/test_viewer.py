"""The report in a real browser."""

import base64
import io
import re
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pypdf
import pytest
from PIL import Image
from scipy import ndimage
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

import spatialmodel as sm
from spatialmodel.display.colours import PALETTE, as_bytes
from spatialmodel.display.panels import panels_of
from spatialmodel.report import page, plan, tables
from spatialmodel.report.run_record import RunRecord
from spatialmodel.report.server import Viewer
from spatialmodel.results.notes import Note

TESTS = "[data-table=tests-markers]"
COLOURS = as_bytes(PALETTE)[:, :3]


@pytest.fixture(scope="module")
def slide(analysed):
    """The analysed slide with its nuclei under their usual name, two zones, and most of its true labels."""
    table = analysed["table"].copy()
    table.obs["domain_zone_id"] = pd.Categorical.from_codes([0] * 3 + [-1] * 395 + [1] * 2, ["1", "2"])
    table.obs["domain_zone"] = table.obs["domain_zone_id"].notna()
    table.obs["pathologist"] = table.obs.pop("true_domain").where(np.arange(400) % 10 > 0)
    elements = {"images": dict(analysed.images), "shapes": dict(analysed.shapes)}
    return type(analysed)(**elements, points={"nuclei": analysed["true_nuclei"]}, tables={"table": table})


@pytest.fixture(scope="module")
def report(slide, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    sm.report.write(slide, path, title="Case 1/2", notes=[Note("A doubt to see.", "doubt")])
    return path


@pytest.fixture(scope="module")
def panel(slide):
    return panels_of(sm.Tissue.of(slide))[0]


def opaque(reader):
    reader.find("#opacity").send_keys(Keys.END)
    return reader.click("#tags")


def scaled_counts(table, gene):
    totals = np.asarray(table.X.sum(axis=1)).ravel()
    return np.log1p(table[:, gene].X.toarray().ravel() * np.median(totals) / totals)


def test_each_location_shows_its_domain_and_tells_its_values(reader, report, slide, panel):
    table = slide["table"]
    opaque(reader.open(report))
    assert (reader.colours_at(panel) == COLOURS[table.obs["domain"].cat.codes]).all(axis=1).mean() > 0.96
    row = 210
    pixel = reader.pixels_of(panel)[row]
    gene = reader.texts(".domains .chip")[3]
    value, domain, confidence = reader.click(".domains .own .chip:nth-of-type(4)").point_at(pixel)
    assert float(value.removeprefix(f"{gene}: ").split()[0]) == pytest.approx(
        scaled_counts(table, gene)[row], abs=0.02
    )
    assert domain == f"Domain: {table.obs['domain'].iloc[row]}"
    assert float(confidence[12:-1]) == pytest.approx(100 * table.obs["domain_confidence"].iloc[row], abs=1)

    assert re.search("≥ [0-9.]+ .*, clippedGrey: not measured", reader.texts("#legend")[0])

    colours = reader.click(".module h3 button").colours_at(panel)
    values = table.obsm["modules"]["module_1"].to_numpy()
    assert ((colours[:, 0] > colours[:, 2]) == (values > 0))[np.abs(values) > 0.2].mean() > 0.98

    colours = reader.click(".domains [data-domain='2']").colours_at(panel)
    assert ((colours == COLOURS[1]).all(axis=1) == (table.obs["domain"] == "2")).mean() > 0.98

    colours = reader.click("#crossed [data-layer='obs/pathologist']").colours_at(panel)
    codes = table.obs["pathologist"].cat.codes
    assert (colours == np.where(codes.to_numpy()[:, None] < 0, 0xD0, COLOURS[codes])).all(
        axis=1
    ).mean() > 0.96
    assert reader.texts("#legend > span") == ["Grey: no label"]


def test_the_image_lies_under_its_nuclei_and_outlines_leave_it_in_view(reader, report, slide, panel):
    nuclei = sm.Tissue.of(slide).points("nuclei")
    points = nuclei[["x", "y"]].to_numpy()[::7]
    image = reader.open(report).choose("#layer", "The image alone").picture()
    beside = reader.colours_at(panel, points + 15).sum(axis=1).mean()
    assert reader.colours_at(panel, points).sum(axis=1).mean() < beside - 30
    changed = (opaque(reader.choose("#layer", "Outlines")).picture() != image).any(axis=2)
    assert 0.005 < changed.mean() < 0.08
    # A white casing shows them on dark tissue.
    assert ((reader.picture() - image)[changed].min(axis=1) > 5).mean() > 0.2
    classes = pd.Categorical(nuclei["nucleus_class"].astype(str)).codes[::7]
    assert (reader.choose("#layer", "Nuclei").colours_at(panel, points) == COLOURS[classes]).all(
        axis=1
    ).mean() > 0.9
    assert reader.run("return [...document.images].map((image) => image.naturalWidth)") == [8 * 48] * 3
    first = min(nuclei["nucleus_class"].astype(str))
    colours = reader.click(f"[data-nuclei='{first}']").colours_at(panel, points)
    assert not (colours == COLOURS[1]).all(axis=1).any() and (colours == COLOURS[0]).all(axis=1).any()


def test_wheel_drag_pinch_and_keys_move_the_map_and_its_scale_bar(reader, report, panel):
    whole = reader.open(report).view()
    canvas = reader.find("#canvas")
    bar = np.flatnonzero((reader.picture()[-12] == 0).all(axis=1))
    assert canvas.get_attribute("aria-description") == "Scale bar: 500 µm"
    (sheet,) = whole["sheets"]
    assert sheet["top"] + sheet["height"] * sheet["scale"] < whole["height"] - 35, "It covers tissue."
    assert len(bar) == pytest.approx(500 * whole["sheets"][0]["scale"], abs=2)

    ActionChains(reader.driver).scroll_from_origin(
        ScrollOrigin.from_element(canvas, 100, 0), 0, -400
    ).perform()
    reader.wait(lambda: reader.view()["camera"]["zoom"] > 2)
    near = reader.settle().view()
    under_pointer = [(view["width"] / 2 + 100 - view["left"]) / view["scale"] for view in (whole, near)]
    assert under_pointer[0] == pytest.approx(under_pointer[1], rel=0.01)
    assert canvas.get_attribute("aria-description") != "Scale bar: 500 µm"

    ActionChains(reader.driver, duration=10).drag_and_drop_by_offset(canvas, 40, 0).perform()
    assert reader.settle().view()["left"] == pytest.approx(near["left"] + 40, abs=1)
    canvas.send_keys(Keys.ARROW_DOWN, "-")
    moved = reader.settle().view()["camera"]
    assert moved["y"] > near["camera"]["y"] and moved["zoom"] < near["camera"]["zoom"]
    canvas.send_keys("0")
    for kind, xs in (("touchStart", [280, 320]), ("touchMove", [240, 360]), ("touchEnd", [])):
        touches = [{"x": x, "y": 400, "id": i} for i, x in enumerate(xs)]
        reader.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
    assert reader.settle().view()["camera"]["zoom"] == pytest.approx(3, rel=0.02)


def assert_shows(reader, panel, table, column):
    """The map, the counts and the tables all have the labels of a column."""
    labels = table.obs[column].cat.remove_unused_categories()
    n_domains = labels.nunique()
    assert sorted(reader.texts("#legend button")) == sorted(labels.cat.categories)
    shown = pd.crosstab(labels.to_numpy(), reader.colours_at(panel) @ [65_536, 256, 1])
    assert shown.idxmax(axis=1).nunique() == n_domains and shown.max(axis=1).sum() > 380
    assert set(reader.texts("[data-domain-count]")) == {f"{n_domains} domains"}
    assert {row[0]: int(row[1]) for row in reader.rows("domains")} == labels.value_counts().to_dict()
    theirs = table.obs["pathologist"].cat.add_categories("No label").fillna("No label")
    order = [
        *table.obs["pathologist"].value_counts(sort=False).sort_values(ascending=False, kind="stable").index,
        "No label",
    ]
    shares = pd.crosstab(labels, theirs, normalize="index")[order]
    assert reader.headings("domains-by-pathologist")[2:] == shares.columns.tolist()
    for name, _, *cells in reader.rows("domains-by-pathologist"):
        assert [int(cell[:-1]) for cell in cells] == pytest.approx(
            100 * shares.loc[name].to_numpy(), abs=0.51
        )


def test_the_trees_slider_shows_what_cut_domains_gives(reader, report, slide, panel):
    table = slide["table"].copy()
    opaque(reader.open(report))
    for n_domains, keys in ((2, [Keys.LEFT]), (5, [Keys.RIGHT] * 3)):
        reader.find("#cut").send_keys(*keys)
        sm.tl.cut_domains(table, n_domains, key_added="cut")
        assert_shows(reader.settle(), panel, table, "cut")
    assert len(reader.texts(".pieces button")) == 5 - table.obs["cut"].cat.categories.isin([*"123"]).sum()

    # One domain has no border, and its name is on the map.
    reader.choose("#layer", "The image alone").click("#outlines")
    divided = reader.picture()
    reader.find("#cut").send_keys(Keys.HOME)
    whole = reader.settle().picture()
    assert (whole != divided).any() and (reader.click("#outlines").picture() == whole).all()
    saved = pd.read_csv(reader.save("#save-names", "domain_names.csv"), dtype=str)
    assert saved["name"].nunique() == 1


def test_domains_of_one_name_are_merged_as_rename_domains_does(reader, report, slide, panel):
    table = slide["table"].copy()
    # Two that the tree does not join first.
    other = "2" if sm.get.domain_tree(table)["parent"][1] == "1+3" else "1"
    sm.tl.rename_domains(table, {other: "tumour", "3": "tumour"})
    opaque(reader.open(report)).type(f"[data-rename='{other}']", "tumour").type("[data-rename='3']", "tumour")
    assert_shows(reader, panel, table, "domain")
    merged = sm.get.domains(table).set_index("domain").loc["tumour"]
    saved = reader.click("#domains summary").save("[data-table=domains] [name=save]", "Case-1-2_domains.csv")
    saved = pd.read_csv(saved, index_col="Domain").loc["tumour"]
    for score in ("confidence", "reproducibility"):
        assert saved[score.capitalize()] == pytest.approx(merged[score], abs=1e-3)
    assert saved["Status"] == merged["status"]
    assert reader.texts(".merged .scores")[0].startswith(f"{merged['n_locations']} locations, confidence")
    assert reader.find("#cut").get_attribute("value") == "2"
    assert sum(leaf.startswith("tumour (part ") for leaf in reader.texts("#tree text")) >= 2

    # What was computed for the fitted domains says so.
    parts = {f"tumour (part {other})", "tumour (part 3)"}
    assert parts < {row[1] for row in reader.rows("tests-markers")} == set(reader.texts("[data-name-of]"))
    colours = [reader.find(f"[data-colour-of='{own}']").get_attribute("style") for own in "123"]
    assert len(set(colours)) == 2
    assert reader.find(f"{TESTS} .if-regrouped").is_displayed()
    assert all(set(row[1].split(", ")) & parts for row in reader.rows("zones"))


def test_a_listed_zone_can_be_found(reader, report, panel):
    assert [row[0] for row in reader.open(report).rows("zones")] == ["1", "2"]
    view = reader.click("[data-table=zones] tbody tr:last-child button").view()
    middle = np.array([view["width"], view["height"]]) / 2
    assert np.abs(reader.pixels_of(panel)[-2:] - middle).max(axis=1).min() <= 1
    numbered = reader.picture()
    x, y = middle.astype(int)
    assert (numbered[y, x - 7] == 255).all() and (reader.click("#tags").picture()[y, x - 7] < 128).all()


def test_a_search_finds_a_genes_tests_and_modules_or_says_that_there_is_none(reader, report, slide):
    member = sm.get.module_genes(slide).iloc[-1]
    reader.open(report).type(f"{TESTS} [name=search]", member["gene"].upper())
    direction = "rises" if member["loading"] > 0 else "falls"
    assert f"{direction} with {member['module']}" in reader.texts(f"{TESTS} .remark")[0]
    row = reader.choose(f"{TESTS} [data-menu=group]", "2").rows("tests-markers")[0]
    expected = sm.get.markers(slide, "2").set_index("gene").loc[member["gene"]]
    assert row[:2] == [member["gene"], "2"]
    assert float(row[4]) == pytest.approx(expected["log2_fold_change"], abs=0.006)
    assert reader.type(f"{TESTS} [name=search]", "nonesuch").texts(f"{TESTS} .remark") == [
        "No gene is called “nonesuch”."
    ]
    listed = reader.click("[data-members=module_1]").texts("[data-table=module-genes] .count")[0]
    assert f"of {len(sm.get.module_genes(slide, 'module_1'))} rows" in listed


def test_significant_genes_are_told_apart_sorted_and_saved(reader, slide, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_EXACT_ROWS", 100)
    sm.report.write(slide["table"], tmp_path / "report.html")
    reader.open(tmp_path / "report.html").click(f"{TESTS} [name=significant]")
    rows = reader.click(f"{TESTS} th:nth-child(5)").click(f"{TESTS} [name=more]").rows("tests-markers")
    assert [float(row[4]) for row in rows] == sorted(float(row[4]) for row in rows)
    assert {(row[3], float(row[4]) > 0) for row in rows} == {("raised", True), ("lowered", False)}

    saved = reader.save(f"{TESTS} [name=save]", "Spatial-analysis_tests-markers_significant.csv")
    heads = {"Gene": "gene", "Domain": "group", "Adjusted p": "padj", "Log₂ fold change": "log2_fold_change"}
    saved = pd.read_csv(saved, dtype={"Domain": str}).rename(columns=heads, errors="raise")
    assert "95% to" in saved
    expected = sm.get.markers(slide).query("padj < 0.05")
    both = expected.merge(saved, on=["gene", "group"])
    assert len(both) == len(saved) == len(expected)
    for column in ("padj", "log2_fold_change"):
        np.testing.assert_allclose(both[f"{column}_y"], both[f"{column}_x"], rtol=6e-3, atol=1e-300)


def test_users_names_stay_text_and_new_names_are_saved(reader, report):
    reader.open(report).type(f"{TESTS} [name=search]", "script")
    genes = {row[0] for row in reader.rows("tests-markers")}
    assert genes == {"<script>alert(1)</script>", "</script><img src=x onerror=alert(1)>"}
    assert reader.click(f"{TESTS} td button").texts("#legend b")[0] in genes
    names = ["=1+1", '<img src=x>, "Größe"']
    reader.type("[data-rename='1']", names[0]).type("[data-rename='2']", names[1])
    assert reader.choose("#layer", "Domains").texts("#legend button") == [*names, "3"]
    assert {row[1] for row in reader.rows("tests-markers")} == {*names, "3"}
    assert reader.texts("img[src=x]") == []
    saved = pd.read_csv(reader.save("#save-names", "domain_names.csv"), dtype=str)
    assert saved.to_dict("list") == {"domain": ["1", "2", "3"], "name": ["'=1+1", names[1], "3"]}


def test_the_saved_figure_is_large_with_its_key_and_scale_bar(reader, report, panel):
    opaque(reader.open(report, 390, 800))
    saved = np.asarray(Image.open(reader.save("#save-view", "Case-1-2_Domains.png")).convert("RGB"))
    assert saved.shape[1] == 2_400
    key = saved[-120:]
    assert all((key == colour).all(axis=2).sum() > 1_000 for colour in COLOURS[:3])
    bar = (saved[-200:-120] == 0).all(axis=2).sum(axis=1).max()
    assert bar == pytest.approx(500 * 2_400 / np.ptp(panel.bounds[:, 0]), abs=3)

    # The border along a lattice's diagonal is a staircase, whose corners lie 0.35 pitches from its middle.
    script = """return import("report/outlines.js").then(({ outlined }) => {
        const spots = [...Array(400).keys()];
        const [x, y] = [spots.map((i) => i % 20), spots.map((i) => Math.floor(i / 20))];
        const places = { x, y, step: 1, reach: 0.85 };
        const codes = spots.map((i) => (x[i] > y[i] ? 1 : 2));
        const frame = { width: 300, height: 300, left: -100, top: -100, scale: 30 };
        const canvas = outlined({ places, codes }, frame, { pitch: 1, isLattice: true }, 1, null);
        const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, 300, 300).data.buffer);
        return [...pixels.keys()].filter((pixel) => pixels[pixel]);
    })"""
    y, x = np.divmod(reader.run(script), 300)
    assert len(set(y)) > 280 and np.abs(x - y - 15).max() / np.sqrt(2) < 0.2 * 30


def test_after_back_the_controls_and_the_results_agree(reader, report):
    reader.open(report).click("nav a[href='#markers']").type(f"{TESTS} [name=search]", "gene17")
    reader.type("[data-rename='1']", "tumour").find("#opacity").send_keys(Keys.HOME)
    before = reader.click("#zoom-in").picture()
    reader.driver.get("about:blank")
    reader.driver.back()
    reader.settle()
    assert reader.find(f"{TESTS} [name=search]").get_attribute("value") == "gene17"
    assert {row[0] for row in reader.rows("tests-markers")} == {"gene17"}
    assert reader.find("[data-rename='1']").get_attribute("value") == "tumour"
    assert reader.find("#opacity").get_attribute("value") == "0"
    assert (reader.picture() == before).all()


def test_the_keyboard_reads_the_map_and_leads_from_a_chip_into_the_table(reader, report, slide, panel):
    ActionChains(reader.open(report).driver).send_keys(Keys.TAB, Keys.ENTER).perform()
    reader.wait(lambda: reader.run("return document.activeElement.id") == "layer")
    reader.run("scrollTo(0, 900)")
    ActionChains(reader.driver).send_keys(*[Keys.TAB] * 6, Keys.ARROW_UP, Keys.ARROW_UP).perform()
    view = reader.settle().view()
    row = np.linalg.norm(reader.pixels_of(panel) - [view["width"] / 2, view["height"] / 2], axis=1).argmin()
    domain = f"Domain: {slide['table'].obs['domain'].iloc[row]}"
    assert reader.wait(lambda: reader.find("#tooltip").text).startswith(domain)
    assert reader.run("return scrollY") == 900

    chip = reader.find(".domains .chip")
    chip.send_keys(Keys.ENTER)
    ActionChains(reader.driver).send_keys(Keys.TAB).perform()
    assert reader.run(f"return !!document.activeElement.closest('{TESTS} table')")
    assert reader.settle().texts("#legend b") == [chip.text] == reader.rows("tests-markers")[0][:1]


def test_a_phone_keeps_the_map_and_its_slider_in_view_and_each_gene_beside_its_p(reader, report):
    reader.open(report, 390, 800)
    assert reader.run("return document.documentElement.scrollWidth") <= 390
    assert 0 < reader.box("[href='#cautions']")["top"] < reader.box("#verdict li")["top"]
    assert reader.texts("[href='#cautions']")[0].split()[0] == str(len(reader.texts("#verdict .doubt")))
    assert reader.box("#verdict li")["bottom"] < reader.box("#map")["top"] < 800
    assert reader.box(f"{TESTS} td.as-pvalue")["right"] < reader.box(f"{TESTS} .scroll")["right"]
    reader.click("#fold").run("document.querySelector('.module').scrollIntoView()")
    assert not reader.find("#canvas").is_displayed()
    before = reader.box(".module")
    reader.find(".module h3 button").click()
    reader.find("#cut").send_keys(Keys.RIGHT)
    canvas = reader.settle().box("#canvas")
    assert (
        canvas["height"] > 250
        and 0 <= canvas["top"] < canvas["bottom"] < 800
        and 0 < canvas["top"] - reader.box("#cut")["top"] < 40
    )
    assert reader.box(".module")["top"] == pytest.approx(before["top"], abs=2)


def test_print_has_each_domains_top_markers_under_headings(reader, report, slide):
    pdf = pypdf.PdfReader(io.BytesIO(base64.b64decode(reader.open(report).driver.print_page())))
    text = " ".join(" ".join(sheet.extract_text() for sheet in pdf.pages).split())
    markers = text[text.index("most raised genes") :]
    for domain in "123":
        best = sm.get.leading_genes(slide, 1).set_index("group")["gene"][domain]
        assert re.search(
            rf"Domain {domain} Gene Log.{{1,3}}fold change Adjusted p {re.escape(best)}", markers
        )
    assert "Class Share" in text and len(pdf.pages[0].images) >= 1


def test_a_cohort_is_grouped_by_donor_and_browsed_side_by_side_or_one_at_a_time(reader, cohort, tmp_path):
    data = cohort.copy()
    sections = data.obs["library_id"].cat.codes.to_numpy()
    del data.uns["pseudobulk"]
    data.obs["patient"] = np.array([*"ABCABC"])[sections]
    data.obs["arm"] = np.array(["treated", "control", "treated"] * 2)[sections]
    sm.tl.modules(data, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "sample_columns", lambda _: {"donor": "patient", "condition": "arm"})
        sm.report.write(data, tmp_path / "report.html")
    named = reader.open(tmp_path / "report.html").picture()
    view = reader.view()
    assert [sheet["number"] for sheet in view["sheets"]] == [0, 3, 2, 5, 1, 4]
    origins = ["Donor A · treated", "Donor C · treated", "Donor B · control"]
    assert [block["sheet"]["donor"] for block in view["plane"]["blocks"]] == [*"ACB"]
    assert reader.texts("#shares h4") == origins and (reader.click("#tags").picture() != named).any()
    script = """const { width, height } = arguments[0];
        const { data } = arguments[0].getContext("2d").getImageData(0, 0, width, height);
        return Array.from(new Uint32Array(data.buffer), Boolean)"""
    thumbnail = reader.find("[data-thumbnail]")
    painted = np.reshape(reader.run(script, thumbnail), (-1, thumbnail.get_property("width")))
    assert (np.bincount(ndimage.label(painted)[0][painted]) > 4_000).sum() >= 6

    panels = panels_of(sm.Tissue.of(cohort))
    codes = cohort.obs["domain"].cat.codes.to_numpy()
    assert (reader.colours_at(panels[4], number=4) == COLOURS[codes[panels[4].rows]]).all(axis=1).mean() > 0.8
    reader.choose("#sheet", "section4").click("#next")
    assert reader.texts("#legend b") == [f"Domains, section3 ({origins[1]})"]
    assert (reader.colours_at(panels[2]) == COLOURS[codes[panels[2].rows]]).all(axis=1).mean() > 0.95
    reader.type("[data-rename='1']", "2")
    merged = cohort.obs["domain"].astype(str).replace("1", "2")
    shares = pd.crosstab(cohort.obs["library_id"], merged, normalize="index").iloc[0]
    assert reader.headings("sections") == ["Section", "Donor", "Condition", "Locations", *"234"]
    assert reader.rows("sections")[0] == [
        "section1",
        "A",
        "treated",
        "100",
        *(f"{own:.0%}" for own in shares),
    ]
    assert (
        len(reader.rows("abundance")) == 4
        and len(reader.texts("#between-abundance > .grid > :first-child circle")) == 6
    )


def test_the_axis_its_trends_and_upsampled_maps_are_on_the_map(reader, slide, panel, tmp_path):
    data = type(slide)(
        images=dict(slide.images), shapes=dict(slide.shapes), tables={"table": slide["table"].copy()}
    )
    sm.tl.axis(data)
    sm.tl.trends(data, "axis")
    sm.tl.distance(data, "1")
    sm.tl.signature(data, {"first": ["gene5", "gene6"]})
    sm.tl.upsample(data, "domain")
    sm.tl.upsample(data, ["gene9"])
    sm.report.write(data, tmp_path / "report.html")
    obs = data["table"].obs
    opaque(reader.open(tmp_path / "report.html"))
    assert [row[0] for row in reader.rows("axis")] == sm.get.axis(data)["group"].tolist()
    best = sm.get.trends(data)["gene"][0]
    assert reader.rows("trends")[0][0] == reader.texts("#gradients .chart .chip")[0] == best
    pixel = reader.pixels_of(panel)[210]
    for key in ("axis", "distance", "signature"):
        value = reader.click(f"[data-layer='{key}:value']").point_at(pixel)[0].split()[1]
        assert float(value) == pytest.approx(obs[key].iloc[210], abs=float(np.ptp(obs[key])) / 100)
    colours = reader.click("[data-layer=domain_upsampled]").colours_at(panel)
    assert (colours == COLOURS[obs["domain"].cat.codes]).all(axis=1).mean() > 0.9
    greens = reader.click("#image .card:last-child [data-layer]").colours_at(panel)[:, 1]
    assert np.corrcoef(greens, scaled_counts(data["table"], "gene9"))[0, 1] > 0.7


def test_a_table_without_coordinates_still_gets_its_tests(reader, tmp_path):
    cells = sm.datasets.tissue(100, 30, n_domains=2)
    del cells.obsm["spatial"]
    sm.tl.markers(cells, "true_domain", errors="independent")
    sm.report.write(cells, tmp_path / "report.html")
    reader.open(tmp_path / "report.html").click(f"{TESTS} td button")
    assert len(reader.rows("tests-markers")) == 25 and not reader.find("#map").is_displayed()


def test_a_file_says_what_it_had_no_room_for_and_the_server_has_it(
    reader, slide, panel, tmp_path, monkeypatch
):
    small = replace(plan.IN_A_FILE, places=150, values=3_000, tests=150, pixels=40_000)
    monkeypatch.setattr(page, "IN_A_FILE", small)
    sm.report.write(slide, tmp_path / "report.html")
    table = slide["table"]
    opaque(reader.open(tmp_path / "report.html"))
    assert re.search(
        "scan is scaled down.*merged into squares.*view” has it all", reader.texts("#caption")[0]
    )
    assert (reader.colours_at(panel) == COLOURS[table.obs["domain"].cat.codes]).all(axis=1).mean() > 0.8
    tests = sm.get.markers(slide).set_index("gene")["statistic"]
    dull = tests.drop(sm.get.module_genes(slide)["gene"]).abs().groupby(level=0).max().idxmin()
    before = reader.picture()
    assert "no room" in reader.type("#gene", dull, Keys.ENTER).find("#notice").text
    assert (reader.picture() == before).all() and reader.texts("#legend b") == ["Domains"]
    assert "no room" in reader.type(f"{TESTS} [name=search]", dull).texts(f"{TESTS} .remark")[0]

    failing = {"0/0-0-0.jpg"}
    get = Viewer.get
    monkeypatch.setattr(Viewer, "get", lambda own, name: get(own, "absent" if name in failing else name))

    def recovered():
        """What the page showed while a request failed. It must ask again by itself."""
        reader.wait(lambda: "could not be drawn" in reader.texts("#caption")[0])
        shown = reader.texts("#legend b"), reader.picture()
        failing.clear()
        reader.wait(lambda: "could not be drawn" not in reader.texts("#caption")[0])
        reader.driver.get_log("browser")
        return shown

    with Viewer(slide, RunRecord("served", [])) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.05,)).start()
        try:
            reader.driver.get(viewer.url.removesuffix("/"))
            _, without_tile = recovered()
            assert (reader.settle().picture() != without_tile).any(axis=2).mean() > 0.3
            image = reader.choose("#layer", "The image alone").picture()
            assert reader.choose("#layer", "Domains").texts("#caption")[0].startswith("Each location")
            scan = reader.view()["sheets"][0]["scan"]
            failing.update(f"0/genes-{rank}" for rank in range(table.n_vars))
            reader.find("#gene").send_keys(dull, Keys.ENTER)
            title, picture = recovered()
            assert title == [""] and (picture != image).any(axis=2).mean() < 0.03
            value = reader.settle().point_at(reader.pixels_of(panel)[210])[0]
            assert reader.type(f"{TESTS} [name=search]", dull).rows("tests-markers")[0][0] == dull
        finally:
            viewer.shutdown()
    assert (scan["height"], scan["width"]) == panel.pictures[0].pixels.shape[1:]
    assert float(value.split()[1]) == pytest.approx(scaled_counts(table, dull)[210], abs=0.02)
