"""Photograph a question about a HER2+ tumour: `python docs/marking_picture.py`. Needs Chromium."""

import os
import tempfile
import threading
from pathlib import Path

from browser import looking_at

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

with tempfile.TemporaryDirectory() as folder:
    run = RunRecord("HER2+ breast cancer, section C2", [])
    viewer = Viewer(slide, run, marking=Marking(Path(folder) / "marks.csv", lambda: (slide, run)))
    threading.Thread(target=viewer.serve_forever, daemon=True).start()
    with looking_at(viewer.url, 1_200, 720) as page:
        page.find("#start-marking").click()
        page.find("#from-domains:not([hidden])").click()
        page.find("body:has(#quality:not([hidden])) #legend button")
        page.photograph("marking.jpg")
        page.find("#ask").click()
        page.find("body:has(#quality:not([hidden])) #overview[aria-busy=false]:not([hidden])")
        page.photograph("marking_question.jpg")
