import gzip
import re
import subprocess
import sys

import pytest
import tomli_w

from basestation.planning.inputs import load_inputs
from basestation.readings import roles as readings_module
from basestation.scenario.loading import load_scenario, to_tables
from node_agent.errors import BadInput

CLEAN = "epoch,mote,temp,note\n1,1,21.5,a\n1,2,-1234.25,b\n2,1,,c\n2,2,7,d\n"
HELD = {"1": {1: [21.5]}, "2": {1: [-1234.25], 2: [7.0]}}
NAMED = {"node": "mote", "value": "temp", "round": "epoch"}
BODY = CLEAN.partition("\n")[2]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(content, name="r.csv", **flags):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        flags = flags if "network" in flags else {"nodes": 4} | flags
        return load_inputs(load_scenario(readings=tmp_path / name, **flags))

    return load


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " ", ", ", " ; ")),
        GERMAN,
        GERMAN.replace("1234,", "1.234,"),
        GERMAN.replace("-1234,", "\u22121\u00a0234,"),
        CLEAN.replace("-1234.25", '"-1,234.25"'),
        CLEAN.replace("21.5", '"21,5"').replace("-1234.25", '"-1234,25"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        " Epoch ,MOTE,Temp ,note\n" + BODY,
        "Temp,,,\nMote log, by epoch\nexported 2024-01-31\n\n" + CLEAN,
        "sep=;\n" + GERMAN,
        "# " + CLEAN + "# 3,1,99,x\n",
        CLEAN + CLEAN.partition("\n")[0],
        CLEAN + "Total,,-1205.75,\n",
        re.sub(r"(?m)^(\d),(\d)", r"\1.0,\2.0", CLEAN),
        re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace('"b"', '"b\nb,""b"'),
        CLEAN.replace(",,", ",NaN,"),
        "epoch  mote      temp  note\n    1     1      21.5  a\n    1     2  -1234.25  b\n"
        "    2     1       NaN  c\n    2     2         7  d\n",
    ],
)
def test_files_as_people_save_them(load, text):
    table = load(text, **NAMED).table
    assert (table.labels, table.by_node) == ([1, 2], HELD)


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "E,M,T,N\n" + BODY,
        "My motes\n\n# a remark\n" + BODY,
        GERMAN.partition("\n")[2],
        BODY.replace(",", " "),
        re.sub(r"(?m)^.+", r" \g<0> ", BODY.replace(",", " ")),
    ],
)
def test_named_columns(load, text):
    assert load(text, readings_columns="epoch,mote,temp,", **NAMED).table.by_node == HELD


@pytest.mark.parametrize("first", ["1,", "1,NaN", "#7,5"])
def test_an_odd_first_row_is_not_taken_for_a_header(load, first, caplog):
    load(f"{first}\n2,3\n3,4\n", readings_columns="node,value")
    assert "line 1" in caplog.text


def test_a_row_that_may_be_cut_off_gets_a_notice(load, caplog):
    load(CLEAN + "3,1,2", **NAMED)
    assert "1 row with fewer than 4 cells, the first on line 6" in caplog.text


def test_gzip(load):
    packed = gzip.compress(CLEAN.encode())
    assert load(packed, "r.csv.gz", **NAMED).table.by_node == HELD
    with pytest.raises(BadInput, match="not a whole gzip file"):
        load(packed[:-9], "r.csv.gz", **NAMED)


@pytest.mark.parametrize(
    ("text", "flags", "value"),
    [
        ("value\n21,5\n", {}, 21.5),
        ("node;value;rh\n1;21,919;40,5\n", {}, 21.919),
        ("node;value\n1;21,919\n", {"decimal": "comma"}, 21.919),
        ("node;value\n1;21,919\n", {"decimal": "point"}, 21919),
        ("node;value\n1;21.919\n", {}, 21.919),
        ("node;value\n1;21.919\n", {"decimal": "comma"}, 21919),
    ],
)
def test_decimal_marks(load, text, flags, value):
    assert list(load(text, **flags).table.by_node.values()) == [{1: [value]}]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ('node,value,n\n1,2,"a\nb"\n\n1,warm,c\n', {}, "line 5: value cannot be 'warm'"),
        ("node,value\n1,inf\n", {}, "line 2: value cannot be 'inf'"),
        ("node,value\n1,1e999\n", {}, "line 2: value cannot be"),
        ("node,value\n1,1_0\n", {}, "line 2: value cannot be"),
        ("node;value\n1;1,234\n", {}, "line 2: .*set decimal"),
        ("node;value;rh\n1;1.234;0,5\n", {}, "line 2: .*set decimal"),
        ("node,value\n1,2\n1,2\n1,21,5\n", {}, "line 4: 3 cells, but the table has 2"),
        ('node,value,n\n1,2,"open\n1,3,x\n', {}, "line 2: broken quotes"),
        ("node rh value v\n1 2 3 4\n1 2 3 4\n1 2 4\n", {}, "line 4: .*which is empty"),
        ("1,2\n1,3\n", {}, "no header"),
        ("a,b\n1,2\n", {}, "which column holds the readings"),
        (CLEAN, {"value": "tmep"}, "did you mean 'temp'"),
        (BODY, {"readings_columns": "node,value"}, "4 cells, but `columns` has 2"),
        ("value,node\n1,2\n", {"readings_columns": "node,value"}, "contradicts"),
        (CLEAN.encode("utf-16"), NAMED, "not UTF-8"),
        (CLEAN.encode("utf-16-le"), NAMED, "not UTF-8"),
        ("node,value\nx,1\n", {}, "every row is of an unknown node"),
        ("node,value\n1,\n", {}, "no row has a reading"),
        ("round,value\n1,1\n2,1\nthree,1\n", {}, "line 4: round cannot be 'three'"),
        ("round,value\n1,1\n", {"window": "1h"}, "holds numbers, not dates"),
        ("round,value\n2024-01-01,1\n", {"window": 5}, "window needs a unit"),
        ("round,value\n01/02/2024,1\n", {}, "day or month first"),
        ("round,value\n2024-01-01T00:00Z,1\n2024-01-01T00:00,1\n", {}, "line 3: .*time zone"),
        ("value\n1\n", {"window": 5}, "window needs a column"),
        ("value\n1\n", {"window": "5 parsecs"}, "a time such as"),
        ("value\n1\n", {"sensor": "s.py:read"}, "both a file and a sensor"),
        ("value\n1\n", {"reducer": "spectrum"}, "set sample_rate"),
        ("value\n1\n", {"reducer": "spectrum", "sample_rate": 1}, "a segment needs 256"),
    ],
)
def test_what_cannot_be_read_names_its_cause(load, text, flags, message):
    with pytest.raises(BadInput, match=message):
        load(text, **flags)


def test_limits_apply_to_the_content_before_it_is_parsed(load, monkeypatch, tmp_path):
    monkeypatch.setattr(readings_module, "MAX_ROWS", 1000)
    with pytest.raises(BadInput, match="over the limit of 1,000 rows"):
        load(gzip.compress(b'"\n' * 1002), "r.csv.gz")
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(BadInput, match="over the limit of 2,048 MB"):
        load_inputs(load_scenario(readings=tmp_path / "huge.csv"))


def test_notices_count_what_is_left_out(load, tmp_path, caplog):
    (tmp_path / "n.csv").write_text("src,dst\n007,0\n0,far\n")
    text = "node,round,value\n7,1,1\n7,2,\n7,2,nan\n99,3,junk\nfar,2,5\n7,1,2\n7,1,3\n7,1,4\n"
    inputs = load(text, network=tmp_path / "n.csv", root="0")
    assert inputs.table.by_node == {"007": {1: [1, 2, 3, 4]}, "far": {2: [5]}}
    assert (inputs.table.labels, inputs.model.network.units) == ([1, 2], (0, 2))
    assert "skipped 2 empty or NaN cells in value, the first on line 3" in caplog.text
    assert "1 row of unknown nodes, the first on line 5: '99'" in caplog.text
    assert "their readings are missing: 'far'" in caplog.text


def test_rows_are_dealt_in_contiguous_blocks(load):
    inputs = load("x\n" + "".join(f"{i}\n" for i in range(10)))
    blocks = [inputs.table.by_node[node][1] for node in inputs.model.network.ids]
    assert blocks == [[0, 1], [2, 3, 4], [5, 6], [7, 8, 9]]


@pytest.mark.parametrize(
    ("cells", "flags", "labels", "rounds"),
    [
        (["10", "9", "10.0"], {}, [9, 10], [2, 1, 2]),
        (["19", "-1", "10", "45"], {"window": 10}, [-10, 10, 40], [2, 1, 2, 3]),
        (["0.3", "0.29"], {"window": 0.1}, [0.2, 0.3], [2, 1]),
        ([str(2**60 + 1), str(2**60)], {}, [2**60, 2**60 + 1], [2, 1]),
        (["Tue", "Mon", "Tue"], {}, ["Tue", "Mon"], [1, 2, 1]),
        (["9:59:59.5", "10:00"], {"window": "1h"}, ["09:00:00", "10:00:00"], [1, 2]),
        (
            ["2024-01-31T12:10+02:00", "2024-01-31 10:19:59Z"],
            {"window": "10min"},
            ["2024-01-31T10:10:00Z"],
            [1, 1],
        ),
        (
            ["1/31/2024 12:05 AM", "1/2/2024 1:05 PM"],
            {},
            ["2024-01-02T13:05:00", "2024-01-31T00:05:00"],
            [2, 1],
        ),
        (["0001-01-01"], {"window": "7d"}, ["0001-01-01T00:00:00"], [1]),
        (["01/02/2024"], {"dates": "day-first"}, ["2024-02-01T00:00:00"], [1]),
        (["01.02.2024 06:30"], {"window": "1d"}, ["2024-02-01T00:00:00"], [1]),
    ],
)
def test_rounds(load, cells, flags, labels, rounds):
    rows = "".join(f"1,{cell},{i}\n" for i, cell in enumerate(cells))
    table = load("node,round,value\n" + rows, **flags).table
    found = {int(i): number for number, held in table.by_node["1"].items() for i in held}
    assert (table.labels, found) == (labels, dict(enumerate(rounds)))


def test_times_of_day_keep_their_date(load):
    text = "date,time,value\n2024-01-02,10:00:00,1\n2024-01-01,10:30:00,2\n"
    table = load(text, round="time", window="1h").table
    assert table.labels == ["2024-01-01T10:00:00", "2024-01-02T10:00:00"]


def test_groups_and_a_histograms_range(load, caplog):
    text = "node,zone,value\n1,NA,5\n1,\u00e9,-2\n1,e\u0301,9\n1,,100\n1,na,6\n"
    inputs = load(text, group="zone", reducer="histogram")
    assert inputs.table.by_node["1"][1] == [["NA", 5], ["\u00e9", -2], ["\u00e9", 9], ["na", 6]]
    assert inputs.reducer.options == {"low": -2, "high": 9, "grouped": True}
    assert "'NA', 'na' are two groups" in caplog.text


@pytest.mark.parametrize(
    ("cells", "different"),
    [("7 7.0 7.5 7.50", 2), ("7 007", 2), ("90071992547409921 90071992547409922", 2), ("a a 1", 2)],
)
def test_distinct_reads_numbers_or_text(load, cells, different):
    rows = "".join(f"1,{cell}\n" for cell in cells.split())
    held = load("node,value\n" + rows, reducer="distinct").table.by_node["1"][1]
    assert len(set(held)) == different


def test_windows_overlap_and_span_no_gap(load):
    rows = [f"1,{'' if i == 13 else i}\n2,{-i}\n" for i in range(23)]
    table = load("node,value\n" + "".join(rows), reducer="spectrum", segment=8, sample_rate=1).table
    assert table.by_node["1"][1] == [list(range(start, start + 8)) for start in (0, 4, 14)]
    assert [window[0] for window in table.by_node["2"][1]] == [0, -4, -8, -12]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"value": "x"}, "value describes a file"),
        ({"range": 3}, "range needs a file"),
        ({"reducer": "histogram", "sensor": "s.py:read"}, "set low and high"),
        ({"reducer": "spectrum", "segment": 65536}, "set packet to at most"),
    ],
)
def test_keys_that_cannot_work_are_refused(flags, message):
    with pytest.raises(BadInput, match=message):
        load_inputs(load_scenario(**flags))


def test_keys_with_no_effect_get_a_notice(tmp_path, caplog):
    (tmp_path / "n.csv").write_text("node,parent\n0,\n")
    load_inputs(load_scenario(network=tmp_path / "n.csv", range=3, nodes=9, bins=4))
    assert "not using nodes, range" in caplog.text and "not using bins" in caplog.text


def test_a_resolved_scenario_loads_again(tmp_path):
    flags = {"quantiles": "0.1,1", "low": -1, "window": 0.5, "both_ways": True, "decimal": "comma"}
    scenario = load_scenario(readings="r.csv", readings_columns="a,,b", network="n.gml", **flags)
    (tmp_path / "s.toml").write_text(tomli_w.dumps(to_tables(scenario)))
    assert load_scenario(tmp_path / "s.toml") == scenario


def test_node_tables_and_readings_need_no_heavy_library(tmp_path):
    (tmp_path / "n.csv").write_text("node,parent\n0,\n")
    (tmp_path / "r.csv").write_text("node,value\n0,1\n")
    code = """if True:
        import sys
        from basestation.planning.inputs import load_inputs
        from basestation.scenario.loading import load_scenario
        load_inputs(load_scenario())
        load_inputs(load_scenario(network="n.csv", readings="r.csv"))
        print({"numpy", "scipy", "networkx", "matplotlib"} & sys.modules.keys())
    """
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"set()\n"


@pytest.mark.parametrize("other", ["1", "NA"])
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("9007199254740993", 2**53 + 1),
        ("-9007199254740993.0", -(2**53) - 1),
        ("9007199254740993,00", 2**53 + 1),
        ("9,007,199,254,740,993", 2**53 + 1),
        ("9.007.199.254.740.993", 2**53 + 1),
        ("18446744073709551615", 2**64 - 1),
        ("9007199254740994", 2.0**53 + 2),
        ("9007199254740993.5", 2.0**53 + 2),
        ("100000000000000000000", 1e20),
        ("1.2345678901234567E+18", 1.2345678901234567e18),
        ("1e23", 1e23),
    ],
)
def test_only_whole_numbers_that_a_float_would_round_are_ints(load, cell, value, other):
    held = load(f"node;value\n1;{cell}\n2;7\n3;{other}\n").table.by_node
    assert repr([held["1"], held["2"]]) == repr([{1: [value]}, {1: [7.0]}])


@pytest.mark.parametrize("whole", [2**64 + 1, -(2**63) - 1])
def test_a_whole_number_over_64_bits_is_not_rounded(load, whole):
    with pytest.raises(BadInput, match=f"line 3: value cannot be '{whole}'.*over 64 bits"):
        load(f"node,value\n1,1\n2,{whole}\n")


def test_a_histograms_own_range_holds_long_whole_numbers(load):
    least, most = 2**60 - 1, 2**61 + 1
    options = load(f"value\n{least}\n{most}\n", reducer="histogram").reducer.options
    assert float(options["low"]) <= least and most <= float(options["high"])
