"""The page in headless Chromium."""

import itertools
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from basestation.reports.api import explain, report
from basestation.reports.page import html as page_module
from basestation.reports.page import timelines
from tests.basestation.reports.runs import AWKWARD, record, simulated, write_log
from tests.support import needs

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
_BOXES = "texts => texts.map(text => text.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def browser():
    program = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Open a report. No error, dialog or request may come of it, and no number may be lost."""
    page, trouble = browser.new_page(viewport={"width": 1400, "height": 1300}), []
    file = tmp_path / "report.html"
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda what: trouble.append(str(what)))
    page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))

    def show(*runs, **options):
        report(*runs, html=file, **options)
        page.goto(file.as_uri())
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return page

    yield show
    drawn = page.inner_html("main")
    page.close()
    assert not trouble
    assert not [word for word in ("NaN", "undefined", "Infinity") if word in drawn]


def overlaps(page, selector):
    # A text's box is taller than its letters.
    return [
        (a, b)
        for a, b in itertools.combinations(page.eval_on_selector_all(selector, _BOXES), 2)
        if abs(a["top"] - b["top"]) < 9 and a["left"] < b["right"] and b["left"] < a["right"]
    ]


def test_a_small_tree_names_every_node_and_picks_out_the_path(show, tmp_path):
    run = simulated(tmp_path / "run", nodes=25, scheduler="hold-all")
    page = show(run, round=2)
    for number in (2, 1):
        for card in (".tree", ".timeline"):
            assert set(page.locator(f"{card} text").all_text_contents()) >= set(map(str, range(25)))
            named = page.locator(f"{card} text.strong").all_text_contents()
            assert sorted(named) == sorted(explain(run, round=number).path)
        expect(page.locator(".tree .legend")).to_contain_text(f"path of round {number}")
        page.locator(".history circle").first.click()


@pytest.mark.parametrize(
    "nodes, shape", [(1, "star"), (25, "star"), (1000, "random"), (300, "chain"), (300, "star")]
)
def test_every_node_is_drawn_and_no_names_overlap(show, tmp_path, nodes, shape):
    run = simulated(tmp_path / "run", nodes=nodes, shape=shape, scheduler="hold-all", rounds=1)
    page = show(run)
    assert (page.get_attribute(".nodes.hold", "d") or "").count("M") == nodes - 1
    assert not overlaps(page, ".tree text") and not overlaps(page, ".timeline text")
    page.get_by_label("Rows").select_option("tall")
    assert set(page.locator(".timeline text").all_text_contents()) >= set(map(str, range(nodes)))


def test_zooming_finding_and_tooltips(show, tmp_path):
    page = show(simulated(tmp_path / "run", nodes=200, scheduler="all", rounds=1))
    before = page.locator(".tree text").count()
    for _ in range(2):
        page.get_by_label("Zoom in").click()
    page.get_by_label("Find a node").fill("150")
    assert page.locator(".tree text").count() > before
    page.locator(".found").hover(force=True)
    expect(page.get_by_role("tooltip")).to_contain_text("node 150: reduce")
    frame = page.locator(".timeline svg").first.bounding_box()
    page.mouse.move(frame["x"] + 300, frame["y"] + 28)
    expect(page.get_by_role("tooltip")).to_contain_text("node 0: root")
    page.mouse.down()
    page.mouse.move(frame["x"] + 400, frame["y"] + 28)
    page.mouse.up()
    assert "0 steps" not in page.locator(".timeline text").all_text_contents()
    page.get_by_label("Show the whole round").click()
    assert "0 steps" in page.locator(".timeline text").all_text_contents()


def test_ids_and_labels_stay_text(show, tmp_path):
    table = [("node", "parent"), (AWKWARD[0], ""), *((node, AWKWARD[0]) for node in AWKWARD[1:4])]
    run = simulated(tmp_path / "<b>run", table, scheduler="all")
    lines = [record(1, round=AWKWARD[1], status="partial", missing=AWKWARD[:4])]
    page = show(run, write_log(tmp_path / "log.jsonl", lines))
    assert page.locator("script").count() == 2 and page.locator("img").count() == 0
    assert all(text in page.inner_text("main") for text in (*AWKWARD[:4], "<b>run"))


def test_a_long_log_keeps_its_one_slow_round_and_its_events(show, tmp_path):
    rounds = [record(n, 1 + n % 7 / 100) for n in range(1, 20_001)]
    rounds[777] |= {"latency_s": 90.0}
    rounds[5000] |= {"replanned": {"reason": "speeds changed", "roles_changed": 2}}
    rounds[9000] |= {"status": "failed", "latency_s": 5000.0}
    for each in rounds[12_000:]:
        each["faults"] = [{"kind": "slow", "node": "3", "factor": 2}]
    page = show(write_log(tmp_path / "log.jsonl", rounds))
    assert [page.locator(f".mark.{kind}").count() for kind in ("fault", "plan", "failed")] == [
        1
    ] * 3
    assert page.evaluate("Math.max(...report.runs[0].columns.map(c => c.latency[2]))") == 90
    assert (tmp_path / "report.html").stat().st_size < 200_000
    page.locator(".mark.plan").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("new plan: speeds changed")


def test_runs_stand_side_by_side_even_without_results_or_traces(show, tmp_path):
    runs = [simulated(tmp_path / name, nodes=9, scheduler=name) for name in ("all", "root-only")]
    (runs[1] / "traces.jsonl").unlink()
    failed = write_log(tmp_path / "failed.jsonl", [record(1, status="failed")])
    page = show(*runs, failed, write_log(tmp_path / "empty.jsonl", []))
    first, second = (page.locator(".run").nth(n).bounding_box() for n in (0, 1))
    assert first["y"] == second["y"] and first["x"] < second["x"]
    assert page.locator(".comparison tr").count() == 5
    assert page.locator(".comparison path.line").count() == 2
    expect(page.locator(".tree").nth(1)).to_contain_text("as first planned")


def test_traces_are_cut_to_fit_the_page(show, tmp_path, monkeypatch):
    run = simulated(tmp_path / "run", nodes=60, shape="chain", scheduler="root-only", rounds=8)
    for name, value in (("_MAX_BARS", 500), ("_MAX_NODES", 50), ("_READ_PER_BYTE", 1000)):
        monkeypatch.setattr(timelines, name, value)
    monkeypatch.setattr(page_module, "_ROOM", 20_000)
    page = show(run, round=3)
    assert len(page.text_content("#data")) < 21_000
    expect(page.locator(".notes")).to_contain_text("are merged")
    expect(page.locator(".notes")).to_contain_text("of 8 traced rounds")
    expect(page.locator(".tree .legend")).to_contain_text("round 310 deeper nodes not drawn")
