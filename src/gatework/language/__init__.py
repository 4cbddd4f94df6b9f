"""The ways to describe a network. Each ends in a `Model`: a graph, and the values of its parameters."""
