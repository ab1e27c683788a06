"""A scheduler with parameters: nodes reduce once enough nodes lie below them."""


def by_size(model, threshold=3, role="hold"):
    tree = model.network
    size = [1] * len(tree.ids)
    for node in reversed(range(1, len(size))):
        size[tree.parent[node]] += size[node]
    return {node: role for node, below in zip(tree.ids, size, strict=True) if below >= threshold}
