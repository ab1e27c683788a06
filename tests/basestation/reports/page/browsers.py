"""Headless Chromium and Firefox, driven alike by WebDriver BiDi."""

import base64
import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess

from websockets.sync.client import connect

from tests.support import needs, wait_for

# Neither browser can resolve a name, and so neither can call home.
_CHROMIUM_FLAGS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "browser.download.alwaysOpenPanel": False,
    "browser.download.viewableInternally.enabledTypes": "",
    "dom.ipc.processPrelaunch.enabled": False,
}
KEYS = {"Escape": "\ue00c", "Tab": "\ue004", "Enter": "\ue007", "End": "\ue010", "Home": "\ue011"}
KEYS |= {"Left": "\ue012", "Up": "\ue013", "Right": "\ue014", "Down": "\ue015"}
_DRAWN = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def _chromium(folder):
    program = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    driver = needs(shutil.which("chromedriver"), "chromedriver")
    options = {"binary": program, "args": [*_CHROMIUM_FLAGS, f"--user-data-dir={folder}"]}
    return [driver, "--port=0"], r"successfully on port (\d+)", {"goog:chromeOptions": options}


def _firefox(folder):
    program = needs(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    lines = (
        f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in _FIREFOX_PREFERENCES.items()
    )
    (folder / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--profile", folder, "--remote-debugging-port=0"]
    return command, r"listening on ws://127.0.0.1:(\d+)", {}


BROWSERS = {"chromium": _chromium, "firefox": _firefox}


@contextlib.contextmanager
def browser(name, folder):
    """A tab in a browser that keeps all its files in `folder`."""
    (profile := folder / "profile").mkdir()
    command, listening, capabilities = BROWSERS[name](profile)
    log = folder / "browser.log"
    with log.open("wb") as output, contextlib.ExitStack() as stack:
        environment = os.environ | {"HOME": str(folder)}
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=environment, start_new_session=True
        )
        stack.callback(process.wait)
        # Chromium can outlive its driver, so the whole group is ended.
        stack.callback(os.killpg, process.pid, signal.SIGKILL)
        wait_for(lambda: re.search(listening, log.read_text()), 60)
        url = f"ws://127.0.0.1:{re.search(listening, log.read_text())[1]}/session"
        socket = stack.enter_context(connect(url, max_size=None, proxy=None, ping_interval=None))
        tab = Tab(socket, capabilities, folder)
        stack.callback(tab.send, "browser.close")
        yield tab


class Tab:
    """`trouble` collects errors, console messages, dialogs and requests to the network."""

    def __init__(self, socket, capabilities, folder):
        self._socket, self._ids, self.trouble = socket, itertools.count(1), []
        self._saved = []
        self.send("session.new", capabilities={"alwaysMatch": capabilities})
        self._context = self.send("browsingContext.create", type="tab")["context"]
        events = ["log.entryAdded", "network.beforeRequestSent", "browsingContext.userPromptOpened"]
        events.append("browsingContext.downloadEnd")
        self.send("session.subscribe", events=events, contexts=[self._context])
        (downloads := folder / "downloads").mkdir()
        behaviour = {"type": "allowed", "destinationFolder": str(downloads)}
        self.send("browser.setDownloadBehavior", downloadBehavior=behaviour)

    def send(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := self._receive()).get("id") != number:
            pass
        assert message["type"] == "success", message
        return message["result"]

    def _receive(self):
        message = json.loads(self._socket.recv(60))
        if message.get("method") == "browsingContext.downloadEnd":
            self._saved.append(message["params"]["filepath"])
        elif message["type"] == "event":
            url = message["params"].get("request", {}).get("url", "")
            if not url.startswith(("file:", "data:", "blob:")):
                self.trouble.append(message["params"])
        return message

    def _in_tab(self, method, **params):
        return self.send(method, context=self._context, **params)

    def open(self, file, width=1400, height=1000):
        self._in_tab("browsingContext.setViewport", viewport={"width": width, "height": height})
        self._in_tab("browsingContext.navigate", url=file.as_uri(), wait="complete")
        self.run(_DRAWN)
        return self

    def reload(self):
        self._in_tab("browsingContext.reload", wait="complete")
        self.run(_DRAWN)

    def go(self, steps):
        """Back or forward."""
        self._in_tab("browsingContext.traverseHistory", delta=steps)

    def run(self, script):
        """The value of a JavaScript expression, in which `$` and `$$` find elements."""
        finders = "$ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)]"
        expression = f"(async ({finders}) => JSON.stringify(await ({script}) ?? null))()"
        target = {"context": self._context}
        reply = self.send(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return json.loads(reply["result"]["value"])

    def each(self, selector, script):
        """The value of the expression for each element `e` that matches."""
        return self.run(f"$$({json.dumps(selector)}).map(e => {script})")

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def text(self, selector):
        return self.texts(selector)[0]

    def boxes(self, selector):
        return self.each(selector, "e.getBoundingClientRect()")

    def point(self, selector, *way, using="mouse", press=True):
        """Press at an element's middle, or along a way of points from its top left corner."""
        self.run(f"$({json.dumps(selector)}).scrollIntoView({{block: 'center'}}), {_DRAWN}")
        box = self.boxes(selector)[0]
        first, *rest = (
            {"type": "pointerMove", "x": round(box["x"] + x), "y": round(box["y"] + y)}
            for x, y in way or [(box["width"] / 2, box["height"] / 2)]
        )
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        actions = [first, down, *rest, up] if press else [first]
        self._act(type="pointer", id=using, parameters={"pointerType": using}, actions=actions)

    def press(self, selector, *keys):
        """With the focus on an element, or with None where it is."""
        if selector:
            self.run(f"$({json.dumps(selector)}).focus()")
        strokes = itertools.product(keys, ("keyDown", "keyUp"))
        actions = [{"type": kind, "value": KEYS.get(key, key)} for key, kind in strokes]
        self._act(type="key", id="keyboard", actions=actions)

    def _act(self, **source):
        self._in_tab("input.performActions", actions=[source])
        self.run(_DRAWN)

    def download(self, selector):
        """The path of the file that a button saves."""
        self.press(selector, "Enter")
        while not self._saved:
            self._receive()
        return self._saved.pop()

    def pdf(self):
        return base64.b64decode(self._in_tab("browsingContext.print")["data"])

    def screenshot(self):
        shot = self._in_tab("browsingContext.captureScreenshot", origin="document")
        return base64.b64decode(shot["data"])
