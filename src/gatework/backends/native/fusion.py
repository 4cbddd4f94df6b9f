"""Decide, as data, which values go through memory, and what each kernel loads, computes and stores."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import NamedTuple

from gatework.backends.native import tiles
from gatework.backends.native.target import Target
from gatework.graph import Axes, Graph, Node
from gatework.graph.signatures import ACCUMULATING, terms
from gatework.graph.walk import postorder
from gatework.passes.schedule import READS_MEMORY, REDUCTIONS, Phase, Place, is_free, schedule

CHEAP = ("add", "sub", "mul", "less", "equal", "select", "maximum", "broadcast")  # faster to redo than to keep
SLOW = ("exp", "log", "sigmoid", "tanh", "softplus")  # each is a long chain of instructions
WRITES = ("advance", "output", *ACCUMULATING)
CACHED_WORDS = 2**17  # so many stay in the second-level cache, beside whatever else a kernel uses
SPLIT_WEIGHTS = 2**15  # from here on, a kernel with few rows gains by dividing its units among threads


class Scope(IntEnum):
    """How many rows of a value are kept."""

    CHUNK = 0  # one for each sequence
    WINDOW = 1  # one for each step in the window
    TAPE = 2  # one for each step, to be read by a later sweep


class Body(NamedTuple):
    """What one loop over rows does for each vector."""

    loads: list[Node]
    computes: list[Node]
    results: list[Node]


@dataclass(eq=False)
class Kernel:
    """A phase, as code: the products of a tile, and then each body in turn on that tile's rows."""

    place: Place
    width: int
    whole: Body
    bodies: list[Body]  # the whole in parts; none when the tiles write the results themselves
    strips: dict[int, list[tiles.Strip]]  # by tile height; empty when there are no products

    @property
    def products(self) -> list[Node]:
        """The nodes that tiles compute."""
        return [node for node in self.whole.computes if node.op == "product"]

    @property
    def strip_size(self) -> int:
        """The most vectors of one product that a tile has."""
        return max((strips[0].vectors for strips in self.strips.values()), default=0)

    @property
    def weights(self) -> int:
        """Multiply-adds for each row."""
        matrices = [matrix for node in self.products for matrix, _ in terms(node)]
        return sum(prod(node.type.shape) for node in matrices + [n for n in self.whole.results if n.op == "outer"])

    @property
    def streams_weights(self) -> bool:
        """Whether this is one matrix that is too large for the cache, though a strip of it is not."""
        depths = [vector.width for node in self.products for _, vector in terms(node)]
        return not self.place.looped and len(depths) == 1 and depths[0] <= 1024 and self.weights > CACHED_WORDS

    @property
    def splits(self) -> bool:
        """Whether a team of threads can divide the width."""
        return self.weights >= SPLIT_WEIGHTS and not any(node.op in REDUCTIONS for node in self.whole.results)


def value_args(node: Node) -> list[Node]:
    """The args that a node takes from registers."""
    if node.op in (*READS_MEMORY, "delay", "final"):
        return []
    args = node.args[1:] if node.op == "advance" else node.args
    return [arg for arg in args if arg.axes != Axes.SHARED and not arg.type.integer]


def fuse(graph: Graph, target: Target) -> tuple[list[Kernel], dict[Node, Scope]]:
    """The kernels of a graph that has its moves added, in the order that they run, and the values that they keep."""
    phases = schedule(graph)
    kept = _kept_values(graph, phases)
    kernels = [_kernel(phase, kept, target) for phase in phases]
    kernels = [kernel for kernel in kernels if kernel.whole.results]
    between_bodies = {node: Scope.CHUNK for kernel in kernels for body in kernel.bodies[:-1] for node in body.results}
    return kernels, between_bodies | kept


def _kernel(phase: Phase, kept: dict[Node, Scope], target: Target) -> Kernel:
    results = [node for node in phase.nodes if node in kept or node.op in WRITES]
    whole = _body(results, kept.keys() - phase.nodes)
    kernel = Kernel(phase.place, phase.width, whole, [whole], {})
    if not kernel.products:
        return kernel

    operands = [{vector: vector.width for _, vector in terms(node)} for node in kernel.products]
    vectors = -(-phase.width // target.lanes)
    kernel.strips[1] = tiles.single_strips(operands, vectors, large=kernel.weights >= SPLIT_WEIGHTS)
    kernel.strips |= dict.fromkeys(tiles.HEIGHTS, tiles.tall_strips(operands, vectors, target))
    if phase.place.looped:
        kernel.bodies = _in_parts(whole) if kernel.weights <= CACHED_WORDS else [whole]
    elif all(node.op == "product" and kept[node] != Scope.TAPE for node in results):
        kernel.bodies = []  # a tile may write one row too many, for which the tape has no room
    return kernel


def _body(results: list[Node], in_memory: Container[Node]) -> Body:
    needed = postorder(results, lambda node: [] if node in in_memory else value_args(node))
    computes = [node for node in needed if node not in in_memory and node.op not in (*WRITES, *REDUCTIONS)]
    return Body([node for node in needed if node in in_memory], computes, results)


def _in_parts(whole: Body) -> list[Body]:
    """When one slow function waits for another, a processor cannot see far enough ahead to overlap the rows.

    So those that wait for none get a body of their own, before the rest.
    """
    waiting: set[Node] = set()
    for node in whole.computes:
        if any(arg in waiting or (arg.op in SLOW and arg not in whole.loads) for arg in value_args(node)):
            waiting.add(node)
    if not any(node.op in SLOW for node in waiting):
        return [whole]
    first = [node for node in whole.computes if node.op in SLOW and node not in waiting]
    rest = [node for node in whole.results if node not in first]
    return [_body(first, set(whole.loads)), _body(rest, {*whole.loads, *first})]


def _kept_values(graph: Graph, phases: list[Phase]) -> dict[Node, Scope]:
    """The values that go through memory. Any other is computed by each phase that needs it."""
    home = {node: phase for phase in phases for node in phase.nodes}
    readers: dict[Node, set[Phase]] = defaultdict(set)
    in_memory = {delay.args[0] for delay in graph.find("delay")}
    for node in reversed(home):
        if node.op in READS_MEMORY:
            in_memory.update(node.args)
        # A broadcast is redone wherever it is needed, so its single number must reach all those places.
        reach = readers[node] if node.op == "broadcast" else set()
        for arg in node.args if node.op in READS_MEMORY else value_args(node):
            readers[arg] |= {home[node], *reach}

    def scope(node: Node, phases: set[Phase]) -> Scope:
        place = home[node].place
        if node.axes == Axes.SEQUENCE or (place.looped and all(p.place[:2] == place[:2] for p in phases)):
            return Scope.CHUNK
        return Scope.WINDOW if all(phase.place.sweep == place.sweep for phase in phases) else Scope.TAPE

    def can_redo(node: Node, phases: set[Phase], depth: int = 3) -> bool:
        depth -= node.op != "broadcast"
        return (node.op in CHEAP and depth >= 0) and all(
            is_free(arg) or (kept[arg] >= scope(arg, phases) if arg in kept else can_redo(arg, phases, depth))
            for arg in value_args(node)
        )

    kept: dict[Node, Scope] = {}
    for node in home:
        elsewhere = readers[node] - {home[node]}
        if node in in_memory or (elsewhere and not can_redo(node, elsewhere)):
            kept[node] = scope(node, elsewhere)
    return kept
