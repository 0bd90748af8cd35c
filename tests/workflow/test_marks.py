"""A run that learns its domains from a file of marks."""

import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm
from spatialmodel.workflow.cohort import parts

STEPS = 'steps = ["domains"]\n'


@pytest.fixture
def sections(tmp_path, monkeypatch):
    """Three sections with the same ids and a sheet, in the working directory. Gives their true domains."""
    monkeypatch.chdir(tmp_path)
    found = {}
    for seed, name in enumerate(["s1", "s2", "s3"]):
        table = sm.datasets.tissue(100, 40, n_domains=2, n_modules=0, fold_change=5, rng=seed)
        table.obs_names = [f"spot{number}" for number in range(100)]
        sm.write(table, f"{name}.h5ad")
        found[name] = table.obs["true_domain"].cat.rename_categories(["tumour", "stroma"])
    (tmp_path / "samples.csv").write_text("path\ns1.h5ad\ns2.h5ad\ns3.h5ad\n")
    (tmp_path / "steps.toml").write_text(STEPS)
    return pd.concat(found, names=["section", "location"]).rename("class").reset_index()


@pytest.mark.parametrize("least", [60_000, 100], ids=["whole", "by parts"])
def test_a_sheet_takes_the_browsers_file_and_loupes_together(command, sections, unsaved, monkeypatch, least):
    monkeypatch.setattr(parts, "SAMPLING", parts.Sampling(least=least, least_of_each=50))
    marked = sections.iloc[:200:9].sort_values("class")
    marked.query("section == 's1'").to_csv("marks.csv", index=False)
    loupe = marked.query("section == 's2'").set_axis(["section", "Barcode", "Regions"], axis=1)
    loupe.drop(columns="section").to_csv("loupe_s2.csv", index=False)
    files = "--marks", "marks.csv", "--marks", "loupe_s2.csv"
    assert command("run", "--samples", "samples.csv", "--settings", "steps.toml", *files, "--out", "out") == 0
    obs = pd.concat([table.obs for table in unsaved]).reset_index(drop=True)
    assert obs["marks"].dropna().to_dict() == marked["class"].to_dict()
    assert obs["domain"].cat.categories.tolist() == ["tumour", "stroma"]
    assert (obs["domain"][marked.index] == marked["class"]).all()
    assert (obs["domain"] == sections["class"]).groupby(sections["section"]).mean().min() > 0.85


def test_the_sheet_may_list_each_sections_marks(sections, unsaved, tmp_path):
    sections.iloc[100:200:9, 1:].to_csv("drawn.csv", index=False)
    (tmp_path / "samples.csv").write_text("path,Marks\ns1.h5ad,\ns2.h5ad,drawn.csv\n")
    sm.run(samples="samples.csv", steps=["domains"], out="out")
    assert unsaved[0].obs.dropna(subset="marks")["library_id"].tolist() == ["s2"] * 12
    assert (unsaved[0].obs["domain"].to_numpy() == sections["class"][:200].to_numpy()).mean() > 0.85


def test_faulty_marks_stop_a_run_and_the_folders_own_are_kept(sections, unsaved, tmp_path):
    own = sections.iloc[:100:9, 1:]
    own.to_csv("good.csv", index=False)
    sm.run("s1.h5ad", marks="good.csv", steps=["domains"], out="out")
    for text, cause in (
        ("location,class\nspot1,tumour\nspot2,Tumour\n,stroma\n", "All the marks are 'tumour'"),
        ("location,class\nspot1,tumour\nspot777,stroma\n", "lacks: 'spot777'"),
        ("location,class\nspot1,tumour\nspot1,stroma\n", "in conflict"),
    ):
        (tmp_path / "out" / "marks.csv").write_text(text)
        with pytest.raises(sm.InputError, match=cause):
            sm.run("s1.h5ad", marks="out/marks.csv", steps=["domains"], out="out")
        assert (tmp_path / "out" / "marks.csv").read_text() == text
    assert (
        "marks.csv was kept, but not used"
        in sm.run("s1.h5ad", marks="good.csv", steps=["domains"], out="out").verdict
    )
    assert (tmp_path / "out" / "marks.csv").read_text() == text


def test_a_cohorts_sample_holds_every_click_and_some_of_a_painted_area():
    table = sm.datasets.tissue(10_000, 4, n_domains=1, n_modules=0)
    rows = np.arange(table.n_obs)
    is_click = (rows > 5_500) & (rows % 73 == 0)
    table.obs["marks"] = pd.Series("tumour", table.obs_names).where(is_click | (rows < 5_000))
    sampled = parts.Sampling(least=6_000).rows(sm.Tissue.of(table), 100, ["marks"], 0)
    assert np.isin(rows[is_click], sampled).all() and 300 < (sampled < 5_000).sum() < 3_000
