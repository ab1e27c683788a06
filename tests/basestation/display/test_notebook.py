import json
import pickle
from xml.etree import ElementTree

import rootward
from basestation.display.notebook import Rows

TEXT = "<script>$x$ & </td>"


def tables(result):
    page = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
    return [[["".join(cell.itertext()) for cell in row] for row in t.iter("tr")] for t in page]


def test_rows_are_a_list_that_shows_its_ends():
    plain = [{"n": n, TEXT: TEXT, "none": None, "in": {"x": 1 / 3}} for n in range(1000)]
    rows = Rows(plain)
    ((header, *body),) = tables(rows)
    assert header == ["n", TEXT, "in.x"] and len(body) == 31
    assert (body[0], body[-1][0]) == (["0", TEXT, "0.333333"], "999")
    assert "30 of 1,000 rows" in rows._repr_html_() and repr(rows).endswith("... 997 more]")
    assert repr(rows).startswith("[{'n': 0, ")
    assert rows == json.loads(json.dumps(rows)) == pickle.loads(pickle.dumps(rows)) == plain
    assert str(rows) == str(plain)


def test_a_table_is_bounded_in_every_direction():
    row = {"text": "x" * 10**6, "list": [[0] * 999] * 999, "groups": dict.fromkeys(range(999), 1)}
    wide = Rows([row | {str(n): n for n in range(999)}])
    assert len(wide._repr_html_()) < 5000 and "30 of 1,002 columns" in wide._repr_html_()
    assert "no rows" in Rows()._repr_html_()


def test_each_result_of_the_api_is_a_table_and_has_a_short_repr(tmp_path):
    (tmp_path / "tree.csv").write_text(f"node,parent\nroot,\n{TEXT},root\n")
    scenario = rootward.load_scenario(network=tmp_path / "tree.csv", scheduler="all", rounds=2)
    made, run = rootward.plan(scenario), rootward.simulate(scenario, tmp_path / "run")
    options = {"jobs": 1, "figure_format": ()}
    compared = rootward.compare(scenario, ["all", "root-only"], tmp_path, trees=2, **options)
    for result, cell in (
        (scenario, "scheduler"),
        (rootward.load_network(scenario), TEXT),
        (made, f"{made.expected.mean:.6g}"),
        (made.baselines, "root-only"),
        (rootward.schedule_from({TEXT: "hold"}, made.model), "below_root.hold"),
        (run, "result.mean"),
        (run.records, "complete"),
        (rootward.report(run), "latency.p50"),
        (rootward.explain(run), "shares.sending"),
        (compared, "ratio_low"),
        (rootward.sweep(scenario, {"t_n": [1, 2]}, tmp_path / "s.csv", **options), "t_n"),
        (rootward.check_reducer(scenario), "cases"),
    ):
        assert any(cell in row for table in tables(result) for row in table), cell
        assert len(repr(result).replace(str(tmp_path), "")) < 1000
    assert len(repr(rootward.load_network(rootward.load_scenario(nodes=2000)))) < 100
