"""Any report as an HTML page, in headless Chromium."""

import pytest
from browser import HOSTILE, find
from model_text import parse, save

from opgap.page import Heading, Items, Table, Text
from opgap.templates import pages

SHOWN = "[...document.querySelectorAll('h2, li, td')].filter(one => one.offsetHeight).map(one => one.textContent)"


def test_the_search_keeps_the_lines_with_every_word_and_stays_in_the_address(browser):
    nodes = Table(["operator", "placement"], [["Conv", "gpu"], ["`MaxPool`", Text("cpu", "red")]])
    page = [Heading("Nodes"), nodes, Heading("Remedies"), Items([["Export", "again"]]), Heading("2 nodes")]
    browser.open(pages.render(page, "a model"), "?search=remedies")
    browser.expect(SHOWN, ["Remedies", "Export again"])
    browser.click("[type=reset]")
    browser.expect(f"{SHOWN}.slice(0, 3)", ["2 nodes", "Nodes", "Conv"])
    browser.click("[name=search]")
    browser.send("Input.insertText", text="CPU pool")
    browser.expect(f"[{SHOWN}, location.search]", [["Nodes", "MaxPool", "cpu"], "?search=CPU+pool"])
    browser.expect(f"{find('#count')}.textContent", "1 of 3 lines")


def test_hostile_names_stay_text(browser):
    cells = [HOSTILE, Text(f"`{HOSTILE}`", HOSTILE), Text(HOSTILE, url=f"https://example.invalid/{HOSTILE}")]
    browser.open(pages.render([Heading(HOSTILE), Table([HOSTILE] * 3, [cells]), Items([cells[:1]])], HOSTILE))
    browser.expect(f"[document.images.length, document.title, ...{SHOWN}]", [0, *[HOSTILE] * 6])


def test_the_page_of_a_model_lists_every_node(opgap, tmp_path):
    model = save(parse("(float[1] x) => (float[1] y) { [first] n = Neg(x) y = Atan(n) }", 22), tmp_path / "m.onnx")
    status, out, _ = opgap("model", model, "--format", "html")
    assert (status, out.startswith("<!doctype html>"), "<td><code>first</code></td>" in out) == (0, True, True)


def test_the_page_of_a_conformance_run(opgap):
    pytest.importorskip("onnxruntime")
    status, out, _ = opgap("conform", "Abs", "--case", "test_abs", "--target", "ort-cpu", "--format", "html")
    assert (status, "<title>Conformance of ort-cpu</title>" in out, "<td>Abs</td>" in out) == (0, True, True)
