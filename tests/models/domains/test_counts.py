"""An emission that reads raw counts."""

from dataclasses import dataclass, field, replace

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.models.domains import Defaults

QUICK = Defaults(n_replicates=1)


@dataclass(frozen=True)
class Poisson(sm.Emission):
    """It keeps what it is given."""

    reads_counts = True
    dims = {"rate": ("domain", "gene"), "size": ("domain",)}  # noqa: RUF012
    seen: list = field(default_factory=list, repr=False)

    def draw(self, values, labels, n_domains, weight, previous, rng):
        members = np.eye(n_domains)[labels].T
        sizes = members.sum(axis=1)
        return {"rate": (1 + members @ values) / (1 + sizes[:, None]), "size": sizes}

    def log_likelihood(self, values, parameters):
        self.seen.append(values)
        return values @ np.log(parameters["rate"]).T - parameters["rate"].sum(axis=1)


def tissue(n=225, **options):
    return sm.datasets.tissue(n, 60, **{"n_domains": 3, "n_modules": 0, "fold_change": 4, **options})


def fit(data, emission, preset=QUICK, **options):
    return sm.tl.domains(
        data, 3, preset, emission=emission, **{"inference": "icm", "pooling": 0.25, **options}
    )


def accuracy(data):
    return adjusted_rand_score(data.obs["true_domain"], data.obs["domain"].cat.codes)


def test_the_emission_gets_the_sparse_raw_counts_and_the_other_fits_halves_of_the_genes():
    data, emission = tissue(), Poisson()
    result = fit(data, emission, Defaults(n_replicates=4))
    assert accuracy(data) > 0.9
    assert all(isinstance(values, sp.csr_array) for values in emission.seen)
    rate = result["mixture"]["rate"]
    assert {values.shape[1] for values in emission.seen} == {
        rate.sizes["gene"],
        (rate.sizes["gene"] + 1) // 2,
    }
    raw = data[:, rate["gene"].to_numpy()].X.toarray()
    assert sorted(map(tuple, emission.seen[-1].toarray())) == sorted(map(tuple, raw))
    for name in rate["domain"].to_numpy():
        np.testing.assert_allclose(
            rate.sel(domain=name), raw[data.obs["domain"] == name].mean(axis=0), 0.1, 0.1
        )
    assert "size" in result["posterior"]
    assert "rate" not in result["posterior"]


def test_squares_get_the_sum_of_their_counts():
    data, emission = tissue(400, layout="square", pitch=1), Poisson()
    result = fit(data, emission, grid=2)
    assert emission.seen[-1].shape[0] == 100
    assert emission.seen[-1].sum() == data[:, result["mixture"]["gene"].to_numpy()].X.sum()


def test_tissue_larger_than_the_sample_is_labelled_whole_beside_a_composition():
    data = tissue(900)
    sm.pp.composition(data, sm.datasets.nuclei(data))
    result = fit(data, Poisson(), replace(QUICK, sample_size=400, patch_size=20))
    assert result.estimates.attrs["image_weight"] > 0
    assert accuracy(data) > 0.9


def test_a_transfer_matches_the_genes_by_name_and_can_be_transferred_again():
    whole = tissue(rng=1)
    panel = whole[:, ::-2].copy()
    moved = sm.tl.transfer(panel, fit(tissue(), Poisson()))
    sm.tl.transfer(whole, moved)
    assert min(accuracy(panel), accuracy(whole)) > 0.85


def test_uncorrected_batches_get_a_note():
    first, second = tissue(), tissue(rng=1)
    second.X = sp.csr_matrix(second.X.toarray() * np.random.default_rng(0).integers(1, 6, 60))
    both = anndata.concat([first, second], label="slide", index_unique="-")
    assert "not the raw counts" in " ".join(fit(both, Poisson(), section_key="slide").settings["notes"])


@pytest.mark.parametrize(
    "options", [{"use_rep": "X_pca"}, {"modalities": ["protein"]}, {"expression": False}]
)
def test_what_only_an_embedding_can_hold_is_refused(options):
    with pytest.raises(sm.InputError, match="Poisson reads raw counts"):
        sm.models.MRFMixture(emission=Poisson(), **options)


def test_the_contract_needs_the_genes_dimension_by_name():
    class Unnamed(Poisson):
        dims = {"rate": ("domain", "feature"), "size": ("domain",)}  # noqa: RUF012

    sm.testing.check_emission(Poisson())
    with pytest.raises(AssertionError, match="'gene'"):
        sm.testing.check_emission(Unnamed())
