"""How soon the map follows a mark in the browser: `python benchmarks/marking.py [CELLS]`. Needs Chromium."""

import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from report import chromium, with_image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import WebDriverWait

import spatialmodel as sm
from spatialmodel.report.run_record import RunRecord
from spatialmodel.report.server import Marking, Viewer

ROUNDS = 15
MARKS_A_CLASS = 25

# From the key or the click until the mark is saved, and every map on the page is drawn anew.
STOPWATCH = """
const [{ state }, done] = [await import("report/state.js"), arguments[0]];
const isIdle = (id) => document.getElementById(id).getAttribute("aria-busy") === "false";
for (const type of ["keydown", "pointerup"]) {
  addEventListener(type, ({ timeStamp }) => {
    const before = state.marks;
    const parts = state.asking ? ["map", "asked", "overview"] : ["map"];
    const isDrawn = () => state.marks !== before && parts.every(isIdle);
    window.timed = new Promise((resolve) => {
      const check = () => (isDrawn() ? resolve(performance.now() - timeStamp) : setTimeout(check, 10));
      check();
    });
  }, true);
}
done();
"""


def cpu_seconds():
    """Of the server, which is this process, and of the browser."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in [own, *own.children(recursive=True)])


def marked(data, truth):
    """Learn from some marks, with which the page then opens."""
    tissue = sm.Tissue.of(data)
    obs = tissue.table.obs
    obs["marks"] = obs.groupby(truth, observed=True).sample(MARKS_A_CLASS, random_state=0)[truth]
    sm.tl.learn_domains(data)
    return tissue


def measure(browser, data, truth, path):
    tissue = marked(data, truth)
    with Viewer(data, RunRecord("", []), marking=Marking(path)) as viewer:
        threading.Thread(target=viewer.serve_forever, daemon=True).start()
        wait = WebDriverWait(browser, 1_800, 0.2).until
        browser.get(viewer.url)
        wait(lambda _: browser.find_elements("css selector", ".ready"))
        start = cpu_seconds()
        browser.find_element("id", "start-marking").click()
        wait(lambda _: browser.find_element("id", "quality").is_displayed())
        preparing = cpu_seconds() - start
        browser.execute_async_script(STOPWATCH)
        points, rows = viewer.sheets[0].marked_places
        codes = tissue.table.obs[truth].cat.codes.to_numpy()[rows]

        def timed(act):
            time.sleep(1.5)  # A person looks before answering.
            start = cpu_seconds()
            act()
            seconds = browser.execute_async_script("window.timed.then(arguments[0])") / 1_000
            return seconds, cpu_seconds() - start

        def press(key):
            ActionChains(browser).send_keys(key).perform()

        def click(place):
            press(str(1 + codes[place]))
            view = browser.execute_script("return import('report/map.js').then((map) => map.currentView())")
            (sheet,) = view["sheets"]
            box = browser.execute_script("return canvas.getBoundingClientRect()")
            x, y = points[place] * sheet["scale"] + [sheet["left"] + box["x"], sheet["top"] + box["y"]]
            events = (
                {"type": kind, "x": x, "y": y, "button": "left"} for kind in ("mousePressed", "mouseReleased")
            )
            return timed(lambda: [browser.execute_cdp_cmd("Input.dispatchMouseEvent", own) for own in events])

        def answer():
            script = "return import('report/state.js').then(({ state }) => state.question)"
            while (code := codes[wait(lambda _: browser.execute_script(script))["place"]]) < 0:
                press(Keys.SPACE)
            return timed(lambda: press(str(1 + code)))

        is_free = (codes >= 0) & tissue.table.obs["marks"].isna().to_numpy()[rows]
        clicks = [
            click(place) for place in np.random.default_rng(0).choice(np.flatnonzero(is_free), ROUNDS, False)
        ]
        browser.find_element("id", "ask").click()
        answers = [answer() for _ in range(ROUNDS)]
        browser.get("about:blank")
        viewer.shutdown()
    cells = [
        f"{statistics.median(seconds):.2f} ({max(seconds):.2f})"
        for times in (answers, clicks)
        for seconds in zip(*times, strict=True)
    ]
    return " | ".join([*cells, f"{preparing:.0f}"])


def main(n_cells):
    cases = {
        "DLPFC 151673 (Visium)": (lambda: with_image("dlpfc_151673"), "label"),
        f"{n_cells:,} simulated cells": (
            lambda: sm.datasets.tissue(n_cells, 60, n_domains=8, n_modules=0, layout="irregular"),
            "true_domain",
        ),
    }
    print("| data | an answer, s | its CPU s | a click, s | its CPU s | reading the tissue once, CPU s |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for number, (name, (make, truth)) in enumerate(cases.items()):
            print(
                f"| {name} | {measure(browser, make(), truth, Path(folder, f'{number}.csv'))} |", flush=True
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
