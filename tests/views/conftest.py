import matplotlib.pyplot as plt
import pytest

import spatialmodel as sm


@pytest.fixture(scope="session")
def analysed():
    """A small slide with an image, nuclei and all three results. Tests must not change it."""
    section = sm.datasets.tissue(400, 80, n_domains=3, n_modules=1, fold_change=4, mean_count=3)
    names = section.var_names.tolist()
    names[:3] = ["<script>alert(1)</script>", r"$\frac$", "</script><img src=x onerror=alert(1)>"]
    section.var_names = names
    sdata = sm.datasets.slide(section, microns_per_pixel=4)
    sm.pp.composition(sdata, "true_nuclei")
    sm.tl.domains(sdata, [2, 3, 4], inference=sm.inference.Gibbs(chains=2, warmup=30, draws=60))
    sm.tl.markers(sdata, labels="given")
    sm.tl.modules(sdata, 3)
    return sdata


@pytest.fixture
def table(analysed):
    """A copy of the analysed table."""
    return analysed["table"].copy()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
