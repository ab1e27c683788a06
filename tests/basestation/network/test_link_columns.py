import pytest

from basestation.network.loader import load_network
from basestation.network.node_table import write_node_table
from basestation.planning.prepared import prepare
from basestation.scenario.loading import from_tables, load_scenario, to_tables
from node_agent.errors import BadInput


def table(tmp_path, text):
    (tmp_path / "tree.csv").write_text(text)
    return load_scenario(network=tmp_path / "tree.csv", scheduler="all")


def test_rates_and_delays_are_read_in_base_units_and_written_back(tmp_path):
    text = "node;parent;rate;delay\nr;;;\na;r;1,5Mbit/s;20us\nb;a;30 kB/s;\n"
    network = load_network(table(tmp_path, text))
    assert (network.rate, network.delay) == ((None, 1.5e6, 240e3), (None, 2e-5, None))
    write_node_table(tmp_path / "again.csv", network)
    assert load_network(load_scenario(network=tmp_path / "again.csv")) == network


def test_a_cell_without_a_unit_among_others_is_refused(tmp_path):
    with pytest.raises(BadInput, match="250kbit/s"):
        load_network(table(tmp_path, "node,parent,rate\nr,,\na,r,1Mbps\nb,r,250\n"))


def test_a_stored_table_whose_rate_is_something_else_still_opens(tmp_path, caplog):
    network = load_network(table(tmp_path, "node,parent,rate,relay\nr,,10,x\na,r,50Hz,y\n"))
    assert network.rate is None and "not using 'rate'" in caplog.text


def test_links_stay_out_of_the_fingerprint(tmp_path):
    plain = prepare(table(tmp_path, "node,parent\nr,\na,r\n"))
    given = prepare(table(tmp_path, "node,parent,rate,delay\nr,,,\na,r,1Mbps,5ms\n"))
    assert plain.fingerprint == given.fingerprint


def test_the_keys_survive_a_written_scenario(tmp_path):
    scenario = load_scenario(link_rate="250kbit/s", link_delay="5ms", medium="wifi", slowdown=40)
    keys = from_tables(to_tables(scenario), "s.toml", tmp_path).network
    assert (keys, keys.link_bits_s, keys.link_delay_s) == (scenario.network, 250e3, 0.005)


@pytest.mark.parametrize(("name", "cell"), [("rate", "9600"), ("rate", "250kbit"), ("delay", "5")])
def test_among_real_links_a_column_with_no_clear_unit_is_refused(load, name, cell):
    with pytest.raises(BadInput, match=r"write it as .* rename the column"):
        load(f"node,parent,{name}\nr,,\na,r,{cell}\n", link_rate="1Mbps")
    assert load(f"node,parent,{name}\nr,,\na,r,50Hz\n", link_rate="1Mbps").rate is None
