import anndata
import dask.array
import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.io.stores.h5ad_writing import DeferringFile, write_h5ad
from spatialmodel.io.stores.opening import quiet_libraries
from spatialmodel.workflow.cohort import parts


def test_an_atlas_whose_work_outgrows_its_room_gives_one_line(command, tmp_path, monkeypatch, capsys):
    resource = pytest.importorskip("resource")
    for seed in range(2):
        sm.write(sm.datasets.tissue(400, 40, rng=seed), tmp_path / f"{seed}.h5ad")
    (tmp_path / "samples.csv").write_text("path\n0.h5ad\n1.h5ad\n")
    monkeypatch.setattr(parts, "SAMPLING", parts.Sampling(least=600, least_of_each=300))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # No room for a section's sample.
    resource.setrlimit(resource.RLIMIT_FSIZE, (5_000, limits[1]))
    try:
        status = command("domains", "--samples", tmp_path / "samples.csv", "--out", tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (line,) = capsys.readouterr().err.splitlines()
    assert status == 2
    assert line.endswith(": File too large.") and ".zarr" not in line


@pytest.mark.parametrize("lazy", [False, True])
def test_an_h5ad_file_may_outgrow_its_room_at_any_point(tmp_path, lazy):
    resource = pytest.importorskip("resource")
    table = sm.datasets.tissue(400, 10)
    table.uns["notes"] = {
        f"note{i}": np.array([f"text {i} {j}" for j in range(300)], object) for i in range(8)
    }
    if lazy:
        table.X = dask.array.from_array(table.X.toarray(), chunks=(100, -1))
    with quiet_libraries():
        write_h5ad(table, path := tmp_path / "a.h5ad")
        assert anndata.read_h5ad(path).uns["notes"]["note7"][-1] == "text 7 299"
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        for room in np.linspace(50, path.stat().st_size - 1, 15, dtype=int).tolist():
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            try:
                with pytest.raises(OSError, match="File too large"):
                    write_h5ad(table, path)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_what_could_not_be_written_is_still_read_back(tmp_path):
    with DeferringFile(tmp_path / "a", "w+") as stream:
        stream.write(b"abcd")
        stream.failure = OSError()
        for place, data in ((2, b"XYZ"), (4, b"12")):
            stream.seek(place)
            stream.write(data)
        stream.seek(1)
        stream.readinto(read := bytearray(b"?" * 6))
    assert read == b"bXY12\0"
