"""Workbooks, Parquet, JSON lines and frames give what the same table gives as CSV."""

import csv
import gzip
import json
import sys
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from basestation.network.loader import load_network
from basestation.planning.inputs import load_inputs
from basestation.readings import roles
from basestation.scenario.loading import load_scenario
from basestation.tables import formats
from node_agent.errors import BadInput

NAMES = ["time", "node", "place", "value"]
ROWS = [
    [datetime(2025, 3, 1), 1, "a;b, c", 1.234],
    [datetime(2025, 3, 1, 0, 30), 2, "NA", 20.1],
    [datetime(2025, 3, 1, 1), 2, "NA", None],
    [datetime(2025, 3, 1, 1, 0, 0, 500_000), 1, "a;b, c", -3.0],
]
KEYS = {"round": "time", "window": "1h", "group": "place", "value": "value"}


def as_csv(path, names, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([names, *rows])
    return path


def as_workbook(path, names, rows, others=()):
    book = openpyxl.Workbook()
    for title, filling in (*others, ("Data", [names, *rows])):
        sheet = book.create_sheet(title)
        for row in filling:
            sheet.append(row)
    book.save(path)
    return path


def as_parquet(path, names, rows):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(list(zip(*rows, strict=True)), names), path)
    return path


def as_json_lines(path, names, rows):
    records = (dict(zip(names, row, strict=True)) for row in rows)
    text = "".join(json.dumps(record, default=str) + "\n" for record in records).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def as_pandas(_, names, rows):
    import pandas

    return pandas.DataFrame(rows, columns=names).set_index(names[0])


def as_polars(_, names, rows):
    import polars

    return polars.DataFrame(rows, schema=names, orient="row")


FILES = {
    "t.xlsx": as_workbook,
    "t.parquet": as_parquet,
    "t.jsonl": as_json_lines,
    "t.ndjson.gz": as_json_lines,
}
SOURCES = FILES | {"pandas": as_pandas, "polars": as_polars}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def readings(source, **keys):
    return load_inputs(load_scenario(nodes=3, readings=source, **keys)).table


def flat(source, **keys):
    held = readings(source, **keys).by_node.values()
    return sorted(value for rounds in held for values in rounds.values() for value in values)


@pytest.mark.parametrize("name", SOURCES)
def test_readings_are_those_of_the_csv_file(tmp_path, name):
    expected = readings(as_csv(tmp_path / "t.csv", NAMES, ROWS), **KEYS)
    assert expected.sizes == {1: 2, 2: 1}
    assert readings(SOURCES[name](tmp_path / name, NAMES, ROWS), **KEYS) == expected


@pytest.mark.parametrize("name", SOURCES)
def test_a_network_comes_from_any_format(tmp_path, name):
    rows = [["gw", None, None], ["a", "gw", 2.5], ["b", "a", None]]
    source = SOURCES[name](tmp_path / name, ["node", "parent", "t_n"], rows)
    network = load_network(load_scenario(network=source))
    assert (list(network.ids), list(network.t_n[1:])) == (["gw", "a", "b"], [2.5, 1])


@pytest.mark.parametrize("name", SOURCES)
def test_true_numbers_and_ids_pass_unchanged(tmp_path, name):
    source = SOURCES[name](tmp_path / name, ["meter", "value"], [["# 1", 1.234], ["x", 2.345]])
    assert flat(source) == flat(source, decimal="comma") == [1.234, 2.345]


def test_a_meters_times_of_day_may_be_durations(tmp_path):
    rows = [[date(2025, 3, day), timedelta(hours=hour), 5] for day in (1, 2) for hour in (12, 24)]
    book = as_workbook(tmp_path / "t.xlsx", ["date", "time", "value"], rows)
    labels = [label[8:13] for label in readings(book, round="time").labels]
    assert labels == ["01T12", "02T00", "02T12", "03T00"]


def test_a_node_that_others_name_is_no_summary(tmp_path):
    path = as_csv(tmp_path / "t.csv", ["node", "parent"], [["a", "sum"], ["b", "a"], ["sum", ""]])
    assert list(load_network(load_scenario(network=path)).ids) == ["sum", "a", "b"]


@pytest.mark.parametrize(("name", "line"), [("t.xlsx", 4), ("t.parquet", 3), ("t.jsonl", 3)])
def test_the_same_checks_name_the_row(tmp_path, name, line):
    rows = [["two\nlines", 20.0], ["b", 21.0], ["c", -9999.0]]
    with pytest.raises(BadInput, match=f"line {line}: value cannot be '-9999"):
        readings(FILES[name](tmp_path / name, ["note", "value"], rows))


@pytest.mark.parametrize("name", FILES)
def test_limits_hold_for_the_unpacked_data(tmp_path, monkeypatch, name):
    path = FILES[name](tmp_path / name, ["note", "value"], [["x" * 1000, 1]] * 200)
    with monkeypatch.context() as patch:
        patch.setattr(roles, "MAX_ROWS", 100)
        with pytest.raises(BadInput, match="limit of 100 rows"):
            readings(path)
    monkeypatch.setattr(formats, "MAX_BYTES", 100_000)
    with pytest.raises(BadInput, match=r"over the limit of \d+ MB"):
        readings(path)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.jsonl"])
def test_a_file_that_was_cut_off_is_refused(tmp_path, name):
    path = FILES[name](tmp_path / name, NAMES, ROWS)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BadInput, match=r"not a (valid|JSON)"):
        readings(path, **KEYS)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.jsonl"])
def test_a_file_with_the_wrong_name_says_the_right_one(tmp_path, name):
    path = FILES[name](tmp_path / name, NAMES, ROWS).rename(tmp_path / "t.csv")
    with pytest.raises(BadInput, match=f"end its name in {name[1:]}"):
        readings(path, **KEYS)


def test_several_filled_sheets_need_a_key(tmp_path):
    path = as_workbook(tmp_path / "t.xlsx", ["value"], [[5]], [("Notes", [["value"], [7]])])
    with pytest.raises(BadInput, match="Set `sheet` to one of 'Notes', 'Data'"):
        readings(path)
    with pytest.raises(BadInput, match="no sheet 'Dta'"):
        readings(path, sheet="Dta")
    assert flat(path, sheet="data") == [5]


def test_a_sheet_may_have_a_title_a_total_and_times_of_day(tmp_path):
    day = datetime(2025, 3, 1)
    rows = [
        [],
        ["date", "time", "kWh"],
        [day, time(0), 1],
        [day, time(9, 5), 2],
        ["Total", None, 3],
    ]
    table = readings(as_workbook(tmp_path / "t.xlsx", ["Meter 7"], rows), value="kWh", round="time")
    assert table.labels == ["2025-03-01T00:00:00", "2025-03-01T09:05:00"]


def test_a_sheet_that_understates_its_size_is_read_whole(tmp_path):
    whole = zipfile.ZipFile(as_workbook(tmp_path / "whole.xlsx", ["value"], [[1], [2], [3]]))
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as out:
        parts = {name: whole.read(name) for name in whole.namelist()}
        assert any(b"A1:A4" in part for part in parts.values())
        for name, part in parts.items():
            out.writestr(name, part.replace(b"A1:A4", b"A1:A2"))
    assert flat(tmp_path / "t.xlsx") == [1, 2, 3]


def test_text_with_decimal_commas_does_not_change_a_true_number(tmp_path):
    path = as_workbook(tmp_path / "t.xlsx", ["value"], [["1,5"], [1.234]])
    with pytest.raises(BadInput, match="set decimal"):
        readings(path)
    assert flat(path, decimal="comma") == [1.234, 1.5]


def test_json_objects_may_nest_and_differ(tmp_path):
    text = '{"up": 1}\n\n{"data": {"t": 20.5}, "up": 2}\r\n{"data": {"t": NaN}}\n{"data": {"t": 3}}'
    (tmp_path / "t.jsonl").write_text("\ufeff" + text)
    assert flat(tmp_path / "t.jsonl", value="data.t") == [3, 20.5]


def test_parquets_narrow_floats_and_nanoseconds(tmp_path):
    import pyarrow.parquet

    times = pyarrow.array([1_740_823_200_000_000_001], pyarrow.timestamp("ns", "Europe/Berlin"))
    columns = {"round": times, "value": pyarrow.array([20.1], pyarrow.float32())}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    assert flat(tmp_path / "t.parquet") == [20.1]
    assert readings(tmp_path / "t.parquet").labels == ["2025-03-01T10:00:00Z"]


def test_without_pyarrow_the_message_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "t.parquet").write_bytes(b"PAR1")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(BadInput, match=r"PyArrow.*\[parquet\]"):
        readings(tmp_path / "t.parquet")


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_r_gives_its_row_names_no_header(values, separator):
    text = '"node"|"co2"\n"140"|1|500\n"141"|2|520\n'.replace("|", separator)
    assert values(text) == [500, 520]


def test_an_unquoted_decimal_comma_is_not_taken_for_row_names(values):
    with pytest.raises(BadInput, match=r"3 cells.*`columns`"):
        values("node,value\n1,20,5\n2,21,5\n")
