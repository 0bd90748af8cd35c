import threading
import webbrowser

import pytest

import spatialmodel as sm
from spatialmodel.cli import main
from spatialmodel.report.server import Viewer


def test_the_page_is_served_while_a_terminals_browser_is_open(tmp_path, monkeypatch, capsys):
    table = sm.datasets.tissue(100, 20, n_domains=2, n_modules=0)
    sm.tl.distance(table, "domain 1", "true_domain")
    sm.write(table, tmp_path / "section.h5ad")
    # Neither goes on until the other has begun.
    together = threading.Barrier(2, timeout=60)
    opened = []

    def browse(url):
        opened.append(url)
        together.wait()

    monkeypatch.setattr(webbrowser, "open", browse)
    monkeypatch.setattr(Viewer, "serve_forever", lambda viewer: together.wait())
    with pytest.raises(SystemExit, match="0"):
        main(["view", str(tmp_path / "section.h5ad")])
    assert f"Open {opened[0]}\n" in capsys.readouterr().out
