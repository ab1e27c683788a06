"""How far real latencies may be from the physical model's, as a share.

The benchmarks `prediction` and `radios` fail if they measure more. A verdict allows for this much.
"""

CLEAN_ERROR = 0.15
# Where frames are lost, or nodes are hidden from each other.
RADIO_ERROR = 0.30
