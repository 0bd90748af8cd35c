"""No table, plot or report shows a stale result as current."""

import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.report.run_record import RunRecord
from spatialmodel.report.server import Viewer

#: The arguments after the data, for the functions that need some.
ARGUMENTS = {
    "along": ["axis"],
    "enrichment": [{"first": ["gene0", "gene1", "gene2"]}],
    "pseudobulk": ["gene0", "1"],
    "spatial": ["domain_confidence"],
    "trend_heatmap": [["gene0", "gene1"]],
}
#: These show no stored result.
UNCONCERNED = {"genes", "nuclei", "nuclei_examples"}


@pytest.fixture(scope="module")
def current():
    data = sm.datasets.cohort(6, 100, 40)
    data.obs["piece"] = data.obs.pop("library_id")
    data.obsm["composition"] = np.random.default_rng(0).poisson(3, (data.n_obs, 2))
    quick = sm.inference.Gibbs(chains=2, warmup=10, draws=20)
    sm.tl.domains(
        data, [3, 4], sm.models.domains.Defaults(n_replicates=4), inference=quick, section_key="piece"
    )
    sm.tl.modules(data, 1, section_key="piece")
    sm.tl.markers(data)
    sm.tl.abundance(data, "condition", "donor")
    sm.tl.pseudobulk(data, "condition", "donor")
    sm.tl.axis(data)
    sm.tl.distance(data, "1")
    sm.tl.signature(data, ["gene0", "gene1", "gene2"])
    sm.tl.trends(data, "distance")
    return data


@pytest.fixture(scope="module")
def stale(current):
    """Every result read the sections, and two of those have since swapped a location."""
    data = current.copy()
    swapped = data.obs_names[[0, 101]]
    data.obs.loc[swapped, "piece"] = data.obs.loc[swapped[::-1], "piece"].to_numpy()
    return data


@pytest.fixture(scope="module")
def slides():
    """Upsampled labels, before and after a merge of those."""
    pair = [sm.datasets.slide(sm.datasets.tissue(64, 20), microns_per_pixel=4) for _ in range(2)]
    for sdata in pair:
        sm.tl.upsample(sdata, "true_domain")
    sm.tl.merge_domains(pair[1], ["domain 1", "domain 2"], key="true_domain")
    return pair


@pytest.fixture(scope="module")
def typed():
    """Cell types, before and after the nuclei that they read were counted again."""
    data = sm.datasets.tissue(100, 40, n_domains=2)
    data.obs["n_nuclei"] = 5
    sm.tl.cell_types(data, data.copy(), "true_domain")
    changed = data.copy()
    changed.obs["n_nuclei"] = 6
    return data, changed


@pytest.fixture(scope="module")
def learnt():
    """Domains from marks, before and after one mark was changed."""
    data = sm.datasets.tissue(100, 40, n_domains=2)
    data.obs["marks"] = data.obs["true_domain"].where(np.arange(100) % 9 == 0)
    sm.tl.learn_domains(data, "marks")
    changed = data.copy()
    changed.obs.loc[data.obs_names[1], "marks"] = "domain 1"
    return data, changed


def calls(module, name, request):
    """What a function gives for current results, and for stale ones."""
    if name.startswith("cell_type"):
        return [getattr(module, name)(data) for data in request.getfixturevalue("typed")]
    if name in ("marks", "questions"):
        return [getattr(module, name)(data) for data in request.getfixturevalue("learnt")]
    if name == "upsampled":
        return [getattr(module, name)(sdata, "true_domain") for sdata in request.getfixturevalue("slides")]
    tables = map(request.getfixturevalue, ("current", "stale"))
    more = ARGUMENTS.get(name, [request.getfixturevalue("current")] * (name == "module_overlap"))
    return [getattr(module, name)(data, *more) for data in tables]


@pytest.mark.parametrize("name", sorted(set(sm.get.__all__) - UNCONCERNED))
def test_every_table_says_whether_it_is_stale(name, request):
    tables = calls(sm.get, name, request)
    flags = [
        table["params"]["stale"] if isinstance(table, dict) else table.attrs["stale"] for table in tables
    ]
    assert flags == [False, True]


@pytest.mark.parametrize("name", sorted(set(sm.pl.__all__) - UNCONCERNED))
def test_every_plot_says_whether_it_is_stale(name, request):
    marks = [
        any("Out of date" in text.get_text() for text in np.ravel(axes)[-1].texts)
        for axes in calls(sm.pl, name, request)
    ]
    assert marks == [False, True]


def test_a_current_result_by_stale_domains_is_stale_and_warns_once(current, caplog):
    data = current.copy()
    data.obsm["composition"] = data.obsm["composition"] + 1
    assert not sm.get.modules(data).attrs["stale"]
    assert sm.get.module_domains(data).attrs["stale"] and sm.get.axis(data).attrs["stale"]
    caplog.clear()
    ax = sm.pl.markers(data, "1", ax=plt.gca())
    assert [text.get_text() for text in ax.texts] == ["Out of date: markers"]
    assert caplog.text.count("out of date") == 1


def layer_titles(page):
    manifest = json.loads(re.search(r'id="manifest" type="application/json">(.*?)</script>', page)[1])
    return [layer["title"] for layer in manifest["layers"] if layer["group"] != "Your labels"]


def parts_of(page):
    return re.findall(r'<section id="([\w-]+)"', page)[2:]


def test_of_stale_results_the_file_and_the_server_show_only_domains_and_mark_them(stale, tmp_path):
    verdict = sm.report.write(stale, tmp_path / "report.html")
    (result,) = (finding.text for finding in verdict.findings if finding.level == "result")
    assert result.endswith("domains, out of date.") and verdict == sm.report.verdict(stale)
    assert sum("out of date" in finding.text for finding in verdict.doubts) == 9
    with Viewer(stale, RunRecord("served", [])) as viewer:
        served = viewer.html.decode()
    for page in (tmp_path / "report.html").read_text(encoding="utf-8"), served:
        assert [title.endswith("(out of date)") for title in layer_titles(page)] == [True] * 4
        assert [part for part in parts_of(page) if part != "image"] == ["domains", "cohort", "methods"]
        assert page.count("These domains are out of date") == 2
        assert "Each point is a donor" not in page and 'id="diagnostics"' not in page


def test_a_report_of_nothing_current_opens_and_says_why(stale, reader, tmp_path):
    data = stale.copy()
    del data.uns["domain"]
    verdict = sm.report.write(data, tmp_path / "report.html")
    assert {finding.level for finding in verdict.findings} == {"doubt"}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert layer_titles(page) == [] and f"spatialmodel {sm.__version__}." in page
    assert len(reader.open(tmp_path / "report.html").texts("#verdict .doubt")) == 8


def test_a_current_result_stands_for_its_kind_when_the_first_is_stale(current, tmp_path):
    data = current.copy()
    sm.tl.merge_domains(data, ["1", "2"])
    sm.tl.markers(data, key_added="again")
    sm.report.write(data, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'data-table="tests-(\w+)"', page) == ["again"] and "<h2>Marker genes</h2>" in page
    assert "_inputs" not in " ".join(layer_titles(page)) and "distance" not in layer_titles(page)


def test_a_distance_is_described_by_the_present_names(current, tmp_path):
    data = current.copy()
    sm.tl.rename_domains(data, {"1": "tumour", "2": "1"})
    assert "out of date" not in str(sm.report.write(data, tmp_path / "report.html"))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"to the border of domain <[^/]*>(\w+)</", page) == ["tumour", "tumour"]


def test_the_record_of_inputs_is_no_choice(current):
    assert "domain_inputs" in current.obsm
    for mistake in (
        lambda: sm.get.along(current, "axis", "domain_inputs"),
        lambda: sm.get.composition(current, cell_types="domain_inputs"),
        lambda: sm.tl.domains(current.copy(), 2, use_rep="nonesuch", section_key="piece"),
        lambda: sm.tl.domains(current.copy(), 2, composition="nonesuch", section_key="piece"),
    ):
        with pytest.raises(sm.InputError) as raised:
            mistake()
        assert "'modules'" in str(raised.value) and "markers_inputs" not in str(raised.value)
