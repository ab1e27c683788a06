"""A distributed scheduler: a node holds if its subtree has at least a share of all units."""


class ByShare:
    def __init__(self, share=0.1):
        self.share = share

    def summarize(self, node, below):
        return node.units + sum(below)

    def choose(self, node, above, below):
        units = self.summarize(node, below)
        total = units if above is None else above
        role = "hold" if units >= self.share * total else "relay"
        return role, [total] * len(below)
