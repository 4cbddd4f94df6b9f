"""Print kernels: register-tiled products with the equations behind them, and the sums for weight gradients."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gatework.backends.native import tiles
from gatework.backends.native.equations import Equations
from gatework.backends.native.functions import fma
from gatework.backends.native.ir import INT, POINTER, Function, Module, Value, Variable
from gatework.backends.native.memory import Memory
from gatework.backends.native.plan import Kernel, Plan
from gatework.graph import Node
from gatework.graph.signatures import terms


def print_kernel(module: Module, name: str, plan: Plan, kernel: Kernel) -> Value:
    """A function of (task, part, parts), which does one part of the kernel's width."""
    memory = Memory(module.function(name, POINTER, INT, INT), plan)
    if kernel.results[0].op == "outer":
        _outer(memory, kernel)
    elif kernel.results[0].op == "scatter":
        _scatter(memory, kernel.results[0])
    else:
        equations = Equations(memory, kernel)
        equations.begin()
        if kernel.products:
            _products(memory, kernel, equations)
        else:
            with memory.function.loop(0, memory.count) as row:
                equations.row(row, 0, kernel.width, lambda node, column: column)
        equations.end()
    return memory.function.address


def _accumulate(
    depth: Value | int,
    scalars: Sequence[Value],
    scalar_step: int,
    columns: Sequence[tuple[Value, Sequence[Variable]]],
    vector_step: int,
) -> None:
    """The inner loop of every product: each column's sum for each row gains scalar * vector, `depth` times."""
    f = scalars[0].function
    with f.loop(0, depth) as k:
        scalar_offset, vector_offset = k * scalar_step, k * vector_step
        vectors = [(address + vector_offset).load(f.vector) for address, _ in columns]
        for row, address in enumerate(scalars):
            scalar = (address + scalar_offset).load("float").splat()
            for vector, (_, sums) in zip(vectors, columns, strict=True):
                sums[row].set(fma(scalar, vector, sums[row].get()))


def _zeros(f: Function, count: int) -> list[Variable]:
    return [Variable(f.constant(f.vector, 0)) for _ in range(count)]


@contextmanager
def _each_strip(memory: Memory, kernel: Kernel, vectors: int, step: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over this part's strips, giving the first vector of each and how many it has."""
    f = memory.function
    start, stop = f.integer(0), f.integer(vectors)
    if kernel.splits:
        strips = (step + (vectors - 1)) // step
        start, stop = (strips * (memory.part + end) // memory.parts * step for end in (0, 1))
    with f.loop(start, stop, step) as first:
        yield first, step.at_most(vectors - first)


def _products(memory: Memory, kernel: Kernel, equations: Equations) -> None:
    f, plan, products = memory.function, memory.plan, kernel.products
    tall, middle, low = tiles.HEIGHTS
    alone = memory.count.equals(1)
    step = f.integer(kernel.strips[1][0].vectors).where(alone, kernel.strips[tall][0].vectors)
    # Finished sums wait in the first-level cache, so that one copy of the equations serves every tile shape.
    finished = memory.task + plan.tiles + memory.part * plan.tile_size
    product_size = max(strips[0].vectors for strips in kernel.strips.values()) * f.lanes
    row_size = product_size * len(products)

    with _each_strip(memory, kernel, plan.padded(kernel.width) // f.lanes, step) as (first, vectors):
        next_row = Variable(f.integer(0))
        with f.during(lambda: next_row.get() < memory.count):
            top = next_row.get()
            left = memory.count - top
            takes_tall = (left > middle) & ((left <= tall) | (left > 2 * middle))  # two middles beat tall + low
            height = f.integer(1).where(
                alone, f.integer(tall).where(takes_tall, f.integer(middle).where(left > low, low))
            )
            for rows, strips in kernel.strips.items():
                for strip in strips:
                    with f.when(height.equals(rows) & vectors.equals(strip.vectors)):
                        for turn in strip.turns:
                            for (index, vector), sums in _turn(memory, products, turn, top, rows, first).items():
                                for row, total in enumerate(sums):
                                    offset = row * row_size + index * product_size + vector * f.lanes
                                    (finished + offset).store(total.get())
            start = first * f.lanes
            with f.loop(0, height.at_most(left)) as i:
                origin = finished + (i * row_size - start)

                def product(node: Node, column: Value) -> Value:
                    return (origin + column + products.index(node) * product_size).load(f.vector)

                equations.row(top + i, start, start + vectors * f.lanes, product)
            next_row.set(top + height)


def _turn(
    memory: Memory, products: list[Node], turn: list[tiles.Column], top: Value, rows: int, first: Value
) -> dict[tiles.Column, list[Variable]]:
    """Compute some columns of a tile. All that read one vector do so in one loop."""
    f = memory.function
    sums = {column: _zeros(f, rows) for column in turn}
    readers = defaultdict(list)
    for index, offset in turn:
        for matrix, vector in terms(products[index]):
            readers[vector].append((memory.panels(matrix, products[index].attr), offset, sums[index, offset]))
    for vector, columns in readers.items():
        panel_size = memory.plan.padded(vector.width) * f.lanes
        start, origin = first * panel_size, memory.kept(vector, top)
        scalars = [origin + row * memory.plan.buffers[vector].stride for row in range(rows)]
        panels = [(address + start + offset * panel_size, column) for address, offset, column in columns]
        _accumulate(vector.width, scalars, 1, panels, f.lanes)
    return sums


def _outer(memory: Memory, kernel: Kernel) -> None:
    """A weight gradient is a product whose depth is the rows of the window."""
    f, plan, [node] = memory.function, memory.plan, kernel.results
    accumulator = plan.accumulators[node]
    down, across = node.args[::-1] if accumulator.transposed else node.args
    vectors, height = plan.padded(across.width) // f.lanes, tiles.HEIGHTS[0]
    strips = tiles.strips([{down: 1}], vectors, height, plan.target)

    def tile(top: Value | int, rows: int, start: Value, size: int) -> None:
        sums = [_zeros(f, rows) for _ in range(size)]
        origin = memory.kept(down, 0) + top
        columns = [(memory.kept(across, 0) + start + i * f.lanes, sums[i]) for i in range(size)]
        scalars = [origin + row for row in range(rows)]
        _accumulate(memory.count, scalars, plan.buffers[down].stride, columns, plan.buffers[across].stride)
        corner = memory.task + accumulator.offset + top * accumulator.stride + start
        for row in range(rows):
            for i in range(size):
                address = corner + (row * accumulator.stride + i * f.lanes)
                address.store(address.load(f.vector) + sums[i][row].get())

    rest = down.width % height
    with _each_strip(memory, kernel, vectors, f.integer(strips[0].vectors)) as (first, size):
        for strip in strips:
            with f.when(size.equals(strip.vectors)):
                with f.loop(0, down.width - rest, height) as top:
                    tile(top, height, first * f.lanes, strip.vectors)
                if rest:
                    tile(down.width - rest, rest, first * f.lanes, strip.vectors)


def _scatter(memory: Memory, node: Node) -> None:
    """Only the rows that are used are ever touched, so a large table costs no more than a small one."""
    f, accumulator = memory.function, memory.plan.accumulators[node]
    assert accumulator.flags is not None
    with f.loop(0, memory.count) as row:
        token = memory.table_row(node, node.type.shape[0], row)
        flag = memory.task + accumulator.flags + token
        used = flag.load("i32").differs(0)
        flag.store(f.constant("i32", 1))
        source, sums = (memory.kept(node.args[0], row), memory.task + accumulator.offset + token * accumulator.stride)
        with f.loop(0, node.width, f.lanes) as column:
            (sums + column).store((sums + column).load(f.vector).where(used, 0) + (source + column).load(f.vector))
