"""A headless Chromium that can reach no host, and a flame graph in it as a user sees and drives it."""

import json
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.by import By

ROW = 20  # pixels


def start_browser(directory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                 "disable-component-update", "disable-sync", "disable-dev-shm-usage", "no-proxy-server",
                 "host-resolver-rules=MAP * ~NOTFOUND", "remote-debugging-pipe", f"user-data-dir={directory}",
                 *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    options.ignore_local_proxy_environment_variables()
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Page:
    """Places in the graph are a share of its width and a row on the screen."""

    def __init__(self, browser, path):
        self.browser, self.url = browser, path.as_uri()
        self.resize(1000, 600)
        self.set_scheme("light")
        self.move(0, 0)
        for log in "browser", "performance":
            browser.get_log(log)
        browser.get(self.url)

    def resize(self, width, height, scale=1):
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": scale, "mobile": False})

    def set_scheme(self, scheme):
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                     {"features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def script(self, text, *arguments):
        """Run it once the page has drawn what was pending."""
        return self.browser.execute_async_script(
            "const done = arguments[arguments.length - 1];"
            f"requestAnimationFrame(() => requestAnimationFrame(() => done((() => {{ {text} }})())));",
            *arguments)

    def element(self, name):
        return self.browser.find_element(By.ID, name)

    def text(self, name):
        return self.element(name).get_property("textContent")

    def move(self, x, y, click=False):
        actions = ActionBuilder(self.browser, duration=0)
        actions.pointer_action.move_to_location(round(x), round(y))
        if click:
            actions.pointer_action.click()
        actions.perform()

    def hover(self, share, row, click=False):
        """Gives the name that the page then shows."""
        box = self.element("graph").rect
        self.move(box["x"] + share * box["width"], box["y"] + (row + 0.5) * ROW, click)
        return self.text("name")

    def click(self, share, row):
        return self.hover(share, row, click=True)

    def press(self, *keys):
        self.browser.switch_to.active_element.send_keys(*keys)
        return self.text("name")

    def search(self, query):
        self.press("/")
        self.press(query)
        return self.text("matched")

    def colors(self, share, row):
        """The colours, as (red, green, blue, alpha), of eight pixels in a line, below any label."""
        pixels = self.script(
            "const graph = document.querySelector('canvas'), pen = graph.getContext('2d');"
            "return [...pen.getImageData(arguments[0] * graph.width, arguments[1], 8, 1).data]",
            share, row * ROW + 16)
        return set(zip(*[iter(pixels)] * 4))

    def assert_quiet(self):
        """No error, and no request but for the page itself."""
        assert [entry for entry in self.browser.get_log("browser") if entry["level"] == "SEVERE"] == []
        events = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        assert {event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"
                and event["params"]["documentURL"] == self.url} - {"data:,"} == {self.url}
