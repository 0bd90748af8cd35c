"""Distances, axes and signatures that are fitted to a sample and carried to each part, against one table."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import spatialmodel as sm

SECTIONS = {"section_key": "section"}
SETS = {"rising": [f"g{j}" for j in range(8)], "level": [f"g{j}" for j in range(40, 48)]}


@pytest.fixture(scope="module")
def cohort():
    """Three square sections, in which 8 genes rise with x and 8 fall. The last has no tumour."""
    rng = np.random.default_rng(0)
    y, x = np.divmod(np.arange(400), 20)
    slopes = np.r_[np.full(8, 1.2), np.full(8, -1.2), np.zeros(64)]
    sections = []
    for number in range(3):
        means = (2 + number) * np.exp(np.outer(x / 10 - 1, slopes))
        counts = sp.csr_matrix(rng.poisson(means), dtype=np.float32)
        section = anndata.AnnData(counts, obsm={"spatial": np.c_[x, y] * 1.0})
        section.obs["domain"] = np.where((x < 8) & (number < 2), "tumour", "stroma")
        sections.append(section)
    data = anndata.concat(sections, label="section", index_unique="-")
    data.var_names = [f"g{j}" for j in range(data.n_vars)]
    data.uns["microns_per_unit"] = 10
    return data


@pytest.fixture
def carried(cohort, parts_of, tiles_of, stored):
    """Return the whole table after a step, and the parts after a transfer of that step on a sample."""

    def run(step, *arguments, **options):
        whole = cohort.copy()
        joint = step(whole, *arguments, **SECTIONS, **options).estimates
        sample = stored(step(tiles_of(cohort, 0.7), *arguments, **SECTIONS, **options))
        parts = list(parts_of(cohort))
        fits = [sm.tl.transfer(part, sample, **SECTIONS) for part in parts]
        for part, fit in zip(parts, fits, strict=True):
            assert list(part.obs) == list(whole.obs)
            assert set(fit.estimates.variables) == set(joint.variables)
            assert set(fit.estimates.attrs) == set(joint.attrs)
        combined = fits[0].model.combine(fits, sample)
        for name in "status", "unit":
            assert combined.attrs.get(name) == joint.attrs.get(name)
        assert "status" not in joint or combined["status"].equals(joint["status"])
        return whole, anndata.concat(parts), fits

    return run


def test_distances_are_those_of_one_table_also_in_a_part_without_the_label(carried):
    whole, joined, fits = carried(sm.tl.distance, "tumour")
    for name in "distance", "distance_inside":
        pd.testing.assert_series_equal(joined.obs[name], whole.obs[name])
    assert joined.obs["distance"].iloc[:2].tolist() == [-75, -65]
    assert joined.obs["distance"].isna().sum() == 400
    assert "has no border in '2'" in fits[2].settings["notes"][0]


def test_distances_keep_the_unit_of_the_fit(cohort, parts_of):
    scaled, unscaled, _ = parts_of(cohort)
    del unscaled.uns["microns_per_unit"]
    in_microns, in_units = (sm.tl.distance(part.copy(), "tumour") for part in (scaled, unscaled))
    assert sm.tl.transfer(scaled, in_units).estimates["value"][0] == -7.5
    with pytest.raises(sm.InputError, match="scale is not known"):
        sm.tl.transfer(unscaled, in_microns)


@pytest.mark.parametrize(("start", "sign"), [("tumour", 1), ("stroma", -1)])
def test_an_axis_keeps_its_direction_and_ranks(carried, start, sign):
    whole, joined, _ = carried(sm.tl.axis, start=("domain", start), pooling=2)
    assert sign * np.corrcoef(joined.obs["axis"], joined.obsm["spatial"][:, 0])[0, 1] > 0.97
    assert joined.obs["axis"].corr(whole.obs["axis"]) > 0.98
    assert (joined.obs["axis"] - whole.obs["axis"]).abs().mean() < 0.07


def test_a_part_that_holds_one_end_of_an_axis_stays_at_that_end(cohort):
    fit = sm.tl.axis(cohort.copy(), start=("domain", "tumour"), pooling=2, centre_sections=False, **SECTIONS)
    end = cohort[(cohort.obs["section"] == "1") & (cohort.obsm["spatial"][:, 0] >= 15)].copy()
    sm.tl.transfer(end, fit)
    assert end.obs["axis"].mean() == pytest.approx(0.875, abs=0.05)


def test_signatures_have_the_levels_and_errors_of_one_table(cohort, carried, tiles_of):
    whole, joined, _ = carried(sm.tl.signature, SETS, pooling=2)
    # The level 1 is the sample's average.
    unit = whole.obsm["signature"].loc[tiles_of(cohort, 0.7).obs_names].mean()
    for key, tolerance in ("signature", 0.03), ("signature_sd", 0.1):
        assert list(joined.obsm[key]) == list(SETS)
        assert np.allclose(joined.obsm[key] * unit, whole.obsm[key], rtol=tolerance)


def test_a_signature_keeps_its_scale_and_pooling_where_genes_are_missing(cohort):
    whole = cohort.copy()
    fit = sm.tl.signature(whole, SETS, **SECTIONS)
    is_end = (cohort.obs["section"] == "1") & (cohort.obsm["spatial"][:, 0] >= 15)
    end = cohort[is_end, 2:70].copy()
    transferred = sm.tl.transfer(end, fit).estimates
    assert transferred["pooling"].equals(fit.estimates["pooling"])
    assert transferred["n_genes"].to_numpy().tolist() == [6, 8]
    levels = end.obsm["signature"].mean()
    assert levels["rising"] > 1.8
    assert np.allclose(levels, whole.obsm["signature"][is_end].mean(), rtol=0.1)
