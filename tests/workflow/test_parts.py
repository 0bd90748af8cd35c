"""Every step, and every way to give a cohort, has the same outputs part by part as whole."""

import json
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import shapely
import xarray as xr
from anndata import AnnData
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from spatialdata import SpatialData

import spatialmodel as sm
from spatialmodel.core import registry
from spatialmodel.data.tissue import PART_KEY
from spatialmodel.results import slots
from spatialmodel.results.kinds import kind_at
from spatialmodel.workflow import outputs
from spatialmodel.workflow.cohort import parts, schedule

SMALL = parts.Sampling(least=800, least_of_each=200)
QUICK = {"n_domains": 4, "inference": "icm"}


@dataclass(frozen=True)
class Clusters(sm.Model):
    """Labels only, with no transfer, and numbered differently in every table."""

    name: ClassVar[str] = "clusters"
    result_kind: ClassVar[str] = "domains"
    default_inference: ClassVar[str] = "direct"

    def profiles(self):
        return {"molecular": sm.profiles.Molecular(use_rep="X_true")}

    def prepare(self, views, runtime):
        return views["molecular"].values

    def compute(self, problem, runtime):
        return KMeans(4, random_state=len(problem)).fit_predict(problem)

    def summarize(self, problem, result):
        labels = xr.Variable("location", result.astype(np.int32), {"categories": list("abcd")})
        return {"estimates": xr.Dataset({"value": labels})}


@pytest.fixture(scope="module")
def truth():
    data = sm.datasets.cohort(4, 400, 40)
    codes = data.obs["true_domain"].cat.codes.to_numpy()
    data.obsm["X_true"] = np.eye(4)[codes] + np.random.default_rng(0).normal(0, 0.05, (len(data), 4))
    data.obs["marks"] = data.obs["true_domain"].where(np.arange(len(data)) % 10 == 0)
    data.obs["core"] = data.obs.pop("library_id")
    data.obsp["similar"] = sp.csr_matrix(sp.eye(len(data), k=500))
    return data


@pytest.fixture(scope="module")
def routes(truth, tmp_path_factory):
    """One file that holds four sections, in mixed order."""
    folder = tmp_path_factory.mktemp("parts")
    sm.write(truth[np.random.default_rng(0).permutation(len(truth))].copy(), folder / "cores.h5ad")
    steps = {
        "domains": {**QUICK, "known": "marks"},
        "markers": {},
        "distance": {"to": "domain 1", "groupby": "true_domain"},
        "trends": {"along": "distance"},
        "signature": {"genes": truth.var_names[truth.var["true_domain"] == "domain 2"].tolist()},
        "clusters": {},
    }
    runs = {}
    for name, sampling in {"whole": parts.Sampling(), "parts": SMALL}.items():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(parts, "SAMPLING", sampling)
            patch.setattr(registry, "_by_hand", registry.Registry())
            patch.delattr(sm.get, "domain_pieces")  # The report must not find them a second time.
            sm.register(Clusters)
            given = {"steps": list(steps), "table": {"section_key": "core"}, **steps}
            runs[name] = sm.run(folder / "cores.h5ad", out=folder / name, **given)
    return runs


@pytest.fixture(scope="module")
def stored(routes):
    return {name: sm.read(run.folder / "result.zarr") for name, run in routes.items()}


def tables(routes, name):
    return (pd.read_csv(run.folder / name) for run in routes.values())


def test_the_files_columns_and_slots_are_the_same(routes, stored):
    whole, by_part = routes.values()
    assert "tiles of every section" in str(by_part.verdict)
    assert "tiles of every section" not in str(whole.verdict)
    for run in whole, by_part:
        page = (run.folder / "report.html").read_text(encoding="utf-8")
        assert ("fitted jointly" in page) == (run is whole) != ("was fitted to the sample, and then" in page)
        assert "Separate pieces" in page
    names = {file.name for file in whole.folder.iterdir()}
    assert names == {file.name for file in by_part.folder.iterdir()}
    assert {"trends.csv", "distance_locations.csv", "clusters.csv", "domains_section4.geojson"} <= names
    for name in (name for name in names if name.endswith(".csv")):
        one, other = tables(routes, name)
        assert list(one) == list(other), name
        assert len(one) == len(other) or name == "domain_pieces.csv", name
    one, other = (data["table"] for data in stored.values())
    for slot in "obs", "obsm", "var", "varm", "uns":
        assert set(getattr(one, slot)) == set(getattr(other, slot)), slot
    assert (one.X != other[one.obs_names].X).nnz == 0
    assert list(one.uns["domain_colors"]) == list(other.uns["domain_colors"])
    for getter in sm.get.markers, sm.get.trends, sm.get.distance:
        assert not getter(other).attrs["stale"]
    assert "similar" not in other.obsp
    assert "links different sections" in str(by_part.verdict)


def test_the_results_by_location_agree(routes, stored, truth):
    one, other = (data["table"][truth.obs_names].obs for data in stored.values())
    is_marked = truth.obs["marks"].notna()
    assert other["domain"][is_marked].tolist() == truth.obs["marks"][is_marked].tolist()
    assert (one["domain"].astype(str) == other["domain"].astype(str)).mean() > 0.95
    assert adjusted_rand_score(truth.obs["true_domain"], other["clusters"]) == 1
    for column in "distance", "signature":
        assert one[column].corr(other[column]) > 0.95
    _, summary = tables(routes, "domain_summary.csv")
    groups = other.groupby("domain", observed=True)["domain_confidence"]
    assert summary["n_locations"].tolist() == groups.size().tolist()
    np.testing.assert_allclose(summary["confidence"], groups.mean(), rtol=1e-4)


@pytest.mark.parametrize("route", ["whole", "parts"])
def test_the_tables_of_locations_and_pieces_hold_what_the_store_does(routes, stored, route):
    table = stored[route]["table"]
    found = pd.read_csv(routes[route].folder / "locations.csv", index_col="location").loc[table.obs_names]
    assert ',"FALSE",' in (routes[route].folder / "locations.csv").read_text()  # As R spells it.
    assert found["section"].tolist() == table.obs["core"].tolist()
    assert found["domain"].tolist() == table.obs["domain"].tolist()
    np.testing.assert_allclose(found[["x", "y"]], table.obsm["spatial"], atol=1e-3)
    for column in "domain_confidence", "distance", "signature":
        np.testing.assert_allclose(found[column], table.obs[column], atol=1e-3 * found[column].abs().max())
    pieces = pd.read_csv(routes[route].folder / "domain_pieces.csv").set_index(["domain", "section", "piece"])
    sizes = found.groupby(["domain", "section", "domain_piece"]).size()
    assert pieces["n_locations"].to_dict() == sizes.to_dict()


def test_a_part_that_lacks_a_result_has_blanks_under_the_same_header(tmp_path):
    texts = ['location,x,"a\nb"\n007,1,NA\n', 'location,domain,x,"a\nb"\n008,1,2,3\n']
    for name, text in zip("AB", texts, strict=True):
        (tmp_path / name).mkdir()
        (tmp_path / name / "locations.csv").write_text(text)
    outputs.join_by_location([tmp_path / "A", tmp_path / "B"], tmp_path)
    assert (tmp_path / "locations.csv").read_text() == 'location,domain,x,"a\nb"\n007,,1,NA\n008,1,2,3\n'


def test_a_result_in_parts_is_an_input_in_parts(stored, tmp_path, monkeypatch, unsaved):
    monkeypatch.setattr(parts, "SAMPLING", SMALL)
    table = stored["parts"]["table"].copy()
    assert len(table.obsp["domain_connectivities"].nonzero()[0]) > len(table)
    has_counts = (table.obs["core"] != "section1") & (table.obs["core"] != "section2")
    table.X = sp.diags(has_counts.to_numpy(np.float32)) @ table.X
    sm.write(table, tmp_path / "input.h5ad")
    divided = {**QUICK, "n_domains": 2, "restrict_to": ["domain", ["domain 2"]], "key_added": "sub"}
    given = {"steps": ["domains", "markers"], "domains": divided, "markers": {"groupby": "sub"}}
    sm.run(tmp_path / "input.h5ad", out=tmp_path / "out", **given)
    obs = pd.concat([part.obs for part in unsaved])
    assert obs["domain"].tolist() == table.obs["domain"].tolist()
    assert obs["sub"][has_counts].notna().all()
    assert not any(sm.get.markers(part).attrs["stale"] for part in unsaved)


def test_a_group_without_markers_gets_its_second_comparison(truth, tmp_path, monkeypatch, unsaved):
    """Four genes rise from "a" over "b" to "c", and "a" has a gene of its own."""
    monkeypatch.setattr(parts, "SAMPLING", SMALL)
    random = np.random.default_rng(0)
    codes = random.integers(3, size=len(truth))
    means = np.full((len(truth), 12), 2.0)
    means[:, :4] *= 1 + codes[:, None]
    means[codes == 0, 4] *= 3
    data = AnnData(sp.csr_matrix(random.poisson(means)), truth.obs[["core"]].assign(depth=1.0))
    data.obs["stripe"], data.obsm["spatial"] = np.array(list("abc"))[codes], truth.obsm["spatial"]
    sm.write(data, tmp_path / "input.h5ad")
    given = {"table": {"section_key": "core"}, "markers": {"groupby": "stripe", "size_factors": "depth"}}
    sm.run(tmp_path / "input.h5ad", out=tmp_path / "out", steps=["markers"], n_jobs=1, **given)
    found = sm.get.markers(unsaved[0], "b")
    assert len(unsaved) > 1 and set(found["reference"]) == {"a"}
    np.testing.assert_allclose(found.set_index("gene")["log2_fold_change"][list("0123")], 1, atol=0.15)


def test_sizes_and_statuses_are_the_cohort_s_and_not_the_sample_s():
    # In smaller sections the last layer is so thin that rounding decides whether it follows the edge.
    sample = sm.datasets.cohort(4, 900, 40)
    sm.tl.domains(sample, **QUICK)
    sample.uns[PART_KEY] = ""
    tissue = sm.Tissue.of(sample)
    kind = kind_at(sample, "domain")
    sums = kind.tally(tissue, "domain")
    assert set(sm.get.domains(sample)["status"]) == {"ok"}
    elsewhere = [(f"section{number}", "1") for number in (2, 3, 4)]
    slots.rewrite(tissue, "domain", kind.with_tally(tissue, "domain", 2 * sums.drop(elsewhere)))
    table = sm.get.domains(sample).set_index("domain")
    assert table["status"].tolist() == ["one section", "ok", "ok", "ok"]
    assert table["n_locations"]["2"] == 2 * (sample.obs["domain"] == "2").sum()


def test_the_tests_agree(routes):
    one, other = (table.set_index(["gene", "group"]).sort_index() for table in tables(routes, "markers.csv"))
    assert one["status"].equals(other["status"])
    assert ((other["upper"] - other["lower"]) / (one["upper"] - one["lower"])).median() == pytest.approx(
        1, 0.1
    )
    assert ((one["padj"] < 0.05) == (other["padj"] < 0.05)).mean() > 0.9
    one, other = (table.set_index("gene").sort_index() for table in tables(routes, "trends.csv"))
    assert one["status"].equals(other["status"])
    assert one["statistic"].corr(other["statistic"]) > 0.95


@pytest.fixture
def inputs(truth, tmp_path, monkeypatch):
    """Four files whose ids repeat, in the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parts, "SAMPLING", SMALL)
    for name, rows in truth.obs.groupby("core", observed=True).indices.items():
        section = truth[rows].copy()
        section.obs_names = [f"cell{number}" for number in range(len(rows))]
        sm.write(section, f"{name}.h5ad")
    return sorted(tmp_path.glob("*.h5ad"))


def test_small_inputs_share_a_part_and_keep_the_ids_of_a_whole_table(inputs, monkeypatch):
    monkeypatch.setattr(sm.report, "write", lambda *_, **__: None)
    titles = []
    analyse = schedule.analyse
    monkeypatch.setattr(schedule, "analyse", lambda *given: titles.append(given[1].title) or analyse(*given))
    out = sm.run(inputs[:3], out="out", steps=["domains"], domains=QUICK).folder
    assert titles == ["'section1' to 'section2'", "'section3'"]
    whole, by_part = sm.read(inputs[:3]), sm.read(out / "result.zarr")
    assert by_part["table"].obs_names.tolist() == whole["table"].obs_names.tolist()
    assert set(by_part.shapes) == set(whole.shapes)
    assert adjusted_rand_score(whole["table"].obs["true_domain"], by_part["table"].obs["domain"]) > 0.85


def test_a_store_keeps_its_attributes_and_other_tables(truth, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "SAMPLING", SMALL)
    table = AnnData(obs=truth.obs[["core"]], obsm={"spatial": truth.obsm["spatial"]})
    tables = {"cells": table, "notes": AnnData(obs=pd.DataFrame({"age": [61]}, ["A"]))}
    sm.write(SpatialData(tables=tables, attrs={"study": "cores"}), tmp_path / "input.zarr")
    given = {"table": {"section_key": "core", "table_key": "cells"}, "steps": ["nuclei", "appearance"]}
    again = sm.read(sm.run(tmp_path / "input.zarr", out=tmp_path / "out", **given).folder / "result.zarr")
    assert again.attrs == {"study": "cores"}
    assert again["notes"].obs["age"].tolist() == [61]
    assert again["cells"].obs_names.tolist() == truth.obs_names.tolist()


def test_regions_that_changed_since_a_run_was_cut_off_are_read_again(inputs, tmp_path, monkeypatch, unsaved):
    def draw(name):
        outline = shapely.box(0, 0, 900, 900).__geo_interface__
        (tmp_path / "drawn.json").write_text(json.dumps({"geometry": outline, "properties": {"name": name}}))

    def interrupt(*_):
        raise KeyboardInterrupt

    given = {"out": "out", "steps": ["regions"], "regions": {"path": {"section3": "drawn.json"}}}
    draw("tumour")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(schedule, "join", interrupt)
        sm.run(*inputs[:3], **given)
    draw("stroma")
    sm.run(*inputs[:3], **given)
    assert set(unsaved[-1].obs["annotation"]) == {"stroma", "unannotated"}
