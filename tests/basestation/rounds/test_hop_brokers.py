"""A parent's own Mosquitto, with lone agents that know only the basestation's."""

import signal

from node_agent.model.names import token
from tests.basestation.rounds.cluster import listener
from tests.support import wait_for


def test_data_goes_through_the_parents_broker_unless_that_is_frozen(cluster, mosquitto, tmp_path):
    hop = mosquitto()
    rows = f"node,parent,broker\n0,,{cluster.broker.url}\n1,0,{hop.url}\n2,1,\n"
    (tmp_path / "tree.csv").write_text(rows)
    cluster.agent(1), cluster.agent(2)
    cluster.base("--network", "tree.csv", "--timing", "real", "--patience", 60, "--period", 0.2)

    def direct(record):
        return "hints" not in record

    cluster.next_record(direct), cluster.next_record(direct)
    main = listener(cluster, "rootward/default/#")
    wait_for(lambda: main.loop(0.02) or sum("results" in m.topic for m in main.heard) > 3)
    topics = {message.topic for message in main.heard}
    assert f"rootward/default/to/{token('0')}/{token('1')}" in topics
    assert f"rootward/default/to/{token('1')}/{token('2')}" not in topics
    hop.send_signal(signal.SIGSTOP)
    record = cluster.next_record(lambda record: "stood in" in str(record.get("hints")))
    assert (record["status"], record["result"]["count"]) == ("complete", 3)
    # If the round was booked, the leaf has gone on to the next by now.
    assert record["attempts"] <= 2
    hop.send_signal(signal.SIGCONT)
    assert cluster.next_record(direct)["result"]["count"] == 3
