"""Print the part of a kernel that follows its products: the equations, one vector of one row at a time."""

from collections.abc import Mapping

from gatework.backends.native import functions
from gatework.backends.native.functions import ELEMENTWISE, REDUCERS
from gatework.backends.native.fusion import Body, value_args
from gatework.backends.native.ir import Value, Variable
from gatework.backends.native.memory import Memory, lanes_inside, load_part, store_part
from gatework.graph import Node


class Equations:
    """Prints one body of a kernel."""

    def __init__(self, memory: Memory, body: Body) -> None:
        self.memory, self.body, self.f = memory, body, memory.function
        self.reductions = [node for node in body.results if node.op in REDUCERS]

    def begin(self) -> None:
        """Reductions gather lane by lane in their own buffers, since a row may be visited strip by strip."""
        for node in self.reductions:
            with self.f.loop(0, self.memory.count) as row:
                self.memory.kept(node, row).store(self.f.constant(self.f.vector, REDUCERS[node.op][1]))

    def end(self) -> None:
        """Combine the lanes of each reduction."""
        for node in self.reductions:
            with self.f.loop(0, self.memory.count) as row:
                address = self.memory.kept(node, row)
                address.store(functions.across_lanes(REDUCERS[node.op][0], address.load(self.f.vector)))

    def row(self, row: Value, start: Value | int, stop: Value | int, products: Mapping[Node, Value]) -> None:
        """Compute and store some columns of a row. `products` has the address of each one's row."""
        f, body = self.f, self.body
        sources = {node: self._source(node, row) for node in body.loads + body.computes + body.results}
        sources |= products
        partials = {node: Variable(sources[node].load(f.vector)) for node in self.reductions}
        with f.loop(start, stop, f.lanes) as column:
            values = {node: self._load(sources[node], column, node.width) for node in body.loads}
            for node in body.computes:
                args = [values[arg] for arg in value_args(node)]
                values[node] = self._compute(node, args, sources[node], row, column)
            # Stores come last, because a delay's carry and an array updated in place are read above.
            for node in body.results:
                value = values[node] if node in values else values[node.args[-1]]
                if node in partials:
                    self._reduce(node, partials[node], value, column)
                else:
                    self._store(node, value, sources[node], row, column)
        for node, partial in partials.items():
            sources[node].store(partial.get())

    def _source(self, node: Node, row: Value) -> Value:
        """What can be worked out once for a row: mostly an address."""
        memory = self.memory
        if node in self.body.loads or node.op in REDUCERS:
            return memory.kept(node, row)
        match node.op:
            case "input" | "output":
                return memory.array(node, row)
            case "dropout":
                return memory.array(node.args[0], row).load("i32")
            case "gather":
                table = node.args[0]
                return memory.parameter(table) + memory.table_row(node, table.type.shape[0], row) * node.width
            case "slice":
                return memory.kept(node.args[0], row) + int(node.attr)
            case "delay":
                return memory.kept(node.args[0], row)
            case "advance" | "final":
                return memory.kept(node.args[0].args[0], row)
        return row

    def _load(self, address: Value, column: Value, width: int) -> Value:
        """A single number fills every lane, which is all that broadcasting it takes."""
        return address.load("float").splat() if width == 1 else (address + column).load(self.f.vector)

    def _compute(self, node: Node, args: list[Value], source: Value, row: Value, column: Value) -> Value:
        f = self.f
        match node.op:
            case "constant":
                return f.constant(f.vector, node.attr)
            case "iota":
                return f.positions(column).cast("sitofp", "float")
            case "input" if node.width > 1:
                return load_part(source, column, node.width)
            case "input" | "product" | "slice" | "gather" | "delay" | "final":
                return self._load(source, column, node.width)
            case "broadcast" | "copy":
                [value] = node.args
                return args[0] if args else self._load(self.memory.parameter(value), column, value.width)
            case "concat":
                return self._concat(node, row, column)
            case "dropout":
                return functions.dropout(source, f.positions(column), *node.attr)
        return ELEMENTWISE[node.op](*args)

    def _concat(self, node: Node, row: Value, column: Value) -> Value:
        f = self.f
        result = f.constant(f.vector, 0)
        for part in node.args:
            # A part that this vector does not overlap is loaded from just outside it, and then not chosen.
            loaded = (self.memory.kept(part, row) + column.at_least(-f.lanes).at_most(part.width)).load(f.vector)
            result = loaded.where(f.positions(column) >= 0, result)
            column -= part.width
        return result

    def _reduce(self, node: Node, partial: Variable, value: Value, column: Value) -> None:
        combine, neutral = REDUCERS[node.op]
        inside = lanes_inside(column, node.args[0].width)
        partial.set(combine(partial.get(), value if inside is None else value.where(inside, neutral)))

    def _store(self, node: Node, value: Value, source: Value, row: Value, column: Value) -> None:
        match node.op:
            case "output":
                store_part(source, column, node.width, value)
            case "advance":
                (source + column).store(value)
            case "total":
                address = self.memory.task + self.memory.plan.accumulators[node].offset + column * 2
                address.store(address.load(value.of("double")) + value.cast("fpext", "double"))
            case _:
                (self.memory.kept(node, row) + column).store(value)
