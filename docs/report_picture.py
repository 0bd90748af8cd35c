"""Photograph the report of a HER2+ tumour: `python docs/report_picture.py`. Needs Chromium."""

import os
import tempfile
from pathlib import Path

from browser import looking_at
from selenium.webdriver.support.ui import Select

import spatialmodel as sm

DOCS = Path(__file__).resolve().parent
SECTIONS = Path(os.environ.get("SPATIALMODEL_SHARED", DOCS.parents[1] / "shared")) / "data" / "sections"

slide = sm.read(SECTIONS / "her2_C2.h5ad", image=SECTIONS / "her2_C2.jpg")
sm.tl.domains(slide, 3)
sm.tl.markers(slide)
sm.tl.modules(slide)

with tempfile.TemporaryDirectory() as folder:
    sm.report.write(slide, report := Path(folder) / "report.html", title="HER2+ breast cancer")
    with looking_at(report.as_uri(), 1_280, 800) as page:
        Select(page.find("#layer")).select_by_visible_text("Outlines")
        page.photograph("report.jpg")
