"""Rounds worked out on paper, in the chain leaf > mid > root, at a second a step."""

from tests.basestation.reports.runs import record, write_log

SHAPED = {"timing": "real", "link_bytes": 1000}


def chain(folder, way=0, work=3, tail=0, late=0, timing="free", before=(), **fields):
    """The leaf sends for 1 s and its packet takes `way`; mid computes for `work`, and the root
    for 1 s. With paced timing the packet is `late` beside the model's time."""
    at, send = 1 + way, "compute" if timing == "real" else "send"
    done, common = at + work, {"role": "hold", "c_n": 1, "t_n": 1, "units": 1}
    nodes = {
        "root": (None, [["compute", done, done + 1, 1]], [["mid", 0, done, max(done, at + late)]]),
        "mid": (
            "root",
            [["compute", at, done, 1], ["send", done, done, 1]],
            [["leaf", 0, at, at + late]],
        ),
        "leaf": ("mid", [[send, 0, 1, 1], *[["send", 1, 1, 1]] * (timing == "real")], []),
    }
    nodes = {
        node: common | dict(zip(("parent", "actions", "arrivals"), entry, strict=True))
        for node, entry in nodes.items()
    }
    number = len(before) + 1
    last = record(number, done + 1 + tail, predicted_s=5) | fields
    write_log(folder / "latency.jsonl", [*before, last])
    trace = {"number": number, "timing": timing, "step_ms": 1000, "nodes": nodes}
    write_log(folder / "traces.jsonl", [trace])
    return folder


def queue(folder, handed, arrived, round_trip_s=0):
    """On shaped links, the leaf's packets reach mid at the times `handed`. Mid relays each at
    once, and the root has them at the times `arrived`."""

    def node(parent, sends, child=None, arrivals=()):
        return {
            **{"parent": parent, "role": "relay", "c_n": 1, "t_n": 1, "units": 1},
            "actions": [["send", at, at, 1] for at in sends],
            "arrivals": [[child, seq, at, at] for seq, at in enumerate(arrivals)],
            "tcp": [round_trip_s, 9, 0],
        }

    nodes = {
        "root": node(None, [], "mid", arrived),
        "mid": node("root", handed, "leaf", handed),
        "leaf": node("mid", [0] * len(handed)),
    }
    write_log(folder / "latency.jsonl", [record(1, arrived[-1], link_bytes=1000)])
    trace = {"number": 1, "timing": "real", "step_ms": 1000, "nodes": nodes}
    write_log(folder / "traces.jsonl", [trace])
    return folder


def fault(kind, at=0.5, **keys):
    return {"faults": [{"kind": kind, "round": 1, "at": at, **keys}]}
