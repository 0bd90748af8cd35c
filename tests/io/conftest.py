import geopandas
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData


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
