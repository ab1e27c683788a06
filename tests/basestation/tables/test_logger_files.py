import pytest

from basestation.network.loader import load_network
from basestation.scenario.loading import load_scenario, override
from node_agent.errors import BadInput

TOA5 = (
    '"TOA5","Mast","CR1000","7","CR1000.Std.32","CPU:m.CR1","9","Hourly"\r\n'
    '"TIMESTAMP","RECORD","WS"\r\n"TS","RN","m/s"\r\n"","","Max"\r\n'
    '"2024-05-02 06:00:00",0,4\r\n"2024-05-02 07:00:00",1,"NAN"\r\n'
)
SHORT = "t,temp,rh,hpa\n1,20,40,990\n2,41,991\n3,22,42,992\n"


def network(tmp_path, content, name="n.csv", **flags):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_network(load_scenario(network=tmp_path / name, **flags))


@pytest.mark.parametrize("other", ["PM1.0", "pm1_0", "PM 1-0"])
def test_a_mark_between_digits_tells_names_apart(values, other):
    with pytest.raises(BadInput, match="no column 'PM10'"):
        values(f"{other},PM10.0\n1,40\n", value="PM10")
    assert values(f"{other},pm_10\n1,40\n", value="PM10") == [40]
    assert values(f"{other},PM10\n1,40\n", value="pm1.0") == [1]


def test_an_exact_name_wins_and_two_near_ones_are_a_question(values):
    assert values("Temp,temp\n1,2\n", value="temp") == [2]
    with pytest.raises(BadInput, match=r"two columns .*'Temp', 'temp'"):
        values("Temp,temp\n1,2\n", value="TEMP")


@pytest.mark.parametrize(
    "text",
    [
        SHORT,
        "t,temp,rh,hpa\n1,20,40,990\n2,41,991",
        "t,temp,rh,hpa,\n1,20,40,990,\n2,991,\n3,22,42,992,\n",
        "t,temp,rh,state\n1,20,40,ok\n2,41,ok\n3,22,42,ok\n",
        "t,temp,rh\n" + "1,40\n" * 300 + "2,20,40\n",
    ],
)
def test_a_short_row_whose_cells_may_have_moved_is_refused(values, text):
    with pytest.raises(BadInput, match="short_rows"):
        values(text, value="temp")


def test_short_rows_settles_it(values):
    assert values(SHORT, value="temp", short_rows="skip") == [20, 22]
    assert values(SHORT, value="temp", short_rows="pad") == [20, 22, 41]


def test_short_rows_that_leave_no_doubt_are_read(values):
    assert values("t,temp,note\n1,20\n2,21,door open\n3,22\n", value="temp") == [20, 21, 22]
    assert values("t,rh,temp\n1,40,20\n2,4", value="temp") == [20]


def test_toa5_files_are_read_also_when_joined(values):
    assert values(TOA5 + TOA5, value="WS", round="TIMESTAMP", repeated_rows="drop") == [4]


@pytest.mark.parametrize("torn", ["", "2,2", "2,"])
def test_nul_bytes_take_only_the_torn_row_with_them(values, torn, caplog):
    nuls = "\0" * 50
    assert values(f"t,v\n1,10\n{torn}{nuls}3,30\n{nuls}", value="v") == [10, 30]
    assert "NUL bytes, as a power cut leaves them, on 2 lines from line 3" in caplog.text


def test_a_number_that_nul_bytes_cut_short_is_refused(values):
    with pytest.raises(BadInput, match="line 3: NUL bytes"):
        values("t,v\n1,10\n2,2\0\0\0\0\0", value="v")


def test_nul_bytes_may_pad_an_id(values):
    assert values("node,value\n1\0\0\0\0\0\0,10\n") == [10]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_encoding(values, encoding):
    content = "t,\u00b0C\n1,5\n".encode(encoding)
    with pytest.raises(BadInput, match="set `encoding`"):
        values(content, value="\u00b0C")
    assert values(content, value="\u00b0C", encoding=encoding) == [5]


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(BadInput, match="name an encoding"):
        load_scenario(encoding=name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("n.csv", "node,parent\nS\u00fcd,\n"),
        ("n.json", '{"nodes": [{"id": "S\u00fcd"}, {"id": "b"}], '
                   '"links": [{"source": "b", "target": "S\u00fcd"}]}'),
        ("n.gml", 'graph [ node [ id 0 label "S\u00fcd" ] node [ id 1 label "b" ] '
                  "edge [ source 1 target 0 ] ]"),
    ],
)  # fmt: skip
def test_a_network_file_has_an_encoding_too(tmp_path, name, text):
    read = network(
        tmp_path, text.encode("cp1252"), name, network_encoding="cp1252", root="S\u00fcd"
    )
    assert read.ids[0] == "S\u00fcd"


def test_the_encoding_does_not_pass_to_another_network_file():
    scenario = load_scenario(network="a.csv", network_encoding="cp1252")
    assert override(scenario, network="plan.csv").network.encoding is None


@pytest.mark.parametrize("title", ['"Plot Title: Barn"', "Temp log", "Temp", "Temp,,"])
def test_a_title_is_not_taken_for_the_header(values, title):
    text = f'{title}\n"#","Date Time","Temp, F"\n1,05/02/24 06:00:00 AM,4\n2,05/02/24 07:00,5\n'
    with pytest.raises(BadInput, match=r"no column 'Temp'.*'Temp, F'"):
        values(text, value="Temp")


@pytest.mark.parametrize("start", ['<?xml version="1.0"?>\n', "\n", "<!DOCTYPE html>\n"])
def test_xml_is_named(values, start):
    with pytest.raises(BadInput, match="XML or HTML, not a table"):
        values(start + "<log>\n<value>1</value>\n</log>\n")


@pytest.mark.parametrize(
    "text",
    ["node,x,y\n,m,m\n1,0,0\n2,1,1\n", "src,dst,pdr\n-,-,ratio\n1,2,0.5\n"],
)
def test_a_row_of_units_in_a_network_table_is_named(tmp_path, text):
    with pytest.raises(BadInput, match=r"line 2 \(a row of units"):
        network(tmp_path, text, range=5, root="1")
