"""The published setting, and the default, on real sections."""

import anndata
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm


def accuracy(data):
    annotated = data.obs.dropna(subset="label")
    return adjusted_rand_score(annotated["label"], annotated["domain"].cat.codes)


@pytest.mark.parametrize("seed", range(5))
def test_published_setting_on_breast(section, shared, seed):
    data = section("iimpact_breast")
    sm.tl.domains(data, 5, "iimpact", "nuclei_counts", "X_pca", rng=seed)
    assert accuracy(data) >= 0.61
    assert sm.get.domains(data)["zone_share"].max() < 0.5
    reference = pd.read_csv(shared / "reference" / "iimpact_breast_domains.csv")
    assert adjusted_rand_score(reference["domain"], data.obs["domain"]) > 0.85


def test_published_setting_on_a_grid_of_cells(section):
    data = section("starmap_visual_cortex")
    fit = sm.tl.domains(data, 7, "iimpact", "cell_type", grid=750)
    assert fit.estimates.attrs["n_sites"] == 170
    assert accuracy(data) >= 0.45


def test_default_across_sections(section):
    source, target = section("starmap_mpfc_BZ5"), section("starmap_mpfc_BZ14")
    both = anndata.concat([source, target], label="slide", index_unique="-")
    short = sm.inference.Gibbs(2, 20, 40)
    sm.tl.transfer(target, sm.tl.domains(source, 4, inference=short))
    assert accuracy(target) >= 0.75
    sm.tl.domains(both, 4, inference=short, section_key="slide")
    assert accuracy(both) >= 0.8


@pytest.fixture
def cohort(section):
    patients = [section(f"her2_{patient}1") for patient in "ABCEFH"]
    return anndata.concat(patients, join="outer", label="patient", index_unique="-")


def test_single_patients_islands_are_not_the_answer_because_their_number_fits(cohort):
    # With this seed, five islands are well separated from the rest of the tissue, and six domains are wanted.
    sm.tl.domains(cohort, 6, inference="icm", section_key="patient", rng=11)
    assert accuracy(cohort) > 0.3
    assert cohort.obs["domain"].value_counts(normalize=True).max() < 0.6


def test_domains_of_six_patients_follow_the_tissue(cohort):
    sm.tl.domains(
        cohort, 6, sm.models.domains.Defaults(n_replicates=9), inference="icm", section_key="patient"
    )
    assert accuracy(cohort) > 0.2
    assert adjusted_rand_score(cohort.obs["patient"], cohort.obs["domain"]) < 0.2
