"""A plain function as a scheduler, and a NetworkX graph as a network. Run it with Python."""

import networkx as nx

import rootward


def parents_hold(model):
    tree = model.network
    return {node: "hold" for node, below in zip(tree.ids, tree.children, strict=True) if below}


scenario = rootward.load_scenario(
    network=nx.wheel_graph(8), root=1, scheduler=parents_hold, rounds=1, step_ms=0.05
)
print("simulated", rootward.simulate(scenario).records[0]["latency_steps"])
print("on agents", rootward.emulate(scenario).records[0]["latency_steps"])
