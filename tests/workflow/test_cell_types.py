import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm
from spatialmodel.data.cell_markers import built_in_types
from spatialmodel.data.tissue import PART_KEY
from spatialmodel.workflow.cohort import parts

NAMES = ["T cells", "Fibroblasts", "Epithelial cells", "Macrophages"]


@pytest.fixture(scope="module")
def cohort():
    """Each domain is one type, whose built-in markers are the first genes."""
    data = sm.datasets.cohort(4, 225, 40)
    codes = data.obs["true_domain"].cat.codes.to_numpy()
    data.X = np.random.default_rng(0).poisson(np.where(np.arange(40) // 6 == codes[:, None], 8, 0.5))
    markers = [gene for name in NAMES for gene in built_in_types()[name].markers[:6]]
    data.var_names = [*markers, *(f"OTHER{number}" for number in range(16))]
    data.obs["truth"] = np.array(NAMES)[codes]
    return data


def test_a_reference_gives_tables_and_a_part_of_the_report(cohort, command, tmp_path):
    section = cohort[cohort.obs["library_id"] == cohort.obs["library_id"].iloc[0]].copy()
    reference = cohort[::5].copy()
    reference.obs["kind"] = reference.obs["truth"].replace("T cells", "T/NK <b>")
    reference.raw, reference.X = reference.copy(), np.log1p(reference.X)
    sm.write(section, tmp_path / "section.h5ad")
    sm.write(reference, tmp_path / "cells.h5ad")
    (tmp_path / "quick.toml").write_text('steps = ["cell_types", "domains"]\n[domains]\ninference = "icm"')
    given = [tmp_path / "section.h5ad", "--settings", tmp_path / "quick.toml", "--out", tmp_path / "out"]
    given += ["--domains", 4, "--reference", tmp_path / "cells.h5ad"]
    assert command("run", *given) == 2
    assert command("run", *given, "--reference-labels", "type") == 2
    assert command("run", *given, "--reference-labels", "kind") == 2
    assert command("run", *given, "--reference-labels", "kind", "--reference-layer", "raw") == 0

    found = pd.read_csv(tmp_path / "out" / "locations.csv")
    assert list(found["cell_types_label"].replace("T/NK <b>", "T cells")) == list(section.obs["truth"])
    assert (
        found["cell_types_Fibroblasts"].round().tolist() == (section.obs["truth"] == "Fibroblasts").tolist()
    )
    assert len(pd.read_csv(tmp_path / "out" / "cell_types.csv")) == 4
    assert 'reference = "../cells.h5ad"' in (tmp_path / "out" / "settings.toml").read_text()
    page = (tmp_path / "out" / "report.html").read_text()
    assert "What each domain is made of" in page
    assert 'data-layer="cell_types:type:T/NK &lt;b&gt;"' in page
    assert "T/NK <b>" not in page and "sample of every section" not in page
    sample = sm.read(tmp_path / "out" / "result.zarr")["table"]
    sample.uns[PART_KEY] = ""
    sm.report.write(sample, tmp_path / "sample.html")
    bars = (tmp_path / "sample.html").read_text().partition("What each domain is made of")[2]
    assert "those of a sample of every section" in bars[:200]


def test_a_cohort_has_the_same_types_and_tests_part_by_part(cohort, tmp_path, unsaved, monkeypatch):
    cohort = cohort.copy()
    cohort.obs["domain"] = np.where(cohort.obs["truth"].isin(NAMES[:2]), "stroma", "tumour")
    sm.write(cohort, tmp_path / "cohort.h5ad")
    steps = ["cell_types", "cell_type_abundance", "cell_type_abundance_by_domain"]
    tables = []
    for out in (tmp_path / "whole", tmp_path / "parts"):
        sm.run(tmp_path / "cohort.h5ad", out=out, steps=steps, condition="condition", donor="donor")
        assert list(pd.read_csv(out / "locations.csv")["cell_types_label"]) == list(cohort.obs["truth"])
        tables.append([pd.read_csv(out / f"{step}.csv") for step in steps[1:]])
        monkeypatch.setattr(parts, "SAMPLING", parts.Sampling(least=500, least_of_each=100))
    assert len(unsaved) > 2
    (overall, within), (overall_by_parts, _) = tables
    assert set(overall["group"]) == set(NAMES)
    assert set(within["within"]) == {"stroma", "tumour"}
    assert list(overall["padj"] < 0.05) == list(overall_by_parts["padj"] < 0.05)
    # The parts' profiles were learnt from a sample.
    np.testing.assert_allclose(overall["log2_fold_change"], overall_by_parts["log2_fold_change"], rtol=0.05)


def test_the_built_in_step_is_left_out_where_it_has_no_place(cohort, tmp_path, unsaved):
    own = cohort[:225].copy()
    own.obs["cell_types"] = "the user's"
    unnamed = cohort[:225, 24:].copy()
    for name, table in {"own": own, "unnamed": unnamed}.items():
        sm.write(table, tmp_path / f"{name}.h5ad")
        options = {"steps": ["cell_types", "signature"], "signature": {"genes": ["OTHER1", "OTHER2"]}}
        notes = sm.run(tmp_path / f"{name}.h5ad", out=tmp_path / name, **options).verdict
        assert "cell_types" not in unsaved[-1].obsm
        assert "cell types" not in notes
    with pytest.raises(sm.InputError, match="built-in markers"):
        sm.run(tmp_path / "unnamed.h5ad", out=tmp_path / "asked", steps=["cell_types"])
