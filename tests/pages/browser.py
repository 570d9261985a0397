"""Drives headless Chromium."""

import json
import os
import select
import subprocess
import time

HOSTILE = "</script></template></title>\"'><img src=x onerror=alert(1)>"


class Browser:
    """Chromium over its DevTools pipe, which gives real key presses and clicks with no driver to install."""

    FLAGS = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --remote-debugging-pipe"
    )

    def __init__(self, program, folder):
        flags = [*self.FLAGS.split(), f"--user-data-dir={folder / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads descriptor 3 and writes descriptor 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.folder, self.pending, self.events, self.tab, self.pages = folder, b"", [], {}, 0

    def attach(self):
        target = self.send("Target.createTarget", url="about:blank")
        self.tab = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        self.process.stdin.write(json.dumps({"id": 1, "method": method, "params": params, **self.tab}).encode() + b"\0")
        while True:
            while b"\0" not in self.pending:
                assert select.select([self.process.stdout], [], [], 30)[0], f"no answer to {method}"
                data = self.process.stdout.read(65536)
                assert data, "Chromium exited"
                self.pending += data
            text, self.pending = self.pending.split(b"\0", 1)
            if "id" in (message := json.loads(text)):
                assert "result" in message, message
                return message["result"]
            self.events.append(message)

    def value(self, expression):
        return self.send("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def expect(self, expression, wanted=True):
        deadline = time.monotonic() + 10
        while (found := self.value(expression)) != wanted and time.monotonic() < deadline:
            time.sleep(0.02)
        assert found == wanted, expression

    def open(self, page, fragment="", width=1400):
        self.pages += 1
        path = self.folder / f"{self.pages}.html"
        path.write_bytes(page.encode())
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.send("Page.navigate", url=path.as_uri() + fragment)
        self.expect(f"location.pathname.endsWith('/{path.name}') && document.readyState", "complete")

    def press(self, key, code, text=""):
        self.send("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code, text=text)
        self.send("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def click(self, selector):
        self.value(f"{find(selector)}.scrollIntoView({{block: 'center'}})")
        box = self.value(f"{find(selector)}.getBoundingClientRect().toJSON()")
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def choose(self, **options):
        for name, value in options.items():
            field = find(f"select[name={name}]")
            self.value(f"{field}.value = '{value}'; {field}.dispatchEvent(new Event('input', {{bubbles: true}}))")


def find(selector):
    return f"document.querySelector({json.dumps(selector)})"
