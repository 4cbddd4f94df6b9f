"""Backpropagation as two graphs, for callers whose loss is computed elsewhere, between the two."""

from collections.abc import Iterable
from typing import NamedTuple

from gatework.graph import Graph, Node, Op, Trait, ops
from gatework.graph.primitives import MOVEMENTS, having
from gatework.graph.walk import postorder
from gatework.passes.gradient import gradient
from gatework.passes.scans import large_values
from gatework.passes.simplify import simplify

# These are given, or cheaper to compute again than to write and read back.
REDONE = having(Trait.LEAF | Trait.ELEMENTWISE | Trait.MOVEMENT) | {Op.CONCAT}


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

    The backward pass may read the graph's inputs again, but repeats no product, and only the loops of large states.
    """
    graph = simplify(graph)
    seeds: dict[Node, Node] = {}
    for name, node in graph.outputs.items():
        seed = ops.data(gradient_of(name), node.axes, node.size)
        seeds[node] = seeds[node] + seed if node in seeds else seed
    leaves = {node.attr: node for node in graph.find(Op.PARAMETER)} | graph.inputs
    sources = [leaves[name] for name in wrt if name in leaves]
    names = [gradient_of(node.attr) for node in sources]
    joint = graph.with_outputs(dict(zip(names, gradient(seeds, sources), strict=True)))

    saved = {node: f"saved {index}" for index, node in enumerate(_worth_saving(graph, joint))}
    forward = graph.with_outputs({**graph.outputs, **{name: ops.flatten(node) for node, name in saved.items()}})

    def read_back(old: Node, new: Node) -> Node:
        return ops.reshape(ops.data(saved[old], old.axes, old.size), old.shape) if old in saved else new

    return Split(forward, joint.rewrite(read_back), tuple(saved.values()))


def _worth_saving(graph: Graph, joint: Graph) -> list[Node]:
    """The forward values that gradients read, less those that follow cheaply from the others."""
    forward, large = set(graph.nodes), large_values(graph)

    def is_expansion(node: Node) -> bool:
        return node in large or (node.op in MOVEMENTS and node.args[0].size <= node.size)

    direct = [arg for node in joint.nodes if node not in forward for arg in node.args if arg in forward]
    read = set(postorder(direct, lambda node: node.args if is_expansion(node) else ()))
    saved: list[Node] = []
    available: set[Node] = set()
    for node in graph.nodes:
        if (node in large and node in read) or (node.op in REDONE and available.issuperset(node.args)):
            available.add(node)
        elif node in read:
            available.add(node)
            saved.append(node)
    return saved
