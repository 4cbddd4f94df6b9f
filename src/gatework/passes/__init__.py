"""Functions from a graph to another graph, or to a schedule. None knows any particular cell."""
