import gc
import os
from pathlib import Path

import anndata
import geopandas
import hypothesis
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData

import spatialmodel as sm
from spatialmodel.cli import main
from spatialmodel.models.domains.defaults import PRESETS, Defaults
from spatialmodel.workflow.cohort import storing

os.environ["MPLBACKEND"] = "Agg"  # For the commands that tests start.
plt.switch_backend("Agg")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


#: One worker compiles while the other reads files, and the long tests come before the short.
FIRST = ["cli", "io", "histology", "workflow", "core", "report"]


def pytest_collection_modifyitems(items):
    ranks = {folder: rank for rank, folder in enumerate(FIRST)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(FIRST)))


def pytest_collection_finish():
    """Spare the garbage collector from walking through the imported libraries again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def shared():
    """The folder with the real data (`data/`) and the R programs' results (`reference/`)."""
    folder = Path(os.environ.get("SPATIALMODEL_SHARED", Path(__file__).parents[2] / "shared")).resolve()
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data: set SPATIALMODEL_SHARED to the folder that holds data/")
    return folder


@pytest.fixture(scope="session")
def section(shared):
    """Read a real section by name."""
    return lambda name: anndata.read_h5ad(shared / "data" / "sections" / f"{name}.h5ad")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def few_replicates(monkeypatch):
    """For tests of something else than the votes, which take most of a small domain fit's time."""
    monkeypatch.setitem(PRESETS, None, Defaults(n_replicates=4))


@pytest.fixture(scope="session")
def command():
    """Run the command line in this process, and return its exit status."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code

    return run


@pytest.fixture
def unsaved(monkeypatch):
    """Collect each run's tables instead of writing its store and report, which take most of its time."""
    tables, write = [], sm.write

    def keep(data, path):
        tables.append(data["table"]) if str(path).endswith("result.zarr") else write(data, path)

    monkeypatch.setattr(sm, "write", keep)
    monkeypatch.setattr(storing, "lay_out", lambda *given: given[-1].mkdir())
    monkeypatch.setattr(storing, "write_rows", lambda *given: tables.append(given[3]))
    monkeypatch.setattr(storing, "close", lambda *_: None)
    monkeypatch.setattr(sm.report, "write", lambda *_, notes, **__: " ".join(notes))
    return tables


@pytest.fixture
def table():
    """A 5 × 4 square array of spots, 10 apart, with 6 genes."""
    y, x = np.divmod(np.arange(20), 5)
    counts = np.random.default_rng(0).poisson(2, (20, 6)).astype(np.float32)
    return AnnData(
        sp.csr_matrix(counts),
        obs=pd.DataFrame(index=[f"s{i}" for i in range(20)]),
        var=pd.DataFrame(index=["HLA-A", "MARCH1", "NA", "g3", "g4", "g5"]),
        obsm={"spatial": np.column_stack([x, y]) * 10.0 + 5.5},
    )


@pytest.fixture
def circles():
    from spatialdata.models import ShapesModel

    def make(centres, ids, transformations=None):
        frame = geopandas.GeoDataFrame({"radius": 2.0}, ids, geometry=geopandas.points_from_xy(*centres.T))
        return ShapesModel.parse(frame, transformations=transformations)

    return make


@pytest.fixture
def annotating():
    """Make a table annotate elements, under key names of its own."""
    from spatialdata.models import TableModel

    def make(table, regions, ids):
        table.obs["part"] = pd.Categorical(np.broadcast_to(regions, table.n_obs))
        table.obs["number"] = ids
        return TableModel.parse(table, list(table.obs["part"].cat.categories), "part", "number")

    return make


@pytest.fixture
def sdata(table, circles, annotating):
    from spatialdata import SpatialData
    from spatialdata.models import Image2DModel, PointsModel

    pixels = np.random.default_rng(1).integers(1, 255, (3, 40, 50), np.uint8)
    return SpatialData(
        images={"slide": Image2DModel.parse(pixels, dims=("c", "y", "x"))},
        points={"nuclei": PointsModel.parse(table.obsm["spatial"] + 1)},
        shapes={"spots": circles(table.obsm["spatial"], range(20))},
        tables={"counts": annotating(table, "spots", range(20))},
    )


@pytest.fixture(scope="session")
def analysed():
    """A small slide with an image, nuclei and all three results. Tests must not change it."""
    section = sm.datasets.tissue(400, 80, n_domains=3, n_modules=1, fold_change=4, mean_count=3)
    names = section.var_names.tolist()
    names[:3] = ["<script>alert(1)</script>", r"$\frac$", "</script><img src=x onerror=alert(1)>"]
    section.var_names = names
    sdata = sm.datasets.slide(section, microns_per_pixel=4)
    sm.pp.composition(sdata, "true_nuclei")
    sm.tl.domains(sdata, [1, 2, 3], inference=sm.inference.Gibbs(chains=2, warmup=30, draws=60))
    sm.tl.markers(sdata, labels="given")
    sm.tl.modules(sdata, 3)
    return sdata


@pytest.fixture(scope="session")
def cohort():
    """Six donors' sections with domains, and tests between the donors. Tests must not change it."""
    data = sm.datasets.cohort(6, 100, 40)
    sm.tl.domains(data, 4, inference=sm.inference.Gibbs(chains=2, warmup=10, draws=20))
    sm.tl.abundance(data, "condition", "donor")
    sm.tl.pseudobulk(data, "condition", "donor")
    return data
