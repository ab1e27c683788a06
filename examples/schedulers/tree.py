"""A scheduler that chooses parents, triggers and flush times. Try it with --shape mesh."""

from collections import Counter


def spread(model, trigger=100, flush=2000):
    tree, family, plan = model.network, Counter(), {}
    for node in range(1, len(tree.ids)):
        nearer = [up for up in tree.link_costs[node] if tree.depth[up] < tree.depth[node]]
        parent = min(nearer, key=lambda up: (1 + family[up]) * tree.link_costs[node][up])
        family[parent] += 1
        plan[tree.ids[node]] = {"parent": tree.ids[parent]}
    for node in family.keys() - {0}:
        plan[tree.ids[node]] |= {"role": "hold", "trigger": trigger, "flush": flush}
    return plan
