import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import spatialmodel as sm
from spatialmodel.workflow.cohort import parts


def of_another_patient(table):
    """The tumour has switched on four markers of each of two other types."""
    tumour = table.obsm["truth"][:, 2] if "truth" in table.obsm else table.obs["truth"] == "tumour"
    counts = table.X.toarray()
    means = np.outer(tumour, np.isin(np.arange(table.n_vars), [0, 1, 2, 3, 36, 37, 38, 39]))
    table.X = sp.csr_matrix(
        counts + np.random.default_rng(0).poisson(0.3 * counts.sum(axis=1).mean() * means)
    )
    return table


def joined(sections):
    return anndata.concat(sections, label="library_id", index_unique="-")


@pytest.mark.parametrize("kind", ["spots", "cells"])
def test_a_patient_has_the_same_shares_alone_in_a_cohort_and_by_transfer(world, kind, tmp_path):
    make, reference = getattr(world, kind), world.reference()
    sections = {"a": make(seed=1), "b": of_another_patient(make(seed=2))}
    cohort = joined(sections)
    sm.tl.cell_types(cohort, reference, "cell_type").save(tmp_path / "fit")
    first = sm.tl.cell_types(sections["a"].copy(), reference, "cell_type")
    for name, table in sections.items():
        in_cohort = cohort.obsm["cell_types"][cohort.obs["library_id"] == name].to_numpy()
        sm.tl.transfer(table, sm.Fit.load(tmp_path / "fit"))
        np.testing.assert_allclose(table.obsm["cell_types"], in_cohort, atol=1e-3)
        sm.tl.transfer(table, first, key_added="from_first")
        sm.tl.cell_types(table, reference, "cell_type", key_added="alone")
        for key in ("from_first", "alone"):
            assert np.abs(table.obsm[key].to_numpy() - in_cohort).mean() < 0.01


def test_patients_that_go_part_by_part_have_the_shares_of_a_joint_fit(world, tmp_path, monkeypatch):
    cohort = joined({"a": world.spots(seed=1), "b": of_another_patient(world.spots(seed=2))})
    sm.write(cohort, tmp_path / "cohort.h5ad")
    reference = world.reference()
    sm.tl.cell_types(cohort, reference, "cell_type")
    reference.layers["counts"], reference.X = reference.X, reference.X.log1p()
    sm.write(reference, tmp_path / "cells.h5ad")
    monkeypatch.setattr(parts, "SAMPLING", parts.Sampling(least=230, least_of_each=100))
    known = {
        "reference": tmp_path / "cells.h5ad",
        "reference_labels": "cell_type",
        "reference_layer": "counts",
    }
    sm.run(tmp_path / "cohort.h5ad", out=tmp_path / "out", steps=["cell_types"], **known)
    found = pd.read_csv(tmp_path / "out" / "locations.csv")
    found = found[["cell_types_" + name.replace("T-NK", "T/NK") for name in cohort.obsm["cell_types"]]]
    np.testing.assert_allclose(found, cohort.obsm["cell_types"], atol=0.01)


@pytest.fixture(scope="module")
def tumours(section):
    return {name: section(f"her2_{name}") for name in ("A1", "B1", "C1", "H1", "E1", "F1")}


def test_real_tumours_keep_their_epithelium_in_a_cohort(tumours, shared):
    cohort = joined(tumours)
    reference = anndata.read_h5ad(shared / "data" / "references" / "ref_breast.h5ad")
    sm.tl.cell_types(cohort, reference, "cell_class")
    assert "TFF3" not in sm.get.cell_types(cohort).set_index("cell_type").loc["endothelial", "leading_genes"]
    for name in ("B1", "H1", "E1"):
        alone = tumours[name].copy()
        sm.tl.cell_types(alone, reference, "cell_class")
        in_cancer = alone.obs["label"].str.contains("cancer", na=False).to_numpy(bool)
        found = cohort.obsm["cell_types"]["epithelial"][cohort.obs["library_id"] == name]
        expected = alone.obsm["cell_types"]["epithelial"][in_cancer].mean()
        assert found[in_cancer].mean() == pytest.approx(expected, abs=0.06)


def test_real_tumours_get_no_skin_from_the_built_in_markers(tumours):
    cohort = joined(tumours)
    sm.tl.cell_types(cohort)
    assert cohort.obsm["cell_types"].filter(["Keratinocytes"]).sum(axis=1).mean() < 0.01


def test_one_patients_goblet_cells_do_not_take_anothers_tumour(tumours):
    first, other = tumours["A1"].copy(), tumours["B1"].copy()
    sm.tl.transfer(other, sm.tl.cell_types(first))
    assert other.obsm["cell_types"]["Goblet cells"].mean() < 0.05
    assert other.obsm["cell_types"]["Epithelial cells"].mean() > 0.3
