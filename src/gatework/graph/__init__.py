"""The one representation of a network: vector equations with one-step delays."""

from gatework.graph.nodes import Axes, Graph, Node, Shape, Type
from gatework.graph.verify import GraphError, verify

__all__ = ["Axes", "Graph", "GraphError", "Node", "Shape", "Type", "verify"]
