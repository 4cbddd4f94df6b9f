"""Backpropagation as two graphs, for callers whose loss is computed elsewhere, between the two."""

from collections.abc import Iterable
from typing import NamedTuple

from gatework.graph import Graph, Node, ops
from gatework.graph.signatures import ELEMENTWISE
from gatework.passes.gradient import gradient
from gatework.passes.simplify import simplify

GIVEN = ("input", "parameter", "constant", "iota")
REDONE = (*ELEMENTWISE, "broadcast", "slice", "concat")  # cheaper to compute again than to write and read back


class Split(NamedTuple):
    """`forward` has the `saved` values as further outputs, and `backward` has them as inputs."""

    forward: Graph
    backward: Graph
    saved: tuple[str, ...]


def gradient_of(name: str) -> str:
    """What the backward graph calls the gradient of an output, input or parameter."""
    return f"gradient of {name}"


def split(graph: Graph, wrt: Iterable[str]) -> Split:
    """The two passes that take the outputs' gradients to those of the named inputs and parameters, in order.

    The backward pass may read the graph's inputs again, but repeats none of its loops or products.
    """
    graph = simplify(graph)
    seeds: dict[Node, Node] = {}
    for name, node in graph.outputs.items():
        seed = ops.data(gradient_of(name), node.axes, node.width)
        seeds[node] = seeds[node] + seed if node in seeds else seed
    leaves = {node.attr: node for node in graph.find("parameter")} | graph.inputs
    sources = [leaves[name] for name in wrt if name in leaves]
    names = [gradient_of(node.attr) for node in sources]
    joint = graph.with_outputs(dict(zip(names, gradient(seeds, sources), strict=True)))

    saved = {node: f"saved {index}" for index, node in enumerate(_worth_saving(graph, joint))}
    forward = graph.with_outputs({**graph.outputs, **{name: node for node, name in saved.items()}})
    backward = joint.rewrite(lambda old, new: ops.data(saved[old], old.axes, old.width) if old in saved else new)
    return Split(forward, backward, tuple(saved.values()))


def _worth_saving(graph: Graph, joint: Graph) -> list[Node]:
    """The forward values that gradients read, less those that follow cheaply from the others."""
    forward = set(graph.nodes)
    read = {arg for node in joint.nodes if node not in forward for arg in node.args}
    read |= {node.args[0] for node in read if node.op == "broadcast"}  # one number is less to save than its copies
    saved: list[Node] = []
    available: set[Node] = set()
    for node in graph.nodes:
        if node.op in GIVEN or (node.op in REDONE and available.issuperset(node.args)):
            available.add(node)
        elif node in read:
            available.add(node)
            saved.append(node)
    return saved
