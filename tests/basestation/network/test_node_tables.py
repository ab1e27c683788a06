import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basestation.network.node_table import write_node_table
from basestation.network.tree import NodeRow, build_network
from basestation.planning.inputs import load_inputs
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT

AWKWARD = ["007", "7", "7.0", "7,0", "NA", "nan", " a", "a ", " ", "a b", '"q"', "'", "''x", "'7.0"]
AWKWARD += ["1,5", "# c", "#", "Total", "e\u0301", "a\0"]
AWKWARD += ["=1+1", "-1", "a\nb", "a\r\nb", "\r", "#c", "node", "parent", "a;b", "a\tb", "é", "1e3"]
AWKWARD += ["\0a"]
# Four NUL bytes in a row are what a power cut leaves.
ANY_ID = st.text(min_size=1).filter(lambda node: "\0" * 4 not in node)


def read(path, text=None, **flags):
    if text is not None:
        path.write_text(text, newline="")
    return load_inputs(load_scenario(network=path, **flags)).model.network


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(AWKWARD) | ANY_ID, min_size=1, max_size=12, unique=True),
    st.randoms(),
)
def test_a_written_table_reads_back_the_same(tmp_path_factory, ids, rng):
    cut_off = [ids.pop()] if len(ids) > 3 else []
    network = build_network(
        (
            NodeRow(
                node,
                rng.choice(ids[:i]) if i else None,
                rng.choice([0.0, 1.234, 1e-7, rng.random() * 50]),
                rng.random() + 1e-9,
                rng.randrange(2000),
                rng.choice([RELAY, REDUCE, HOLD]),
            )
            for i, node in enumerate(ids)
        ),
        cut_off,
    )
    path = tmp_path_factory.getbasetemp() / "plan.csv"
    write_node_table(path, network)
    assert read(path) == network


def test_cells_override_the_scenario_and_the_roots_c_n_is_c_r(tmp_path):
    text = "node,parent,role,c_n,t_n,units\nr,,,,,0\na,r,Hold,2.5,,\nb,a,,,3,7\n"
    network = read(tmp_path / "t.csv", text, c_n=9, c_r=1, t_n=2, units=5)
    assert (network.c_n, network.t_n, network.units) == ((1, 2.5, 9), (2, 2, 3), (0, 5, 7))
    assert network.given_roles == (ROOT, HOLD, RELAY)
    assert read(tmp_path / "t.csv", "node,parent,c_n\nr,,0.5\n", c_r=1).c_n == (0.5,)


@pytest.mark.parametrize("empty", ["", "NA", "null", "-1", " "])
def test_ways_to_write_no_parent(tmp_path, empty):
    assert read(tmp_path / "t.csv", f"node,parent\n0,{empty}\n1,0.0\n").parent == (-1, 0)


@pytest.mark.parametrize("empty", ["NA", "n/a", "null", "-", "#N/A"])
def test_words_for_an_empty_cell_take_the_scenarios_value(tmp_path, empty):
    cells = ",".join([empty] * 3)
    text = f"node,parent,c_n,t_n,units\nr,,{cells}\na,r,{cells}\n"
    network = read(tmp_path / "t.csv", text, c_n=9, c_r=1, t_n=2, units=5)
    assert (network.c_n, network.t_n, network.units) == ((1, 9), (2, 2), (5, 5))


def test_a_named_root_needs_no_row(tmp_path):
    assert read(tmp_path / "t.csv", "node,parent\na,gw\nb,a\n", root="gw").ids == ("gw", "a", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node,parent\nr,\na,b\nb,a\n", "line 3: the parents form a cycle, 'a' -> 'b' -> 'a'"),
        ("node,parent\na,a\n", "line 2: the parents form a cycle"),
        ("node,parent\nr,\n\ns,\n", "line 4: two roots"),
        ("node,parent\nr,\na,x\n", "line 3: unknown parent 'x'"),
        ("node,parent\nr,\n7,r\n7.0,r\n", "line 4: node '7' is already listed at .*line 3"),
        ("node,parent\nr,\n,r\n", "line 3: node is empty"),
        ("node,parent,c_n\nr,,1\na,r,-1\n", "line 3: c_n cannot be '-1'; give a number"),
        ("node,parent,t_n\nr,,1\na,r,0\n", "line 3: t_n cannot be '0'; give a number above 0"),
        ("node,parent,t_n\nr,,1\na,r,inf\n", "line 3: t_n cannot be 'inf'"),
        ("node,parent,c_n\nr,,1\na,r,NaN\n", "line 3: c_n cannot be 'NaN'"),
        ("node,parent,units\nr,,1\na,r,2.5\n", "line 3: units cannot be '2.5'; give a whole"),
        ("node,parent,role\nr,,\na,r,redcue\n", "line 3: role cannot be 'redcue'; use relay"),
        ("node,parent,unit\nr,,1\n", "unknown column 'unit'; did you mean 'units'"),
        ("node,parent,c_n,C_N\nr,,1,2\n", "two columns are named 'c_n'"),
        ("node,parent\n", "no rows"),
        ("", "empty"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path / "t.csv", text)
