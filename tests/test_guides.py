"""Runs the pages' own commands on the files that the pages show, and every example."""

import gzip
import re
import runpy
import shlex
import shutil
import sys

import pytest

import rootward as api
from emulator import demo
from tests.pages import blocks, files
from tests.support import DATA, REPOSITORY, needs_data, records, rootward, soak

EXAMPLES = REPOSITORY / "examples"


def follow(page, folder, **quicker):
    """Returns each command's output. `quicker` has flags to add, by the command's name."""
    for name, text in files(f"docs/{page}").items():
        (folder / name).write_text(text)
    outputs = []
    for line in "".join(blocks(f"docs/{page}", "sh")).splitlines():
        program, command, *args = shlex.split(line)
        assert program == "rootward"
        outputs.append(rootward(command, *args, *quicker.get(command, ()), cwd=folder).stdout)
    return outputs


def shown(page):
    """The lines of output that a page shows."""
    return [line for block in blocks(page, "text") for line in block.splitlines() if line != "..."]


def results(lines):
    """Aggregates depend only on the seed, so they are the same on every machine."""
    return {line for line in lines if line.startswith("  count")}


def test_the_demo_prints_the_readmes_lines_and_writes_its_page(tmp_path, monkeypatch):
    monkeypatch.setitem(demo.SITE, "nodes", 8)
    monkeypatch.setitem(demo.SITE, "step_ms", 0.1)
    outcome = demo.demo(tmp_path)

    def words(lines):
        return {tuple(re.findall(r"[A-Za-z]+", line)[:7]) for line in lines}

    assert words(outcome.lines()) <= words(shown("README.md"))
    assert outcome.planned.payload_bytes < outcome.raw.payload_bytes
    assert "root-only" in outcome.page.read_text()


def test_the_paper_guide(tmp_path):
    small = "--nodes", 20, "--jobs", 1
    quicker = {
        "reproduce": ("--trees", 2, "--figure-format", "svg"),
        "compare": ("--trees", 2, *small),
        "sweep": small,
        "emulate": ("--rounds", 1),
    }
    claims, plan, compared, _, emulated, _ = follow("guides/paper.md", tmp_path, **quicker)
    page = shown("docs/guides/paper.md")
    assert all(line.split(None, 3)[3] in claims for line in page[:3])
    assert {line.rstrip() for line in plan.splitlines()[:7]} <= set(page)
    assert re.search(r"mine.py:by_load .* [\d,]+ +± [\d,]+ .* 2 of 2", compared)
    assert results(emulated.splitlines()) == results(page) != set()
    assert all((tmp_path / name).exists() for name in ("sweep.csv", "mine.html"))


def test_the_sizing_guide(tmp_path, namespaces):
    tree, costs, plan, capacity, emulated, explained = follow(
        "guides/sizing.md", tmp_path, capacity=("--scheduler", "all"), emulate=("--rounds", 3)
    )
    page = shown("docs/guides/sizing.md")
    assert tree.startswith(page[0])
    assert re.search(r"takes \d+ bytes for 1 reading, \d+ bytes for 2,000 readings", costs)
    assert re.search(r"rounds within the deadline +100% +0%", plan)
    assert re.search(r"shortest period .* ms +misses the deadline", capacity)
    assert set() != results(page) <= results(emulated.splitlines())
    assert "Critical path" in explained


@pytest.mark.parametrize(
    ("page", "last_says"),
    [
        ("networks.md", "count 1200"),
        ("readings.md", "valley"),
        ("reducers.md", "count 3200, rms 0.7"),
        ("calibration.md", "everything raw"),
    ],
)
def test_reference_pages(tmp_path, page, last_says):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    assert last_says in follow(page, tmp_path)[-1]


@pytest.mark.soak
@needs_data
def test_the_intel_lab_guide_on_the_published_files(tmp_path):
    for name in ("connectivity.txt", "mote_locs.txt"):
        shutil.copy(DATA / "intel-lab" / name, tmp_path)
    trace = "".join(path.read_text() for path in sorted(DATA.glob("intel-lab/data_*")))
    check_intel_lab_guide(tmp_path, trace, "54 nodes, depth 3")


def test_the_intel_lab_guide_on_made_up_files_of_the_same_form(tmp_path):
    links = [f" {mote} {mote // 2} 0.8\n" for mote in range(1, 9)]
    (tmp_path / "connectivity.txt").write_text("".join(links) + " 0 3 \n")
    (tmp_path / "mote_locs.txt").write_text("".join(f"{m} {4 * m}.5 2\n" for m in range(1, 9)))
    trace = "".join(
        f"2004-03-08 {18 + i // 60}:{i % 60:02}:06.8 {i} {m} 21.5 40.1 {i % 9 or ''} 2.6\n"
        for m in range(1, 9)
        for i in range(180)
    )
    check_intel_lab_guide(tmp_path, trace, "9 nodes, depth 4")


def check_intel_lab_guide(folder, trace, headline):
    (folder / "data.txt.gz").write_bytes(gzip.compress(trace.encode(), 1))
    assert headline in follow("intel-lab.md", folder)[0]
    logs = [records(log.read_text()) for log in folder.glob("runs/*/latency.jsonl")]
    (emulated,) = [log for log in logs if log[0]["latency_s"]]
    rows = [line.split(" ") for line in trace.splitlines()]
    for record, hour in zip(emulated, ("18", "19", "20"), strict=True):
        values = [float(row[4]) for row in rows if row[1].startswith(hour)]
        assert record["status"] == "complete" and record["predicted_s"] > 0
        assert record["result"]["count"] == len(values)
        assert record["result"]["sum"] == pytest.approx(sum(values))


@pytest.mark.parametrize(
    "scenario",
    sorted([*EXAMPLES.glob("networks/*.toml"), *EXAMPLES.glob("readings/*.toml")]),
    ids=lambda path: path.stem,
)
def test_examples_run(tmp_path, scenario):
    loaded = api.load_scenario(scenario, scheduler="all", rounds=1)
    (record,) = api.simulate(loaded, tmp_path / "run").records
    result = record["result"].get("slope", record["result"])
    assert record["status"] == "complete" and result["count"] > 20


@pytest.mark.parametrize("name", [soak("spectrum"), "own-reducer"])
def test_agents_give_the_simulators_result(tmp_path, name):
    args = EXAMPLES / f"readings/{name}.toml", "--scheduler", "all", "--rounds", 1, "--json"
    (simulated,), (emulated,) = (
        records(rootward(command, *args, cwd=tmp_path).stdout)
        for command in ("simulate", "emulate")
    )
    assert emulated["status"] == "complete" and emulated["result"] == simulated["result"]


def test_the_examples_are_what_their_generator_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["generate.py", str(tmp_path)])
    runpy.run_path(EXAMPLES / "generate.py", run_name="__main__")
    tables = list(tmp_path.glob("*/*.csv"))
    assert len(tables) == 5
    for path in tables:
        assert path.read_text() == (EXAMPLES / path.relative_to(tmp_path)).read_text()
