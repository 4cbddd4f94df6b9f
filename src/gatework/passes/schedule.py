"""Decide when each node runs.

A program is a series of *sweeps*: passes over time in one direction, with a pass over the sequences
themselves before, between and after. A sweep moves a window of steps along, and runs its *stages* on it. A
stage is either a loop, which takes the window one step at a time, or flat, which takes all its rows at once.
A stage runs its *phases* in turn. A phase is one fused kernel: a new one starts only where a node needs the
whole of another's vector.

Scheduling adds three ops, which move values: "copy" to memory, "advance" a delay, and write an "output".
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gatework.graph import Axes, Graph, Node
from gatework.graph.signatures import BACKWARD, ELEMENTWISE, FORWARD
from gatework.passes.merge import is_light

ONCE = 0
SWEEP_CYCLE = (ONCE, FORWARD, BACKWARD)
READS_MEMORY = ("product", "slice", "concat", "outer", "scatter")  # these cannot take an arg from a register
REDUCTIONS = ("sum", "peak")
STANDALONE = ("outer", "scatter")  # each is a phase of its own


class Place(NamedTuple):
    """When a phase runs."""

    sweep: int
    stage: int
    level: int

    @property
    def direction(self) -> int:
        """FORWARD or BACKWARD in time, or ONCE for each sequence."""
        return SWEEP_CYCLE[self.sweep % len(SWEEP_CYCLE)]

    @property
    def looped(self) -> bool:
        """Whether the stage takes one step at a time."""
        return self.stage % 2 == 1


@dataclass(eq=False)
class Phase:
    """Nodes of one width that run together."""

    place: Place
    width: int
    nodes: list[Node]


def is_free(node: Node) -> bool:
    """Whether a node has no place, since any phase can have it for the price of a load."""
    leaf = node.args[0] if node.op == "broadcast" else node
    return leaf.op in ("input", "parameter", "stack", "constant", "iota")


def add_moves(graph: Graph) -> Graph:
    """Make every write to memory a node, so that it is scheduled like any other."""
    copies: dict[Node, Node] = {}

    def in_memory(node: Node) -> Node:
        if node.axes == Axes.SHARED or node.type.integer or not is_free(node):
            return node
        return copies.setdefault(node, Node("copy", (node,), node.type))

    def rule(_: Node, node: Node) -> Node:
        if node.op in READS_MEMORY:
            node.args = tuple(map(in_memory, node.args))
        elif node.op == "delay":  # this copy is the delay's own carry, which "advance" overwrites
            node.args = (Node("copy", node.args, node.args[0].type),)
        return node

    graph = graph.rewrite(rule)
    for delay in graph.find("delay"):
        carry, source = delay.args
        delay.args = (carry, Node("advance", (delay, source), delay.type))
    writes = {
        name: node if node.axes == Axes.SHARED else Node("output", (node,), node.type, name)
        for name, node in graph.outputs.items()
    }
    return graph.with_outputs(writes)


def schedule(graph: Graph) -> list[Phase]:
    """The phases of a graph that has its moves added, in the order that they run."""
    groups = [group for group in graph.components if _has_place(group[0])]
    # Waiting for a later sweep saves memory, unless the node is narrower than its args or would have to
    # fetch the caller's data a second time.
    near_input = _combined_with_inputs(graph)

    def may_wait_for_sweep(node: Node, sweep: int) -> bool:
        return node.axes == Axes.STEP and not _narrows(node) and node not in near_input

    sweeps = _place(groups, lambda node: node.args, _earliest_sweep, may_wait_for_sweep)

    def same_sweep(node: Node) -> list[Node]:
        return [arg for arg in node.args if sweeps.get(arg) == sweeps[node]]

    # A total runs where its operand is, while that is in a register, and gives it no reason to run early.
    stages = _place([g for g in groups if g[0].op != "total"], same_sweep, _earliest_stage, _may_wait_for_stage)
    stages |= {total: max(map(stages.__getitem__, same_sweep(total)), default=0) for total in graph.find("total")}

    def same_stage(node: Node) -> list[Node]:
        return [arg for arg in same_sweep(node) if arg in node.operands and stages[arg] == stages[node]]

    nodes = [node for group in groups for node in group]
    levels = _levels(nodes, same_stage)
    members = defaultdict(list)
    for index, node in enumerate(nodes):
        place = Place(sweeps[node], stages[node], levels[node])
        members[place, _span(node), index if node.op in STANDALONE else -1].append(node)
    return [Phase(place, width, members[place, width, index]) for place, width, index in sorted(members)]


def _combined_with_inputs(graph: Graph) -> set[Node]:
    """The elementwise nodes that follow both from an input and from something computed."""
    from_input = set(graph.inputs.values())
    computed: set[Node] = set()
    for node in graph.nodes:
        if node.op in ELEMENTWISE and not from_input.isdisjoint(node.args):
            from_input.add(node)
        if not computed.isdisjoint(node.args) or not (node.op in ELEMENTWISE or is_free(node)):
            computed.add(node)
    return from_input & computed


def _has_place(node: Node) -> bool:
    # Sums of accumulated values are added up after the last sweep.
    return not is_free(node) and not (node.op == "add" and node.axes == Axes.SHARED)


def _span(node: Node) -> int:
    """The width that a node's kernel runs over."""
    return node.args[0].width if node.op in (*REDUCTIONS, "total") else node.width


def _place(
    groups: list[list[Node]],
    args: Callable[[Node], list[Node] | tuple[Node, ...]],
    earliest: Callable[[list[Node], int], int],
    may_wait: Callable[[Node, int], bool],
) -> dict[Node, int]:
    """Give each group its earliest slot, then let single nodes wait until their first use if they may."""
    slots: dict[Node, int] = {}
    for group in groups:
        ready = max((slots.get(arg, 0) for node in group for arg in args(node)), default=0)
        slots.update(dict.fromkeys(group, earliest(group, ready)))
    first_use: dict[Node, int] = {}
    for group in reversed(groups):
        if len(group) == 1 and group[0] in first_use and may_wait(group[0], first_use[group[0]]):
            slots[group[0]] = first_use[group[0]]
        for node in group:
            for arg in args(node):
                first_use[arg] = min(first_use.get(arg, slots[node]), slots[node])
    return slots


def _earliest_sweep(group: list[Node], ready: int) -> int:
    per_step = any(node.axes == Axes.STEP for node in (group[0], *group[0].args)) and group[0].op != "final"
    allowed = [node.attr for node in group if node.op == "delay"] or ([FORWARD, BACKWARD] if per_step else [ONCE])
    while Place(ready, 0, 0).direction not in allowed:
        ready += 1
    return ready


def _narrows(node: Node) -> bool:
    return node.op in (*REDUCTIONS, "product") and any(
        arg.axes != Axes.SHARED and arg.width > node.width for arg in node.args
    )


def _must_be_flat(node: Node) -> bool:
    return node.op in STANDALONE or (node.op == "product" and not is_light(node))


def _earliest_stage(group: list[Node], ready: int) -> int:
    if group[0].op == "output":  # at once, while the value is in a register
        return ready
    looped = Place(0, ready, 0).looped
    return ready + (not looped if len(group) > 1 else looped)


def _may_wait_for_stage(node: Node, stage: int) -> bool:
    return not (Place(0, stage, 0).looped and _must_be_flat(node)) and node.op not in REDUCTIONS


def _levels(nodes: list[Node], args: Callable[[Node], list[Node]]) -> dict[Node, int]:
    """Number the phases of each stage. Nodes wait for their first use, which brings products together."""

    def gap(arg: Node, node: Node) -> bool:
        return node.op in READS_MEMORY or arg.op in REDUCTIONS or _span(arg) != _span(node)

    levels: dict[Node, int] = {}
    for node in nodes:
        levels[node] = max((levels[arg] + gap(arg, node) for arg in args(node)), default=0)
    latest: dict[Node, int] = {}
    for node in reversed(nodes):
        if node.op not in REDUCTIONS:
            levels[node] = latest.get(node, levels[node])
        for arg in args(node):
            latest[arg] = min(latest.get(arg, levels[node]), levels[node] - gap(arg, node))
    return levels
