"""Give large states loops of their own, and compute them again instead of keeping them.

A state is *large* if each step adds much less to it than it holds, as when a matrix gains an outer product. A *scan*
is a loop of such a state together with the reductions that read it, so that the state is never written out. A scan
that needs another's state, as the backward pass does, *replays* it: from a checkpoint, through a short segment of time.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from gatework.graph import Axes, Graph, Node, Op
from gatework.graph.primitives import ELEMENTWISE, MOVEMENTS, READS_MEMORY, REDUCTIONS
from gatework.graph.walk import postorder
from gatework.passes.moves import is_free
from gatework.passes.views import repeats_source

LARGE = 128  # elements; a smaller state is cheap to keep, and gains more from taking many sequences at a time


def large_values(graph: Graph) -> set[Node]:
    """The large states, and all that is joined to them element by element."""

    def is_large(delay: Node) -> bool:
        upstream = postorder([delay], lambda node: node.args if _keeps_shape(node) else ())
        fed = {_origin(node) for node in upstream if not _keeps_shape(node) and node.op != Op.CONSTANT}
        return sum(node.size for node in fed if node.axes == Axes.STEP) < delay.size

    states = [node for node in graph.find(Op.DELAY) if len(node.shape) > 1 and node.size >= LARGE and is_large(node)]
    return set(postorder(states, lambda node: filter(_keeps_shape, (*node.args, *graph.users[node]))))


def _keeps_shape(node: Node) -> bool:
    return node.axes == Axes.STEP and (node.op in ELEMENTWISE or node.op in (Op.DELAY, Op.ADVANCE))


def _origin(node: Node) -> Node:
    while node.op in MOVEMENTS or node.op == Op.VIEW:
        node = node.args[0]
    return node


def is_replay(node: Node) -> bool:
    """Whether a node is a delay that starts from another's checkpoints."""
    return node.op == Op.DELAY and node.args[0].op == Op.CHECKPOINT


@dataclass(eq=False)
class _Scan:
    members: list[Node]
    directions: set[int]


def form_scans(graph: Graph) -> tuple[Graph, list[list[Node]]]:
    """The nodes of each scan, in a graph that has its moves added. That graph's nodes are changed in place."""
    large = large_values(graph)
    loops = [component for component in graph.components if len(component) > 1]
    looped = {node for loop in loops for node in loop}
    wanted = [loop for loop in loops if any(node.op == Op.DELAY and node in large for node in loop)]
    wanted += [[n] for n in graph.nodes if n.op in (*REDUCTIONS, Op.TOTAL) and n.args[0] in large and n not in looped]
    scans: list[_Scan] = []
    floating = large - looped
    for members in wanted:
        new = _Scan(members, {node.attr.direction for node in members if node.op == Op.DELAY})
        shared = {scan: len(_touched(scan, large) & _touched(new, large)) for scan in scans}
        related = sorted((scan for scan in scans if shared[scan]), key=lambda scan: -shared[scan])
        if host := next((scan for scan in related if _can_join(new, scan, scans, floating)), None):
            host.members, host.directions = host.members + members, host.directions | new.directions
        else:
            scans.append(new)

    # All are worked out before any node changes, since one scan copies another's nodes.
    args = [_with_own_copies(scan.members, large) for scan in scans]
    for node, replaced in (item for each in args for item in each.items()):
        node.args = replaced
    return graph.with_outputs(graph.outputs), list(map(list, args))


def _borrowed(members: Iterable[Node], among: Container[Node]) -> list[Node]:
    """What some nodes read, at any remove, of these values and of views that cost nothing."""
    inside = set(members)

    def args(node: Node) -> list[Node]:
        outside = [] if node.op in READS_MEMORY else [a for a in node.args if a not in inside and a.axes == Axes.STEP]
        return [arg for arg in outside if arg in among or (repeats_source(arg) and not is_free(arg))]

    return [node for node in postorder(members, args) if node not in inside]


def _touched(scan: _Scan, large: set[Node]) -> set[Node]:
    return {*scan.members, *_borrowed(scan.members, large)}


def _can_join(new: _Scan, host: _Scan, scans: list[_Scan], floating: set[Node]) -> bool:
    """Whether two can run as one loop: nothing outside them may lie on a path from one to the other."""
    members = new.members + host.members
    inside = {*members, *_borrowed(members, floating)}
    mates = {node: scan.members for scan in scans for node in scan.members}
    # Some nodes need their args in memory, so the original is computed outside even if the scan has a copy.
    outside = [a for n in inside for a in n.args if a not in inside or (n.op in READS_MEMORY and a not in members)]
    upstream = postorder(outside, lambda node: (*node.args, *mates.get(node, ())))
    return len(new.directions | host.directions) <= 1 and set(members).isdisjoint(upstream)


def _with_own_copies(members: list[Node], large: set[Node]) -> dict[Node, tuple[Node, ...]]:
    """Each node of a scan with its args, once it has a copy of each large value that it reads from outside.

    The copy of a delay is a replay. That has written out its source, which the rest of the scan reads back.
    """
    copies = {node: Node(node.op, (), node.type, node.attr) for node in _borrowed(members, large)}
    delays = [node for node in copies if node.op == Op.DELAY]
    replayed = set(postorder(delays, lambda node: filter(copies.__contains__, node.args)))
    written = {advance.args[1]: copies[advance] for advance in (delay.args[1] for delay in delays)}
    args = {}
    for node in (*members, *copies):
        known = {} if node.op in READS_MEMORY else copies if node in replayed else copies | written
        args[copies.get(node, node)] = tuple(known.get(arg, arg) for arg in node.args)
    for delay in delays:
        args[checkpoint := Node(Op.CHECKPOINT, (), delay.type)] = (delay,)
        args[copies[delay]] = (checkpoint, copies[delay.args[1]])
    return args
