import os
from pathlib import Path

import anndata
import hypothesis
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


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
