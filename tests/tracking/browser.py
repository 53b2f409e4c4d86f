"""A headless Chromium that reaches only loopback, driven through its DevTools pipe."""

import base64
import json
import os
import subprocess
import time
from contextlib import contextmanager

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
QUIET += ["--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
IN_VIEW = """[...document.querySelectorAll(%s)].filter(item => {
    const box = item.getBoundingClientRect(), top = document.elementFromPoint(box.x + box.width / 2, box.bottom - 2);
    return box.right <= innerWidth && item.contains(top);
})"""


@contextmanager
def browser(chromium, profile, width, height):
    options = [*QUIET, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 <&- >/dev/null 2>&1', "sh", chromium, "--headless", *options]
    with subprocess.Popen([*command, "--remote-debugging-pipe"], stdin=-1, stdout=-1) as process:
        try:
            yield Page(process, width, height)
        finally:
            process.terminate()


class Page:
    def __init__(self, process, width, height):
        self._process, self._number, self._unread, self._session = process, 0, b"", {}
        target = self.ask("Target.createTarget", url="about:blank")
        self._session = self.ask("Target.attachToTarget", flatten=True, **target)
        self.ask("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def ask(self, method, **params):
        self._number += 1
        message = {"id": self._number, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            while b"\0" not in self._unread:
                more = self._process.stdout.read1()
                assert more, "The browser has ended"
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            if (reply := json.loads(text)).get("id") == self._number:
                return reply.get("result", {})

    def open(self, url):
        self.ask("Page.navigate", url=url)

    def value(self, script):
        return self.ask("Runtime.evaluate", expression=script, returnByValue=True).get("result", {}).get("value")

    def wait(self, script, seconds=180):
        """Its value, once that is not empty."""
        deadline = time.monotonic() + seconds
        while not (found := self.value(script)):
            assert time.monotonic() < deadline, f"{script} stayed empty on: {self.value('document.body.innerText')}"
            time.sleep(0.3)
        return found

    def shown(self, selector, key="innerText"):
        """Of those elements that can be seen without scrolling, once there are any."""
        return self.wait(f"{IN_VIEW % json.dumps(selector)}.map(item => item.{key})")

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.ask("Page.captureScreenshot")["data"]))
