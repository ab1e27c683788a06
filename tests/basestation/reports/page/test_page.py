"""The page, used in Chromium and in Firefox."""

import itertools
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from matplotlib.image import imread

from basestation.reports.api import explain, report
from tests.basestation.reports.explain.chains import chain, fault
from tests.basestation.reports.page.browsers import browser
from tests.basestation.reports.runs import AWKWARD, read_csv, record, simulated, write_log
from tests.support import needs, soak, wait_for

STORED = Path(__file__).parents[3] / "stored/format-1"
ROUND, FIND = "[aria-label=Round]", "[aria-label='Find a node']"


def eventful_log(path):
    rounds = [record(n, 1 + n % 7 / 100, result={"mean": n % 9}) for n in range(1, 1201)]
    rounds[77] |= {"latency_s": 9.0}
    rounds[300] |= {"replanned": {"reason": "speeds changed", "roles_changed": 2}}
    rounds[400] |= {"status": "partial", "missing": AWKWARD[:4], "round": AWKWARD[1]}
    rounds[500] |= {"status": "failed", "latency_s": 5000.0, "result": None}
    for each in rounds[900:]:
        each |= fault("slow", node="3", factor=2)
    return write_log(path, rounds)


def listing_run(folder):
    """Two jobs, of which one has groups, in rounds that have long labels."""

    def line(n):
        bins = {"edges": list(range(0, 42, 2)), "counts": [n] * 19 + [50]}
        power = [1e-6] * 10 + [n] + [0] * 10
        hum = {"count": n, "frequencies": list(range(0, 105, 5)), "power": power}
        jobs = {name: {"status": "complete"} for name in ("hum", "bins")}
        result = {"hum": hum, "bins": {"north": bins, "=south": bins}}
        return record(n, round=f"2025-03-01T08:00:0{n}.000Z", jobs=jobs, result=result)

    write_log(folder / "latency.jsonl", map(line, (1, 2, 3)))
    jobs = '[[jobs]]\nname = "hum"\n[[jobs]]\nname = "bins"\ngroup = "zone"\n'
    (folder / "scenario.toml").write_text(jobs)
    return folder


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Each page is `NAME.html`, beside its runs."""
    at = tmp_path_factory.mktemp("pages")
    small = simulated(at / "small", nodes=25, scheduler="hold-all")
    before = [record(1, 2, on_time=True), record(2, 3, on_time=False)]
    late = chain(at / "late", before=before, after_s=7, on_time=False)
    (late / "scenario.toml").write_text('[schedule]\ndeadline = "4s"\n')
    halved = [record(n, status="failed" if n > 2 else "complete") for n in range(1, 5)]
    restart = fault("restart-broker", duration=4)
    struck = chain(at / "struck", late=9, tail=9, timing="paced", recovered=1, **restart)
    leaves = ((node, AWKWARD[0], n, n * n) for n, node in enumerate(AWKWARD[1:], 1))
    table = [("node", "parent", "x", "y"), (AWKWARD[0], "", 0, 0), *leaves]
    awkward = simulated(at / "<b>run", table, scheduler="all", rounds=1)
    shapes = [(1, "star"), (400, "random"), (150, "chain"), (150, "star")]
    flags = {"scheduler": "hold-all", "rounds": 1}
    shaped = [simulated(at / f"{s}{n}", nodes=n, shape=s, **flags) for n, s in shapes]
    untraced = shutil.copytree(small, at / "untraced", ignore=shutil.ignore_patterns("traces*"))
    failed = write_log(at / "failed.jsonl", [record(1, status="failed", result=None)])
    report(small, round=2, html=at / "small.html")
    for name, runs in {
        "struck": [struck],
        "awkward": [awkward],
        "large": [shaped[1]],
        "lists": [listing_run(at / "lists")],
        "late": [late, write_log(at / "halved.jsonl", halved), failed],
        "shapes": shaped,
        "events": [eventful_log(at / "log.jsonl"), struck],
        "several": [small, untraced, failed, write_log(at / "empty.jsonl", [])],
        "released": [STORED / "emulated", STORED / "simulated", *STORED.glob("services/live*")],
    }.items():
        report(*runs, html=at / f"{name}.html")
    return at


@pytest.fixture(scope="module", params=["chromium", soak("firefox")])
def tab(request, tmp_path_factory):
    with browser(request.param, tmp_path_factory.mktemp(request.param)) as tab:
        yield tab


@pytest.fixture
def show(tab, pages):
    """Open a page. No error, dialog or request may come of it, and no number may be lost."""
    tab.trouble.clear()
    yield lambda name, *size: tab.open(pages / f"{name}.html", *size)
    assert not re.findall("NaN|undefined|Infinity", tab.run("$('main').innerHTML"))
    assert not tab.trouble


def middle(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def overlaps(tab, selector):
    # A text's box is taller than its letters, and in Firefox also wider.
    texts = zip(tab.boxes(selector), tab.each(selector, "e.getComputedTextLength()"), strict=True)
    places = [(*middle(box), length) for box, length in texts]
    assert places
    return [
        (a, b)
        for a, b in itertools.combinations(places, 2)
        if abs(a[1] - b[1]) < 9 and abs(a[0] - b[0]) < (a[2] + b[2]) / 2
    ]


def in_view(tab, selector):
    box = tab.boxes(selector)[0]
    return box["top"] > -1 and box["bottom"] < tab.run("innerHeight") + 1


def test_the_path_and_the_bottleneck_are_those_of_explain_also_after_back(show, pages):
    tab = show("small", 1400, 800)

    def shows(number):
        told = explain(pages / "small", round=number)
        wait_for(lambda: tab.texts(".tree text"), 20)
        wait_for(lambda: tab.text(f"{ROUND} :checked").startswith(f"round {number}:"), 20)
        assert tab.text(".diagnosis") == told.diagnosis.text
        assert f"path of round {number}" in tab.text(".tree .legend")
        for card in (".tree", ".timeline"):
            assert set(tab.texts(f"{card} text")) >= set(map(str, range(25)))
            assert sorted(tab.texts(f"{card} text.strong")) == sorted(told.path)
        return told

    shows(2)
    tab.point(".history .mark")
    shows(1)
    assert in_view(tab, ".timeline")
    tab.press(ROUND, "End")
    shows(3)
    for steps, number in ((-1, 1), (-1, 2), (2, 3)):
        tab.go(steps)
        shows(number)
    show("struck").go(-1)
    tab.press(FIND, *shows(3).bottleneck.node)
    assert "the bottleneck" in tab.text(".tree .readout")
    assert f"bottleneck: node {shows(3).bottleneck.node}" in tab.text(".tree")
    ring, cursor = tab.boxes(".tree .bottleneck, .tree .cursor")
    assert middle(ring) == pytest.approx(middle(cursor), abs=1)


def test_the_timeline_has_the_prediction_the_fault_and_the_resend(show, pages):
    tab = show("struck")
    assert tab.text(".diagnosis") == explain(pages / "struck").diagnosis.text
    assert "restart-broker" in tab.text(".diagnosis") and not tab.boxes(".tree .bottleneck")
    assert "restart-broker" in tab.text(ROUND) and "restart-broker" in tab.text(".head")
    spans = tab.each(".head line.grid", "e.x1.baseVal.value")
    zero, second = spans[0], (spans[1] - spans[0]) / 2

    def seconds(kind):
        ends = tab.each(f".timeline .{kind}", "[e.getBBox().x, e.getBBox().x + e.getBBox().width]")
        return pytest.approx([(end - zero) / second for end in ends[0]], abs=0.05)

    assert tab.texts(".head text")[:2] == ["0 s", "2 s"]
    assert (seconds("predicted"), seconds("lasting")) == ([5, 5], [0.5, 4.5])
    assert (seconds("held"), seconds("bottleneck")) == ([1, 10], [5, 14])


def test_faults_and_events_are_found_by_name(show):
    tab = show("events")
    marks = [len(tab.boxes(f".run:first-child .mark.{k}")) for k in ("fault", "plan", "failed")]
    assert marks == [1, 1, 1]
    tab.press("[aria-label='Find a fault']", *"SLOW")
    (found,) = tab.texts(".run:first-child li:not([hidden])")
    assert found.startswith("rounds 901 to 1200fault slow")
    tab.point(".mark.plan", press=False)
    assert "new plan: speeds changed" in tab.text("#tip")
    tab.press(".run:last-child li button", "Enter")
    assert tab.run("document.activeElement.matches('.run:last-child .timeline .plot')")
    assert all(text in tab.text("main") for text in AWKWARD[:4]) and not tab.boxes("img")


def test_every_chart_is_read_by_keyboard_by_touch_and_as_a_table(show):
    tab = show("struck")
    for card, keys, says in (
        ("history", ["Right"], "14 s · predicted 5 s · fault: restart-broker"),
        ("spread", ["Home"], "0 rounds · 13.86 s to"),
        (
            "timeline",
            ["End", "Up", "Right"],
            "node mid (hold) · computing 1 unit for 3 s, from 1 s",
        ),
        ("tree", ["Home", "Down"], "node mid · role hold · parent root · 1 child · 1 unit on its"),
        ("results", ["Right"], "count 1"),
        ("accuracy", ["Right"], "measured 14 s · predicted 5 s · error +180.0%"),
    ):
        tab.press(f".{card} .plot", *keys)
        assert says in tab.text(f".{card} .readout")
        (spot,), (plot,) = tab.boxes(f".{card} .cursor"), tab.boxes(f".{card} .plot")
        tab.press(None, "Escape", "Tab", "Enter")
        assert not tab.text(f".{card} .readout") and len(tab.texts(f".{card} .data tr")) > 1
        x, y = middle(spot)
        tab.point(f".{card} .plot", (x - plot["x"], y - plot["y"]), using="touch")
        assert says in tab.text(f".{card} .readout")


def test_a_found_node_is_described_and_stays_in_view(show):
    tab = show("large")
    before = len(tab.texts(".tree text"))
    tab.press(FIND, *"399")
    assert re.match(r"node 399 · role hold · parent \d+ · 0 children", tab.text(".tree .readout"))
    assert "399" in tab.texts(".timeline text") and in_view(tab, ".timeline .cursor")
    tab.press("[aria-label=Rows]", "End")
    rows, row = tab.boxes(".timeline .plot, .timeline .cursor")
    assert rows["top"] < row["top"] < rows["bottom"] and "399" in tab.text(".timeline .readout")
    tab.press("[title='Zoom in on the tree']", "Enter", "Enter")
    plot, cursor = map(middle, tab.boxes(".tree .plot, .tree .cursor"))
    assert cursor == pytest.approx(plot, abs=2) and len(tab.texts(".tree text")) > before
    tab.point(".tree .plot", (100, 100), (130, 120), (160, 140), using="touch")
    plot, cursor = map(middle, tab.boxes(".tree .plot, .tree .cursor"))
    assert (cursor[0] - plot[0], cursor[1] - plot[1]) == pytest.approx((60, 40), abs=3)
    tab.press(FIND, "End", "x")
    assert "no node “399x”" in tab.text(".missed") and not tab.text(".tree .readout")


def test_the_timeline_zooms_and_its_axis_stays(show):
    tab = show("large", 1400, 600)
    for zoom in (
        lambda: tab.point(".timeline .plot", (300, 90), (350, 90), (400, 90)),
        lambda: tab.point(".timeline .plot", (300, 90), (350, 90), (400, 90), using="touch"),
        lambda: tab.press(".timeline .plot", "+"),
    ):
        zoom()
        assert "0 steps" not in tab.texts(".head text")
        tab.press("[title='Show the whole round']", "Enter")
        assert "0 steps" in tab.texts(".head text")
    tab.run("scrollBy(0, $('.timeline .plot').getBoundingClientRect().top + 200)")
    assert tab.boxes(".head")[0]["top"] == pytest.approx(0, abs=1)
    tab.press("[aria-label=Rows]", "End")
    assert set(tab.texts(".timeline text")) >= set(map(str, range(400)))
    tab.press(".timeline .plot", "End")
    plot, head, rows = tab.boxes(".timeline .plot, .timeline .plot > svg")
    assert head["top"] == pytest.approx(plot["top"], abs=1) and rows["top"] < -5000


def test_the_zoom_outlasts_a_change_of_rows_back_and_reload(show):
    tab = show("small")

    def view():
        return tab.texts(".head text"), tab.each(".nodes.root", "e.getAttribute('d')")

    whole = view()
    for card in (".tree", ".timeline"):
        tab.press(f"{card} .plot", "+", "+")
    zoomed = view()
    assert zoomed[0] != whole[0] and zoomed[1] != whole[1]
    tab.press("[aria-label=Rows]", "End")
    assert view() == zoomed
    tab.press(ROUND, "End")
    assert "0 steps" in view()[0]
    tab.go(-1)
    wait_for(lambda: view() == zoomed, 20)
    tab.reload()
    assert view() == zoomed


def test_failed_rounds_are_never_done_and_late_ones_are_marked(show):
    tab = show("late")
    heights = tab.each(".steps", "e.getBBox().height")
    assert [height / heights[0] for height in heights] == pytest.approx([1, 0.5, 0])
    tab.press(".comparison .plot", "Home")
    assert "late: 5 s" in tab.text(".readout") and "halved.jsonl: never" in tab.text(".readout")
    # Round 2 began late, so it missed a deadline that is longer than it took.
    marks = ".history :is(.deadline, .mark, .slowest)"
    deadline, first, late, last, slowest = map(middle, tab.boxes(f".run:first-child {marks}"))
    assert first[0] < late[0] < last[0] and slowest == pytest.approx(last, abs=2)
    assert (first[1] - deadline[1]) / (first[1] - last[1]) == pytest.approx(2 / 3, abs=0.03)
    due, predicted, *_ = map(
        middle, tab.boxes(".timeline .head + svg :is(.deadline, .predicted)")[::-1]
    )
    zero = middle(tab.boxes(".head .grid")[0])
    assert (due[0] - zero[0]) / (predicted[0] - zero[0]) == pytest.approx(2 / 5, abs=0.01)
    assert "began 2 s into its slot, and missed" in tab.text(".timeline")
    assert "Busiest link: from node 'mid'" in tab.text(".timeline")
    tab.point(".history .mark")
    assert "No trace" in tab.text(".history .readout")
    saved = Path(tab.download(".history [title$=SVG]")).read_text()
    assert "deadline 4 s" in saved and "timeline's round" not in saved
    assert tab.boxes(".history line.unsaved") and "unsaved" not in saved


def test_a_spectrum_and_a_histogram_are_drawn_for_any_round_also_on_a_phone(show):
    tab = show("lists", 360, 700)
    hum, bins = ".results figure:first-child", ".results figure:last-child"
    tab.press(f"{hum} .plot", *["Right"] * 11)
    assert tab.text(f"{hum} .readout") == "50 Hz · power 3"
    tab.press(".results figure:nth-child(2) .plot", "Home", "Enter")
    assert tab.text(f"{hum} .readout") == "50 Hz · power 1"
    tab.press("[aria-label^=Which]", "End")
    assert tab.each(".bins", "e.getAttribute('d').split('M').length - 1") == [20]
    *_, last = read_csv(Path(tab.download(f"{bins} [title$=CSV]")))
    assert list(last.values())[1:] == ["bins", "'=south: counts", "38", "40", "50"]
    assert not overlaps(tab, ".plot text")


def test_every_axis_and_the_menu_of_rounds_can_be_read_on_a_phone(show):
    for name in ("lists", "struck", "late"):
        tab = show(name, 360, 700)
        labels = "[...e.querySelectorAll('text')].map(t => [t.y.baseVal[0].value, t.textContent])"
        for texts in tab.each(".head, :is(.spread, .accuracy, .comparison) .plot > svg", labels):
            rows = Counter(y for y, text in texts if re.search(r"\d", text))
            assert max(rows.values()) >= 2, texts
        assert tab.run("document.documentElement.scrollWidth") <= 360
        for menu in tab.each(ROUND, "[e.offsetWidth, (e.style.maxWidth = 'none', e.offsetWidth)]"):
            assert menu[0] == menu[1]
        if name == "lists":
            assert len([text for text in tab.texts(".history text") if "000Z" in text]) == 2


def test_every_node_is_drawn_and_no_names_overlap(show):
    tab = show("shapes")
    drawn = tab.each(".nodes.hold", "e.getAttribute('d').split('M').length")
    assert drawn == [1, 400, 150, 150]
    assert not overlaps(tab, ":is(.tree, .timeline) text:not([transform])")


def test_a_map_keeps_positions_and_a_links_width_follows_its_traffic(show):
    tab, places = show("awkward"), []
    for key in ("Home", "End"):
        tab.press(".tree .plot", key)
        places += tab.each(".tree .cursor", "[e.x.baseVal.value, e.y.baseVal.value]")
    (x0, y0), (x4, y4) = places
    assert (y0 - y4) / (x4 - x0) == pytest.approx(16 / 4)
    assert len(tab.boxes("script")) == 2 and not tab.boxes("img")
    assert all(text in tab.text("main") + tab.text(".readout") for text in ("<b>run", "=1+1"))
    widths = show("small").each(".edges", "+e.getAttribute('stroke-width')")
    assert (min(widths), max(widths)) == (1, 6) and "widest carried" in tab.text(".tree .legend")


def test_charts_download_whole_in_light_colours_and_text_stays_text(show):
    tab = show("awkward")
    tab.run("document.documentElement.style.colorScheme = 'dark'")
    assert set(tab.each("figure", "e.querySelectorAll('[title^=Download]').length")) == {3}
    text = Path(tab.download(".tree [title$=SVG]")).read_text()
    image = ElementTree.fromstring(text)
    assert "var(" not in text and "=1+1" in image.itertext()
    halo, name = [each for each in image.iter() if each.text == "=1+1"]
    assert (halo.get("stroke"), name.get("stroke")) == ("rgb(255, 255, 255)", None)
    assert image[0].get("fill") == "rgb(255, 255, 255)"
    assert image.find(".//*[@class='nodes reduce']").get("fill") == "rgb(213, 94, 0)"
    pixels = (255 * imread(tab.download(".timeline [title$=PNG]"))).round()
    assert pixels.shape[1] > 2000 and pixels[0, 0].tolist() == [255] * 4
    assert (pixels == [117, 82, 199, 255]).all(axis=2).sum() > 5000
    rows = read_csv(Path(tab.download(".tree [title$=CSV]")))
    assert {row["node"] for row in rows} == {*AWKWARD, "'=1+1"} - {"=1+1"}
    assert {row["link_units"] for row in rows} == {"", "100"}


def test_a_zoomed_page_prints_whole(show, tmp_path):
    tab, reader = show("small"), needs(shutil.which("pdftotext"), "pdftotext")
    for card in (".tree", ".timeline"):
        tab.press(f"{card} .plot", "+", "+")
    (tmp_path / "page.pdf").write_bytes(tab.pdf())
    text = subprocess.check_output([reader, "-raw", tmp_path / "page.pdf", "-"], text=True)
    timeline, tree = re.search(r"Timeline(.*)Routing tree(.*?)relay 0", text, re.DOTALL).groups()
    assert set(tree.split()) >= set(map(str, range(25))) <= set(timeline.split())
    assert re.search(r"\b0 steps", timeline)


def test_a_percentiles_name_stands_over_no_other_line(show):
    tab = show("events")
    lines = tab.each(".run:first-child .percentile", "e.getBoundingClientRect().left")
    names = tab.boxes(".run:first-child .spread text.strong")
    assert len(lines) == 3 and lines[-1] - lines[0] < 20
    assert not overlaps(tab, ".spread text.strong")
    assert not [x for x in lines for name in names if name["left"] <= x <= name["right"]]


def test_runs_stand_side_by_side_and_fit_a_phone(show):
    tab = show("several")
    first, second, *_ = tab.boxes(".run")
    assert first["y"] == second["y"] and first["x"] < second["x"]
    assert len(tab.boxes(".comparison .steps")) == 2 and "as first planned" in tab.text(".runs")
    assert tab.texts("[data-name=scheduler]") == ["hold-all", "hold-all", "-", "-"]
    show("several", 400, 800)
    assert tab.run("document.documentElement.scrollWidth") <= 400
    cells = tab.boxes(".comparison td")
    assert len(cells) == 40 and all(cell["width"] > 50 and cell["right"] < 400 for cell in cells)


def test_runs_of_the_release_open(show):
    tab = show("released")
    assert len(tab.texts(".diagnosis")) == len(tab.boxes(".tree .plot")) == 3


def contrast(*colours):
    def luminance(colour):
        parts = [int(part) / 255 for part in re.findall(r"\d+", colour)]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    dark, light = sorted(map(luminance, colours))
    return light / dark


def test_text_and_marks_stand_out_in_both_themes(show):
    tab, cards = show("events"), set()
    for theme in ("light", "dark"):
        tab.run(f"document.documentElement.style.colorScheme = '{theme}'")
        card, page = tab.each(".comparison, body", "getComputedStyle(e).backgroundColor")[::-1]
        wash = tab.each(".wash", "getComputedStyle(e).fill")[0]
        texts = {*tab.each("main *", "getComputedStyle(e).color")}
        texts |= {*tab.each("text", "getComputedStyle(e).fill")}
        marks = {*tab.each("path:not(.wash)", "getComputedStyle(e).fill")}
        marks |= {*tab.each("path:not(.nodes), line:not(.grid)", "getComputedStyle(e).stroke")}
        assert len(marks) > 10
        assert not [c for c in texts if min(contrast(c, card), contrast(c, page)) < 4.5]
        assert not [c for c in marks - {"none"} if min(contrast(c, card), contrast(c, wash)) < 3]
        cards.add(card)
    assert len(cards) == 2
