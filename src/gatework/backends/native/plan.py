"""Decide, as data, which values are kept in memory, where, and what each kernel does.

Every thread has scratch memory of its own, and takes its sequences through the whole program a *chunk* at a
time. Rows are in order of time, longest sequence first, with no padding. Sizes are in 32-bit words.
"""

from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import NamedTuple

from gatework.backends.layout import Layout, round_up
from gatework.backends.native import frame, tiles
from gatework.backends.native.target import Target
from gatework.graph import Axes, Graph, Node
from gatework.graph.signatures import ACCUMULATING, terms
from gatework.graph.walk import postorder
from gatework.passes.merge import merge_products
from gatework.passes.schedule import READS_MEMORY, REDUCTIONS, Phase, Place, add_moves, is_free, schedule
from gatework.passes.simplify import simplify

CACHE_LINE = 16
CHEAP = ("add", "sub", "mul", "less", "equal", "select", "maximum", "broadcast")  # faster to redo than to keep
WRITES = ("advance", "output", *ACCUMULATING)
SPLIT_WEIGHTS = 2**15  # from here on, a kernel with few rows gains by dividing its units among threads
MAX_TEAM = 32


class Scope(IntEnum):
    """How many rows of a value are kept."""

    CHUNK = 0  # one for each sequence
    WINDOW = 1  # one for each step in the window
    TAPE = 2  # one for each step, to be read by a later sweep


class Buffer(NamedTuple):
    """A value's rows. An offset on the tape is per row of the tape, whose length is known only at run time."""

    scope: Scope
    offset: int
    stride: int


class Accumulator(NamedTuple):
    """One thread's part of a sum over the batch."""

    offset: int
    stride: int
    transposed: bool = False
    flags: int | None = None  # for a table: where to note which rows hold anything


@dataclass
class Kernel:
    """A phase, with all that it does for one vector of one row."""

    place: Place
    width: int
    loads: list[Node]
    computes: list[Node]
    results: list[Node]
    strips: dict[int, list[tiles.Strip]]  # by tile height; empty when there are no products

    @property
    def products(self) -> list[Node]:
        """The nodes that tiles compute."""
        return [node for node in self.computes if node.op == "product"]

    @property
    def strip_size(self) -> int:
        """The most vectors of one product that a tile has."""
        return max((strips[0].vectors for strips in self.strips.values()), default=0)

    @property
    def weights(self) -> int:
        """Multiply-adds for each row."""
        matrices = [matrix for node in self.products for matrix, _ in terms(node)]
        return sum(prod(node.type.shape) for node in matrices + [n for n in self.results if n.op == "outer"])

    @property
    def splits(self) -> bool:
        """Whether a team of threads can divide the width."""
        return self.weights >= SPLIT_WEIGHTS and not any(node.op in REDUCTIONS for node in self.results)


def value_args(node: Node) -> list[Node]:
    """The args that a node takes from registers."""
    if node.op in (*READS_MEMORY, "delay", "final"):
        return []
    args = node.args[1:] if node.op == "advance" else node.args
    return [arg for arg in args if arg.axes != Axes.SHARED and not arg.type.integer]


def addends(node: Node) -> list[Node]:
    """The accumulated values that a shared output adds up."""
    found, pending = [], [node]
    while pending:
        node = pending.pop()
        if node.op == "add":
            pending += node.args
        elif node.op != "constant":
            found.append(node)
    return found


class Plan:
    """All the decisions about one graph."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.target = target
        self.array_types = frame.array_types(graph)
        self.arrays = {name: index for index, name in enumerate(self.array_types)}
        self.parameters = Layout(graph.parameters)
        self.totals = frame.totals_layout(graph)
        self.graph = graph = add_moves(merge_products(simplify(graph)))
        phases = schedule(graph)
        scopes = _kept_values(graph, phases)
        self.kernels = [kernel for phase in phases if (kernel := self._kernel(phase, scopes)).results]
        # Large weights are read from far away, so each visit should serve many rows.
        looped_weights = max((kernel.weights for kernel in self.kernels if kernel.place.looped), default=0)
        self.least_chunk = 12 if looped_weights <= 2**17 else 24 if looped_weights <= 2**20 else frame.CHUNK

        self.size, self.tape_width, self.packed_size = frame.task_size(len(self.arrays)), 0, 0
        self.tile_size = max((self._tile_size(kernel) for kernel in self.kernels), default=0)
        self.tiles = self._reserve(self.tile_size * (MAX_TEAM if self.splits else 1))
        self.buffers = {node: self._buffer(node, scope) for node, scope in scopes.items()}
        first_to_clear = self.size
        self.accumulators = {node: self._accumulator(node) for op in ("total", "outer") for node in graph.find(op)}
        flags = {node: self._reserve(node.type.shape[0]) for node in graph.find("scatter")}
        self.cleared = range(first_to_clear, self.size)
        for node, offset in flags.items():
            stride = self.padded(node.width)
            self.accumulators[node] = Accumulator(self._reserve(node.type.shape[0] * stride), stride, flags=offset)

        # Each matrix is repacked as panels: for one vector of outputs, the weights of each input in turn.
        self.panels: dict[tuple[Node, bool], int] = {}
        for node in graph.find("product"):
            for matrix, vector in terms(node):
                if (matrix, node.attr) not in self.panels:
                    self.panels[matrix, node.attr] = self.packed_size
                    self.packed_size += self.padded(node.width) * self.padded(vector.width)

    @property
    def splits(self) -> bool:
        """Whether a team of threads can help with a single sequence."""
        return any(kernel.splits for kernel in self.kernels)

    @property
    def cost(self) -> int:
        """A rough time for one step of one sequence, in multiply-adds."""
        return sum(k.weights + 3 * len(k.computes) * round_up(k.width, CACHE_LINE) + 500 for k in self.kernels)

    def padded(self, width: int) -> int:
        """A width in whole vectors. The lanes past a value's end hold junk, which nothing may depend on."""
        return round_up(width, self.target.lanes)

    def _kernel(self, phase: Phase, scopes: dict[Node, Scope]) -> Kernel:
        own = set(phase.nodes)
        results = [node for node in phase.nodes if node in scopes or node.op in WRITES]

        def is_loaded(node: Node) -> bool:
            return node in scopes and node not in own

        needed = postorder(results, lambda node: [] if is_loaded(node) else value_args(node))
        computes = [n for n in needed if not is_loaded(n) and n.op not in (*WRITES, *REDUCTIONS)]
        kernel = Kernel(phase.place, phase.width, list(filter(is_loaded, needed)), computes, results, {})
        vectors = self.padded(phase.width) // self.target.lanes
        if operands := [{vector: vector.width for _, vector in terms(node)} for node in kernel.products]:
            kernel.strips[1] = tiles.single_strips(operands, vectors, large=kernel.weights >= SPLIT_WEIGHTS)
            kernel.strips |= dict.fromkeys(tiles.HEIGHTS, tiles.tall_strips(operands, vectors, self.target))
        return kernel

    def _tile_size(self, kernel: Kernel) -> int:
        return round_up(tiles.HEIGHTS[0] * len(kernel.products) * kernel.strip_size * self.target.lanes, CACHE_LINE)

    def _reserve(self, words: int) -> int:
        offset, self.size = self.size, self.size + round_up(words, CACHE_LINE)
        return offset

    def _stride(self, width: int) -> int:
        """Rows a power of two apart would compete for the same few sets of the cache."""
        return self.padded(width) + CACHE_LINE * (self.padded(width) % 128 == 0)

    def _buffer(self, node: Node, scope: Scope) -> Buffer:
        stride = self._stride(node.width)
        if scope == Scope.TAPE:
            self.tape_width += stride
            return Buffer(scope, self.tape_width - stride, stride)
        rows = frame.WINDOW if scope == Scope.WINDOW else frame.CHUNK
        return Buffer(scope, self._reserve((rows + 1) * stride), stride)  # tiles and slices read a little past

    def _accumulator(self, node: Node) -> Accumulator:
        if node.op == "total":  # in float64, since it may add up millions of rows one by one
            return Accumulator(self._reserve(2 * self.padded(node.args[0].width)), 0)
        rows, columns = node.type.shape
        # A tile that is one vector wide has too few sums to run at full speed, and transposing back is not free.
        across_rows, across_columns = (max(self.padded(size), 4 * self.target.lanes / 3) for size in (rows, columns))
        transposed = columns * across_rows * 1.2 < rows * across_columns
        rows, columns = (columns, rows) if transposed else (rows, columns)
        return Accumulator(self._reserve(rows * self._stride(columns)), self._stride(columns), transposed)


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
        return (node.op in CHEAP and depth > 0) and all(
            is_free(arg) or (kept[arg] >= scope(arg, phases) if arg in kept else can_redo(arg, phases, depth - 1))
            for arg in value_args(node)
        )

    kept: dict[Node, Scope] = {}
    for node in home:
        elsewhere = readers[node] - {home[node]}
        if node in in_memory or (elsewhere and not can_redo(node, elsewhere)):
            kept[node] = scope(node, elsewhere)
    return kept
