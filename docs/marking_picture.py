"""Photograph a question about a HER2+ tumour: `python docs/marking_picture.py`. Needs Chromium."""

import io
import os
import shutil
import tempfile
import threading
from pathlib import Path

from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.ui import WebDriverWait

import spatialmodel as sm
from spatialmodel.report.run_record import RunRecord
from spatialmodel.report.server import Marking, Viewer

DOCS = Path(__file__).resolve().parent
SECTIONS = Path(os.environ.get("SPATIALMODEL_SHARED", DOCS.parents[1] / "shared")) / "data" / "sections"
#: The first marks come from the fitted domains, each named after the marker that is highest in it.
NAMES = {"ERBB2": "Cancer", "CD74": "Immune infiltrate", "VWF": "Connective tissue"}

slide = sm.read(SECTIONS / "her2_C2.h5ad", image=SECTIONS / "her2_C2.jpg")
table = slide["table"]
sm.tl.domains(slide, 3)
counts = table.to_df()
levels = (
    counts[list(NAMES)].div(counts.sum(axis=1), axis=0).groupby(table.obs["domain"], observed=True).mean()
)
sm.tl.rename_domains(slide, {domain: NAMES[gene] for gene, domain in levels.idxmax().items()})

options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
for flag in ("headless", "no-sandbox", "hide-scrollbars", "disable-background-networking"):
    options.add_argument(f"--{flag}")
service = webdriver.ChromeService(shutil.which("chromedriver"))
with tempfile.TemporaryDirectory() as folder, webdriver.Chrome(options, service) as browser:
    run = RunRecord("HER2+ breast cancer, section C2", [])
    viewer = Viewer(slide, run, marking=Marking(Path(folder) / "marks.csv", lambda: (slide, run)))
    threading.Thread(target=viewer.serve_forever, daemon=True).start()
    screen = {"width": 1_200, "height": 720, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(viewer.url)

    def found(selector):
        return WebDriverWait(browser, 60).until(lambda _: browser.find_element("css selector", selector))

    def photograph(name, ready):
        found(f"body:has({ready}):has(#quality:not([hidden])) #map[aria-busy=false]")
        picture = Image.open(io.BytesIO(browser.get_screenshot_as_png())).convert("RGB")
        picture.save(DOCS / "_static" / name, quality=72, optimize=True)

    found(".ready #start-marking").click()
    found("#from-domains:not([hidden])").click()
    photograph("marking.jpg", "#legend button")
    found("#ask").click()
    photograph("marking_question.jpg", "#overview[aria-busy=false]:not([hidden])")
