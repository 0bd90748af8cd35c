"""The report in Firefox. Only `pytest tests/report/in_firefox.py` runs these; they need `geckodriver`."""

import shutil
import socket
import threading

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

import spatialmodel as sm
from spatialmodel.display.colours import PALETTE, as_bytes
from spatialmodel.display.panels import panels_of
from spatialmodel.report.run_record import RunRecord
from spatialmodel.report.server import Marking, Viewer

COLOURS = as_bytes(PALETTE)[:, :3]


def offline(port):
    """All but 127.0.0.1 goes to a proxy there that refuses it, and no name is looked up."""
    return {
        "network.proxy.type": 1,
        "network.proxy.socks": "127.0.0.1",
        "network.proxy.socks_port": port,
        "network.proxy.socks5_remote_dns": True,
        "network.proxy.failover_direct": False,
        "network.proxy.allow_bypass": False,
        "network.dns.disabled": True,
        "network.trr.mode": 5,
    }


@pytest.fixture(scope="module")
def firefox(reader_of, tmp_path_factory):
    browser = shutil.which("firefox-esr") or shutil.which("firefox")
    if not browser or not (driver := shutil.which("geckodriver")):
        pytest.skip("needs firefox and geckodriver on PATH")
    downloads = tmp_path_factory.mktemp("downloads")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser
    for argument in ("--headless", "--width=1200", "--height=900"):
        options.add_argument(argument)
    saving = {"dir": str(downloads), "folderList": 2, "alwaysOpenPanel": False}
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        options.preferences.update(offline(refusing.getsockname()[1]))
        options.preferences.update({f"browser.download.{name}": value for name, value in saving.items()})
        with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as started:
            yield reader_of(started, downloads)


@pytest.fixture(scope="module")
def slide():
    section = sm.datasets.tissue(400, 40, n_domains=3, n_modules=0, fold_change=5)
    data = sm.datasets.slide(section, microns_per_pixel=4)
    sm.tl.domains(data, 3, sm.models.domains.Defaults(n_replicates=4), inference="icm")
    return data


@pytest.fixture(scope="module")
def report(slide, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    sm.report.write(slide, path, title="Case")
    return path


def test_the_map_shows_the_image_and_the_domains_and_answers_the_keyboard(firefox, report, slide):
    (panel,) = panels_of(sm.Tissue.of(slide))
    firefox.open(report).find("#opacity").send_keys(Keys.END)
    codes = slide["table"].obs["domain"].cat.codes
    assert (firefox.click("#tags").colours_at(panel) == COLOURS[codes]).all(axis=1).mean() > 0.96
    red, green, _ = firefox.choose("#layer", "The image alone").colours_at(panel).mean(axis=0)
    assert red > green + 10
    firefox.type("#gene", "gene7", Keys.ENTER).wait(lambda: firefox.texts("#legend b") == ["gene7"])
    firefox.find("#canvas").send_keys("+", Keys.ARROW_UP)
    assert firefox.wait(lambda: firefox.find("#tooltip").text).startswith("gene7: ")
    assert firefox.view()["camera"]["zoom"] == 1.5


def test_names_and_cuts_reach_the_saved_table_and_figure(firefox, report, slide):
    firefox.open(report).type("[data-rename='1']", "Größe").type("[data-rename='3']", "Größe")
    assert firefox.texts("#legend button") == ["Größe", "2"]
    table = firefox.click("#domains summary").save("[data-table=domains] [name=save]", "Case_domains.csv")
    n_apart = (slide["table"].obs["domain"] == "2").sum()
    assert pd.read_csv(table)[["Domain", "Locations"]].to_numpy().tolist() == [
        ["Größe", 400 - n_apart],
        ["2", n_apart],
    ]

    firefox.find("#cut").send_keys(Keys.RIGHT)
    assert set(firefox.choose("#layer", "Outlines").texts("[data-domain-count]")) == {"3 domains"}
    with Image.open(firefox.save("#save-view", "Case_Outlines.png")) as saved:
        figure = np.asarray(saved.convert("RGB"))
    assert figure.shape[1] == 2_400
    assert all((figure[:-120] == colour).all(axis=2).sum() > 5_000 for colour in COLOURS[:3])


def test_view_serves_the_page_and_takes_a_mark(firefox, slide, tmp_path):
    with Viewer(slide, RunRecord("served", []), marking=Marking(tmp_path / "marks.csv")) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.05,)).start()
        try:
            firefox.open(viewer.url.removesuffix("/")).click("#start-marking")
            firefox.wait(firefox.find("#new-class").is_enabled)
            firefox.type("#new-class", "Tumour", Keys.ENTER).wait(lambda: firefox.texts(".class .name"))
            ActionChains(firefox.driver, duration=0).click(firefox.find("#canvas")).perform()
            firefox.wait(lambda: firefox.texts(".class .small") == ["1 mark"])
        finally:
            firefox.driver.get("about:blank")
            viewer.shutdown()
    assert pd.read_csv(tmp_path / "marks.csv")["class"].tolist() == ["Tumour"]
