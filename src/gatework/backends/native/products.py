"""Print the register-tiled matrix products: those that feed a kernel's equations, and weight gradients."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from gatework.backends.native import tiles
from gatework.backends.native.equations import Equations
from gatework.backends.native.functions import fma
from gatework.backends.native.ir import INT, POINTER, Function, Value, Variable
from gatework.backends.native.memory import Memory
from gatework.backends.native.plan import CACHE_LINE, Kernel
from gatework.graph import Node
from gatework.graph.signatures import terms

TALL, MIDDLE, LOW = tiles.HEIGHTS

Sums = list[Variable]  # of one column, for each row of a tile


def _zeros(f: Function, count: int) -> Sums:
    return [Variable(f.constant(f.vector, 0)) for _ in range(count)]


def _multiply_add(scalars: Sequence[Value], columns: Sequence[tuple[Value, Sums]]) -> None:
    """The body of every product's inner loop: each column's sum for each row gains scalar * vector."""
    vectors = [address.load(address.function.vector) for address, _ in columns]
    for row, address in enumerate(scalars):
        scalar = address.load("float").splat()
        for vector, (_, sums) in zip(vectors, columns, strict=True):
            sums[row].set(fma(scalar, vector, sums[row].get()))


@contextmanager
def _each_strip(
    vectors: int, step: Value, part: tuple[Value, Value] | None, reverse: Value | None = None
) -> Iterator[tuple[Value, Value]]:
    """Loop over all strips, or those of one (part, parts), giving the first vector of each and how many it has."""
    f = step.function
    start, stop = f.integer(0), (step + (vectors - 1)) // step
    if part:
        start, stop = (stop * (part[0] + end) // part[1] for end in (0, 1))
    with f.loop(start, stop) as strip:
        first = (strip if reverse is None else (start + stop - 1 - strip).where(reverse, strip)) * step
        yield first, step.at_most(vectors - first)


def print_products(memory: Memory, kernel: Kernel) -> None:
    """For each strip and each tile of rows: the products, and at once the equations that use them."""
    f, plan = memory.function, memory.plan
    alone = memory.count.equals(1)
    step = f.integer(kernel.strips[1][0].vectors).where(alone, kernel.strips[TALL][0].vectors)
    # Finished sums wait in the first-level cache, so that one copy of the equations serves every tile shape.
    finished = memory.task + plan.tiles + memory.part * plan.tile_size
    equations = _print_equations(memory, kernel)
    part = (memory.part, memory.parts) if kernel.splits else None
    # Every other step starts with the weights that the last one ended with, which are still in the cache.
    reverse = (memory.step & 1).equals(1) if kernel.place.looped else None

    with _each_strip(plan.padded(kernel.width) // f.lanes, step, part, reverse) as (first, vectors):
        next_row = Variable(f.integer(0))
        with f.during(lambda: next_row.get() < memory.count):
            top = next_row.get()
            left = memory.count - top
            height = f.integer(1).where(alone, _height(left))
            for rows, strips in kernel.strips.items():
                for strip in strips:
                    with f.when(height.equals(rows) & vectors.equals(strip.vectors)):
                        for turn in strip.turns:
                            _print_turn(memory, kernel, turn, top, rows, first, finished)
            columns = first * f.lanes, (first + vectors) * f.lanes
            f.call(equations, memory.task, finished, top, height.at_most(left), *columns)
            next_row.set(top + height)


def _height(left: Value) -> Value:
    """Of the next tile, when this many rows are left. Two middle tiles beat a tall and a low one."""
    f = left.function
    takes_tall = (left > MIDDLE) & ((left <= TALL) | (left > 2 * MIDDLE))
    return f.integer(TALL).where(takes_tall, f.integer(MIDDLE).where(left > LOW, LOW))


def _print_equations(caller: Memory, kernel: Kernel) -> Value:
    """A function of their own, or LLVM would keep their constants in registers that the tiles need."""
    f = caller.function.module.function("equations", POINTER, POINTER, INT, INT, INT, INT)
    _, finished, top, rows, start, stop = f.args
    with f.loop(0, rows) as i:
        origin = finished + (i * (kernel.strip_size * f.lanes * len(kernel.products)) - start)
        found = {node: origin + index * kernel.strip_size * f.lanes for index, node in enumerate(kernel.products)}
        Equations(Memory(f, caller.plan), kernel).row(top + i, start, stop, found)
    return f.address


def _print_turn(
    memory: Memory, kernel: Kernel, turn: list[tiles.Column], top: Value, rows: int, first: Value, finished: Value
) -> None:
    """Compute some columns of a tile. All that read one vector do so in one loop."""
    f, products = memory.function, kernel.products
    # One row of a narrow product has too few sums to keep the processor busy, so each is kept in several parts.
    # That changes the rounding, so only gradients do it: a sequence's outputs never depend on its batch.
    ways = tiles.IN_FLIGHT // len(turn) if rows == 1 and all(node.attr for node in products) else 1
    sums = [{column: _zeros(f, rows) for column in turn} for _ in range(ways)]
    readers = defaultdict(list)
    for index, offset in turn:
        for matrix, vector in terms(products[index]):
            readers[vector].append((memory.panels(matrix, products[index].attr), (index, offset)))

    def step(vector: Node, k: Value, way: int) -> None:
        origin, stride = memory.kept(vector, top) + k, memory.plan.buffers[vector].stride
        panel_size = memory.plan.padded(vector.width) * f.lanes
        start = first * panel_size + k * f.lanes
        columns = [(panels + start + column[1] * panel_size, sums[way][column]) for panels, column in readers[vector]]
        _multiply_add([origin + row * stride for row in range(rows)], columns)

    for vector in readers:
        whole = vector.width - vector.width % ways
        with f.loop(0, whole, ways) as k:
            for way in range(ways):
                step(vector, k + way, way)
        for way, rest in enumerate(range(whole, vector.width)):
            step(vector, f.integer(rest), way)

    for index, offset in turn:
        for row in range(rows):
            head, *others = (way[index, offset][row].get() for way in sums)
            (finished + ((row * len(products) + index) * kernel.strip_size + offset) * f.lanes).store(sum(others, head))


@dataclass(frozen=True)
class _Outer:
    """All that the code of a weight gradient depends on, so that gradients of one shape can share it."""

    height: int
    vectors: int
    strips: tuple[int, ...]
    down_stride: int
    across_stride: int
    sums_stride: int

    def __call__(self, f: Function) -> None:
        *_, part, parts = f.args
        rest = self.height % TALL
        with _each_strip(self.vectors, f.integer(self.strips[0]), (part, parts)) as (first, size):
            for vectors in self.strips:
                with f.when(size.equals(vectors)):
                    with f.loop(0, self.height - rest, TALL) as top:
                        self._tile(f, top, TALL, first * f.lanes, vectors)
                    if rest:
                        self._tile(f, f.integer(self.height - rest), rest, first * f.lanes, vectors)

    def _tile(self, f: Function, top: Value, rows: int, left: Value, vectors: int) -> None:
        down, across, totals, count, _, _ = f.args
        corner = totals + top * self.sums_stride + left
        for row in range(rows):  # large totals are far away, and are needed only at the end
            for column in range(0, vectors * f.lanes, CACHE_LINE):
                (corner + (row * self.sums_stride + column)).prefetch()
        sums = [_zeros(f, rows) for _ in range(vectors)]
        with f.loop(0, count) as k:
            scalars, origin = down + top + k * self.down_stride, across + left + k * self.across_stride
            _multiply_add(
                [scalars + row for row in range(rows)], [(origin + i * f.lanes, s) for i, s in enumerate(sums)]
            )
        for row in range(rows):
            for i in range(vectors):
                address = corner + (row * self.sums_stride + i * f.lanes)
                address.store(address.load(f.vector) + sums[i][row].get())


def print_outer(memory: Memory, node: Node) -> None:
    """A weight gradient is a product whose depth is the rows of the window."""
    f, plan = memory.function, memory.plan
    accumulator = plan.accumulators[node]
    down, across = node.args[::-1] if accumulator.transposed else node.args
    vectors = plan.padded(across.width) // f.lanes
    strips = tuple(strip.vectors for strip in tiles.tall_strips([{down: 1}], vectors, plan.target))
    shape = _Outer(
        down.width, vectors, strips, plan.buffers[down].stride, plan.buffers[across].stride, accumulator.stride
    )
    addresses = memory.kept(down, 0), memory.kept(across, 0), memory.task + accumulator.offset
    f.call_routine(shape, *addresses, memory.count, memory.part, memory.parts)
