"""Emit the code that runs before and after the sweeps: packing weights, and collecting the threads' sums."""

from dataclasses import dataclass

from gatework.backends.native import frame
from gatework.backends.native.frame import Frame
from gatework.backends.native.ir import INT, POINTER, Function, Module, Value, Variable
from gatework.backends.native.memory import load_part, store_part
from gatework.backends.native.plan import Plan
from gatework.graph import Node, Op, ops


def _my_part(size: Value, part: Value, parts: Value) -> tuple[Value, Value]:
    return size * part // parts, size * (part + 1) // parts


def emit_pack(module: Module, plan: Plan) -> Value:
    """A function of (frame, part, parts) that copies each matrix into panels."""
    f = module.function("pack_part", POINTER, INT, INT)
    slots, part, parts = f.args
    for (matrix, transposed), offset in plan.panels.items():
        pieces = matrix.args or (matrix,)  # of a stack
        starts = f.allocate(f"[{len(pieces)} x i64]")
        for index, piece in enumerate(pieces):
            starts.slot(index).store(f.integer(plan.parameters.start(piece.attr)))
        sources = frame.data(slots, Frame.PARAMETERS), starts, pieces[0].shape[0]
        panels = frame.data(slots, Frame.PACKED) + offset
        f.call_routine(_PackMatrix(transposed), panels, *sources, *matrix.shape, part, parts)
    return f.address


@dataclass(frozen=True)
class _PackMatrix:
    transposed: bool

    def __call__(self, f: Function) -> None:
        """Copy square blocks. Past the matrix's last row that row is read again, to stay inside the buffer."""
        panels, parameters, starts, piece_height, height, width, part, parts = f.args
        lanes = f.lanes
        down, across = ((size + (lanes - 1)) // lanes for size in (height, width))
        with f.loop(*_my_part(down, part, parts)) as band:
            rows = []
            for i in range(lanes):
                row = (band * lanes + i).at_most(height - 1)
                piece = row // piece_height
                rows.append(parameters + frame.number(starts, piece) + (row - piece * piece_height) * width)
            with f.loop(0, across) as left:
                block = [(row + left * lanes).load(f.vector) for row in rows]
                corner = panels + (left * down + band if self.transposed else band * across + left) * (lanes * lanes)
                for i, vector in enumerate(block if self.transposed else _transpose(block)):
                    (corner + i * lanes).store(vector)


def _transpose(rows: list[Value]) -> list[Value]:
    """Interleaving the two halves of the rows, log2(n) times over, transposes them."""
    half = len(rows) // 2
    low = [lane // 2 + lane % 2 * len(rows) for lane in range(len(rows))]
    high = [lane + half for lane in low]
    for _ in range(half.bit_length()):
        rows = [rows[i].shuffle(rows[i + half], lanes) for i in range(half) for lanes in (low, high)]
    return rows


def emit_collect(module: Module, plan: Plan) -> Value:
    """A function of (frame, part, parts) that adds every share's sums to the totals, in a fixed order."""
    f = module.function("collect", POINTER, INT, INT)
    slots, part, parts = f.args

    def collect(node: Node, totals: Value, task: Value) -> None:
        accumulator = plan.accumulators[node]
        sums = task + accumulator.offset
        if node.op == Op.TOTAL:
            with f.when(part.equals(0)):
                f.call_routine(_add_doubles, totals, sums, node.size, node.args[0].size // node.size)
            return
        start, stop = _my_part(f.integer(node.shape[0]), part, parts)
        add = _add_transposed if accumulator.transposed else _add_rows
        if accumulator.flags is None:
            f.call_routine(add, totals, sums, start, stop, node.shape[1], accumulator.stride)
            return
        with f.loop(start, stop) as row, f.when((task + accumulator.flags + row).load("i32").differs(0)):
            f.call_routine(add, totals, sums, row, row + 1, node.shape[1], accumulator.stride)

    with f.loop(0, frame.number(slots, Frame.SHARES)) as share:
        task = frame.data(slots, Frame.SCRATCH) + share * frame.number(slots, Frame.SHARE_SIZE)
        for name, span in plan.totals.spans.items():
            for node in ops.addends(plan.graph.outputs[name]):
                collect(node, frame.data(slots, Frame.TOTALS) + span.start, task)
    return f.address


def _add_rows(f: Function) -> None:
    totals, sums, start, stop, width, stride = f.args
    with f.loop(start, stop) as row, f.loop(0, width, f.lanes) as column:
        address, more = totals + row * width, (sums + row * stride + column).load(f.vector)
        store_part(address, column, width, load_part(address, column, width) + more)


def _add_transposed(f: Function) -> None:
    totals, sums, start, stop, width, stride = f.args
    with f.loop(start, stop) as row, f.loop(0, width) as column:
        address = totals + row * width + column
        address.store(address.load("float") + (sums + column * stride + row).load("float"))


def _add_doubles(f: Function) -> None:
    """Each total gains `width` adjacent sums."""
    totals, sums, count, width = f.args
    with f.loop(0, count) as row:
        total = Variable((totals + row).load("float").cast("fpext", "double"))
        with f.loop(0, width) as column:
            total.set(total.get() + sums.slot(row * width + column).load("double"))
        (totals + row).store(total.get().cast("fptrunc", "float"))
