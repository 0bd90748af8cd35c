"""Real sections are fetched once, from a server that the test starts, and read as they were published."""

import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import urlsplit

import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.datasets import _download

LOOM = "osmFISH_SScortex_mouse_all_cells.loom"


def entries():
    lines = _download.REGISTRY.read_text(encoding="utf-8").splitlines()
    return [line.split() for line in lines if not line.startswith("#")]


@pytest.fixture
def server(shared, tmp_path, monkeypatch):
    """Serve the published files, point the registry at them, and start with an empty cache."""

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            self.server.asked.append(path.lstrip("/"))
            return super().translate_path(self.server.swapped.get(path, path))

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=shared / "data" / "originals")) as local:
        local.asked = []
        local.swapped = {}
        registry = tmp_path / "registry.txt"
        address = f"http://127.0.0.1:{local.server_port}"
        registry.write_text("".join(f"{name} {digest} {address}/{name}\n" for name, digest, _ in entries()))
        monkeypatch.setattr(_download, "REGISTRY", registry)
        monkeypatch.setenv("SPATIALMODEL_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=local.serve_forever, args=[0.01])
        thread.start()
        yield local
        local.shutdown()
        thread.join()


def test_every_address_is_of_its_file_at_a_fixed_commit():
    assert entries()
    for name, _, address in entries():
        parts = urlsplit(address).path.split("/")
        assert address.startswith("https://")
        assert len(parts[3]) == 40
        assert parts[-1] == name


def test_every_file_matches_its_hash(server):
    names = [name for name, *_ in entries()]
    assert [_download.fetch(name).name for name in names] == server.asked == names


def test_a_file_is_downloaded_once_and_again_if_damaged(server, tmp_path):
    sm.datasets.osmfish_cortex()
    sm.datasets.osmfish_cortex()
    assert server.asked == [LOOM]
    (tmp_path / "cache" / LOOM).write_bytes(b"cut short")
    assert sm.datasets.osmfish_cortex().n_vars == 33
    assert server.asked == [LOOM, LOOM]


@pytest.mark.parametrize(("served", "cause"), [("/A1.tsv.gz", "does not match"), ("/missing", "404")])
# pooch leaves the server's answer open when it is an error.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_failed_download_names_its_cause_and_is_not_kept(server, tmp_path, served, cause):
    server.swapped[f"/{LOOM}"] = served
    with pytest.raises(OSError, match=f"(?s){LOOM} could not be fetched.*{cause}.*SPATIALMODEL_DATA"):
        sm.datasets.osmfish_cortex()
    assert not list((tmp_path / "cache").iterdir())


def test_an_unknown_patient_is_refused_before_any_download(server):
    with pytest.raises(sm.InputError, match="no patient 'D'"):
        sm.datasets.her2_cohort(["A", "D"])
    assert server.asked == []


def test_the_pathologists_regions_reach_their_spots(server, section):
    obs = sm.datasets.her2_cohort(["B"])["table"].obs
    expected = section("her2_B1").obs["label"].astype(object).replace("undetermined", np.nan)
    found = obs["annotation"].astype(object).set_axis(obs["x"].astype(str) + "x" + obs["y"].astype(str))
    assert found.reindex(expected.index).fillna("").tolist() == expected.fillna("").tolist()


def test_cells_are_in_micrometres_and_each_is_there_once(server):
    cells = sm.datasets.osmfish_cortex()
    assert len(np.unique(cells.obsm["spatial"], axis=0)) == cells.n_obs
    assert "Excluded" not in cells.obs["annotation"].cat.categories
    assert 2_000 < np.ptp(cells.obsm["spatial"], axis=0).max() < 5_000
