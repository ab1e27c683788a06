from tests.support import records, rootward

# `x` sits below `a` and also hears `b`, at twice the cost. `y` hears only `a`.
PLAN = """node,parent,role,pruned,link_costs
r,,,"[""idle""]",
a,r,hold,,"{""r"":1}"
b,r,hold,,"{""r"":1}"
x,a,relay,,"{""a"":1,""b"":2}"
y,a,relay,,"{""a"":1}"
"""


def test_a_neighbour_adopts_on_agents_as_in_the_simulator(tmp_path):
    (tmp_path / "plan.csv").write_text(PLAN)
    flags = "--network", "plan.csv", "--step-ms", 0.1, "--patience", 0.5, "--rounds", 2, "--json"
    flags += "--fault", "kill node=a round=1"
    real, simulated = (
        records(rootward(command, *flags, "--out", command, cwd=tmp_path, status=1).stdout)[-1]
        for command in ("emulate", "simulate")
    )
    for record in (real, simulated):
        assert (record["missing"], record["result"]["count"]) == (["a", "y"], 300)
        assert (
            "node 'y': it is alive, but no live neighbour leads it to the root" in record["hints"]
        )
        assert record["latency_steps"] == record["predicted_steps"] == real["latency_steps"]
    adopted = records((tmp_path / "emulate/traces.jsonl").read_text())[-1]["nodes"]["x"]
    assert (adopted["parent"], adopted["t_n"]) == ("b", 2)
