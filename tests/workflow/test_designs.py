"""The design in a sample sheet reaches the tests, whether the cohort is fitted whole or by section."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import spatialmodel as sm
from spatialmodel.results import slots
from spatialmodel.workflow.analysis import require_replicates
from spatialmodel.workflow.cohort import parts
from spatialmodel.workflow.settings import Settings

SETTINGS = """
steps = ["domains", "abundance", "pseudobulk"]
[table]
layer = "raw"
[domains]
n_domains = 2
inference = "icm"
batch_key = "run"
[cohort]
samples = "samples.xlsx"
condition = "dose"
donor = "mouse"
covariates = ["Cage (no)"]
"""
SHEET = {
    "dose": [0, 0, 2.5, 2.5, 5, 5],
    "mouse": [1, 2] * 3,
    "sex": list("FMMMFF"),
    "Cage (no.)": list("ababba"),
    "run": [1, 1, 1, 2, 2, 2],
    "weight": [20, "n/a", 22, 25, 21, 24],
}


@pytest.mark.parametrize("least", [10**6, 300], ids=["whole", "by section"])
def test_a_sheet_of_doses_batches_and_two_references(command, tmp_path, monkeypatch, least):
    monkeypatch.setattr(parts, "SAMPLING", parts.Sampling(least=least, least_of_each=100))
    is_whole = least > 900
    if not is_whole:
        monkeypatch.setattr(sm.report, "write", lambda *_, **__: None)
    rng = np.random.default_rng(0)
    means = np.exp(rng.normal(1, 0.3, (2, 40)))
    means[0, 30:] *= 4
    shift = np.exp(rng.normal(0, 0.5, 40))
    for number, (dose, run) in enumerate(zip(SHEET["dose"], SHEET["run"], strict=True)):
        section = sm.datasets.tissue(150, 40, n_domains=2, n_modules=0)
        rates = means[section.obs["true_domain"].cat.codes] * shift**run
        rates[:, :4] *= 2 ** (0.4 * dose)
        section.X = rng.poisson(rates).astype(np.float32)
        section.obs = section.obs[[]].assign(**{"scored": True, "note": "ok"} if number else {})
        section.var = pd.DataFrame({"gene_ids": [f"ENSG{gene:011}" for gene in range(40)]}, section.var_names)
        if number >= 3:
            section.var_names = [
                f"new{gene}" if gene % 3 else name for gene, name in enumerate(section.var_names)
            ]
        section.raw = section.copy()
        section.X = np.log1p(section.X)
        sm.write(section, tmp_path / f"{number}.h5ad")
    pd.DataFrame(SHEET).assign(path=[f"{number}.h5ad" for number in range(6)]).to_excel(
        tmp_path / "samples.xlsx"
    )
    (tmp_path / "settings.toml").write_text(SETTINGS)
    assert command("run", tmp_path / "settings.toml", "--jobs", 1, "--out", tmp_path / "out") == 0

    tests = pd.read_csv(tmp_path / "out" / "pseudobulk.csv")
    is_changed = tests["gene"].isin([f"gene{gene}" for gene in range(4)])
    assert len(tests) == 2 * 40
    assert (tests["padj"][is_changed] < 0.05).all()
    assert (tests["padj"][~is_changed] < 0.05).sum() <= 2
    assert tests["log2_fold_change"][is_changed].mean() == pytest.approx(0.4, abs=0.05)
    data = sm.read(tmp_path / "out" / "result.zarr")
    assert sm.get.donor_values(data)["donor"].nunique() == 6
    table = data["table"]
    for key in "abundance", "pseudobulk":
        (covariate,) = slots.settings_of(table, key)["model"]["covariates"]
        assert set(table.obs[covariate]) == {"a", "b"}
    assert table.obs["weight"].mean() == pytest.approx(22.4)
    assert table.obs[["scored", "note"]].count().tolist() == [750, 750]
    np.testing.assert_allclose(np.log1p(sp.csr_array(table.raw.X).toarray()), sp.csr_array(table.X).toarray())
    if is_whole:
        assert "for one unit of the condition" in (tmp_path / "out" / "report.html").read_text(
            encoding="utf-8"
        )


def test_a_cohorts_covariates_are_for_tests_between_donors_alone(tmp_path):
    settings = Settings()
    settings.tables["cohort"] = {"condition": "dose", "covariates": ["age"]}
    assert settings.of_cohort(["covariates", "groupby"]) == {}
    named = {"samples": "absent.csv", "out": tmp_path / "out", "donor": "mouse"}
    with pytest.raises(sm.InputError, match="name that too"):
        sm.run(**named, cohort={"covariates": ["age"]})
    with pytest.raises(sm.InputError, match=r"covariates in \[cohort\] has the wrong type"):
        sm.run(**named, condition="dose", cohort={"covariates": 3})


def test_an_age_for_each_donor_is_not_refused():
    require_replicates(pd.Series([31, 45, 58]), pd.Series(["a", "b", "c"]))
    with pytest.raises(sm.InputError, match="two donors or more"):
        require_replicates(pd.Series(["x", "y", "z"]), pd.Series(["a", "b", "c"]))
