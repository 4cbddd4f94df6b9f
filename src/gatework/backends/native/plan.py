"""Decide, as data, where everything lies in memory.

Every thread has scratch memory of its own, and takes its sequences through the whole program a *chunk* at a
time. Rows are in order of time, longest sequence first, with no padding. Sizes are in 32-bit words.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import NamedTuple

from gatework.backends.layout import Layout, round_up
from gatework.backends.native import frame, tiles
from gatework.backends.native.fusion import CACHED_WORDS, Kernel, Scope, fuse
from gatework.backends.native.target import Target
from gatework.graph import Graph, Node
from gatework.graph.signatures import terms
from gatework.passes.merge import merge_products
from gatework.passes.schedule import add_moves
from gatework.passes.simplify import simplify
from gatework.passes.stack import stack_products

CACHE_LINE = 16
MAX_TEAM = 32


class Buffer(NamedTuple):
    """A value's rows."""

    scope: Scope
    offset: int
    stride: int
    track: int = 0  # on the tape, rows start after this many words times its length, which is known only at run time


class Accumulator(NamedTuple):
    """One thread's part of a sum over the batch."""

    offset: int
    stride: int
    transposed: bool = False
    flags: int | None = None  # for a table: where to note which rows hold anything


class Plan:
    """All the decisions about one graph."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.target = target
        self.array_types = frame.array_types(graph)
        self.arrays = {name: index for index, name in enumerate(self.array_types)}
        self.parameters = Layout(graph.parameters)
        self.totals = frame.totals_layout(graph)
        self.graph = graph = add_moves(stack_products(merge_products(simplify(graph)), target.lanes))
        self.kernels, scopes = fuse(graph, target)
        # Large weights are read from far away, so each visit should serve many rows.
        looped_weights = max((kernel.weights for kernel in self.kernels if kernel.place.looped), default=0)
        self.least_chunk = 12 if looped_weights <= CACHED_WORDS else 24 if looped_weights <= 2**20 else frame.CHUNK

        self.size, self.tape_width, self.packed_size = frame.task_size(len(self.arrays)), 0, 0
        self.tile_size = max((self._tile_size(kernel) for kernel in self.kernels), default=0)
        self.tiles = self._reserve(self.tile_size * (MAX_TEAM if self.splits else 1))
        self.buffers = {node: self._buffer(node, scope) for node, scope in scopes.items() if scope != Scope.TAPE}
        self._lay_out_tape([node for node, scope in scopes.items() if scope == Scope.TAPE])
        self.read_ahead = dict(self._read_ahead())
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
        return sum(k.weights + 3 * len(k.whole.computes) * round_up(k.width, CACHE_LINE) + 500 for k in self.kernels)

    def padded(self, width: int) -> int:
        """A width in whole vectors. The lanes past a value's end hold junk, which nothing may depend on."""
        return round_up(width, self.target.lanes)

    def _tile_size(self, kernel: Kernel) -> int:
        return round_up(tiles.HEIGHTS[0] * len(kernel.products) * kernel.strip_size * self.target.lanes, CACHE_LINE)

    def _reserve(self, words: int) -> int:
        offset, self.size = self.size, self.size + round_up(words, CACHE_LINE)
        return offset

    def _stride(self, width: int) -> int:
        """Rows a power of two apart would compete for the same few sets of the cache."""
        return self.padded(width) + CACHE_LINE * (self.padded(width) % 128 == 0)

    def _buffer(self, node: Node, scope: Scope) -> Buffer:
        stride, rows = self._stride(node.width), frame.WINDOW if scope == Scope.WINDOW else frame.CHUNK
        return Buffer(scope, self._reserve((rows + 1) * stride), stride)  # tiles and slices reach a little past

    def _lay_out_tape(self, nodes: list[Node]) -> None:
        """All that one loop reads from the tape lies side by side in a *track*. Any other value is its own."""
        reader = {node: k.place[:2] for k in self.kernels if k.place.looped for node in k.whole.loads}
        tracks = defaultdict(list)
        for node in nodes:
            tracks[reader.get(node, node)].append(node)
        for members in tracks.values():
            *offsets, width = accumulate((self.padded(node.width) for node in members), initial=0)
            for node, offset in zip(members, offsets, strict=True):
                self.buffers[node] = Buffer(Scope.TAPE, offset, self._stride(width), self.tape_width)
            self.tape_width += self._stride(width)

    def _read_ahead(self) -> Iterator[tuple[Kernel, Buffer]]:
        """The tape is too long to stay in cache, so a loop's largest product fetches the next step of a track."""
        for _, group in groupby(self.kernels, lambda kernel: kernel.place[:2]):
            stage = list(group)
            used = [self.buffers.get(node) for kernel in stage for node in kernel.whole.loads + kernel.whole.results]
            tracks = [buffer._replace(offset=0) for buffer in used if buffer and buffer.scope == Scope.TAPE]
            if tracks and stage[0].place.looped:
                yield max(stage, key=lambda kernel: kernel.weights), max(tracks, key=lambda track: track.stride)

    def _accumulator(self, node: Node) -> Accumulator:
        if node.op == "total":  # in float64, since it may add up millions of rows one by one
            return Accumulator(self._reserve(2 * self.padded(node.args[0].width)), 0)
        rows, columns = node.type.shape
        # A tile that is one vector wide has too few sums to run at full speed, and transposing back is not free.
        across_rows, across_columns = (max(self.padded(size), 4 * self.target.lanes / 3) for size in (rows, columns))
        transposed = columns * across_rows * 1.2 < rows * across_columns
        rows, columns = (columns, rows) if transposed else (rows, columns)
        return Accumulator(self._reserve(rows * self._stride(columns)), self._stride(columns), transposed)
