import pytest

from basestation.planning.inputs import load_inputs
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput


def read(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    return load_inputs(load_scenario(nodes=2, readings=tmp_path / "x.csv", value="temp")).table


def test_a_repeated_header_is_passed_over_in_any_case(tmp_path):
    table = read(tmp_path, "node,temp,hum\n0,1,50\n1,2,60\nNode,Temp,Hum\n0,3,50\n")
    assert table.by_node == {"0": {1: [1, 3]}, "1": {1: [2]}}


@pytest.mark.parametrize("header", ["node,hum,temp", "hum,temp,node", "node,volts,temp"])
def test_a_second_header_with_other_columns_is_refused(tmp_path, header):
    with pytest.raises(BadInput, match="line 4: a second header"):
        read(tmp_path, f"node,temp,hum\n0,1,50\n1,2,60\n{header}\n0,50,1\n")


def test_a_likely_node_column_is_pointed_out(tmp_path, caplog):
    read(tmp_path, "mote_id,temp\n1,1\n1,2\n")
    assert "--node, to 'mote_id'" in caplog.text
