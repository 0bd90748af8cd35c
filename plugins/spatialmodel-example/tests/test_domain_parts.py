import tomllib

import numpy as np
import scipy.sparse as sp
from scipy.stats import multinomial, multivariate_t
from sklearn.metrics import adjusted_rand_score
from spatialmodel_example import Hotspots, MostStable, Multinomial, StudentT, UntilConverged

import spatialmodel as sm

FEW_FITS = sm.models.domains.Defaults(n_replicates=4)


def test_contracts():
    sm.testing.check_emission(StudentT())
    sm.testing.check_emission(Multinomial())
    sm.testing.check_criterion(MostStable())
    sm.testing.check_inference(UntilConverged(most_draws=100), Hotspots(["gene0", "gene1"]))


def test_the_density_is_scipys_but_for_a_constant():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 2))
    parameters = {"mean": rng.normal(size=(3, 2)), "scatter": np.array([[2, 0.5], [0.5, 1]])}
    exact = [multivariate_t(mean, parameters["scatter"], 4).logpdf(values) for mean in parameters["mean"]]
    assert np.ptp(StudentT().log_likelihood(values, parameters) - np.transpose(exact)) < 1e-9


def test_student_t_gets_the_number_of_domains_zones_and_transfer(tmp_path):
    source, target = (sm.datasets.tissue(400, 60, n_domains=3, n_modules=0, rng=seed) for seed in (0, 1))
    fit = sm.tl.domains(source, preset=FEW_FITS, emission="student_t", inference=UntilConverged(r_hat=1.2))
    assert fit["posterior"]["scatter"].dims[2:] == ("component", "other_component")
    assert sm.get.domain_diagnostics(source)["r_hat"].max() <= 1.2
    fit.save(tmp_path / "fit.zarr")
    sm.tl.transfer(target, tmp_path / "fit.zarr")
    for data in (source, target):
        assert adjusted_rand_score(data.obs["true_domain"], data.obs["domain"].cat.codes) > 0.9
        assert data.obs["domain_zone"].mean() < 0.2


def test_the_multinomial_is_scipys_but_for_each_locations_constant():
    rng = np.random.default_rng(0)
    counts = rng.poisson(2, (20, 5))
    proportions = rng.dirichlet(np.ones(5), 3)
    exact = np.transpose([multinomial.logpmf(counts, counts.sum(axis=1), own) for own in proportions])
    ours = Multinomial().log_likelihood(sp.csr_array(counts), {"proportion": proportions})
    assert np.ptp(ours - exact, axis=1).max() < 1e-4


def test_the_multinomial_recovers_domains_and_transfers_to_a_panel(tmp_path):
    source, target = (sm.datasets.tissue(400, 60, n_domains=3, n_modules=0, rng=seed) for seed in (0, 1))
    fit = sm.tl.domains(source, 3, FEW_FITS, emission="multinomial", inference=sm.inference.Gibbs(2, 10, 20))
    assert fit["mixture"]["proportion"].dims == ("domain", "gene")
    fit.save(tmp_path / "fit.zarr")
    panel = target[:, np.arange(60) % 4 > 0].copy()
    sm.tl.transfer(panel, tmp_path / "fit.zarr")
    for data in (source, panel):
        assert adjusted_rand_score(data.obs["true_domain"], data.obs["domain"].cat.codes) > 0.9


def test_the_most_stable_number_is_the_true_one_and_has_settings():
    def chosen(n_domains, criterion):
        data = sm.datasets.tissue(400, 60, n_domains=n_domains, n_modules=0)
        fit = sm.tl.domains(data, preset=FEW_FITS, inference="icm", criterion=criterion)
        return fit.estimates.attrs["n_domains"]

    assert [chosen(k, "most_stable") for k in (1, 3)] == [1, 3]
    assert chosen(3, **tomllib.loads('criterion = {name = "most_stable", least = 1.1}')) == 1
