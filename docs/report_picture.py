"""Photograph the report of a HER2+ tumour: `python docs/report_picture.py`. Needs Chromium."""

import io
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

import spatialmodel as sm

DOCS = Path(__file__).resolve().parent
SECTIONS = Path(os.environ.get("SPATIALMODEL_SHARED", DOCS.parents[1] / "shared")) / "data" / "sections"

slide = sm.read(SECTIONS / "her2_C2.h5ad", image=SECTIONS / "her2_C2.jpg")
sm.tl.domains(slide, 3)
sm.tl.markers(slide)
sm.tl.modules(slide)

options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
for flag in ("headless", "no-sandbox", "hide-scrollbars", "disable-background-networking"):
    options.add_argument(f"--{flag}")
service = webdriver.ChromeService(shutil.which("chromedriver"))
with tempfile.TemporaryDirectory() as folder, webdriver.Chrome(options, service) as browser:
    sm.report.write(slide, report := Path(folder) / "report.html", title="HER2+ breast cancer, section C2")
    screen = {"width": 1_280, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(report.as_uri())

    def wait_for_the_map():
        WebDriverWait(browser, 60).until(
            lambda _: browser.find_elements("css selector", ".ready [aria-busy=false]")
        )

    wait_for_the_map()
    Select(browser.find_element("id", "layer")).select_by_visible_text("Outlines")
    browser.find_element("id", "zoom-in").click()
    wait_for_the_map()
    picture = Image.open(io.BytesIO(browser.get_screenshot_as_png())).convert("RGB")
picture.save(DOCS / "_static" / "report.jpg", quality=72, optimize=True)
