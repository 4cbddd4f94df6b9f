"""Decide when each node runs.

A program is a series of *sweeps*: passes over time in one direction, with a pass over the sequences themselves before,
between and after. A sweep moves a window of steps along, and runs its *stages* on it. A stage runs its *phases* in
turn. A phase is one fused kernel: a new one starts only where a node needs the whole of another's value.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import count, pairwise
from typing import NamedTuple

from gatework.graph import Axes, Graph, Node, Op, Shape
from gatework.graph.primitives import BACKWARD, ELEMENTWISE, FORWARD, READS_MEMORY, REDUCTIONS
from gatework.graph.walk import postorder, strong_components
from gatework.passes.merge import is_light
from gatework.passes.moves import is_free
from gatework.passes.scans import is_replay

ONCE = 0
SWEEP_CYCLE = (ONCE, FORWARD, BACKWARD)
STANDALONE = (Op.OUTER, Op.SCATTER)  # each is a phase of its own

Group = list[Node]  # nodes that share a stage
Args = Callable[[Node], Sequence[Node]]


class Stage(IntEnum):
    """How a stage takes a window. Stages are numbered so that these kinds come round in turn."""

    FLAT = 0  # all its rows at once
    LOOP = 1  # step by step, with every sequence
    SCAN = 2  # sequence by sequence, and each step by step, so that a large state stays in cache

    @classmethod
    def of(cls, number: int) -> "Stage":
        """The kind of a stage."""
        return cls(number % len(cls))

    def at_or_after(self, number: int) -> int:
        """The first stage of this kind from a number on."""
        return number + (self - number) % len(Stage)


class Place(NamedTuple):
    """When a phase runs."""

    sweep: int
    stage: int
    replay: int  # below zero for the replays that a scan runs on each segment first
    level: int

    @property
    def direction(self) -> int:
        """FORWARD or BACKWARD in time, or ONCE for each sequence."""
        return _direction(self.sweep)

    @property
    def kind(self) -> Stage:
        """Of the stage."""
        return Stage.of(self.stage)

    @property
    def looped(self) -> bool:
        """Whether the stage takes one step at a time."""
        return self.kind != Stage.FLAT


@dataclass(eq=False)
class Phase:
    """Nodes that run together over the elements of one shape."""

    place: Place
    domain: Shape
    nodes: list[Node]


def schedule(graph: Graph, scans: list[Group]) -> list[Phase]:
    """The phases of a graph that has its moves added and its scans formed, in the order that they run."""
    ties = {node: following for scan in scans for node, following in pairwise([*scan, scan[0]])}
    rank = {node: index for index, node in enumerate(graph.nodes)}
    components = strong_components(graph.nodes, lambda node: (*node.args, ties.get(node, node)))
    groups = [sorted(group, key=rank.__getitem__) for group in components if _has_place(group[0])]
    sweeps = _sweeps(graph, groups)

    def same_sweep(node: Node) -> list[Node]:
        return [arg for arg in node.args if sweeps.get(arg) == sweeps[node]]

    stages = _stages(groups, same_sweep, lambda group: group[0] in ties)

    def same_stage(node: Node) -> list[Node]:
        return [arg for arg in same_sweep(node) if stages[arg] == stages[node]]

    replays: dict[Node, int] = defaultdict(int)
    loops = [loop for loop in graph.components if any(map(is_replay, loop))]
    for number, loop in zip(count(-1, -1), reversed(loops)):  # what two need goes with the earlier
        replays.update(dict.fromkeys(postorder(loop, same_stage), number))

    nodes = [node for group in groups for node in group if node.op != Op.CHECKPOINT]
    levels = _levels(
        nodes,
        lambda n: [a for a in same_stage(n) if a in n.operands and a.op != Op.CHECKPOINT and replays[a] == replays[n]],
    )
    members = defaultdict(list)
    for index, node in enumerate(nodes):
        place = Place(sweeps[node], stages[node], replays[node], levels[node])
        members[place, _domain(node), index if node.op in STANDALONE else -1].append(node)
    return [Phase(place, domain, members[place, domain, index]) for place, domain, index in sorted(members)]


def _direction(sweep: int) -> int:
    return SWEEP_CYCLE[sweep % len(SWEEP_CYCLE)]


def _has_place(node: Node) -> bool:
    # Sums of accumulated values are added up after the last sweep.
    return not is_free(node) and not (node.op == Op.ADD and node.axes == Axes.SHARED)


def _domain(node: Node) -> Shape:
    """The shape that a node's kernel runs over."""
    return node.args[0].shape if node.op in REDUCTIONS or node.op == Op.TOTAL else node.shape


def _place(
    groups: list[Group], args: Args, earliest: Callable[[Group, int], int], may_wait: Callable[[Node, int], bool]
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


def _sweeps(graph: Graph, groups: list[Group]) -> dict[Node, int]:
    # Waiting for a later sweep saves memory, unless the node is smaller than its args or would have to
    # fetch the caller's data a second time.
    near_input = _combined_with_inputs(graph)

    def may_wait(node: Node, sweep: int) -> bool:
        return node.axes == Axes.STEP and not _narrows(node) and node not in near_input

    sweeps = _place(groups, lambda node: node.args, _earliest_sweep, may_wait)
    # A state may be updated in place, so none of it is written before all has been read.
    last = max(sweeps.values(), default=0)
    return sweeps | {n: _earliest_sweep([n], last) for n in graph.find(Op.OUTPUT) if n.axes == Axes.SEQUENCE}


def _earliest_sweep(group: Group, ready: int) -> int:
    per_step = any(node.axes == Axes.STEP for node in (group[0], *group[0].args)) and group[0].op != Op.FINAL
    own = [node.attr.direction for node in group if node.op == Op.DELAY and not is_replay(node)]
    allowed = own or ([FORWARD, BACKWARD] if per_step else [ONCE])
    return next(sweep for sweep in count(ready) if _direction(sweep) in allowed)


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


def _narrows(node: Node) -> bool:
    return node.op in (*REDUCTIONS, Op.PRODUCT) and any(
        arg.axes != Axes.SHARED and arg.size > node.size for arg in node.args
    )


def _stages(groups: list[Group], args: Args, is_scan: Callable[[Group], bool]) -> dict[Node, int]:
    taken = {0}

    def at_once(ready: int) -> int:
        """While a value is in a register, unless that is within a scan."""
        return ready + (Stage.of(ready) == Stage.SCAN)

    def earliest(group: Group, ready: int) -> int:
        if is_scan(group):
            taken.add(stage := next(n for n in count(Stage.SCAN.at_or_after(ready), len(Stage)) if n not in taken))
            return stage
        if group[0].op == Op.OUTPUT:
            return at_once(ready)
        return (Stage.LOOP if len(group) > 1 else Stage.FLAT).at_or_after(ready)

    def may_wait(node: Node, stage: int) -> bool:
        must_be_flat = node.op in STANDALONE or (node.op == Op.PRODUCT and not is_light(node))
        return node.op not in REDUCTIONS and Stage.of(stage) <= (Stage.FLAT if must_be_flat else Stage.LOOP)

    # A total runs where its operand is, and gives it no reason to run early.
    totals = {group[0] for group in groups if group[0].op == Op.TOTAL and not is_scan(group)}
    stages = _place([group for group in groups if group[0] not in totals], args, earliest, may_wait)
    return stages | {total: at_once(max(map(stages.__getitem__, args(total)), default=0)) for total in totals}


def _levels(nodes: list[Node], args: Args) -> dict[Node, int]:
    """Number the phases of each stage. Nodes wait for their first use, which brings products together."""

    def gap(arg: Node, node: Node) -> bool:
        return node.op in READS_MEMORY or arg.op in REDUCTIONS or _domain(arg) != _domain(node)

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
