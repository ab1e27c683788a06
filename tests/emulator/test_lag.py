from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario
from emulator.lag import Percentiles, packet_lags
from node_agent.model.rule import SEND, TICKS, Action
from node_agent.protocol.messages import NodeTrace


def test_lag_leaves_out_the_wait_that_pacing_needs():
    tree = prepare(load_scenario(nodes=3, shape="chain", scheduler="all")).model.network

    def report(sends, arrivals):
        actions = [Action(SEND, start * TICKS, end * TICKS, 1) for start, end in sends]
        return NodeTrace(
            0, 0, 1, actions, [(0, seq, 0, at * TICKS) for seq, at in enumerate(arrivals)], 0
        )

    # Node 1 may not start its second send, at 10, before the leaf's stamp of 50 has come.
    traced = {
        "2": report([(0, 50)], []),
        "1": report([(0, 10), (10, 20)], [51]),
        "0": report([], [12, 53]),
    }
    assert packet_lags(tree, traced, paced=True) == [1, 2, 3]
    assert packet_lags(tree, traced, paced=False) == [1, 2, 33]


def test_percentiles():
    spread = Percentiles()
    assert spread.percentile(0.5) is None
    spread.add(list(range(1, 101)))
    assert (spread.percentile(0.5), spread.percentile(0.99)) == (50, 99)
