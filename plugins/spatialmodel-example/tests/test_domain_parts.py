import numpy as np
from scipy.stats import multivariate_t
from sklearn.metrics import adjusted_rand_score
from spatialmodel_example import Hotspots, StudentT, UntilConverged

import spatialmodel as sm


def test_contracts():
    sm.testing.check_emission(StudentT())
    sm.testing.check_inference(UntilConverged(most_draws=100), Hotspots(["gene0", "gene1"]))


def test_the_density_is_scipys_but_for_a_constant():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 2))
    parameters = {"mean": rng.normal(size=(3, 2)), "scatter": np.array([[2, 0.5], [0.5, 1]])}
    exact = [multivariate_t(mean, parameters["scatter"], 4).logpdf(values) for mean in parameters["mean"]]
    assert np.ptp(StudentT().log_likelihood(values, parameters) - np.transpose(exact)) < 1e-9


def test_student_t_gets_the_number_of_domains_zones_and_transfer(tmp_path):
    source, target = (sm.datasets.tissue(400, 60, n_domains=3, n_modules=0, rng=seed) for seed in (0, 1))
    fit = sm.tl.domains(source, emission="student_t", inference=UntilConverged(r_hat=1.2))
    assert fit["posterior"]["scatter"].dims[2:] == ("component", "other_component")
    assert sm.get.domain_diagnostics(source)["r_hat"].max() <= 1.2
    fit.save(tmp_path / "fit.zarr")
    sm.tl.transfer(target, tmp_path / "fit.zarr")
    for data in (source, target):
        assert adjusted_rand_score(data.obs["true_domain"], data.obs["domain"].cat.codes) > 0.9
        assert data.obs["domain_zone"].mean() < 0.2
