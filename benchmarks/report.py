"""The report's size, and how soon it can be used: `python benchmarks/report.py [CELLS]`. Needs Chromium."""

import json
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from common import SECTIONS, section
from selenium import webdriver
from selenium.webdriver.support.ui import WebDriverWait

import spatialmodel as sm

LOADS = 5


def with_image(name):
    scale = section(name).uns["image_scale"]
    return sm.read(SECTIONS / f"{name}.h5ad", image=SECTIONS / f"{name}.jpg", image_scale=scale)


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "no-sandbox", "window-size=1440,900", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def write(data, n_domains, path):
    sm.tl.domains(data, n_domains)
    sm.tl.markers(data)
    sm.tl.modules(data)
    sm.report.write(data, path)


def megapixels(path):
    manifest = re.search(r'id="manifest" type="application/json">(.*?)</script>', path.read_text("utf-8"))[1]
    scan = json.loads(manifest)["sheets"][0]["scan"]
    return scan["width"] * scan["height"] / 1e6 if scan else 0


def seconds_to_use(browser, path):
    """From opening the file until the map is drawn and the tables answer."""
    browser.get("about:blank")
    browser.get(path.as_uri())
    script = "return performance.getEntriesByName('usable')[0]?.startTime"
    return WebDriverWait(browser, 120).until(lambda _: browser.execute_script(script)) / 1_000


def main(n_cells):
    cases = {
        "DLPFC 151673": (lambda: with_image("dlpfc_151673"), 7),
        "HER2 C2": (lambda: with_image("her2_C2"), 4),
        f"{n_cells:,} cells": (lambda: sm.datasets.tissue(n_cells, 300, n_domains=8, layout="irregular"), 8),
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder) / f"{number}.html" for number, name in enumerate(cases)}
        for name, (make, n_domains) in cases.items():
            write(make(), n_domains, paths[name])
        with chromium() as browser:
            rounds = [[seconds_to_use(browser, path) for path in paths.values()] for _ in range(LOADS)]
        loads = [statistics.median(times) for times in zip(*rounds, strict=True)]
        print("| data | file, MB | image, megapixels | usable after, s | over Visium |")
        print("|---|---|---|---|---|")
        for (name, path), load in zip(paths.items(), loads, strict=True):
            size = f"{path.stat().st_size / 1e6:.1f} | {megapixels(path):.1f}"
            print(f"| {name} | {size} | {load:.2f} | {load / loads[0]:.1f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
