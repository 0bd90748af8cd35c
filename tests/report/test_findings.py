"""What the page says first, how it shows donors, and what its methods admit."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import spatialmodel as sm
from spatialmodel.display.panels import panels_of
from spatialmodel.models.donors import evidence
from spatialmodel.report.sentences import Mention, Sentence, listed
from spatialmodel.results import slots

from .test_report import report, words

SIZES = {"d1": 40, "d2": 12, "d3": 45, "d4": 50, "d5": 38, "d6": 44}


@pytest.fixture(scope="module")
def trial(cohort):
    """Domain 1 has two changed genes and a donor with 12 spots. Domain 3 is one donor's, and 2 the rest."""
    data = cohort.copy()
    del data.uns["abundance"], data.uns["pseudobulk"]
    data.obs["donor"] = pd.Categorical.from_codes(data.obs["donor"].cat.codes, list(SIZES))
    rank = data.obs.groupby("donor", observed=True).cumcount()
    codes = np.where(rank < data.obs["donor"].map(SIZES).astype(int), 0, 1)
    codes[(rank >= 70) & (data.obs["donor"] == "d1")] = 2
    counts = np.random.default_rng(0).poisson(5, data.shape)
    is_changed = (codes == 0) & (data.obs["condition"] == "treated").to_numpy()
    counts[is_changed, 3] *= 6
    counts[is_changed, 7] //= 5
    counts[codes == 1, 11] *= 6
    data.X = counts
    estimates, settings = slots.stored(data, "domain")
    labels = estimates[["value"]].assign(value=slots.categorical("location", codes, "123"))
    settings = settings | {"model": {"name": "drawn"}}
    slots.write(sm.Tissue.of(data), "domain", labels.assign_coords(location=data.obs_names), settings)
    sm.tl.markers(data, labels="given", errors="independent")
    for test in sm.tl.pseudobulk, sm.tl.abundance, sm.tl.compare_contacts:
        test(data, "condition", "donor")
    return data


@pytest.fixture(scope="module")
def path(trial, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trial")
    report(trial, folder)
    return folder / "report.html"


@pytest.fixture(scope="module")
def page(path):
    return path.read_text(encoding="utf-8")


def test_a_cohort_opens_with_its_domains_then_its_genes_then_its_doubts(page):
    said = words(page, "verdict")
    assert said.startswith("2 genes differ between control and treated 2 cautions ↓ 3 domains")
    order = [
        "2: high in gene11",
        "In domain 1, 1 gene is higher in treated than in control: gene3. 1 gene is lower: gene7.",
        "No difference shows in the domains' shares",
        "6 donors (3 control and 3 treated), so only large differences can show",
        "reasons for caution",
        "The differences in genes in domain 1 rest on donors with as few as 12 locations.",
    ]
    assert sorted(order, key=said.index) == order


def test_only_what_was_not_tested_is_said_to_be_and_only_once(page):
    said = words(page, "verdict")
    assert said.count("not tested") == 1
    assert "In domain 3, the genes and borders were not tested between the conditions" in said
    assert not re.search(r"sm\.|=|\[|'\d'", said)


def test_of_three_conditions_genes_are_not_said_to_be_alike_in_a_pair_that_was_not_compared(trial):
    data = trial.copy()
    del data.uns["abundance"], data.uns["contacts"]
    data.obs["arm"] = np.array(["a", "b", "c"])[data.obs["donor"].cat.codes % 3]
    sm.tl.pseudobulk(data, "arm", "donor")
    assert any("were compared with a only" in own.text for own in sm.report.verdict(data).results)


def test_a_gene_counts_once_however_often_it_was_tested_and_whatever_the_conditions_are_called(trial):
    data = trial.copy()
    data.obs["condition"] = data.obs["condition"].cat.rename_categories({"control": "a vs b"})
    data.obs["copy"] = data.obs["domain"]
    sm.tl.pseudobulk(data, "condition", "donor", "copy", key_added="again")
    verdict = sm.report.verdict(data)
    assert verdict.summary == "2 genes differ between a vs b and treated"
    assert sum("higher in treated than in a vs b:" in own.text for own in verdict.results) == 2


def test_a_domain_that_a_subset_lacks_is_not_said_to_have_been_merged(table):
    first = sm.report.verdict(table[table.obs["domain"] != "3"].copy()).findings[0]
    assert first.text.startswith("2 domains: of the 3 that were fitted")


def test_the_domains_have_their_markers_under_any_key_and_numbered_clusters_are_labels(trial, tmp_path):
    data = trial.copy()
    del data.uns["pseudobulk"], data.uns["abundance"], data.uns["contacts"]
    data.obs["cluster"] = np.arange(len(data)) % 2
    sm.tl.markers(data, labels="given", errors="independent", key_added="of_domains")
    sm.tl.markers(data, "cluster", errors="independent", reference="0")
    page = report(data, tmp_path)
    assert "gene11" in words(page, "domains").replace("gene11+", "")
    assert 'data-table="domains-by-cluster"' in page
    said = words(page, "methods")
    assert "Each was compared with “0”." in said and "Each was compared with the rest of the tissue" in said


def test_every_link_of_the_findings_leads_somewhere(page):
    targets = set(re.findall(r'href="#([^"]+)"', page))
    assert {"between-pseudobulk", "genes-pseudobulk", "cohort"} < targets
    assert all(f'id="{target}"' in page for target in targets)


def test_a_domain_without_a_marker_is_a_caution_and_gets_no_name_from_its_nuclei(table):
    estimates = slots.stored(table, "markers").estimates
    estimates["padj"] = estimates["padj"].where(estimates["group"] != "2", 0.9)
    slots.rewrite(sm.Tissue.of(table), "markers", estimates)
    verdict = sm.report.verdict(table)
    assert "Caution: Domain 2: no marker gene was found" in str(verdict) and "caution" in verdict.headline
    assert sm.get.domains(table)["name"][1] == ""
    del table.uns["markers"]
    assert sm.get.domains(table)["name"][1].endswith("-rich")


def test_a_fit_without_counts_is_not_said_to_have_halved_the_genes(table, tmp_path):
    del table.uns["markers"], table.uns["modules"]
    assert "half of the genes" in words(report(table, tmp_path), "domains")
    estimates = slots.stored(table, "domain").estimates
    slots.rewrite(sm.Tissue.of(table), "domain", estimates.assign_attrs(from_counts=False))
    assert "of the genes" not in words(report(table, tmp_path))


def test_a_domain_is_said_to_be_what_the_users_own_labels_call_it(table, tmp_path):
    del table.obs["true_domain"]
    table.obs["pathologist"] = np.where(table.obs["domain"] == "2", "cancer", "stroma")
    said = words(report(table, tmp_path), "verdict")
    assert re.search(r"2: [^:]* of the tissue\. Mostly cancer in your “pathologist”\. 3:", said)


def test_a_genes_values_by_donor_are_its_sums_over_their_locations(trial):
    values = sm.get.donor_values(trial, key="pseudobulk").query("gene == 'gene3' and group == '1'")
    assert dict(zip(values["donor"], values["size"], strict=True)) == SIZES
    inside = trial[trial.obs["domain"] == "1"]
    sums = inside.to_df().groupby(inside.obs["donor"], observed=True).sum()
    # The unchanged genes stand for the size factors.
    ratio = values.set_index("donor")["value"] / (sums["gene3"] / sums.iloc[:, 12:].sum(axis=1))
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=0.05)
    assert values["value"].mean() == pytest.approx(1e6 * 3.5 / 40, rel=0.15)
    drawn = sm.pl.pseudobulk(trial, "gene3", "1", ax=Figure().subplots()).collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(drawn[:, 1]), np.sort(values["value"]), rtol=1e-6)
    title = sm.pl.markers(trial, "1", key="pseudobulk", ax=Figure().subplots()).get_title()
    assert title == "1: treated vs control"


def test_values_by_donor_follow_new_names(trial):
    data = trial.copy()
    data.obs["donor"] = data.obs["donor"].cat.rename_categories({"d1": "first"})
    data.obs["condition"] = data.obs["condition"].cat.rename_categories({"treated": "dosed"})
    sm.tl.rename_domains(data, {"1": "tumour"})
    values = sm.get.donor_values(data, key="pseudobulk")
    assert not values.attrs["stale"] and {"first", "dosed", "tumour"} < set(values.to_numpy().ravel())
    assert "In domain tumour, 1 gene is higher in dosed" in str(sm.report.verdict(data))


def test_every_test_has_a_point_for_each_donor_with_its_size(page, trial):
    figures = {
        words(own).partition("Adjusted")[0]: own for own in re.findall("(?s)<figure.*?</figure>", page)
    }
    points = re.findall("<title>(.*?)</title>", figures["gene3 in domain 1"])
    assert sorted(points) == [f"{donor}: {size} locations" for donor, size in SIZES.items()]
    assert "12 to 50 locations a donor" in figures["gene3 in domain 1"]
    for domain in sm.get.abundance(trial).dropna(subset="padj")["group"]:
        assert figures[f"The share of domain {domain}"].count("<circle") == 6


def test_the_weakest_test_shows_its_donors_in_its_row(reader, path, trial):
    values = sm.get.donor_values(trial, key="pseudobulk").query("group == '1'")
    gene = sm.get.markers(trial, "1", key="pseudobulk").set_index("gene")["pvalue"].idxmax()
    own = values[values["gene"] == gene].set_index("donor")
    table = "[data-table=tests-pseudobulk]"
    reader.open(path).choose(f"{table} [data-menu=group]", "1").type(f"{table} [name=search]", gene)
    cell = f"{table} tbody tr:first-child .as-points"
    lines = reader.click(f"{cell} summary").find(cell).text.split("\n")[1:]
    listed = [re.fullmatch(r"(\w+), (\w+): ([\d,]+) \((\d+) locations\)", line).groups() for line in lines]
    assert {name: int(size) for name, _, _, size in listed} == SIZES
    for name, condition, value, _ in listed:
        assert condition == own["condition"][name]
        assert int(value.replace(",", "")) == pytest.approx(own["value"][name], rel=0.03)
    script = "return [...document.querySelectorAll(arguments[0])].map((own) => own.cx.baseVal.value)"
    levels = own["value"][[name for name, *_ in listed]]
    assert np.corrcoef(reader.run(script, f"{cell} circle"), levels)[0, 1] > 0.99
    assert len(reader.texts(f"{cell} circle[fill=none]")) == 1
    assert len(reader.texts("[data-table=abundance] tbody tr:first-child circle")) == 6


def test_past_their_budget_the_strongest_genes_keep_their_donors(trial, tmp_path, monkeypatch):
    data = trial.copy()
    few = replace(evidence.DEFAULTS.pseudobulk, most_levels=2 * 6 * 30)
    monkeypatch.setattr(evidence, "DEFAULTS", replace(evidence.DEFAULTS, pseudobulk=few))
    sm.tl.pseudobulk(data, "condition", "donor")
    kept = sm.get.donor_values(data, key="pseudobulk").query("group == '1'")["gene"]
    tests = sm.get.markers(data, "1", key="pseudobulk")
    assert set(kept) == set(tests.nsmallest(30, "pvalue")["gene"])
    assert "no room for those of the weaker tests" in words(report(data, tmp_path))


def test_a_chart_saves_as_svg_under_the_readers_names(reader, path):
    reader.open(path).type("[data-rename='1']", "tumour")
    assert any(text.startswith("In domain tumour, 1 gene") for text in reader.texts("#verdict li"))
    first = {tuple(row[:2]) for row in reader.rows("tests-pseudobulk")[:2]}
    assert first == {("gene3", "tumour"), ("gene7", "tumour")}
    gene = reader.texts("#between-pseudobulk figcaption [data-gene]")[0]
    saved = reader.save(
        "#between-pseudobulk [data-save-chart]", f"Spatial-analysis_{gene}-in-domain-tumour.svg"
    )
    picture = ElementTree.parse(saved).getroot()
    assert len(picture.findall("{*}circle[@fill]")) == 6
    assert {f"{gene} in domain tumour", "12", "treated"} < {text.text for text in picture.findall("{*}text")}


def test_a_gene_that_the_modules_never_saw_was_not_fitted(reader, table, tmp_path):
    estimates = slots.stored(table, "modules").estimates
    outside, unseen = table.var_names[3:].difference(sm.get.module_genes(table)["gene"])[:2]
    for name in "loading", "pip":
        estimates[name] = estimates[name].where(estimates["gene"] != unseen)
    slots.rewrite(sm.Tissue.of(table), "modules", estimates)
    report(table, tmp_path)
    reader.open(tmp_path / "report.html").type(
        "[data-table=module-genes] [name=search]", f"{outside} {unseen}"
    )
    first, second = reader.texts("[data-table=module-genes] .remark div")
    assert first == f"{outside} is in no module." and second.startswith(f"{unseen} was not fitted")


def test_a_notes_code_is_folded_away_and_a_shared_cause_is_given_once(trial, tmp_path):
    notes = [
        "The scale is unknown. Give microns_per_pixel for it.",
        "It is odd. See 'patient_one' in a_b.csv.",
    ]
    notes += [f"The step {step!r} was left out. No group can be tested." for step in ("first", "second")]
    said = words(report(trial, tmp_path, notes=notes), "verdict")
    assert "The scale is unknown. For the analyst Give microns_per_pixel" in said and notes[1] in said
    assert said.count("No group can be tested") == 1 and "steps 'first', 'second' were left out" in said


def test_the_methods_tell_of_merges_and_of_the_genes_used(table, tmp_path):
    sm.tl.rename_domains(table, {"2": "tumour", "3": "tumour"})
    said = words(report(table, tmp_path), "methods")
    assert "Domains 2 and 3 were then merged by hand into “tumour”. That left 2 domains." in said
    assert f"The counts of {table.var['domain_used'].sum()} selected genes" in said


def test_a_sentence_keeps_its_names_through_lists():
    names = listed((Mention("domain", name) for name in "abcd"), 2)
    sentence = Sentence("In ", names, ".")
    assert sentence == "In a, b and 2 more."
    assert [part.name for part in sentence.parts if isinstance(part, Mention)] == ["a", "b"]


def test_the_pieces_of_domains_are_listed_and_lead_to_their_place(reader, path, trial):
    pieces = sm.get.domain_pieces(trial).query("n_locations >= 3 and domain == '3'")
    rows = reader.open(path).choose("#pieces [data-menu=domain]", "3").rows("pieces")
    assert [row[1:4] for row in rows] == pieces[["section", "piece", "n_locations"]].astype(
        str
    ).values.tolist()
    reader.click("#pieces [data-piece]")
    (place,) = reader.pixels_of(panels_of(sm.Tissue.of(trial))[0], pieces[["x", "y"]].to_numpy()[:1])
    np.testing.assert_allclose(place, np.array(reader.picture().shape[1::-1]) / 2, atol=2)
