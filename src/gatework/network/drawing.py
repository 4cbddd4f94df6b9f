"""A network in Graphviz's DOT language. It is drawn from the graph, so it works however that was made."""

from gatework.graph import Graph, Node, Op
from gatework.graph.primitives import BACKWARD, FORWARD
from gatework.graph.walk import postorder
from gatework.language.model import Model
from gatework.passes.modes import without_dropout
from gatework.passes.simplify import simplify

SIGNS = {Op.ADD: "+", Op.SUB: "−", Op.MUL: "×", Op.DIV: "/"}
SIDES = {FORWARD: "−", BACKWARD: "+"}
ACTIVATIONS = (Op.SIGMOID, Op.TANH, Op.SOFTPLUS, Op.EXP)
ON_EDGES = (Op.PRODUCT, Op.DELAY, Op.BROADCAST, Op.HOLD, Op.RESHAPE)  # these label an edge, and get no shape


def to_dot(model: Model) -> str:
    """Sums and activations are boxes, gating is a circle, matrices label edges, and delays are dashed."""
    graph = simplify(without_dropout(model.graph.with_outputs({"y": model.output})))
    legend = "".join(_escaped(f"{index}: {layer}") + r"\l" for index, layer in enumerate(model.layers))
    lines = [
        f'graph [rankdir=LR, fontname=Helvetica, fontsize=11, labeljust=l, label="{legend}"]',
        "node [fontname=Helvetica, fontsize=11, style=filled, fillcolor=white]",
        "edge [fontname=Helvetica, fontsize=10, arrowsize=0.7]",
        f'y [label="y ({model.output.size})", shape=plain]',
    ]
    shapes = [node for node in graph.nodes if _has_shape(node, graph)]
    ids = {node: f"n{index}" for index, node in enumerate(shapes)}
    for node in shapes:
        lines.append(f"{ids[node]} [{_appearance(node, graph)}]")
        inflows = node.args[0].args[1:] if node.op == Op.FINAL else _inflows(node, graph)
        lines += [line for arg in inflows for line in _edges(arg, ids[node], ids)]
    lines += _edges(graph.outputs["y"], "y", ids)
    return "\n  ".join(["digraph network {", *lines]) + "\n}\n"


def _written(node: Node) -> str | None:
    """How a constant or a parameter appears in the label of what uses it."""
    leaf = node.args[0] if node.op == Op.BROADCAST else node
    if leaf.op == Op.CONSTANT:
        return f"{leaf.attr:g}"
    return leaf.attr if leaf.op == Op.PARAMETER else "array" if leaf.op == Op.ARRAY else None


def _is_absorbed(node: Node, graph: Graph) -> bool:
    """Whether a sum is part of the box of its one user."""
    users = graph.users[node]
    inner = node.op == Op.ADD and len(users) == 1 and node is not graph.outputs["y"]
    return inner and users[0].op in (Op.ADD, *ACTIVATIONS)


def _has_shape(node: Node, graph: Graph) -> bool:
    return node.op not in ON_EDGES and not _written(node) and not _is_absorbed(node, graph)


def _inflows(node: Node, graph: Graph) -> list[Node]:
    sums = postorder([node], lambda each: [arg for arg in each.args if _is_absorbed(arg, graph)])
    return [arg for each in sums for arg in each.args if not _is_absorbed(arg, graph)]


def _appearance(node: Node, graph: Graph) -> str:
    if node.op == Op.INPUT:
        name = _escaped(node.attr.removeprefix("x."))
        return f'label="{name} ({node.size})", shape=plain'
    written = [text for arg in _inflows(node, graph) if (text := _written(arg))]
    if node.op in SIGNS and node.op != Op.ADD:
        left, right = (_written(arg) or "" for arg in node.args)
        text = f"{left} {SIGNS[node.op]} {right}".strip()
        return f'label="{_escaped(text)}", shape=ellipse, width=0.3, height=0.3, margin=0.02, fillcolor="#fdf0dc"'
    label = r"\n".join(map(_escaped, [f"{SIGNS.get(node.op, node.op)} ({'×'.join(map(str, node.shape))})", *written]))
    return f'label="{label}", shape=box, fillcolor="#e3edfc"'


def _edges(value: Node, target: str, ids: dict[Node, str]) -> list[str]:
    """The edge that brings a value to a shape, if the value is not just written there."""
    labels, passed = [], set()
    while value not in ids:
        if _written(value) or value in passed:
            return []
        passed.add(value)
        if value.op in (Op.PRODUCT, Op.DELAY):
            labels.append(
                value.args[0].attr if value.op == Op.PRODUCT else f"[t{SIDES[value.attr.direction]}{value.attr.steps}]"
            )
        value = value.args[-1]
    style = ", style=dashed, constraint=false" if any(node.op == Op.DELAY for node in passed) else ""
    return [f'{ids[value]} -> {target} [label="{_escaped(" ".join(labels))}"{style}]']


def _escaped(text: str) -> str:
    printable = "".join(char if char.isprintable() else " " for char in text)
    return printable.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
