"""Ways to run a graph: the reference interpreter, which is the oracle, and native code."""
