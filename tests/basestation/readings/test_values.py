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


@pytest.mark.parametrize(
    "code", ["-9999", "-9999.00", "-999,9", "9999", "65535", "-127", "-6999", "99.0", "99.99", "85"]
)
def test_a_well_known_code_is_refused_until_the_user_says_what_it_is(read, code):
    text, number = column([12, code, 14]), float(code.replace(",", "."))
    with pytest.raises(BadInput, match=r"line 3: .*missing_values.*valid_range"):
        read(text)
    assert held(read(text, missing_values=[number])) == [12, 14]
    assert held(read(text, valid_range="0,50")) == [12, 14]
    assert held(read(text, valid_range=[-1e5, 1e5])) == sorted([12, 14, number])


@pytest.mark.parametrize("cells", [[990, 999, 1013], [-127, -110, -70], [999], [60, 85, 99]])
def test_a_code_among_values_like_it_is_a_reading(read, cells):
    assert held(read(column(cells))) == cells


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (column([-9999, -9999]), {}),
        (column([999.0, 999.0]), {}),
        (column([99.0, 99.0]), {}),
        ("kind,value\npa,1013\ntemp,999\ntemp,999\n", {"group": "kind"}),
        (
            "kind,value\npa,1013\n" + "".join(f"m/s,{x}\n" for x in (*range(10), 99)),
            {"group": "kind"},
        ),
        (column([1, -9999, -6999]), {"missing_values": "-9999"}),
        ("kind,value\npa,99100\ntemp,20\ntemp,9999\n", {"group": "kind"}),
    ],
)
def test_codes_do_not_hide_behind_others(read, text, flags):
    with pytest.raises(BadInput, match="usual code"):
        read(text, **flags)


def test_an_everyday_number_is_not_judged_by_a_small_group(read):
    table = read("g,value\na,12\na,85\nb,99\nb,99\nc,70\n", group="g")
    assert [value for _, value in held(table)] == [12, 85, 99, 99, 70]


@pytest.mark.parametrize("code", [-200, -1, -9.99, 255, 4095])
def test_another_code_that_repeats_far_from_the_others_is_refused(read, code):
    true = list(range(20, 40))
    with pytest.raises(BadInput, match=rf"line 22: .*repeats.*missing_values, as \[{code}\]"):
        read(column([*true, *[code] * 3]))
    assert held(read(column([*true, *[code] * 3]), missing_values=[code])) == true


@pytest.mark.parametrize(
    "cells",
    [
        [-1, -1, -1, *range(20)],
        [0, 0, 0, *range(1000, 1020)],
        [0, 0, 0, 1, 1, 1],
        [*range(20), 500],
        [*(3**n for n in range(12)), 3**11, 3**11],
    ],
    ids=["frost", "switched off", "a switch", "one spike", "a long tail"],
)
def test_ends_that_true_readings_have(read, cells):
    assert held(read(column(cells))) == cells


@pytest.mark.parametrize("rows", ["Total,42|Average,21", "Min,20|Max,22|Mean:,21|Count,2"])
def test_several_summary_rows_are_left_out(read, rows):
    text = "day,value\nmon,20\ntue,22\n" + rows.replace("|", "\n")
    assert held(read(text)) == [20, 22]


@pytest.mark.parametrize(
    "rows",
    [
        "1,mon,20|2,tue,22|3,wed,27|,Total,69",
        "1,mon,20|2,tue,22|3,wed,27|4, Average,23|5, Max,27",
        "1,mon,20|2,tue,22|3,wed,27|Total,,69|Total,,69",
        "1,mon,20|2,tue,22|3,wed,27|Total,,69|Exported by the logger",
        "1,mon,20|2,tue,22|Subtotal,,42|3,wed,27|Subtotal,,27|Total,,69",
        "1,mon,20|2,tue,22|3,Mean,21|4,wed,27|5,Mean,23.0",
    ],
)
def test_summary_rows_are_found_in_any_place(read, rows, caplog):
    assert held(read("n,day,value\n" + rows.replace("|", "\n"))) == [20, 22, 27]
    assert "up the others" in caplog.text


@pytest.mark.parametrize(
    "words", ["good poor average good average", "good poor good good average", "mean " * 5]
)
def test_a_rating_or_a_kind_of_reading_is_no_summary(read, words):
    rows = "".join(f"{n},{word},{n * n}\n" for n, word in enumerate(words.split()))
    assert held(read("n,air,value\n" + rows)) == [0, 1, 4, 9, 16]


@pytest.mark.parametrize("labels", [["a", "b", "Max"], ["a", "total", "b", "total"]])
def test_labels_that_are_no_summary(read, labels):
    assert len(held(read("of,value\n" + "".join(f"{x},1\n" for x in labels)))) == len(labels)


def test_the_samples_of_several_sensors_are_not_one_signal(read):
    text = "sensor_id,value\n" + "".join(f"1,{t}\n2,{-t}\n" for t in range(8))
    flags = {"value": "value", "reducer": "spectrum", "sample_rate": 1, "segment": 8}
    with pytest.raises(BadInput, match=r"one signal; set .* node"):
        read(text, **flags)
    assert read(text, node="sensor_id", **flags).by_node["1"] == {1: [list(range(8))]}
    assert len(held(read(text, group="sensor_id", **flags))) == 2
    assert len(held(read(text.replace("\n2,", "\n1,"), **flags))) == 3


def test_rows_that_name_the_networks_nodes_are_not_dealt_out(read, tmp_path):
    (tmp_path / "n.csv").write_text("node,parent\ngw,\na,gw\n")
    text, flags = "mote,value\na,1\na,2\n", {"network": tmp_path / "n.csv", "value": "value"}
    with pytest.raises(BadInput, match="'mote' names nodes of the network"):
        read(text, **flags)
    assert read(text, node="mote", **flags).by_node == {"a": {1: [1, 2]}}
    assert set(read(text, readings_columns=",value", **flags).by_node) == {"gw", "a"}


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
