"""Where a kernel finds its rows."""

from collections.abc import Callable, Hashable

from gatework.backends.native.frame import Task, number
from gatework.backends.native.fusion import Scope
from gatework.backends.native.ir import POINTER, Function, Value
from gatework.backends.native.plan import Buffer, Plan
from gatework.graph import Axes, Node


class Memory:
    """Addresses inside one kernel, whose arguments are (task, part, parts). Its rows count from zero."""

    def __init__(self, function: Function, plan: Plan) -> None:
        self.function, self.plan = function, plan
        self.task, self.part, self.parts = function.args[:3]
        self._known: dict[Hashable, Value] = {}
        self.count, self.step, self.tape_rows = map(self._slot, (Task.COUNT, Task.STEP, Task.TAPE_ROWS))

    def kept(self, node: Node, row: Value | int) -> Value:
        """A row of a value that the plan keeps."""
        return self.row(self.plan.buffers[node], row)

    def row(self, buffer: Buffer, row: Value | int) -> Value:
        """A row of a buffer."""
        scope, offset, stride, track = buffer

        def first() -> Value:
            if scope == Scope.CHUNK:
                return self.task + offset
            if scope == Scope.WINDOW:
                return self.task + offset + self._slot(Task.ROW) * stride
            start = self.task + (self.plan.size + offset) + self.tape_rows * track
            return start + (self._slot(Task.ROW) + self._slot(Task.TAPE_SHIFT)) * stride

        return self._once(buffer, first) + row * stride

    def array(self, node: Node, row: Value) -> Value:
        """A row of the caller's array for an input or output."""
        slot = Task.ARRAYS + 3 * self.plan.arrays[node.attr]
        row += self._slot(Task.ROW)
        address = self._slot(slot, POINTER) + number(self.task, row + Task.INDICES) * self._slot(slot + 1)
        if node.axes == Axes.STEP:
            address += number(self.task, row + Task.POSITIONS) * self._slot(slot + 2)
        return address

    def table_row(self, node: Node, height: int, row: Value) -> Value:
        """The row of its table that a gather or scatter names. No id can lead outside the table."""
        token = (self.array(node.args[1], row) + int(node.attr)).load("i32")
        return token.cast("zext", "i64").at_most(height - 1)

    def parameter(self, node: Node) -> Value:
        """A parameter as it is stored."""
        return self._slot(Task.PARAMETERS, POINTER) + self.plan.parameters.start(node.attr)

    def panels(self, matrix: Node, transposed: bool) -> Value:
        """A matrix as it is packed."""
        return self._slot(Task.PACKED, POINTER) + self.plan.panels[matrix, transposed]

    def _slot(self, index: int, type: str = "i64") -> Value:
        return self._once(index, lambda: self.task.slot(index).load(type))

    def _once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._known:
            with self.function.at_entry():
                self._known[key] = compute()
        return self._known[key]


def load_part(address: Value, column: Value, width: Value | int) -> Value:
    """One vector of a row that is not ours, without touching what lies past its end."""
    f = address.function
    if (inside := lanes_inside(column, width)) is None:
        return (address + column).load(f.vector)
    args = address + column, f.constant("i32", 4), inside, f.constant(f.vector, 0)
    return f.intrinsic(f"masked.load.v{f.lanes}f32.p0", f.vector, *args)


def store_part(address: Value, column: Value, width: Value | int, value: Value) -> None:
    """The reverse of `load_part`."""
    f = address.function
    if (inside := lanes_inside(column, width)) is None:
        (address + column).store(value)
    else:
        f.intrinsic(f"masked.store.v{f.lanes}f32.p0", "void", value, address + column, f.constant("i32", 4), inside)


def lanes_inside(column: Value, width: Value | int) -> Value | None:
    """Which lanes of the vector at a column are within a width, or None if all always are."""
    f = column.function
    if isinstance(width, int) and width % f.lanes == 0:
        return None
    return f.positions(column) < f.integer(width).cast("trunc", "i32").splat()
