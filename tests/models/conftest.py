"""The way of a large cohort: a fit to a sample of tiles, a transfer to each part, and their combination."""

import anndata
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import spatialmodel as sm
from spatialmodel.data.tissue import PART_KEY
from spatialmodel.spatial.tiles import sample_tiles


@pytest.fixture(scope="module", autouse=True)
def _one_thread_of_blas():
    """The dense calculations that models are checked against are small, and idle threads of BLAS spin."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session")
def parts_of():
    """Cut a table into parts: one for each list of sections, or for each section."""

    def cut(data, groups=None):
        for names in groups or [[name] for name in data.obs["section"].unique()]:
            with anndata.settings.override(remove_unused_categories=False):
                part = data[data.obs["section"].isin(names)].copy()
            part.uns[PART_KEY] = names[0]
            yield part

    return cut


@pytest.fixture(scope="session")
def tiles_of():
    """Take a share of every section's locations, in tiles."""

    def sample(data, share):
        rng = np.random.default_rng(0)
        sections = data.obs.groupby("section", observed=True).indices.values()
        tiles = [own[sample_tiles(data.obsm["spatial"][own], int(share * len(own)), rng)] for own in sections]
        return data[np.concatenate(tiles)].copy()

    return sample


@pytest.fixture
def stored(tmp_path):
    """Save a fit without its variables by location, and load it."""

    def store(fit):
        tree = fit.tree.map_over_datasets(lambda group: group.drop_dims("location", errors="ignore"))
        sm.Fit(tree, fit.settings).save(tmp_path / "fit.zarr")
        return sm.Fit.load(tmp_path / "fit.zarr")

    return store
