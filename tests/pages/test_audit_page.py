"""The HTML report: its markup against the audit, and its behaviour in headless Chromium."""

import json
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser

import pytest
from browser import HOSTILE, find

from opgap import api
from opgap.audit.report import html
from opgap.audit.report.common import Links
from opgap.registry.model import ONNX, ONNX_ML

BASE = "https://example.invalid/blob/main"


class Markup(HTMLParser):
    """A page's tags, its map as a state and a gap kind for each operator and opset, and each detail's text."""

    def __init__(self, audit):
        super().__init__()
        self.tags, self.cells, self.details, self.op, self.text = [], {}, {}, None, ""
        self.feed(html.render(audit, Links(BASE)))

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.append((tag, attrs))
        self.op = attrs.get("data-op", self.op)
        if "data-state" in attrs:
            cell = attrs["data-state"], attrs.get("data-gap")
            self.cells.setdefault(self.op, []).extend([cell] * int(attrs["colspan"]))
        if tag == "template":
            self.details[self.op] = ""

    def handle_data(self, data):
        self.text += data
        if self.op in self.details:
            self.details[self.op] += data

    def states(self, op):
        return [state for state, _ in self.cells[op]]


def kernel(provider, op, since, until=None, types=("float",), **more):
    spelled = {"T": [f"tensor({name})" for name in types]}
    return {"provider": provider, "domain": ONNX, "op": op, "since": since, "until": until, "types": spelled, **more}


def audit_of(folder, kernels, header=None, **options):
    path = folder / "snapshot.json"
    opsets = {ONNX: 22, ONNX_ML: 5}
    path.write_text(json.dumps({"format_version": 1, "opsets": opsets, "kernels": kernels, **(header or {})}))
    return api.audit(path, **options)


@cache
def shipped():
    return api.audit("1.32.0", opset=25)


@pytest.fixture
def hostile(tmp_path):
    place = {"file": f"x{HOSTILE.replace('/', '')}.cc", "line": 7}
    kernels = [
        kernel(HOSTILE, "Round", 11, **place),
        kernel(HOSTILE, HOSTILE, 1),
        kernel(HOSTILE, "Round", 11, types=[HOSTILE]),
        kernel("cpu", "Round", 11, 22, types=["float", "double", HOSTILE], **place),
    ]
    unresolved = [{"provider": HOSTILE, "op": op, "message": f"`{HOSTILE}`", **place} for op in ("Round", HOSTILE)]
    header = {"source": f"source {HOSTILE}", "notes": [f"note {HOSTILE}"], "unresolved": unresolved}
    return audit_of(tmp_path, kernels, header, provider=HOSTILE, ops=["Round"])


@pytest.mark.parametrize(
    "options", [{}, {"provider": "cpu"}, {"provider": "cupy"}, {"against": "onnx", "opset": "latest"}, {"opset": 12}]
)
def test_the_map_shows_exactly_the_gaps(options):
    audit = api.audit(**options)
    page = Markup(audit)
    assert sorted(page.cells) == sorted(page.details) == sorted(op for _, op in audit.operators)
    gaps = {(gap.op, one.version): (gap.kind, one.effect) for gap in audit.gaps for one in gap.missing}
    for domain, op in audit.operators:
        assert len(page.cells[op]) == audit.ceiling.opsets[domain]
        history = audit.ceiling.history(domain, op)
        for opset, (state, shown) in enumerate(page.cells[op], 1):
            schema = next((one for one in reversed(history) if one.version <= opset), None)
            kind, effect = gaps.get((op, schema and schema.version), (None, None))
            if schema is None or schema.deprecated:
                allowed = {"deprecated" if schema else "undefined"}
            else:
                allowed = {None: {"served", "none"}, "type": {"types", effect}}.get(kind, {effect})
            assert shown == kind and state in allowed, (op, opset)
    assert sum("data-kind" in attrs for _, attrs in page.tags) == len(audit.gaps)


def test_each_state(tmp_path):
    kernels = [
        kernel("cuda", "Round", 11, types=["float", "float16"]),
        kernel("cpu", "Round", 11, 22),
        kernel("cuda", "Abs", 13),
        kernel("cpu", "Abs", 6, 13, types=["float", "int32"]),
    ]
    page = Markup(audit_of(tmp_path, kernels, ops=["Round", "Abs", "Mish", "Upsample", "Swish"]))
    assert page.states("Round") == ["undefined"] * 10 + ["served"] * 11 + ["cpu"]
    assert page.states("Abs") == ["none"] * 5 + ["cpu"] * 7 + ["types"] * 10
    assert page.states("Mish") == ["undefined"] * 17 + ["expanded"] * 5
    assert page.states("Upsample") == ["fails"] * 9 + ["deprecated"] * 13
    assert page.states("Swish") == ["undefined"] * 22
    assert "--opset latest" in page.details["Swish"]
    assert "T bfloat16, float16, int32, int64" in page.details["Abs"]


def test_a_detail_says_which_provider_has_each_type(tmp_path):
    kernels = [kernel("cuda", "Round", 22, types=["float", "float16"]), kernel("cpu", "Round", 22)]
    unresolved = {"unresolved": [{"provider": "cpu", "op": "Round", "message": "a loop"}]}
    known, doubtful = (
        " ".join(Markup(audit_of(tmp_path, kernels, header, ops=["Round"])).details["Round"].split())
        for header in ({}, unresolved)
    )
    assert "cuda cpu T float yes yes T float16 yes no T bfloat16, double no no" in known
    assert "At version 22, neither provider has a kernel for T bfloat16, double" in known
    assert "T float16 yes ? T bfloat16, double no ?" in doubtful
    assert "neither provider" not in doubtful


def test_without_a_cpu_provider_the_effect_is_unknown(tmp_path):
    page = Markup(audit_of(tmp_path, [kernel("cuda", "Round", 11)], ops=["Round"]))
    assert page.states("Round")[-1] == "unknown"
    assert "The source has no cpu provider" in page.text
    assert "Can fail to load" not in page.text


def test_a_detail_gives_reasons_changes_and_source_lines(tmp_path):
    audit = audit_of(tmp_path, [kernel("cuda", "Pad", 18, file="cuda/my pad.cc", line=9)], ops=["Pad"])
    page = Markup(audit)
    assert audit.gaps[0].verdict.reasons[0].replace("`", "") in page.details["Pad"]
    assert "Adds the optional input axes" in page.details["Pad"]
    assert "my pad.cc:9" in page.details["Pad"]
    assert {attrs["href"] for tag, attrs in page.tags if tag == "a"} == {"#Pad", f"{BASE}/cuda/my%20pad.cc#L9"}


@pytest.mark.parametrize(
    ("provider", "op", "since", "opset", "ending"),
    [
        ("cuda", "Round", 11, None, "Round"),
        ("cuda", "Pad", 18, None, "Pad --accept-review"),
        ("webgpu", "Round", 11, 23, "Round --provider webgpu --opset 23"),
    ],
)
def test_the_register_command(tmp_path, provider, op, since, opset, ending):
    audit = audit_of(tmp_path, [kernel(provider, op, since)], provider=provider, ops=[op], opset=opset)
    assert f"<code>opgap register CHECKOUT {ending}</code>" in html.render(audit, Links())


def test_the_register_command_quotes_the_checkout(tmp_path):
    audit = audit_of(tmp_path, [kernel("cuda", "Round", 11)], ops=["Round"])
    checkout = replace(audit.registry, source="my tree; x", tree=object())
    assert "opgap register 'my tree; x' Round" in Markup(replace(audit, registry=checkout)).details["Round"]


def test_hostile_names_stay_text(hostile):
    page = Markup(hostile)
    names = [tag for tag, _ in page.tags]
    assert (names.count("img"), names.count("script")) == (0, 1)
    assert not [name for _, attrs in page.tags for name in attrs if name.startswith("on")]
    for text in (f"source {HOSTILE}", f"note {HOSTILE}", "2 unresolved places"):
        assert text in page.text
    assert f".cc:7: {HOSTILE}" in page.details["Round"]


def test_the_page_is_small():
    assert len(html.render(shipped(), Links()).encode()) < 1_500_000


ROWS = "[...document.querySelectorAll('tr[data-op]')].filter(row => row.offsetHeight).map(row => row.dataset.op)"
OPENED = f"{find('dialog[open] h2')}?.firstChild.data.trim() ?? null"
FOCUSED = "document.activeElement.textContent"


@pytest.fixture(scope="module")
def report():
    return html.render(shipped(), Links())


def names(test):
    return sorted({gap.op for gap in shipped().gaps if test(gap)})


def test_search_and_the_empty_state(browser, report):
    total = len(shipped().operators)
    browser.open(report)
    browser.press("/", 191, "/")
    browser.send("Input.insertText", text=" maxPOOL")
    browser.expect(f"{ROWS}.sort()", ["GlobalMaxPool", "MaxPool"])
    browser.expect(f"{find('#count')}.textContent", f"2 of {total} operators")
    browser.expect(f"{find('#empty')}.offsetHeight", 0)
    browser.send("Input.insertText", text="x")
    browser.expect(ROWS, [])
    browser.click("#empty button")
    browser.expect(f"{ROWS}.length", total)


def test_filters_and_order(browser, report):
    browser.open(report)
    browser.click("[name=gaps]")
    browser.expect(f"{ROWS}.sort()", names(lambda gap: True))
    browser.choose(kind="type", priority="P2")
    browser.expect(f"{ROWS}.sort()", names(lambda gap: (gap.kind, gap.priority) == ("type", "P2")))
    browser.choose(kind="", priority="", effect="expanded")
    browser.expect(f"{ROWS}.sort()", names(lambda gap: gap.effect == "expanded"))
    browser.click(".tile[value=review]")
    review = names(lambda gap: gap.kind == "version" and gap.needs_review and not gap.deprecated)
    browser.expect(f"{ROWS}.sort()", review)
    browser.expect(f"{find('.tile[aria-pressed=true] b')}.textContent", str(len(review)))
    browser.click(".tile[value=review]")
    browser.expect(f"{ROWS}[0]", shipped().gaps[0].op)
    browser.click("[name=alphabetical]")
    browser.expect(f"{ROWS}[0]", "Abs")


def test_the_opset_filter_looks_only_at_the_version_that_a_model_gets(browser, report):
    def with_a_gap(opset, test=lambda missing: True):
        history, gaps = shipped().ceiling.history, [gap for gap in shipped().gaps if gap.domain == ONNX]
        got = {gap.op: max((s.version for s in history(ONNX, gap.op) if s.version <= opset), default=0) for gap in gaps}
        return sorted({gap.op for gap in gaps for one in gap.missing if one.version == got[gap.op] and test(one)})

    standard = f"{ROWS}.filter(op => document.querySelector(`[data-opsets] [data-op=${{op}}]`)).sort()"
    browser.open(report)
    browser.choose(opset="17")
    browser.expect(
        f"[{ROWS}.includes('STFT'), {ROWS}.includes('Mish'), {ROWS}.includes('ZipMap')]", [True, False, True]
    )
    browser.click("[name=gaps]")
    browser.expect(standard, with_a_gap(17))
    browser.choose(opset="22", effect="cpu")
    browser.expect(standard, with_a_gap(22, lambda missing: missing.effect == "cpu"))
    assert "MaxPool" in with_a_gap(22) and "MaxPool" not in with_a_gap(17)
    browser.click("tr[data-op=MaxPool] a")
    browser.expect(f"{find('.version.chosen')}?.dataset.version", "22")


def test_the_address_keeps_the_filters(browser, report):
    browser.open(report, "?search=pool&kind=version&priority=P9&alphabetical=on#MaxPool")
    browser.expect(f"[{ROWS}, {OPENED}]", [["MaxPool"], "MaxPool"])
    browser.press("Escape", 27)
    browser.choose(opset="22")
    browser.expect("location.search + location.hash", "?search=pool&opset=22&kind=version&alphabetical=on")
    browser.click(".tile[value=safe]")
    browser.expect("location.search", "?verdict=safe&current=on")
    browser.click("#filters [type=reset]")
    browser.expect("location.search", "")


def test_a_detail_opens_by_address_click_and_keyboard(browser, report):
    browser.open(report, "#Pad")
    browser.expect(OPENED, "Pad")
    browser.press("Escape", 27)
    browser.expect(f"[{OPENED}, location.hash, {FOCUSED}]", [None, "", "Pad"])
    browser.click("tr[data-op=MaxPool] .bar.cpu")
    browser.expect(f"[{OPENED}, location.hash]", ["MaxPool", "#MaxPool"])
    browser.click(".copy")
    browser.expect("getSelection().toString()", "opgap register CHECKOUT MaxPool --opset 25 --accept-review")
    browser.value("history.back()")
    browser.expect(f"[{OPENED}, {FOCUSED}]", [None, "MaxPool"])
    following = browser.value(f"{ROWS}[{ROWS}.indexOf('MaxPool') + 1]")
    browser.press("ArrowDown", 40)
    browser.press("Enter", 13, "\r")
    browser.expect(OPENED, following)


@pytest.mark.parametrize("width", [380, 1000, 1340])
def test_the_page_fits_the_window_and_its_headers_stick(browser, report, width):
    browser.open(report, width=width)
    browser.expect("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    browser.value(f"{find('tr[data-op=Xor] a')}.scrollIntoView({{block: 'end'}})")
    for selector in ("thead .name", "tr[data-op=Xor] a"):
        box = f"{find(selector)}.getBoundingClientRect()"
        browser.expect(f"{find(selector)}.contains(document.elementFromPoint({box}.x + 4, {box}.y + 4))")


def test_hostile_names_stay_text_in_the_browser(browser, hostile):
    browser.open(html.render(hostile, Links(BASE)), "#Round")
    browser.expect(OPENED, "Round")
    browser.expect("document.images.length", 0)
    browser.expect(f"{find('dialog')}.textContent.includes({json.dumps(HOSTILE)})")
