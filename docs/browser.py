"""The browser in which the manual's pictures of the report are taken. Needs Chromium."""

import io
import shutil
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.ui import WebDriverWait


class Camera:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        """The element, once it is there."""
        return WebDriverWait(self.driver, 60).until(
            lambda _: self.driver.find_element("css selector", selector)
        )

    def photograph(self, name):
        """Save the screen in `_static`, once the map is sharp."""
        self.find(".ready #map[aria-busy=false]")
        picture = Image.open(io.BytesIO(self.driver.get_screenshot_as_png())).convert("RGB")
        picture.save(Path(__file__).resolve().parent / "_static" / name, quality=72, optimize=True)


@contextmanager
def looking_at(address, width, height):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "no-sandbox", "hide-scrollbars", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        driver.get(address)
        camera = Camera(driver)
        camera.find(".ready")
        yield camera
