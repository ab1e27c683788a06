import pytest

from node_agent.errors import BadInput

BERLIN = {"timezone": "Europe/Berlin"}
HOURLY = {"window": "1h"}
RISING = {"time_order": "rising"}


def autumn(*clocks):
    return [f"2024-10-27 {clock}" for clock in clocks]


@pytest.fixture
def rounds(read):
    """The numbers of the rows in each round, by label and in the rounds' order."""

    def rounds(rows, header="round", **flags):
        body = "".join(f"{row};{i}\n" for i, row in enumerate(rows))
        table = read(f"{header};value\n{body}", **flags)
        held = table.by_node.values()
        return [
            (label, sorted(x for node in held for x in node.get(n, ())))
            for n, label in enumerate(table.labels, 1)
        ]

    return rounds


@pytest.mark.parametrize(
    ("cell", "flags", "label"),
    [
        ("2024-12-31 24:00", {}, "2025-01-01T00:00:00"),
        ("31.05.2024 18.05.09", {"time_format": "%d.%m.%Y %H.%M.%S"}, "2024-05-31T18:05:09"),
        ("14.05.24", {"dates": "day-first"}, "2024-05-14T00:00:00"),
        ("14-May-24", {}, "2024-05-14T00:00:00"),
        ("24/05/24", {}, "2024-05-24T00:00:00"),
        ("2024/5/1 9:5:3", {"time_format": "%Y/%m/%d %H:%M:%S"}, "2024-05-01T09:05:03"),
        ("2024 152 5", {"time_format": "%Y %j %H%M"}, "2024-05-31T00:05:00"),
        ("3000", {"time_format": "%H%M%S"}, "00:30:00"),
        ("240531180500", {"time_format": "%y%m%d%H%M%S"}, "2024-05-31T18:05:00"),
        ("2024-05-31 18:05 CEST", HOURLY, "2024-05-31T16:00:00Z"),
        ("5/31/2024 6:05 PM EDT", HOURLY, "2024-05-31T22:00:00Z"),
        ("2024-05-31 18:05:00 GMT+01:00", HOURLY, "2024-05-31T17:00:00Z"),
        ("2024-05-31 18:05 UTC-3", HOURLY, "2024-05-31T21:00:00Z"),
        ("2024-05-31 18:05 America/Denver", HOURLY, "2024-06-01T00:00:00Z"),
        ("2024-05-31 18:05:00 +0200 CEST", HOURLY, "2024-05-31T16:00:00Z"),
        ("2024-05-31 18:05 IST", {"timezone": "Asia/Kolkata"}, "2024-05-31T18:05:00+05:30"),
        ("24/05/31 18:05", {"dates": "year-first"}, "2024-05-31T18:05:00"),
        ("202405311805", {"time_format": "%Y%m%d%H%M"}, "2024-05-31T18:05:00"),
        ("2024053124", {"time_format": "%Y%m%d%H"}, "2024-06-01T00:00:00"),
        ("2024 152 6:05PM", {"time_format": "%Y %j %I:%M%p"}, "2024-05-31T18:05:00"),
        ("1805", {"time_format": "%H%M"}, "18:05:00"),
        ("45443,45833", {"time_format": "spreadsheet"}, "2024-05-31T11:00:00"),
        ("1717178700", {"time_format": "unix"}, "2024-05-31T18:05:00Z"),
        ("1717178700000", {"time_format": "unix-ms", **BERLIN}, "2024-05-31T20:05:00+02:00"),
    ],
)
def test_forms(rounds, cell, flags, label):
    assert rounds([cell], **flags) == [(label, [0])]


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (["23:10", "00:10"], {}, "line 3: .*time_order"),
        (["08:00", "09:00", "08:00"], {}, "line 4: .*time_order"),
        (["08.00.00", "09.00.00", "08.00.00"], {}, "line 4: .*time_order"),
        (["2330", "2345", "0030"], {}, "line 4: .*time_order"),
        (["10.05.01", "10.05.02"], {}, "a time or a date"),
        (["24/01/30", "24/01/31", "24/02/01"], {}, "year-first"),
        (["25/03/14 10:00", "25/03/14 11:00"], {}, "year-first"),
        (["2024-05-01 10.05"], {"window": "1min"}, "time_format"),
        (["2024-05-01 10-05"], {"window": "1min"}, "time_format"),
        (["2024-05-01 10:05.30"], {"window": "1s"}, "time_format"),
        (["25.03.14"], {}, "year-first"),
        (["2330", "0030"], RISING, 'time_format = "%H%M"'),
        (["240531180500"], {"window": 600}, 'time_format = "%y%m%d%H%M%S"'),
        (["2405311805"], {"window": 60}, 'time_format = "%y%m%d%H%M"'),
        (["240531", "240601"], {"window": 7}, 'time_format = "%y%m%d"'),
        (["20240531180500.25"], {"window": 60}, 'time_format = "%Y%m%d%H%M%S.%f"'),
        (["45443", "45444"], {"window": 86400}, 'time_format = "spreadsheet"'),
        (["9.5"], {"time_format": "%H.%M"}, "does not fit"),
        (["24-12-01", "25-01-01"], {}, "year-first"),
        (autumn("02:20", "02:40", "02:00"), {}, "line 4: .*timezone"),
        (autumn("01:00", "02:00", "02:00", "03:00"), HOURLY, "line 4: .*timezone"),
        (["2024-11-03 01:45", "2024-11-03 01:00"] * 2, HOURLY, "timezone"),
        (autumn("01:30", "02:00", "02:00", "02:30", "02:30"), BERLIN, "which pass"),
        (["2024-03-31 02:30"], BERLIN, "does not exist"),
        (["2024-05-01T01:00+03:00", "2024-05-01T09:00+03:00"], {"window": "1d"}, "set timezone"),
        (["2024-05-01T01:10+05:30", "2024-05-01T01:40+05:30"], HOURLY, "set timezone"),
        (["2024-05-31 18:05 CST"], HOURLY, "needs timezone"),
        (["2024-05-31 24:30"], HOURLY, "time_format"),
        (["20240531", "20240601"], {"window": 7}, 'time_format = "%Y%m%d"'),
        (["20240531180500"], {"window": 3600}, 'time_format = "%Y%m%d%H%M%S"'),
        (["45443.25", "45443.5"], {"window": 600}, 'time_format = "spreadsheet"'),
        (["1717178700000"], HOURLY, 'time_format = "unix-ms"'),
        (["2024053118"], {"time_format": "%Y%m%d%H%M"}, "does not fit"),
        (["1e300"], {"time_format": "unix"}, "does not fit"),
        (["1"], {"time_format": "%d/%m %H:%M"}, "%m needs %Y"),
        (["1"], {"time_format": "yyyyMMdd"}, "give a pattern"),
        (["2024-05-31"], {"timezone": "Mars/Olympus"}, "timezone cannot be"),
    ],
)
def test_times_that_can_be_read_in_two_ways_are_refused(rounds, rows, flags, message):
    with pytest.raises(BadInput, match=message):
        rounds(rows, **flags)


def test_rising_times_of_day_pass_midnight(rounds):
    assert rounds(["23:10", "", "00:10", "23:10"], **RISING) == [
        ("day 1 23:10:00", [0]),
        ("day 2 00:10:00", [2]),
        ("day 2 23:10:00", [3]),
    ]


@pytest.mark.parametrize(
    ("rows", "first"),
    [
        (["1;23:00", "1;01:00", "2;23:00", "2;01:00"], [0, 2]),
        (["1;23:00", "2;01:00", "1;01:00"], [0]),
    ],
)
def test_each_node_passes_midnight_once(rounds, rows, first):
    (_, before), (label, _) = rounds(rows, "node;round", **RISING)
    assert (before, label) == (first, "day 2 01:00:00")


def test_times_that_only_seem_to_go_back(rounds):
    assert len(rounds(["1;08:00", "1;09:00", "2;08:00", "2;09:00"], "node;round")) == 2
    assert len(rounds(["10:00", "09:00", "08:00"])) == 3
    assert len(rounds(["08:00", "09:00", "08:00"], time_order="any")) == 2
    assert len(rounds(autumn("02:40", "02:00", "02:40"), window="1d")) == 1
    assert len(rounds(["14/03/24", "15/03/24"])) == 2


@pytest.mark.parametrize("clocks", [("00", "00"), ("00", "30", "00", "30")])
@pytest.mark.parametrize("newest_first", [False, True])
def test_the_hour_that_repeats_is_two_rounds(rounds, clocks, newest_first):
    rows = autumn("01:00", *(f"02:{minute}" for minute in clocks), "03:00")
    found = rounds(rows[::-1] if newest_first else rows, **HOURLY, **BERLIN)
    hours = ["01:00:00+02:00", "02:00:00+02:00", "02:00:00+01:00", "03:00:00+01:00"]
    assert [label[11:] for label, _ in found] == hours
    order = [row for _, held in (found[::-1] if newest_first else found) for row in held]
    assert order == list(range(len(rows))) and len(found[1][1]) == len(found[2][1])


def test_days_are_local(rounds):
    rows = ["2024-10-26T22:30Z", "2024-10-27T22:30Z", "2024-10-27T23:30Z"]
    assert rounds(rows, window="1d", **BERLIN) == [
        ("2024-10-27T00:00:00+02:00", [0, 1]),
        ("2024-10-28T00:00:00+01:00", [2]),
    ]
    assert rounds(rows, window="1d", timezone="UTC") == rounds(rows, window="1d")


@pytest.mark.parametrize(
    ("name", "rows", "flags"),
    [
        ("Datum", ["02.05.2024;10:00", "01.05.2024;10:00"], {}),
        (
            "Tag",
            ["2024-05-02;10.00.00", "2024-05-01;10.00.00"],
            {"time_format": "%Y-%m-%d %H.%M.%S"},
        ),
        ("Date", ["2024-05-02;10.00", "2024-05-01;10.00"], {}),
        ("Date", ["20240502;1000", "20240501;1000"], {"time_format": "%Y%m%d %H%M"}),
    ],
)
def test_dates_in_another_column_do_not_merge(rounds, name, rows, flags):
    with pytest.raises(BadInput, match=f"days in '{name}' would merge; set date"):
        rounds(rows, f"{name};time", round="time")
    assert rounds(rows, f"{name};time", round="time", date=name, **flags) == [
        ("2024-05-01T10:00:00", [1]),
        ("2024-05-02T10:00:00", [0]),
    ]


@pytest.mark.parametrize("clock", ["1000", "10.00", "10h00", "10-00-00", "10.00.00.500"])
def test_a_clock_in_any_spelling_does_not_merge_days(rounds, clock):
    with pytest.raises(BadInput, match="would merge"):
        rounds([f"2024-05-01;{clock}", f"2024-05-02;{clock}"], "Fecha;Hora", round="Hora")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("date;hm", ["2024-05-01;1000", "2024-05-02;1000"]),
        ("date;round", ["2024-05-01;1000", "2024-05-01;1030", "2024-05-02;1000"]),
        ("DOY;Hour_Minute", ["121;2330", "121;2400", "122;30"]),
        ("YYYYMMDD;HH", ["20240501;23", "20240501;24", "20240502;1"]),
        ("date;hm", ["2024-05-01;1030.0", "2024-05-02;1030.0"]),
        ("DD;hh", ["01;00", "01;01", "02;00"]),
        ("Tag;utc", ["01.05.2024;235959", "02.05.2024;4"]),
    ],
)
def test_a_clock_under_any_name_does_not_merge_days(rounds, header, rows):
    with pytest.raises(BadInput, match="would merge"):
        rounds(rows, header, round=header.split(";")[1])


@pytest.mark.parametrize("step", [1, -1])
def test_a_small_counter_is_no_clock(rounds, step):
    rows = ["2024-05-01;1", "2024-05-01;2", "2024-05-02;2", "2024-05-02;3"][::step]
    assert [len(held) for _, held in rounds(rows, "date;seq", round="seq")] == [1, 2, 1]


@pytest.mark.parametrize(
    ("rows", "window", "labels"),
    [
        ([1710101000, 1710101030], 600, [1710100800]),
        ([36000, 36900], 600, [36000, 36600]),
        ([45443, 45451], 7, [45437, 45451]),
        ([240531180500, 240531190500], 10_000, [240531180000, 240531190000]),
    ],
)
def test_numeric_windows_that_mean_what_they_say(rounds, rows, window, labels):
    assert [label for label, _ in rounds(rows, window=window)] == labels


@pytest.mark.parametrize(
    ("header", "rows", "sizes"),
    [
        ("date;year", ["2024-05-01;2024", "2024-05-02;2024"], [2]),
        ("day;month", ["1;1", "2;1", "1;2", "2;2"], [2, 2]),
        ("installed;round", ["2024-05-01;1", "2024-05-01;2", "2024-06-01;1"], [2, 1]),
        ("date;seq", ["2024-05-01 10:00;1", "2024-05-01 10:05;2", "2024-05-01 10:01;1"], [2, 1]),
    ],
)
def test_numbers_beside_dates_that_are_no_clocks(rounds, header, rows, sizes):
    assert [len(held) for _, held in rounds(rows, header, round=header.split(";")[1])] == sizes


def test_a_date_in_several_columns(rounds):
    keys = {"round": "hm", "date": "Year + DOY", "time_format": "%Y %j %H%M"}
    assert rounds(["2024;366;2330", "2025;1;30"], "Year;DOY;hm", **keys) == [
        ("2024-12-31T23:30:00", [0]),
        ("2025-01-01T00:30:00", [1]),
    ]


def test_a_clock_without_its_zeros_is_not_taken_for_an_hour(rounds):
    with pytest.raises(BadInput, match="set time_format"):
        rounds(["2024-05-01;2350", "2024-05-02;10"], "day;round", date="day")


def test_a_counter_may_span_midnight(rounds):
    rows = ["2024-05-01;1059", "2024-05-02;1059", "2024-05-02;1060"]
    assert rounds(rows, "date;round") == [(1059, [0, 1]), (1060, [2])]


def test_a_dotted_clock_takes_its_date(rounds):
    keys = {"date": "date", "time_format": "%d/%m/%Y %H.%M.%S"}
    found = rounds(["15/03/2024;10.00.00", "14/03/2024;10.00.00"], "date;round", **keys)
    assert found == [("2024-03-14T10:00:00", [1]), ("2024-03-15T10:00:00", [0])]


def test_elapsed_time_needs_no_date(rounds):
    rows = ["2024-05-01;5", "2024-05-02;90000"]
    assert rounds(rows, "date;time", round="time") == [(5, [0]), (90000, [1])]
