import base64
import html
import io
import json
import os
import re
import shutil
import subprocess

import anndata
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import spatialmodel as sm
from spatialmodel.core import slots
from spatialmodel.display.colours import PALETTE
from spatialmodel.report import genes
from spatialmodel.report.checks import fit_checks

QUICK = {"name": "gibbs", "chains": 2, "warmup": 10, "draws": 20}

# Acts as a reader would, then leaves what it saw in the page.
READER = """
addEventListener("load", () => {
  const set = (id, value) => {
    document.getElementById(id).value = value;
    document.getElementById(id).dispatchEvent(new Event("input"));
  };
  const shown = () => [...document.querySelectorAll("img[data-layer]")].filter((image) => image.offsetWidth);
  const texts = (row) => [...row.cells].map((cell) => cell.textContent);
  const rows = () => [...document.querySelectorAll("#tests tbody tr")].map(texts);
  const seen = { opacity: [getComputedStyle(shown()[0]).opacity], first: rows().length };
  set("opacity", 15);
  seen.opacity.push(getComputedStyle(shown()[0]).opacity);
  document.querySelector("[data-show=confidence]").click();
  seen.layers = shown().map((image) => image.dataset.layer);
  document.querySelector("[data-column=log2_fold_change]").click();
  seen.sorted = rows().map((row) => Number(row[2]));
  set("search", "GENE5");
  seen.search = rows();
  set("group", "2");
  seen.group = rows();
  document.querySelector("button.gene").click();
  seen.clicked = [document.querySelector("button.gene").textContent, rows()[0][0]];
  set("search", "script");
  seen.markup = rows().map((row) => row[0]);
  seen.broken = [...document.images].filter((image) => !image.naturalWidth).length;
  seen.problems = problems;
  document.body.textContent = JSON.stringify(seen);
});
"""
WATCHER = """
const problems = [];
window.alert = () => problems.push("alert");
for (const kind of ["error", "securitypolicyviolation"])
  addEventListener(kind, () => problems.push(kind), true);
"""


def report(data, folder, **options):
    sm.report.write(data, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def sections_of(page):
    return re.findall(r'<section id="(\w+)"', page)


def without(table, *keys):
    for key in keys:
        del table.uns[key]
    return table


@pytest.fixture(scope="module")
def page(analysed, tmp_path_factory):
    options = {"title": "<b>Slide</b> & co", "notes": ["A <i>note</i>"], "settings": 'input = "</pre>"'}
    return report(analysed, tmp_path_factory.mktemp("report"), **options)


@pytest.fixture(scope="module")
def seen(page, tmp_path_factory):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    folder = tmp_path_factory.mktemp("browser")
    watched = page.replace("<title>", f"<script>{WATCHER}{READER}</script><title>", 1)
    (folder / "page.html").write_text(watched, encoding="utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--dump-dom",
    ]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        f"--user-data-dir={folder / 'user'}",
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags, (folder / "page.html").as_uri()]
    output = subprocess.run(command, capture_output=True, check=True, timeout=180, encoding="utf-8").stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", output, re.DOTALL)[1]))


def test_the_page_loads_whole_and_runs_no_gene(seen):
    assert (seen["problems"], seen["broken"]) == ([], 0)
    assert set(seen["markup"]) == {"<script>alert(1)</script>", "</script><img src=x onerror=alert(1)>"}


def test_the_opacity_control_and_the_layer_switch_work(seen):
    assert seen["opacity"] == ["0.5", "0.15"]
    assert seen["layers"] == ["confidence"]


def test_the_marker_table_searches_filters_and_sorts(seen, analysed):
    assert seen["first"] == 100
    assert [row[0] for row in seen["search"][:3]] == ["gene5"] * 3
    assert {row[0] for row in seen["search"]} == {"gene5", *(f"gene5{digit}" for digit in range(10))}
    expected = sm.get.markers(analysed, "2").set_index("gene")["log2_fold_change"]
    assert len(seen["group"]) == 11
    assert all(float(row[2]) == pytest.approx(expected[row[0]], abs=0.006) for row in seen["group"])
    assert seen["sorted"] == sorted(seen["sorted"])
    assert seen["clicked"][0] == seen["clicked"][1]


def test_the_page_has_every_part_and_fetches_nothing(page):
    assert sections_of(page) == ["domains", "composition", "markers", "modules", "checks", "methods"]
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    for text in (
        "The number of domains",
        "R-hat",
        "10.1186/s13059-024-03289-5",
        "10.1186/s13073-025-01441-9",
    ):
        assert text in page
    assert "500 µm" in page


def test_users_text_is_escaped(page):
    for text in ("<b>Slide</b> & co", "A <i>note</i>", "<script>alert(1)</script>"):
        assert text not in page
    assert (
        "&lt;b&gt;Slide&lt;/b&gt; &amp; co" in page and "A &lt;i&gt;note" in page and "&lt;/pre&gt;" in page
    )


def test_the_map_shows_each_domain_where_it_lies(page, analysed):
    picture = base64.b64decode(re.search(r'data-layer="domains" src="data:image/png;base64,([^"]*)', page)[1])
    pixels, table = np.asarray(Image.open(io.BytesIO(picture)).convert("RGBA")), analysed["table"]
    for name, colour in zip("123", PALETTE, strict=False):
        rows = np.nonzero((pixels == [*bytes.fromhex(colour[1:]), 255]).all(axis=2))[0]
        inside, y = (table.obs["domain"] == name).to_numpy(), table.obsm["spatial"][:, 1]
        assert len(rows) / np.count_nonzero(pixels[..., 3]) == pytest.approx(inside.mean(), abs=0.02)
        assert rows.mean() / len(pixels) == pytest.approx((y[inside].mean() - y.min()) / np.ptp(y), abs=0.06)


@pytest.mark.parametrize(
    ("dropped", "kept"),
    [
        (("domain", "markers"), ["modules"]),
        (("domain", "modules"), ["markers"]),
        (("markers", "modules"), ["domains", "composition"]),
    ],
)
def test_any_result_may_be_absent(table, tmp_path, dropped, kept):
    assert sections_of(report(without(table, *dropped), tmp_path)) == [*kept, "checks", "methods"]


def test_one_domain_and_no_module_are_said_plainly(tmp_path):
    noise = sm.datasets.tissue(100, 30, n_domains=1, n_modules=0)
    sm.tl.domains(noise, 1, inference=QUICK)
    sm.tl.markers(noise)
    sm.tl.modules(noise, 2)
    page = report(noise, tmp_path)
    assert "The tissue is one domain" in page and "No module was found" in page
    assert not re.search(r"\bnan\b", re.sub(r'"data:[^"]*"', "", page), re.IGNORECASE)


def test_sections_in_three_dimensions_with_empty_spots_under_another_key(tmp_path):
    parts = {
        name: sm.datasets.tissue(100, 30, n_domains=2, fold_change=5, rng=seed)
        for seed, name in enumerate("AB")
    }
    joined = anndata.concat(parts, label="slide", index_unique="-")
    joined.X = joined.X.toarray() * (np.arange(200) != 7)[:, None]
    joined.obsm["spatial"] = np.column_stack([joined.obsm["spatial"], 20.0 * (np.arange(200) % 2)])
    sm.tl.domains(joined, 2, section_key="slide", key_added="niche", inference=QUICK)
    page = report(joined, tmp_path)
    assert re.findall("<figcaption>(.*?)<", page) == ["A, z = 0", "A, z = 20", "B, z = 0", "B, z = 20"]
    assert "Locations by section and domain" in page and "1 of 200 locations are empty" in page


def test_renamed_merged_and_subset_domains_are_reported_as_they_now_are(table, tmp_path):
    table.obs["domain"] = pd.Categorical(
        table.obs["domain"].map({"1": "stroma", "2": "tumour", "3": "tumour"})
    )
    page = report(table[:300].copy(), tmp_path)
    assert "<b>stroma</b>" in page and "<b>tumour</b>" in page and "Domain 1" not in page


def test_markers_of_earlier_domains_are_not_shown_as_the_present_ones(table, tmp_path, page):
    table.obs["domain"] = table.obs["domain"].where(np.arange(400) % 5 > 0, "1")
    later = report(without(table, "modules"), tmp_path)
    assert 'class="gene"' in page and "labels have changed" not in page
    assert 'class="gene"' not in later and "labels have changed" in later


def test_chains_that_disagree_are_flagged(table, tmp_path):
    table.uns["domain"]["r_hat"] = np.full_like(table.uns["domain"]["r_hat"], 1.5)
    page = report(without(table, "markers", "modules"), tmp_path)
    assert "The chains differ" in page and "to look at" in page


def test_a_long_marker_table_keeps_the_strongest_tests_and_says_so(table, tmp_path, monkeypatch):
    monkeypatch.setattr(genes, "MOST_TESTS", 180)
    page = report(without(table, "domain", "modules"), tmp_path)
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert f"{len(data['padj'])} of 240 tests" in page and len(data["padj"]) <= 180
    assert set(data["gene"]["names"]) == set(table.var_names)
    assert min(data["padj"]) == pytest.approx(sm.get.markers(table)["padj"].min(), rel=1e-3, abs=0)


def test_the_size_is_bounded_even_for_maps_of_pure_noise(table, tmp_path):
    random, n = np.random.default_rng(0), 1_000_000
    large = anndata.AnnData(obs=pd.DataFrame(index=np.arange(n).astype(str)), var=table.var[[]])
    large.obsm["spatial"] = np.column_stack(np.divmod(np.arange(n), 1_000)).astype(float)
    large.uns["spatial"] = {
        "a": {"images": {"hires": random.integers(256, size=(1_000, 1_000, 3), dtype=np.uint8)}},
    }
    large.uns["spatial"]["a"]["scalefactors"] = {"tissue_hires_scalef": 1}
    for key in ("domain", "modules"):
        estimates, settings = slots.stored(table, key)
        if key == "modules":
            estimates = estimates.isel(module=[0] * 10).assign_coords(
                module=[f"module_{i}" for i in range(10)]
            )
        estimates = estimates.drop_vars(["location", "sd"], errors="ignore").isel(
            location=random.integers(400, size=n)
        )
        estimates = estimates.assign_coords(location=large.obs_names.to_numpy(dtype=object))
        slots.write(sm.Tissue.of(large), key, estimates, settings)
    large.obs["domain_confidence"] = random.uniform(size=n)
    # The rest is left for the marker table, at about 50 bytes a test.
    assert len(report(large, tmp_path)) < 15e6 - 60 * genes.MOST_TESTS


def test_the_same_results_give_the_same_file(table, tmp_path):
    assert report(without(table, "modules"), tmp_path) == report(table, tmp_path)


def test_a_refusal_leaves_what_was_there(table, tmp_path):
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(sm.InputError, match="no results to report"):
        report(sm.datasets.tissue(16, 6), tmp_path)
    with pytest.raises(sm.InputError, match="is a folder"):
        sm.report.write(without(table, "domain", "modules"), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(("stability", "verdict"), [(0.95, "fine"), (0.3, "look")])
def test_stability_is_reported_as_agreement_between_embeddings(table, stability, verdict):
    result = slots.stored(table, "domain")
    checks = fit_checks(
        {"domains": result._replace(estimates=result.estimates.assign_attrs(stability=stability))}
    )
    assert [check.verdict for check in checks if "summaries of the genes" in check.text] == [verdict]
