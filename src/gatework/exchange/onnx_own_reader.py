"""Read back what `to_onnx` wrote. These operators are understood only in the forms that it gives them."""

from collections.abc import Sequence
from typing import Any

from onnx import GraphProto, NodeProto

from gatework.exchange.gates import Kind
from gatework.exchange.onnx_reader import Reader
from gatework.exchange.onnx_values import FIRST, SECOND, WIDTH, Extra, Flow, Value, constant, expect, vectors
from gatework.graph import Axes, Op, Type, ops
from gatework.graph.primitives import BACKWARD, FORWARD, Delay


class OwnReader(Reader):
    """Also reads loops, and drops the nodes that mask padding or take in a state: a network does both itself."""

    def __init__(self, values: dict[str, Value], fixed_sizes: dict[str, int], opset: int) -> None:
        super().__init__(values, fixed_sizes, opset)
        self.time = SECOND
        self.in_scan = self.turned = False

    def _recurrent(self, kind: Kind, layer: str, args: Sequence[Any], attributes: dict[str, Any]) -> list[Flow]:
        return super()._recurrent(kind, layer, args, attributes | ({"direction": "reverse"} if self.turned else {}))

    def _layer_name(self, node: NodeProto) -> str:
        return str(node.name).rpartition("_")[0]

    def _has_no_layout(self, value: Value | None) -> bool:
        return isinstance(value, Extra)

    def Cast(self, value: Value, *, to: int) -> Value:
        return value

    def Sign(self, condition: Value) -> Value:
        return condition

    def Expand(self, value: Value, shape: Value) -> Flow:
        *rows, width = constant(shape).tolist()
        expect(not any(isinstance(size, int) for size in rows), "vectors: open a cell of tensors from its model file")
        type = Type(Axes.STEP if self.in_scan else list(Axes)[len(rows)], (width,))
        if isinstance(value, Flow) and value.node.axes != type.axes:
            value = value._replace(node=ops.hold(value.node))
        return Flow(self._filling(value, type), (*rows, WIDTH))

    def ReverseSequence(self, value: Flow, lengths: Value) -> Flow:
        self.turned = not self.turned  # two of these stand around a forward operator
        return value

    def Range(self, *_: Value) -> Extra:
        return Extra.LENGTHS

    def Less(self, a: Value, b: Value) -> Value:
        return Extra.LENGTHS if Extra.LENGTHS in (a, b) else self._elementwise(Op.LESS, a, b)

    def Sub(self, a: Value, b: Value) -> Value:
        return a if a is Extra.LENGTHS else self._elementwise(Op.SUB, a, b)

    def GatherND(self, value: Flow, last: Value, *, batch_dims: int) -> Flow:
        return self._at_end(value, FORWARD)

    def Where(self, condition: Value, a: Value, b: Value) -> Value:
        if isinstance(condition, Extra):  # every step that a network sees is real, and its state starts afresh
            return a if condition is Extra.LENGTHS else b
        return self._elementwise(Op.SELECT, condition, a, b)

    def ReduceSum(self, value: Flow, axes: Value) -> Flow:
        return value._replace(node=ops.reduce(Op.SUM, value.node))

    def ReduceMax(self, value: Flow, *, axes: Any) -> Flow:
        return value._replace(node=ops.reduce(Op.MAX, value.node))

    def Scan(
        self, *args: Value, body: GraphProto, num_scan_inputs: int, scan_input_directions: Sequence[int], **_: Any
    ) -> list[Flow]:
        direction = BACKWARD if scan_input_directions[0] else FORWARD
        starts, sequences = args[:-num_scan_inputs], args[-num_scan_inputs:]
        delays = []
        for start, described in zip(starts, body.input, strict=False):
            width = described.type.tensor_type.shape.dim[-1].dim_value
            initial = None if start is Extra.STATE else self._filling(start, Type(Axes.SEQUENCE, (width,)))
            delays.append(ops.open_delay((width,), Delay(direction), initial))
        rows: list[Value] = [Flow(delay, (FIRST, WIDTH)) for delay in delays]
        rows += [each.without(0) if isinstance(each, Flow) else each for each in sequences]
        self.values |= zip((each.name for each in body.input), rows, strict=True)
        self.in_scan = True
        self.read(body)
        self.in_scan = False
        results = [vectors(self.values[each.name]).node for each in body.output]
        finals = [Flow(ops.final(delay), (FIRST, WIDTH)) for delay in map(ops.close, delays, results)]
        return finals + [Flow(node, (SECOND, FIRST, WIDTH)) for node in results[len(delays) :]]
