"""A cohort that is read in parts gets the tests of the whole table."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr

import spatialmodel as sm
from spatialmodel.core import fitting
from spatialmodel.core.errors import NoData
from spatialmodel.core.registry import resolve
from spatialmodel.data.tissue import PART_KEY

SIDE = 20
SIZE = SIDE**2
N_SECTIONS = 10
#: The first part has one donor, and the last holds both conditions.
PARTS = [[9], [1, 2, 3], [4, 5, 6, 7, 8, 0]]


@pytest.fixture(scope="module")
def cohort():
    """Five controls, and four patients who share their numbers. The last has sections in two runs.

    The patients' few locations of the domain c lie singly, and are strays.
    """
    rng = np.random.default_rng(0)
    section = np.arange(N_SECTIONS).repeat(SIZE)
    y, x = np.divmod(np.tile(np.arange(SIZE), N_SECTIONS), SIDE)
    is_patient = section >= 5
    domain = np.where(x + rng.normal(0, 1, len(x)) < 5 + section, "b", "a").astype(object)
    domain[(y < 4) & (x < 6 + section)] = "d"
    domain[np.where(is_patient, (x % 6 == 2) & (y % 6 == 1), y >= 12)] = "c"
    domain[rng.choice(len(x), 30)] = None
    by_section = {
        "library_id": pd.Categorical([f"s{number}" for number in range(N_SECTIONS)]),
        "condition": pd.Categorical(["well"] * 5 + ["ill"] * 5, ["well", "ill"]),
        "donor": [8, 9, 10, 11, 12, 8, 9, 10, 11, 11],
        "geschlecht": pd.Categorical(list("wmwmwmmwww")),
        "dose": [0, 1, 2, 3, 4, 5, 6, 7.5, 8, 8],
        "weight": [61, 75, np.nan, 80.5, 55, 90, 72, 66, 58, 58],
        "run": list("xyxyxyxyxy"),
    }
    obs = pd.DataFrame(by_section).iloc[section].reset_index(drop=True).rename(index=str)
    obs["domain"] = pd.Categorical(domain, list("dcba"))
    obs["type"] = rng.choice(["T/NK", "B", "other"], len(x))
    obs["n"] = rng.integers(1, 4, len(x))
    counts = rng.poisson(rng.lognormal(0, 0.3, (N_SECTIONS, 40))[section])
    counts[is_patient, :10] *= 2
    counts[section == 9, 10:18] = 0
    data = anndata.AnnData(sp.csr_matrix(counts, dtype=np.float32), obs)
    data.var_names = [*(f"gene{number}" for number in range(39)), "NegPrb1"]
    data.obsm["spatial"] = np.c_[x, y] * 1.0
    data.obsm["modules"] = rng.normal(is_patient[:, None], 1, (len(x), 2))
    data.obsm["modules"][(section == 9) | (rng.random(len(x)) < 0.1), 1] = np.nan
    data.obsm["cells"] = rng.poisson([1, 2, 3], (len(x), 3)) * (section != 9)[:, None]
    return data


def reloaded(fit, path):
    fit.save(path)
    return sm.Fit.load(path)


def require_the_same_in_parts(data, test, *columns, folder=None, **options):
    """With a `folder`, every fit is saved and loaded."""
    whole = test(data.copy(), *columns, **options)
    sample = test(data[np.arange(len(data)) % SIZE < 0.8 * SIZE].copy(), *columns, **options)
    sample = reloaded(sample, folder / "sample") if folder else sample
    model = resolve(sample.settings["model"], sm.Model)
    fits = []
    for number, sections in enumerate(PARTS):
        part = data[data.obs["library_id"].cat.codes.isin(sections)].copy()
        part.uns[PART_KEY] = part.obs["library_id"].iloc[0]
        fit = fitting.fit_into(sm.Tissue.of(part), "key", model.for_part(), n_jobs=1)
        assert set(fit.estimates) == {name for name, own in whole.estimates.items() if "location" in own.dims}
        for name, own in fit.estimates.items():
            expected = whole.estimates[name].sel(location=own["location"])
            assert spelt(own) == spelt(expected)
        assert kinds_of_input(fit) == kinds_of_input(whole)
        fit.tree = fit.tree.map_over_datasets(lambda group: group.drop_dims("location", errors="ignore"))
        fits.append(reloaded(fit, folder / str(number)) if folder else fit)
    runtime = sm.Runtime.create(n_jobs=1)
    with runtime.running():
        combined = model.combine(iter(fits), sample)
    expected = whole.estimates.drop_dims("location", errors="ignore")
    xr.testing.assert_allclose(combined, expected, rtol=1e-8)
    xr.testing.assert_identical(
        combined.copy(data={name: own.data for name, own in expected.items()}), expected
    )
    assert runtime.notes == whole.settings["notes"]
    assert expected["pvalue"].notnull().any()
    return " ".join(runtime.notes)


def spelt(labels):
    return np.array([*labels.attrs["categories"], None])[labels].tolist()


def kinds_of_input(fit):
    return {name: "categories" in own.attrs for name, own in fit.inputs.items()}


@pytest.mark.parametrize(
    ("test", "column", "options"),
    [
        (sm.tl.abundance, "type", {"within": "domain", "covariates": ["weight"]}),
        (sm.tl.compare_levels, "modules", {"within": "domain", "batch_key": "run"}),
        (sm.tl.compare_contacts, "domain", {}),
        (sm.tl.pseudobulk, "domain", {"batch_key": "run", "n_jobs": 1}),
    ],
)
def test_saved_parts_give_the_tests_of_the_whole(cohort, tmp_path, test, column, options):
    notes = require_the_same_in_parts(cohort, test, "condition", "donor", column, folder=tmp_path, **options)
    assert "stray locations" in notes
    assert "two values of 'geschlecht'" in notes
    assert "30 of 4,000 locations" in notes
    assert ("8 genes are missing" in notes) == (test is sm.tl.pseudobulk)


@pytest.mark.parametrize(
    ("test", "condition", "column", "options"),
    [
        (sm.tl.abundance, "condition", "cells", {"reference": "ill"}),
        (sm.tl.abundance, "dose", "domain", {"weights": "n", "batch_key": "library_id"}),
        (sm.tl.compare_levels, "dose", "n", {"weights": "n", "covariates": ["geschlecht"]}),
    ],
)
def test_classes_slopes_and_weights_carry(cohort, test, condition, column, options):
    require_the_same_in_parts(cohort, test, condition, "donor", column, **options)


def test_raw_and_the_record_of_panels_carry(cohort, tmp_path):
    data = cohort.copy()
    data.raw = data.copy()
    data = data[:, :12].copy()
    data.varm["measured"] = pd.DataFrame(True, data.var_names, data.obs["library_id"].cat.categories)
    data.varm["measured"].loc["gene3", "s2"] = False
    notes = require_the_same_in_parts(data, sm.tl.pseudobulk, "dose", "donor", folder=tmp_path, n_jobs=1)
    assert "1 genes are missing" in notes


def test_a_label_that_the_sample_lacks_is_tested(cohort):
    data = cohort.copy()
    data.obs.loc[data.obsm["spatial"][:, 1] > 17, "type"] = "rare"
    require_the_same_in_parts(data, sm.tl.abundance, "condition", "donor", "type")


def test_a_part_of_one_location_has_no_contacts(cohort, tmp_path):
    model = sm.models.DonorRegression(measure="contacts", within="domain")
    fit = sm.fit(cohort[:1].copy(), model.for_part(), n_jobs=1)
    assert reloaded(fit, tmp_path / "fit")["sums"].sizes["pair"] == 0


@pytest.mark.parametrize("model", [sm.models.DonorRegression(), sm.models.PseudobulkGLM()])
def test_a_part_without_labels_has_no_data(cohort, model):
    part = cohort[cohort.obs["domain"].isna()].copy()
    with pytest.raises(NoData):
        sm.fit(part, model.for_part())
