from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest
import xarray as xr

import spatialmodel as sm
from spatialmodel.models.domains import Potts
from spatialmodel.models.modules import SpikeAndSlab

pytestmark = pytest.mark.usefixtures("few_replicates")

BUILT_IN = [entry for entry in sm.components() if entry.distribution == "spatialmodel"]


def built_in(interface):
    return pytest.mark.parametrize("cls", [entry.cls for entry in BUILT_IN if entry.kind == interface.kind])


@built_in(sm.Kernel)
def test_built_in_kernels(cls):
    sm.testing.check_kernel(cls())


@built_in(sm.LoadingPrior)
def test_built_in_loading_priors(cls):
    sm.testing.check_loading_prior(cls())


@built_in(sm.LabelPrior)
def test_built_in_label_priors(cls):
    sm.testing.check_label_prior(cls())


@built_in(sm.Encoder)
def test_built_in_encoders(cls):
    sm.testing.check_encoder(cls())


@built_in(sm.NucleiClassifier)
def test_built_in_classifiers(cls):
    sm.testing.check_nuclei_classifier(cls())


@pytest.fixture
def section():
    section = sm.datasets.tissue(144, 40, n_domains=2, n_modules=1, fold_change=4, mean_count=3)
    sm.pp.composition(section, sm.datasets.nuclei(section))
    section.obs["domain"] = section.obs["true_domain"]
    section.obs["donor"] = np.tile(list("abcdef"), 24)
    section.obs["condition"] = np.tile(["ill", "well"], 72)
    section.obs["axis"] = section.obsm["spatial"][:, 0]
    section.obs["marks"] = section.obs["true_domain"].where(np.arange(144) % 10 == 0)
    section.obsm["appearance"] = section.obsm["true_modules"]
    return section


def made(cls):
    """An instance, with the columns of `section` where it needs some, and short runs."""
    needed = {"groupby": "domain", "condition": "condition", "donor": "donor", "n_domains": 2}
    needed |= {"n_types": 2, "of": "domain"}
    needed |= {"chains": 2, "warmup": 10, "draws": 20, "n_modules": 2}
    needed |= {"to": ["domain 1"], "gene_sets": {"set": ["gene0", "gene1", "gene2"]}}
    needed |= {"markers": {"first": ["gene0", "gene1", "gene2"], "second": ["gene5", "gene6", "gene7"]}}
    needed |= {"key": "domain"} if "max_maps" in cls.__dataclass_fields__ else {}
    return cls(**{name: value for name, value in needed.items() if name in cls.__dataclass_fields__})


def data_for(cls, section):
    return (
        sm.datasets.slide(section, microns_per_pixel=4) if "encoder" in cls.__dataclass_fields__ else section
    )


@built_in(sm.DataProfile)
def test_built_in_profiles(cls, section):
    sm.testing.check_profile(made(cls), data_for(cls, section))


@built_in(sm.Model)
def test_built_in_models(cls, section):
    short = made(sm.inference.Gibbs) if cls is sm.models.MRFMixture else None
    sm.testing.check_model(made(cls), data_for(cls, section), inference=short)


@built_in(sm.Inference)
def test_built_in_inferences(cls, section):
    models = [made(entry.cls) for entry in BUILT_IN if entry.kind == "model"]
    sm.testing.check_inference(
        made(cls), next(model for model in models if isinstance(model, cls.requires)), section
    )


def faulty(base, **methods):
    return type("Faulty", (base,), methods)()


@pytest.mark.parametrize(
    ("correlation", "rule"),
    [
        (lambda d, scale: np.cos(d / scale), "positive semi-definite"),
        (lambda d, scale: 2 * np.exp(-d / scale), "must be 1"),
        (lambda d, scale: np.exp(-d), "depend on the length scale"),
        (lambda d, scale: np.exp(-d / d.max() / scale), "elementwise"),
        (lambda d, scale: np.exp(-np.divide(d, scale, out=d)), "not change its arguments"),
        (lambda d, scale: np.where(d > 0, np.exp(-d / scale), np.nan), "finite"),
    ],
)
def test_faulty_kernels_are_caught(correlation, rule):
    with pytest.raises(AssertionError, match=rule):
        sm.testing.check_kernel(faulty(sm.Kernel, __call__=staticmethod(correlation)))


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        (lambda good: good._replace(pip=2 * good.pip), "between 0 and 1"),
        (lambda good: good._replace(variance=-good.variance), "variance must not be negative"),
        (lambda good: good._replace(divergence=-good.divergence), "divergence"),
        (lambda good: good._replace(pip=1.0 * (np.abs(good.mean) > 1)), "no fixed scale"),
        (lambda good: good._replace(mean=np.abs(good.mean)), "no fixed scale or sign"),
        (lambda good: good._replace(mean=good.mean + good.mean[0] / 100), "order of genes"),
        (tuple, "must return a Loadings"),
    ],
)
def test_faulty_loading_priors_are_caught(fault, rule):
    prior = faulty(sm.LoadingPrior, posterior=lambda _, *given: fault(SpikeAndSlab().posterior(*given)))
    with pytest.raises(AssertionError, match=rule):
        sm.testing.check_loading_prior(prior)


@pytest.mark.parametrize(
    ("methods", "rule"),
    [
        ({"pairwise": lambda _, k: np.tri(k)}, "symmetric"),
        ({"edge_weights": lambda _, sites: 1.0 + sites.graph.indices}, "both directions"),
        ({"edge_weights": lambda _, sites: -np.ones(sites.graph.nnz)}, "not be negative"),
        ({"edge_weights": lambda _, sites: np.ones(sites.graph.nnz // 2)}, "shape"),
        ({"unary": lambda _, sites, k: np.eye(len(sites.coordinates), k)}, "order of the rows"),
        ({"update_strength": lambda *_: np.nan}, "update_strength"),
    ],
)
def test_faulty_label_priors_are_caught(methods, rule):
    with pytest.raises(AssertionError, match=rule):
        sm.testing.check_label_prior(faulty(Potts, **methods))


def dark_pixels(tile):
    row, column = np.nonzero(tile[..., 0] < 110)
    return column + 0.5, row + 0.5, np.full(len(row), "dark")


@pytest.mark.parametrize(
    ("classify", "rule"),
    [
        (lambda tile: dark_pixels(tile.transpose(1, 0, 2)), "x counts pixels along a row|inside the tile"),
        (lambda tile: (dark_pixels(tile)[0] / 2, *dark_pixels(tile)[1:]), "must move with the tile"),
        (lambda tile: (np.ones(1), np.ones(1), np.array(["ghost"])), "blank tile"),
        (lambda tile: dark_pixels(np.full_like(tile, 255)), "must find nuclei"),
        (lambda tile: (*dark_pixels(tile)[:2], np.array(["dark"])), "one value for each class"),
        (lambda tile: dark_pixels(tile)[:2], "x, y and classes"),
    ],
)
def test_faulty_classifiers_are_caught(classify, rule):
    with pytest.raises(AssertionError, match=rule):
        sm.testing.check_nuclei_classifier(
            faulty(sm.NucleiClassifier, classify=lambda _, tile, __: classify(tile))
        )


def normalising_in_place(tissue):
    tissue.table.X.data[:] = np.log1p(tissue.table.X.data)
    return sm.View(None)


@pytest.mark.parametrize(
    ("extract", "rule"),
    [
        (normalising_in_place, "not change the table"),
        (lambda tissue: tissue.coordinates, "must return a View"),
        (lambda tissue: sm.View(tissue.table.obsm["spatial"]), "tissue's rows"),
        (lambda tissue: sm.View(np.random.default_rng().random()), "same view"),
        (lambda tissue: sm.View(1, {"mean": 0}), "xarray Dataset"),
    ],
)
def test_faulty_profiles_are_caught(extract, rule):
    with pytest.raises(AssertionError, match=rule):
        sm.testing.check_profile(faulty(sm.DataProfile, extract=lambda _, tissue, *__: extract(tissue)))


class Once(sm.Inference):
    requires = sm.Model

    def run(self, model, problem, runtime):
        return runtime.rng.random()


@dataclass
class Constant(sm.Model):
    default_inference = Once()
    groups: object = lambda result: {"estimates": xr.Dataset({"level": result})}

    def profiles(self):
        return {}

    def prepare(self, views, runtime):
        return None

    def summarize(self, problem, result):
        return self.groups(result)


def test_faulty_models_and_inferences_are_caught(section):
    sm.testing.check_inference(Once(), Constant(), section)
    calls = count()
    with pytest.raises(AssertionError, match="same seed"):
        sm.testing.check_model(Constant(lambda _: {"estimates": xr.Dataset({"level": next(calls)})}), section)
    with pytest.raises(AssertionError, match="some estimates"):
        sm.testing.check_model(Constant(lambda _: {"posterior": xr.Dataset()}), section)
    with pytest.raises(ZeroDivisionError):
        sm.testing.check_model(faulty(Constant, transfer=lambda *_: 1 / 0), section)
    with pytest.raises(AssertionError, match="any number of threads"):
        sm.testing.check_inference(faulty(Once, run=lambda *given: given[-1].n_jobs), Constant(), section)
    with pytest.raises(AssertionError, match="name the protocol"):
        sm.testing.check_inference(faulty(Once, requires=object), Constant(), section)
