"""The paper's model: the rule, and one node that follows it. Free of I/O."""
