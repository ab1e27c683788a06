"""A guess may refuse a table, but never drops, merges or changes its rows."""

import pytest

from node_agent.errors import BadInput


@pytest.fixture
def rounds(read):
    """Each round's readings in rising order, by its label. A `|` ends a row."""

    def rounds(text, **flags):
        table = read(text.replace("|", "\n") + "\n", **flags)
        return {
            label: sorted(x for held in table.by_node.values() for x in held.get(number, ()))
            for number, label in enumerate(table.labels, 1)
        }

    return rounds


def everything(by_round):
    return sorted(value for values in by_round.values() for value in values)


@pytest.mark.parametrize(
    ("rows", "flags", "kept"),
    [
        ("1,1,now,20|2,1,now,21|1,2,mean,22|2,2,mean,23", {"round": "t"}, [20, 21, 22, 23]),
        ("1,1,now,20|2,1,now,22|3,2,mean,21", {"round": "t"}, [20, 21, 22]),
        ("1,1,now,20|2,1,now,22|3,2,mean,21", {}, [20, 21, 22]),
        ("1,1,now,20|2,1,now,21|3,1,mean,30", {"round": "t"}, [20, 21, 30]),
        ("1,1,good,20|2,1,bad,22|3,1,average,21", {"round": "t"}, [20, 21, 22]),
        ("1,1,good,20|1,1,bad,22|1,1,average,21|1,1,good,30", {}, [20, 21, 22, 30]),
        ("1,1,now,0|2,1,now,0|3,1,total,0", {"round": "t"}, [0, 0, 0]),
        ("1,1,now,20|2,1,now,21|3,1,'Total,30", {}, [20, 21, 30]),
    ],
)
def test_a_labelled_row_with_its_own_node_or_time_is_a_reading(rounds, rows, flags, kept):
    assert everything(rounds("t,node,statistic,value|" + rows, value="value", **flags)) == kept


@pytest.mark.parametrize("last", ["Total,99", "Total,42|Max,30", "max,5|Total,47"])
def test_a_summary_that_does_not_add_up_is_refused(rounds, last):
    with pytest.raises(BadInput, match="'Total' looks like a summary"):
        rounds("day,value|mon,20|tue,22|" + last)


def test_a_total_with_a_time_of_its_own_may_add_up_by_chance(rounds):
    with pytest.raises(BadInput, match="'total' looks like a summary"):
        rounds("round,kind,value|1,day,20|2,night,22|3,total,42")


def test_a_total_in_another_language_is_not_added_again(rounds):
    assert rounds("Tag;kWh|Mo;1,5|Di;2,5|Summe;4,0", value="kWh") == {1: [1.5, 2.5]}


@pytest.mark.parametrize(
    "text",
    [
        "round,value|1,20|2,21|round,value,hum|3,22,50|4,23,51",
        "1,20|2,21|round,value|3,22|4,23",
        "word|the|value|of|it",
    ],
)
def test_rows_of_data_are_not_taken_for_titles(rounds, text):
    with pytest.raises(BadInput, match="line 2 looks like data, but stands above the header"):
        rounds(text, value="value", reducer="distinct")


@pytest.mark.parametrize("title", ["Latitude,52.1", "lat,lon,height|52.1,13.4,38", "2025"])
def test_titles_may_have_figures(rounds, title):
    assert rounds(f"{title}|round,value|1,20|2,21") == {1: [20], 2: [21]}


def test_a_reading_of_text_is_not_taken_for_a_row_of_units(rounds):
    with pytest.raises(BadInput, match="line 2: it may be a reading or a row of units"):
        rounds("path,ms|/index,n/v|/a,5|/b,6", value="path", reducer="distinct")


@pytest.mark.parametrize(
    "text", ['"value" "cyl"|"Mazda RX4" 21 6|"Datsun" 22 4', '"t","value"|"100",21,|"200",22,']
)
def test_only_rs_row_names_shift_the_header(rounds, text):
    assert rounds(text) == {1: [21, 22]}


@pytest.mark.parametrize("footer", ["Exported by the app;", "Exported by the app", "a;|b;|c;"])
def test_a_footer_with_no_value_is_skipped(rounds, footer):
    text = f"date;litres|2025-03-01;10|2025-03-02;12|;|{footer}"
    expected = {"2025-03-01T00:00:00": [10], "2025-03-02T00:00:00": [12]}
    assert rounds(text, value="litres", round="date") == expected


def test_a_time_with_no_value_is_still_a_round(rounds):
    assert list(rounds("round,value|1,5|2,|3,7|4,")) == [1, 2, 3, 4]


OVERLAP = "node,time,record,mm|1,{0},7,1|1,{1},8,2|node,time,record,mm|1,{1},8,2|1,{2},9,2"


@pytest.mark.parametrize("flags", [{}, {"round": "time"}, {"round": "record"}])
@pytest.mark.parametrize("form", ["2025-03-01 1{}:00", "170000000{}", "0{}:30:00"])
def test_rows_that_repeat_in_every_cell_need_a_key(rounds, form, flags):
    text = OVERLAP.format(*map(form.format, range(3))).replace("time", "quando")
    flags = {key: name.replace("time", "quando") for key, name in flags.items()}
    with pytest.raises(BadInput, match=r"line 5: it repeats line 3.*repeated_rows"):
        rounds(text, value="mm", **flags)
    assert everything(rounds(text, value="mm", repeated_rows="drop", **flags)) == [1, 2, 2]
    assert everything(rounds(text, value="mm", repeated_rows="keep", **flags)) == [1, 2, 2, 2]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("round,value|1,5|1,5", {}),
        ("time,record,value|2025-03-01,1,5|2025-03-01,2,5", {"round": "time"}),
        ("time,value|23:00,5|01:00,|23:00,5", {"round": "time", "time_order": "rising"}),
    ],
)
def test_equal_readings_that_are_no_copies(rounds, text, flags):
    assert everything(rounds(text, **flags)) == [5, 5]


@pytest.mark.parametrize(
    "units",
    [
        ("mW", "MW"),
        ("кВт·ч", "м³"),
        ("Temperatur", "Luftfeuchte"),
        ("in", "mm"),
        ("kWh", "m3"),
        ("kWh", "m³"),
        ("°C", "%"),
        ("C", "F"),
        ("µg/m³", "ppm"),
        ("kWh", "Stück"),
    ],
)
def test_a_column_of_units_is_known_by_its_cells(rounds, units):
    text = "Menge,Einheit|" + "|".join([f"11,{units[0]}"] * 300 + [f"12,{units[1]}"])
    with pytest.raises(BadInput, match="would be mixed; set group = 'Einheit'"):
        rounds(text, value="Menge")
    assert len(rounds(text, value="Menge", group="Einheit")[1]) == 301
    assert len(rounds(text, readings_columns=["value", ""])[1]) == 301


@pytest.mark.parametrize(
    "words",
    [
        ("A", "C"),
        ("N", "S"),
        ("L1", "L2"),
        ("ok", "low"),
        ("m", "f"),
        ("in", "out"),
        ("web", "db"),
        ("humid", "temperate"),
    ],
)
def test_other_words_are_no_units(rounds, words):
    assert rounds(f"value,kind|11,{words[0]}|12,{words[1]}") == {1: [11, 12]}


@pytest.mark.parametrize("spellings", [("kWh", "KWH"), ("m3", "m³")])
def test_one_unit_may_be_spelt_in_two_ways(rounds, spellings):
    assert rounds("value,unit|11,{}|12,{}".format(*spellings)) == {1: [11, 12]}


def test_home_assistants_entities_are_not_mixed(rounds):
    text = "entity_id,state|sensor.shed_temperature,20|sensor.shed_humidity,21"
    with pytest.raises(BadInput, match="set group or node = 'entity_id'"):
        rounds(text, value="state")


def test_quantities_with_any_names_show_by_their_sizes(rounds):
    text = "round,node,suure,value|1,1,lämpö,20|1,1,paine,{}|2,1,lämpö,21|2,1,paine,{}"
    with pytest.raises(BadInput, match="set group = 'suure'"):
        rounds(text.format(1010, 1012))
    assert rounds(text.format(24, 25)) == {1: [20, 24], 2: [21, 25]}
    assert rounds("round,state,value|1,off,1|2,off,2|3,on,900|4,on,901")[4] == [901]


BOOTS = "node,uptime_s,value|1,0,20|1,60,21|1,120,22|2,0,5|2,60,6|1,0,10|1,60,11"


@pytest.mark.parametrize("flags", [{}, {"window": "120"}])
def test_a_clock_that_restarts_is_refused(rounds, flags):
    with pytest.raises(BadInput, match=r"line 7: uptime_s starts again.*time_order"):
        rounds(BOOTS, round="uptime_s", **flags)


def test_boots_are_kept_apart_or_merged_by_the_key(rounds):
    keys = {"round": "uptime_s", "window": "120"}
    assert rounds(BOOTS, time_order="rising", **keys) == {
        "boot 1 at 0": [5, 6, 20, 21],
        "boot 1 at 120": [22],
        "boot 2 at 0": [10, 11],
    }
    assert rounds(BOOTS, time_order="any", **keys) == {0: [5, 6, 10, 11, 20, 21], 120: [22]}


@pytest.mark.parametrize(
    "text", ["time,value|120,1|60,2|0,3", "time,value|0,1|61,2|60,3", "round,value|1,1|9,2|1,3"]
)
def test_other_orders_are_no_restart(rounds, text):
    assert everything(rounds(text, round=text.partition(",")[0])) == [1, 2, 3]


@pytest.mark.parametrize(
    ("unset", "now", "flags"),
    [
        ("1970-01-01 00:00:12", "2025-03-01 10:{}0", {"window": "1h"}),
        ("2000-01-01 00:00:12", "2025-03-01 10:{}0", {}),
        ("1969-12-31T19:00:12-05:00", "2025-03-01T10:{}0Z", {}),
        ("12", "17000000{}0", {"time_format": "unix"}),
        ("12000", "17000000{}0000", {"window": "60000"}),
    ],
)
def test_rows_of_a_clock_that_was_not_set_are_refused(rounds, unset, now, flags):
    text = f"time,value|{unset},1|{now.format(1)},2|{now.format(2)},3"
    with pytest.raises(BadInput, match=r"line 2: .* a clock that was not set"):
        rounds(text, round="time", **flags)
    assert everything(rounds(text, round="time", time_order="any", **flags)) == [1, 2, 3]


def test_a_clock_that_is_never_set_restarts_from_its_origin(rounds):
    times = ("00:00:10", "00:10:00", "00:20:00", "00:00:11")
    with pytest.raises(BadInput, match="line 5: time starts again"):
        rounds("time,value|" + "|".join(f"2000-01-01 {at},5" for at in times), round="time")


@pytest.mark.parametrize(
    "times",
    [
        ["1970-01-01", "2000-01-01", "2025-03-01", "2025-03-02"],
        [12 * 10**9, 72 * 10**9, 1700000000 * 10**9, 1700000060 * 10**9],
    ],
)
def test_several_rows_of_unset_clocks_are_refused(rounds, times):
    with pytest.raises(BadInput, match="a clock that was not set"):
        rounds("time,value|" + "|".join(f"{at},5" for at in times), round="time")


def test_a_yearly_record_may_have_a_gap_after_2000(rounds):
    assert len(rounds("round,value|2000-01-01,5|2010-01-01,6|2011-01-01,7")) == 3


def test_a_long_record_may_begin_in_1970(rounds):
    text = "time,value|" + "|".join(f"{year}-01-01,5" for year in range(1970, 2030, 10))
    assert len(rounds(text, round="time")) == 6


@pytest.mark.parametrize("flags", [{}, {"timezone": "Europe/Berlin"}])
def test_a_time_may_end_its_interval(rounds, flags):
    text = "time,value|2025-03-01 12:00,1|2025-03-01 24:00,4|2025-03-02 06:00,2|2025-03-03 00:00,3"
    days = rounds(text, round="time", window="1d", time_marks="end", **flags)
    assert {day[:10]: values for day, values in days.items()} == {
        "2025-03-01": [1, 4],
        "2025-03-02": [2, 3],
    }


@pytest.mark.parametrize(("window", "starts"), [("10", [0, 10]), ("2.5", [2.5, 7.5, 10])])
def test_a_number_may_end_its_interval(rounds, window, starts):
    assert list(rounds("round,value|5,1|10,2|11,3", window=window, time_marks="end")) == starts


@pytest.mark.parametrize("others", [(998, 1002), (980, 1013)])
def test_a_steady_999_among_other_stations_is_a_reading(rounds, others):
    text = f"station,value|hill,999|hill,999|port,{others[0]}|port,{others[1]}"
    assert rounds(text, group="station")[1].count(["hill", 999]) == 2


def test_a_rated_power_is_a_reading_and_a_saturated_converter_is_not(rounds):
    text = "value|" + "|".join(str(1 + tenth / 10) for tenth in range(11)) + "|{0}|{0}|{0}"
    assert rounds(text.format(2000))[1][-3:] == [2000] * 3
    with pytest.raises(BadInput, match="as a code for an error does"):
        rounds(text.format(4095))
