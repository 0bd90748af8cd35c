"""A module that one section or one donor has, and the others lack, says so."""

import anndata
import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.models.modules import ModuleDefaults
from spatialmodel.models.modules.carriers import confinement

POINTS = np.stack(np.meshgrid(np.arange(10.0), np.arange(10.0)), axis=-1).reshape(-1, 2)
MEANS = np.random.default_rng(0).lognormal(1, 0.5, 100)
DONORS = ["a", "a", "b", "c", "d"]


def cohort():
    """Genes 0-9 are everyone's module, 10-19 that of donor a's two sections, and 20-29 that of donor b."""
    rng = np.random.default_rng(0)
    own = {donor: rng.lognormal(0, 0.25, len(MEANS)) for donor in "abcd"}
    parts = []
    for donor in DONORS:
        mean = np.tile(MEANS * own[donor], (len(POINTS), 1))
        mean[POINTS[:, 0] < 4, :10] *= 3
        mean[POINTS[:, 1] < 4, 10:20] *= 4 if donor == "a" else 1
        mean[POINTS[:, 1] > 5, 20:30] *= 4 if donor == "b" else 1
        parts.append(
            anndata.AnnData(rng.poisson(mean), {"patient": [donor] * len(POINTS)}, obsm={"spatial": POINTS})
        )
    return anndata.concat(parts, label="slide", index_unique="-")


@pytest.mark.parametrize(
    ("donor", "expected"),
    [(None, ["ok", "similar sections", "one section"]), ("patient", ["ok", "one donor", "one donor"])],
)
def test_statuses_follow_the_design_that_was_given(donor, expected):
    data = cohort()
    fit = sm.tl.modules(data, 3, section_key="slide", donor=donor)
    names = data.varm["modules_loading"].loc[["5", "15", "25"]].idxmax(axis=1)
    assert sm.get.modules(data).set_index("module").loc[names, "status"].tolist() == expected
    assert {name for doubt in sm.report.verdict(data).doubts for name in doubt.names} == set(names[1:])
    del data.obs["patient"]
    assert sm.tl.transfer(data[:100].copy(), fit).estimates.sizes["module"] == 3


def judged(heights, sections, donors=None):
    rng = np.random.default_rng(0)
    maps = (np.asarray(heights, float)[:, None] * (np.arange(50) < 15)).reshape(-1, 1)
    codes = [None if labels is None else np.repeat(labels, 50) for labels in (sections, donors)]
    return confinement(maps, *codes, rng.normal(size=(len(heights), 300)), ModuleDefaults()).item()


def test_a_module_of_several_unlike_donors_is_shared():
    assert judged([1, 1, 1, 0, 0, 0], range(6)) == ""
    assert judged([1, 1, 0, 0], range(4), [0, 1, 0, 1]) == ""


def test_donors_may_share_a_section_and_one_donor_is_no_cohort():
    assert judged([1, 0, 0], [0, 0, 0], [0, 1, 2]) == "one donor"
    assert judged([1, 1, 0], range(3), [0, 0, 0]) == ""
    assert judged([1, 0, 0], range(3), [0, 0, 0]) == "one section"
