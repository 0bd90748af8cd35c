import base64
import io
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select

FLAGS = [
    "--headless",
    "--no-sandbox",  # It cannot start as root, nor in most containers.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    # A new helper process quits if the browser takes 15 s to answer it, as it can on a busy machine. The
    # page that was loading then never finishes, and the driver waits for it before every command.
    "--ipc-connection-timeout=300",
    # The address bar's menus are pages too, with processes of their own.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    # Chromium calls home in spite of the first two.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def table(analysed):
    """A copy of the analysed table."""
    return analysed["table"].copy()


class Reader:
    """Uses a report in any browser as a person would, with real clicks and keys."""

    def __init__(self, driver, downloads):
        self.driver = driver
        self.downloads = downloads

    def open(self, address):
        self.driver.get("about:blank")
        self.driver.get(address if isinstance(address, str) else address.as_uri())
        return self.settle()

    def wait(self, condition):
        """Ask ever less often, since asking takes time from a server in this process."""
        deadline = time.monotonic() + 90
        pause = 0.005
        while not (answer := condition()):
            assert time.monotonic() < deadline, "The page did not get there."
            time.sleep(pause := min(1.5 * pause, 0.3))
        return answer

    def is_drawn(self):
        return self.run("return !!document.querySelector('.ready #map[aria-busy=false]')")

    def settle(self):
        """Wait until the map is sharp."""
        self.wait(self.is_drawn)
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map((found) => found.textContent.trim())"
        )
        return self.run(script, selector)

    def click(self, selector):
        self.run("arguments[0].scrollIntoView({block: 'center'})", found := self.find(selector))
        found.click()
        return self.settle()

    def choose(self, selector, text):
        Select(self.find(selector)).select_by_visible_text(text)
        return self.settle()

    def type(self, selector, *keys):
        if (box := self.find(selector)).get_property("value"):
            box.send_keys(Keys.CONTROL, "a")
        box.send_keys(*keys)
        return self.settle()

    def rows(self, table):
        script = """return [...document.querySelectorAll(`[data-table="${arguments[0]}"] tbody tr`)]
            .map((row) => [...row.cells].map((cell) => cell.textContent))"""
        return self.run(script, table)

    def headings(self, table):
        return self.texts(f'[data-table="{table}"] th')

    def box(self, selector):
        return self.run(
            "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector
        )

    def view(self):
        # In Firefox, only the page's own scripts can import its modules.
        script = """if (window.currentView) return currentView();
            const script = document.head.appendChild(document.createElement("script"));
            const source = "import { currentView } from 'report/map.js'; window.currentView = currentView;";
            Object.assign(script, { type: "module", src: `data:text/javascript,${source}` });
            return new Promise((done) => script.addEventListener("load", () => done(currentView())))"""
        return self.run(script)

    def picture(self):
        # Names and opacity are painted in the next frame, without the map being busy.
        address = self.run("return new Promise(requestAnimationFrame).then(() => canvas.toDataURL())")
        content = base64.b64decode(address.partition(",")[2])
        return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).astype(int)

    def pixels_of(self, panel, points=None, number=0):
        """Where on the canvas a panel's locations lie, or other points of its frame."""
        sheets = self.view()["sheets"]
        (sheet,) = [own for own in sheets if own["number"] == number or len(sheets) == 1]
        offsets = (panel.points if points is None else points) - panel.bounds[0]
        return (offsets * sheet["scale"] + [sheet["left"], sheet["top"]]).astype(int)

    def colours_at(self, panel, points=None, number=0):
        x, y = self.pixels_of(panel, points, number).T
        return self.picture()[y, x]

    def save(self, selector, name):
        self.click(selector)
        path = self.downloads / name
        self.wait(lambda: path.exists() and path.stat().st_size and not any(self.downloads.glob("*.part")))
        return path.rename(path.with_name(f"saved-{name}"))


class ChromiumReader(Reader):
    """It also has screens of any size, gestures, and the page's log, in which there must be no error."""

    def open(self, address, width=1_200, height=800):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.get("about:blank")
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.driver.get(address if isinstance(address, str) else address.as_uri())
        return self.settle()

    def is_drawn(self):
        assert [entry for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"] == []
        return super().is_drawn()

    def point_at(self, pixel):
        """The tooltip's lines."""
        box = self.run("return canvas.getBoundingClientRect()")
        for x, y in ((0, 0), (pixel[0] + box["x"], pixel[1] + box["y"])):
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mouseMoved", "x": x, "y": y})
        return self.wait(lambda: self.find("#tooltip").text).split("\n")

    def drag(self, *pixels, button="left"):
        """Press at the first of some pixels of the canvas, and let go at the last."""
        box = self.run("return canvas.getBoundingClientRect()")
        path = [("mousePressed", pixels[0]), *(("mouseMoved", own) for own in pixels[1:])]
        for kind, (x, y) in [*path, ("mouseReleased", pixels[-1])]:
            event = {"type": kind, "x": x + box["x"], "y": y + box["y"], "button": button, "clickCount": 1}
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)
        return self


@pytest.fixture(scope="session")
def reader_of():
    return Reader


@pytest.fixture(scope="session")
def reader(tmp_path_factory):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser or not (driver := shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on PATH")
    downloads = tmp_path_factory.mktemp("downloads")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in FLAGS:
        options.add_argument(flag)
    # Under Selenium's own 120 s, or the driver would still be waiting when the next test begins.
    options.timeouts = {"pageLoad": 60_000}
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        allowed = {"behavior": "allow", "downloadPath": str(downloads)}
        chrome.execute_cdp_cmd("Browser.setDownloadBehavior", allowed)
        yield ChromiumReader(chrome, downloads)
