import os
import shutil

import pytest
from browser import Browser


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None or os.name != "posix":
        pytest.skip("the browser tests need chromium on PATH, on Linux or macOS")
    browser = Browser(program, tmp_path_factory.mktemp("browser"))
    with browser.process:
        try:
            browser.attach()
            yield browser
        finally:
            browser.process.terminate()


@pytest.fixture
def browser(chromium):
    """Fails a test whose page logs anything, throws, or requests more than itself."""
    chromium.events.clear()
    yield chromium
    noise = {"Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"}
    assert [event for event in chromium.events if event["method"] in noise] == []
    sent = [event["params"] for event in chromium.events if event["method"] == "Network.requestWillBeSent"]
    assert [one["type"] for one in sent if not one["request"]["url"].startswith("data:")] == ["Document"]
