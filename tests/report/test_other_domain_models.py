"""Any model of the kind "domains" is read for what it gives, and nothing is said of what it lacks."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import spatialmodel as sm

NAMES = ["a", "b", "c"]
FEATURES = [(), ("confidence",), ("probability",), ("probability", "confidence"), ("status",)]


@dataclass(frozen=True)
class Stripes(sm.Model):
    """Three stripes, with only the estimates named in `gives`."""

    name = "stripes"
    result_kind = "domains"
    default_inference = "direct"
    gives: tuple = ()

    def profiles(self):
        return {"layout": sm.profiles.Geospatial()}

    def prepare(self, views, runtime):
        return views["layout"].coordinates[:, 0]

    def compute(self, problem, runtime):
        return pd.cut(problem, 3, labels=False)

    def summarize(self, problem, codes):
        estimates = xr.Dataset({"value": ("location", codes, {"categories": NAMES})})
        optional = {
            "probability": xr.DataArray(
                0.1 + 0.7 * np.eye(3)[codes], {"domain": NAMES}, ("location", "domain")
            ),
            "confidence": ("location", np.full(len(codes), 0.8)),
            "status": xr.DataArray(["ok", "ok", "gradient"], {"domain": NAMES}),
        }
        return {"estimates": self.spoilt(estimates.assign({name: optional[name] for name in self.gives}))}

    def spoilt(self, estimates):
        return estimates


def fitted(*gives):
    data = sm.datasets.tissue(225, 40, n_domains=3, n_modules=0, fold_change=4, mean_count=3)
    data.obs["kind"] = ["x", "y", "y"] * 75
    sm.fit(data, Stripes(gives)).annotate(data, "domain")
    return data


@pytest.mark.parametrize("gives", FEATURES)
def test_the_table_has_the_usual_columns_and_invents_nothing(analysed, gives):
    table = sm.get.domains(fitted(*gives))
    assert list(table) == list(sm.get.domains(analysed)) and table["n_locations"].sum() == 225
    assert table[["zone_share", "reproducibility"]].isna().all(axis=None)
    np.testing.assert_allclose(table["confidence"], 0.8 if "confidence" in gives else np.nan)
    assert table["status"].dropna().tolist() == (["ok", "ok", "gradient"] if "status" in gives else [])


@pytest.mark.parametrize("gives", FEATURES)
def test_a_merge_carries_what_there_is_into_the_report(gives, tmp_path):
    data = fitted(*gives)
    sizes = data.obs["domain"].value_counts()
    sm.tl.merge_domains(data, ["a", "b"], "left")
    sm.tl.rename_domains(data, {"c": "right"})
    table = sm.get.domains(data).set_index("domain")
    assert table["n_locations"].to_dict() == {"left": sizes["a"] + sizes["b"], "right": sizes["c"]}
    if "probability" in gives:
        np.testing.assert_allclose(
            data.obsm["domain_probability"]["left"], np.where(data.obs["domain"] == "left", 0.9, 0.2)
        )
    if gives == ("probability", "confidence"):
        np.testing.assert_allclose(table["confidence"], [0.9, 0.8])

    verdict = str(sm.report.write(data, tmp_path / "report.html"))
    assert "2 domains, from the model “stripes”." in verdict and "No check" not in verdict
    assert ("Domain right: a slice" in verdict) == ("status" in gives) != ("does not check" in verdict)
    page = (tmp_path / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    page = page.partition('<script id="asset/')[0]
    assert ("<i>Confidence</i>" in page) == ('"id":"confidence"' in page) == ("confidence" in gives)
    for untrue in "Markov", "iIMPACT", "STModule", "Interactive zones", "nan%", "asked for":
        assert untrue not in page


def test_labels_suffice_for_the_other_tables_plots_and_exports(tmp_path):
    data = fitted()
    assert sm.get.domain_sections(data).index.tolist() == NAMES
    for name in "domain_contacts", "domain_shapes":
        getattr(sm.pl, name)(data)
    sm.pl.composition(data, cell_types="kind")
    assert len(sm.get.enrichment_probability(data, cell_types="kind")) == 12
    assert [text.get_text() for text in sm.pl.domains(data).get_legend().get_texts()] == NAMES
    (outlines,) = sm.io.write_geojson(data, tmp_path / "domains.geojson")
    assert len(json.loads(outlines.read_text())["features"]) == 3
    for write in sm.io.write_loupe, sm.io.write_xenium_explorer:
        (path,) = write(data, tmp_path / "labels.csv")
        assert pd.read_csv(path).iloc[:, 1].tolist() == data.obs["domain"].tolist()
    sm.tl.domains(data, 2, restrict_to=("domain", ["a"]), inference="icm")
    assert sm.get.domains(data)["domain"].tolist() == ["b", "c", "a,1", "a,2"]


@pytest.mark.parametrize(
    ("feature", "readers"),
    [
        ("confidence", [sm.pl.confidence]),
        ("zones", [sm.get.zones, sm.get.zone_richness, sm.pl.zones]),
        ("tree", [sm.get.domain_tree, sm.pl.domain_tree]),
        ("candidates", [sm.get.domain_candidates, sm.pl.candidates]),
        ("diagnostics", [sm.get.domain_diagnostics]),
        ("trace", [sm.pl.trace]),
    ],
)
def test_a_missing_feature_is_named(feature, readers):
    data = fitted()
    for read in readers:
        with pytest.raises(sm.InputError, match=rf"\A.*have no '{feature}'.*\Z"):
            read(data)


def test_the_viewer_tells_a_locations_domain_and_nothing_more(reader, tmp_path):
    sm.report.write(fitted(), tmp_path / "report.html")
    view = reader.open(tmp_path / "report.html").view()
    assert reader.point_at((view["width"] / 2, view["height"] / 2)) == ["Domain: b"]
    assert reader.texts("#layer option:not([hidden])") == ["Domains", "Outlines", "true_domain", "kind"]


@pytest.mark.parametrize("categories", [[1, 2, 3], ("1", "2", "3"), np.array(["1", "2", "3"])])
def test_categories_may_be_any_sequence(categories, monkeypatch):
    monkeypatch.setattr(
        Stripes,
        "spoilt",
        lambda _, made: made.assign(value=made["value"].assign_attrs(categories=categories)),
    )
    sm.testing.check_model(Stripes())
    data = fitted()
    sm.tl.rename_domains(data, {"1": "left"})
    assert sm.get.domains(data)["domain"].tolist() == ["left", "2", "3"]


@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (lambda made: made.rename(value="labels"), "must have the estimate 'value'"),
        (lambda made: made.assign(value=made["value"].drop_attrs()), "categories"),
        (lambda made: made.assign(value=made["value"].copy(data=made["value"] + 1)), "position among"),
        (lambda made: made.assign_coords(domain=NAMES[::-1]), "coordinate `domain`"),
        (lambda made: made.transpose("domain", ...), "dimensions"),
        (lambda made: made.assign(confidence=made["confidence"] / 2), "own domain"),
    ],
)
def test_check_model_holds_a_model_to_its_kind(spoil, rule, monkeypatch):
    monkeypatch.setattr(Stripes, "spoilt", staticmethod(spoil))
    with pytest.raises(AssertionError, match=rule):
        sm.testing.check_model(Stripes(("probability", "confidence")))
