from basestation.rounds.printing import describe
from node_agent.reducers.builtin.extremes import Extremes

RECORD = {"round": 10, "number": 10, "status": "complete", "attempts": 1, "result": 1}
RECORD |= {"latency_s": 0.5, "predicted_s": None}


def test_a_round_shows_its_slot_where_that_differs():
    assert describe(RECORD | {"slot": 10}).startswith("round 10: ")
    assert describe(RECORD | {"slot": 19}).startswith("round 10 (slot 19): ")


def test_groups_outside_the_limits_come_first():
    reducer = Extremes(3, 0, 40, "number")
    readings = {f"zone {n}": [[20, "n1", 1]] for n in range(20)}
    readings["south"] = [[77, "n2", 5], [41, "n3", 5], [-1, "n4", 6]]
    result = {zone: reducer.finish(reducer.lift_many(own)) for zone, own in readings.items()}
    assert describe(RECORD | {"result": result}).splitlines()[1:3] == [
        "  south: 2 readings above the limit on 2 nodes, highest 77 from node n2 at 5",
        "  south: 1 reading below the limit, lowest -1 from node n4 at 6",
    ]
