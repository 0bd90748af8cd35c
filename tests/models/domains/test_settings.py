"""Constants of one's own, the rule for the number of domains, and what a modality declares."""

import json
import tomllib
from dataclasses import dataclass, replace

import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.core import registry
from spatialmodel.core.component import describe
from spatialmodel.models.domains import Defaults, SlopeHeuristic
from spatialmodel.models.domains.defaults import PRESETS, SamplerDefaults, Scale
from spatialmodel.profiles import Image, Modality
from spatialmodel.profiles.molecular import MolecularDefaults

QUICK = Defaults(n_replicates=2)


def tissue(n=225, **options):
    return sm.datasets.tissue(n, 60, **{"n_domains": 3, "n_modules": 0, **options})


def fit(data, k=3, preset=QUICK, **options):
    return sm.tl.domains(data, k, preset, **{"inference": "icm", "n_jobs": 1, **options})


def test_a_saved_fit_with_constants_of_its_own_transfers_with_them(tmp_path):
    own = replace(
        QUICK,
        n_components=7,
        scales=(Scale(0.75, 4, 0.6, 0.1),),
        molecular=MolecularDefaults(fewest_genes=20),
        sampler=SamplerDefaults(chain_length=(4, 6)),
    )
    result = fit(tissue(), preset=own, inference="gibbs")
    assert [result.estimates.attrs[name] for name in ("n_components", "pooling", "temper")] == [7, 0.75, 0.6]
    assert result.estimates.sizes["gene"] < fit(tissue()).estimates.sizes["gene"]
    result.save(tmp_path / "fit.zarr")
    target = tissue(rng=1)
    moved = sm.tl.transfer(target, tmp_path / "fit.zarr")
    assert moved.model.preset == own
    assert moved["posterior"].sizes["draw"] == 6
    assert moved.estimates.equals(sm.tl.transfer(target.copy(), result).estimates)


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_survives_being_recorded(name):
    recorded = json.loads(json.dumps(describe(PRESETS[name])))
    assert sm.models.MRFMixture(preset=recorded).preset == PRESETS[name]


def test_a_settings_file_can_change_some_constants():
    settings = tomllib.loads("preset = {scales = [[1, 6, 0.7, 0]], search = {n_starts = 1}}")
    expected = Defaults(scales=(Scale(1, 6, 0.7, 0),), search=replace(Defaults.search, n_starts=1))
    assert sm.models.MRFMixture(**settings).defaults == expected


@pytest.mark.parametrize(
    ("preset", "cause"),
    [
        ({"search": {"splits": 1}}, "A field of preset.search"),
        ({"scales": [1, 2]}, "Each of preset.scales"),
        ({"scales": []}, "one Scale or more"),
        ({"n_replicates": -1}, "n_replicates"),
        (sm.models.modules.ModuleDefaults(), "or a Defaults"),
    ],
)
def test_a_faulty_preset_is_refused(preset, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.models.MRFMixture(preset=preset)


def test_the_status_goes_by_the_fits_own_threshold():
    data = tissue()
    fit(data, preset=replace(QUICK, least_reproducibility=1.01))
    assert set(sm.get.domains(data)["status"]) == {"unstable"}


@dataclass(frozen=True)
class Nearest(sm.Criterion):
    wanted: float

    def score(self, candidates):
        assert all(len(np.unique(candidates.partitions[k][0])) == k for k in candidates.n_domains)
        return -np.abs(candidates.n_domains - self.wanted)


def test_a_criterion_chooses_among_the_candidates_and_its_scores_are_kept():
    data = tissue()
    fit(data, [2, 3, 5], criterion=Nearest(6), pooling=0.5)
    assert data.obs["domain"].nunique() == 5
    assert sm.get.domain_candidates(data)["score"].tolist() == [-1, -3, -4]
    with pytest.raises(sm.InputError, match=r"Nearest.score must return finite numbers of shape \(2,\)"):
        fit(data, [2, 3], criterion=Nearest(np.nan), pooling=0.5)
    with pytest.raises(sm.InputError, match=r"No criterion is called 'icl'.*'slope_heuristic'"):
        fit(data, criterion="icl")


def test_a_run_takes_a_criterion_and_constants_and_its_report_names_the_rule(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_by_hand", registry.Registry())

    @sm.register
    @dataclass(frozen=True)
    class Named(Nearest):
        name = "nearest_number"

    tissue().write_h5ad(tmp_path / "section.h5ad")
    domains = tomllib.loads("""
        n_domains = [2, 3]
        inference = "icm"
        criterion = { name = "nearest_number", wanted = 2 }
        preset = { n_replicates = 2 }
    """)
    sm.run(tmp_path / "section.h5ad", out=tmp_path / "out", steps=["domains"], domains=domains)
    saved = sm.Fit.load(tmp_path / "out" / "fits" / "domains.zarr")
    assert saved.estimates.attrs["n_domains"] == saved.settings["model"]["preset"]["n_replicates"] == 2
    report = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert report.count("by the criterion “nearest_number”") >= 2


def test_the_contract_of_a_criterion():
    class EveryNumber(sm.Criterion):
        def score(self, candidates):
            return np.zeros(candidates.n_domains.max())

    sm.testing.check_criterion(SlopeHeuristic())
    with pytest.raises(AssertionError, match=r"shape \(3,\)"):
        sm.testing.check_criterion(EveryNumber())


def test_a_modality_says_whether_it_adds_domains_whatever_its_key(tmp_path):
    data = tissue(400, n_domains=2)
    x = data.obsm["spatial"][:, 0]
    extra = (x > np.median(x)) & (data.obs["true_domain"] == "domain 1").to_numpy()
    values = np.random.default_rng(0).poisson(20 * (1 + 3 * np.outer(extra, np.arange(10) < 3)))
    data.obsm["stain"] = data.obsm["appearance"] = values
    data.uns["appearance"] = {"encoder": "{}"}

    def n_domains(modality):
        return fit(data, [2, 3], modalities=[modality], pooling=0.5).estimates.attrs["n_domains"]

    assert n_domains(Modality("appearance", adds_domains=True)) == 3
    assert n_domains({"key": "stain", "adds_domains": False}) == 2
    fit(data, modalities=Modality("stain", adds_domains=False), pooling=0.5).save(tmp_path / "fit.zarr")
    assert sm.tl.transfer(data, tmp_path / "fit.zarr").model.modalities == (Modality("stain", False),)
    assert [Modality(key).may_add_domains(sm.Tissue.of(data)) for key in ("stain", "appearance")] == [
        True,
        False,
    ]


def test_a_transfer_reads_the_composition_once(monkeypatch):
    data = tissue()
    sm.pp.composition(data, sm.datasets.nuclei(data))
    result = fit(data, pooling=0.5)
    calls = []
    read = Image.read
    monkeypatch.setattr(Image, "read", lambda *arguments: calls.append(1) or read(*arguments))
    assert sm.tl.transfer(data, result).estimates.attrs["image_weight"] > 0
    assert len(calls) == 1
