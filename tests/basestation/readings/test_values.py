import json

import pytest

from node_agent.errors import BadInput
from tests.support import rootward

ANNOTATIONS = (
    "#group,false,false,true,true\n#datatype,string,double,string,string\n#default,_result,,,\n"
)
INFLUX = ANNOTATIONS + ",result,_value,_field,_measurement\n"


def held(table):
    return sorted(x for node in table.by_node.values() for each in node.values() for x in each)


def column(cells):
    return "t;value\n" + "".join(f"{t};{cell}\n" for t, cell in enumerate(cells))


@pytest.mark.parametrize("code", ["-9999", "-9999.00", "-999,9", "9999", "65535", "-127", "-6999"])
def test_a_well_known_code_is_refused_until_the_user_says_what_it_is(read, code):
    text, number = column([12, code, 14]), float(code.replace(",", "."))
    with pytest.raises(BadInput, match=r"line 3: .*missing_values.*valid_range"):
        read(text)
    assert held(read(text, missing_values=[number])) == [12, 14]
    assert held(read(text, valid_range="0,50")) == [12, 14]
    assert held(read(text, valid_range=[-1e5, 1e5])) == sorted([12, 14, number])


@pytest.mark.parametrize("cells", [[990, 999, 1013], [-127, -110, -70], [999]])
def test_a_code_among_values_like_it_is_a_reading(read, cells):
    assert held(read(column(cells))) == cells


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (column([-9999, -9999]), {}),
        (column([1, -9999, -6999]), {"missing_values": "-9999"}),
        ("kind,value\npa,99100\ntemp,20\ntemp,9999\n", {"group": "kind"}),
    ],
)
def test_codes_do_not_hide_behind_others(read, text, flags):
    with pytest.raises(BadInput, match="usual code"):
        read(text, **flags)


def test_words_and_the_ends_of_the_range(read):
    cells = [0, "err", "Unavailable", "unknown", 85.0, 100, 100.5, "INF"]
    table = read(
        column(cells).replace("t;", "round;"), missing_values="ERR,85,inf", valid_range=[0, 100]
    )
    assert (held(table), table.skipped) == ([0, 100], dict.fromkeys([2, 3, 4, 5, 7, 8], 1))


def test_unknown_is_a_word_in_a_column_of_text(read):
    text = column(["open", "unknown", "n.c."])
    assert held(read(text, reducer="distinct", missing_values="N.C.")) == ["open", "unknown"]


@pytest.mark.parametrize("unit", [" \u00b0C", "%", " \u00b5g/m3", "hPa", " m s-1"])
def test_a_unit_in_each_cell(read, unit):
    assert held(read(column([f"-4,5{unit}", "NaN", f"12{unit}"]))) == [-4.5, 12]


@pytest.mark.parametrize("cells", [["900 W", "1.2 kW"], ["9 W", "12"], ["9", "12 k"], ["0x10"]])
def test_units_that_differ_are_refused(read, cells):
    with pytest.raises(BadInput, match=f"cannot be '{cells[-1]}'"):
        read(column(cells))


def test_each_group_has_its_own_unit(read):
    assert held(read("g,value\na,1 V\nb,2 A\n", group="g")) == [["a", 1], ["b", 2]]


@pytest.mark.parametrize("units", ["s,degC", ",[K]", "UTC,\u00b0C\n,%"])
def test_rows_of_units(read, units):
    assert held(read(f"t,value\n{units}\n1,20\n2,21\n")) == [20, 21]


def test_influx_tables_are_joined_but_their_fields_are_not(read):
    text = f"{INFLUX},,20,temp,air\n\n{INFLUX},,50,rh,air\n"
    assert held(read(text, group="_field")) == [["rh", 50], ["temp", 20]]
    for flags in ({}, {"group": "_measurement"}):
        with pytest.raises(BadInput, match="set group = '_field'"):
            read(text, **flags)


def test_an_influx_table_with_other_columns_is_refused(read):
    other = ANNOTATIONS + ",result,_field,_value,_measurement\n,,7,1,air\n"
    with pytest.raises(BadInput, match="line 10: a second header"):
        read(f"{INFLUX},,20,temp,air\n\n{other}")


def test_the_record_counts_skipped_readings(tmp_path):
    (tmp_path / "r.csv").write_text("round,value\n1,5\n1,-9999\n1,\n2,6\n")
    flags = "simulate --nodes 2 --scheduler all --readings r.csv --missing-values -9999 --out run"
    rootward(*flags.split(), cwd=tmp_path)
    records = map(json.loads, (tmp_path / "run/latency.jsonl").read_text().splitlines())
    assert [(r["result"]["sum"], r.get("skipped_readings")) for r in records] == [(5, 2), (6, None)]


def test_a_live_sensors_codes_are_skipped_and_counted(tmp_path):
    given = "[20, -127, 'ERR', None, array.array('f', [-9.9])[0]]"
    (tmp_path / "s.py").write_text(f"import array\ndef read(node): return {given}\n")
    flags = "emulate --nodes=5 --scheduler=all --timing=real --rounds=1 --sensor=s.py:read"
    rootward(
        *flags.split(),
        "--out=run",
        "--missing-values=err,-9.9",
        "--valid-range=-40,85",
        cwd=tmp_path,
    )
    record = json.loads((tmp_path / "run/latency.jsonl").read_text())
    assert (record["status"], record["result"]["sum"]) == ("complete", 100)
    assert record["skipped_readings"] == 20
