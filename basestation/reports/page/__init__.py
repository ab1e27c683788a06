"""The HTML report.

A long log is condensed to fit. Past 500 rounds, the latency chart shows the median and range of
each stretch. Past 20,000 rounds or 10 MB the results are sampled, and so are lists past 1,000
rounds or 3 MB. A tree of over 10,000 nodes keeps its top and its critical path.
"""
