"""Translate ONNX nodes to a graph, one operator at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import prod
from typing import Any, cast, get_args

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from gatework.exchange import onnx_values as layout
from gatework.exchange.assembly import Part
from gatework.exchange.gates import Kind
from gatework.exchange.onnx_cells import ACTIVATIONS, read_cells
from gatework.exchange.onnx_values import (
    DIRECTION,
    FIRST,
    SECOND,
    UNIT,
    WIDTH,
    Extra,
    Flow,
    Stored,
    Value,
    constant,
    expect,
    vectors,
)
from gatework.exchange.onnx_writer import ARRAY, OPERATORS
from gatework.graph import Node, Op, Type, ops
from gatework.graph.primitives import BACKWARD, FORWARD, Delay
from gatework.graph.walk import postorder
from gatework.language.cell import Cell
from gatework.language.functions import softmax
from gatework.language.scope import Scope, Signal
from gatework.language.vec import apply

MAX_CONSTANT = 2**28
OPS = {theirs: ours for ours, theirs in OPERATORS.items()} | {"Sum": Op.ADD}
RECURRENT_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
RESERVED = ("x", "y", "state", "next_state", "lengths")  # a network's own names for its inputs and outputs
REARRANGING = ("Identity", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Expand")


class Reader:
    """Holds what each tensor stands for, and collects the parameters.

    A method named after an operator takes its inputs, and as keywords the attributes that it supports.
    """

    def __init__(self, values: dict[str, Value], fixed_sizes: dict[str, int], opset: int) -> None:
        self.values, self.fixed_sizes, self.opset = values, fixed_sizes, opset
        self.scope = Scope(np.random.default_rng(0))
        self.parameters: dict[str, Node] = {}
        self.layers: list[str] = []
        self.vocabulary: int | None = None
        self.states: set[Node] = set()  # what the recurrent operators give
        self.time: str | None = None  # the axis that they run along
        self.padded: bool | None = None  # whether they take lengths

    def read(self, graph: GraphProto) -> None:
        """Give a value to the outputs of each node."""
        for node in graph.node:
            try:
                results = self._evaluate(node)
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                label = node.name or ", ".join(map(str, node.output))
                raise ValueError(f"cannot import the {node.op_type} node {label!r}: {error}") from error
            for name, result in zip(node.output, results if isinstance(results, list) else [results], strict=False):
                self.values[name] = Stored(name, result) if isinstance(result, np.ndarray) else result

    def is_state(self, value: Value | None) -> bool:
        """Whether a value only rearranges what recurrent operators give."""
        nodes = postorder([value.node], lambda n: () if n in self.states else n.args) if isinstance(value, Flow) else []
        return bool(nodes) and all(node in self.states or node.op in (Op.CONCAT, Op.SLICE) for node in nodes)

    def _evaluate(self, node: NodeProto) -> Any:
        op, args = node.op_type, [self.values[name] if name else None for name in node.input]
        attributes = {each.name: _plain(helper.get_attribute_value(each)) for each in node.attribute}
        expect(node.domain in ("", "ai.onnx"), f"a standard operator, got one of {node.domain!r}")
        if op in get_args(Kind):
            return self._recurrent(cast(Kind, op), self._layer_name(node), args, attributes)
        if op in REARRANGING and args and self._has_no_layout(args[0]):
            return args[0]
        if op[:1].isupper() and hasattr(self, op):
            return getattr(self, op)(*args, **attributes)
        if op in OPS:
            return self._elementwise(OPS[op], *args, **attributes)
        if op.lower() in ACTIVATIONS:
            return self._apply(partial(ACTIVATIONS[op.lower()][0], **attributes), *args)
        raise ValueError("this operator is not supported")

    def _layer_name(self, node: NodeProto) -> str:
        return str(len(self.layers))

    def _has_no_layout(self, value: Value | None) -> bool:
        """Whether a value stands for the same thing however its elements are moved."""
        return value is Extra.STATE

    def _parameter(self, stored: Value | None, transpose: bool = False) -> Node:
        array, name = constant(stored), getattr(stored, "name", "")
        if transpose:  # `to_onnx` marks a transposed matrix in the same way, so its name comes back
            array = array.T
            name = name.removesuffix(".T") if name.endswith(".T") else f"{name}.T"
        name += "'" * (name in RESERVED)
        if name not in self.parameters:
            self.parameters[name] = self.scope.parameter(name, array.shape, array, fixed=name.startswith(ARRAY))
        return self.parameters[name]

    def _filling(self, value: Any, type: Type) -> Node:
        """A value repeated to a type, as ONNX broadcasts it."""
        if not isinstance(value, Stored):
            return ops.broadcast(vectors(value).node, type)
        array = value.array
        if not array.ndim:
            return ops.zeros(type).constant(array.item())
        expect(array.size == array.shape[-1], f"a constant that varies only along the features, got {array.shape}")
        return ops.broadcast(self._parameter(value._replace(array=array.ravel())), type)

    def _elementwise(self, op: Op, *args: Any) -> Flow:
        flows = [vectors(arg) for arg in args if not isinstance(arg, Stored)] or [vectors(args[0])]
        expect(len({flow.axes for flow in flows}) == 1, "tensors with the same axes in the same order")
        stored = [arg.array.shape for arg in args if isinstance(arg, Stored)]
        expect(all(len(shape) <= len(flows[0].axes) for shape in stored), "constants with no more axes than the data")
        width = max([flow.node.size for flow in flows] + [shape[-1] for shape in stored if shape])
        first, *rest = (self._filling(arg, flows[0].node.type.with_shape(width)) for arg in args)
        if op in (Op.ADD, Op.MAXIMUM):  # Sum and Max take any number of inputs
            return flows[0]._replace(node=reduce(lambda a, b: a.map(op, b), rest, first))
        return flows[0]._replace(node=first.map(op, *rest))

    def _apply(self, function: Callable[..., Any], value: Any) -> Flow:
        return vectors(value)._replace(node=apply(function, value.node)[0])

    def _recurrent(self, kind: Kind, layer: str, args: Sequence[Any], attributes: dict[str, Any]) -> list[Flow]:
        """Y and the final states."""
        given = dict(zip(RECURRENT_INPUTS, args, strict=False))
        x, batch_first = vectors(given["X"]), attributes.pop("layout", 0)
        expect(set(x.axes) == {FIRST, SECOND, WIDTH}, "X to have axes of steps, sequences and features")
        time, batch = (x.axes[1], x.axes[0]) if batch_first else x.axes[:2]
        self.time = self.time or time
        expect(time == self.time, "every recurrent operator to run along the same axis")
        padded = (lengths := given.get("sequence_lens")) is Extra.LENGTHS
        expect(self.padded in (None, padded), "every recurrent operator to take sequence_lens, or none")
        self.padded = padded
        if lengths and not padded:
            full = (constant(lengths) == self.fixed_sizes.get(time)).all()
            expect(full, "sequence_lens to be an input of the model, since a network takes lengths with each call")
        for role in ("initial_h", "initial_c"):
            expect(_is_fresh(given.get(role)), f"{role} to be zeros or an input of the model")
        weights = {role: constant(given[role]) for role in "WRBP" if given.get(role) is not None}
        cells = read_cells(kind, weights, attributes)
        expect(not attributes, f"only the standard attributes, got {', '.join(attributes)}")
        expect(weights["W"].shape[-1] == x.node.size, f"W for {x.node.size} features, got {weights['W'].shape}")

        y, *ends = self._build_cells(kind, cells, x.node, layer)
        way = DIRECTION if len(cells) > 1 else UNIT
        y_axes = (batch, time, way, WIDTH) if batch_first else (time, way, batch, WIDTH)
        end_axes = tuple(axis for axis in y_axes if axis != time)
        return [Flow(y, y_axes, len(cells)), *(Flow(end, end_axes, len(cells)) for end in ends)]

    def _build_cells(self, kind: Kind, cells: dict[int, Part], x: Node, layer: str) -> list[Node]:
        """h at every step and then each final state, all with their directions end to end."""
        while any(name.startswith(f"{layer}.U.") for name in self.scope.values):
            layer += "'"
        runs = []
        for direction, (cell, values) in cells.items():
            assert isinstance(cell, Cell)
            scope = replace(self.scope.nested(layer), direction=direction)
            if len(cells) > 1:
                scope = scope.nested("forward" if direction == FORWARD else "backward")
            y = cell(init=values, returns=["h", "c"] if kind == "LSTM" else "h").build(Signal.of(x), scope).node
            states = y.args if kind == "LSTM" else (y,)
            runs.append([states[0], *(_last(state, direction) for state in states)])
        self.layers.append(f"{cell}, both ways" if len(cells) > 1 else str(cell))
        self.states.update(*runs)
        return [ops.concat(ways) for ways in zip(*runs, strict=True)]

    def Constant(self, *, value: Any = None, value_int: Any = None, value_ints: Any = None) -> Any:
        return np.asarray(next(each for each in (value, value_int, value_ints) if each is not None))

    def ConstantOfShape(self, shape: Value, *, value: Any = 0.0) -> Any:
        return self.Expand(Stored("", np.reshape(value, ())), shape)

    def Identity(self, value: Value) -> Value:
        return value

    def Shape(self, value: Flow | Stored, *, start: int = 0, end: int | None = None) -> Any:
        return np.array((value.shape if isinstance(value, Flow) else value.array.shape)[start:end], object)

    def Cast(self, value: Value, *, to: int) -> Value:
        integer = isinstance(value, Flow) and value.node.type.integer
        same = to in (TensorProto.INT32, TensorProto.INT64) and (integer or value is Extra.LENGTHS)
        expect(same, "only ids or lengths to be cast, and only to integers")
        return value

    def Expand(self, value: Value, shape: Value) -> Any:
        sizes = constant(shape).tolist()
        if isinstance(value, Stored) and not any(isinstance(size, str) for size in sizes):
            shape_after = np.broadcast_shapes(value.array.shape, sizes)
            expect(prod(shape_after) <= MAX_CONSTANT, f"at most {MAX_CONSTANT:,} elements, got {shape_after}")
            return np.broadcast_to(value.array, shape_after)
        expect(_is_fresh(value), "only zeros to be expanded, for an initial state")
        return Extra.STATE

    def Transpose(self, value: Flow | Stored, *, perm: Sequence[int] | None = None) -> Any:
        if isinstance(value, Stored):
            return value.array.transpose(perm)
        return value._replace(axes=tuple(value.axes[i] for i in perm) if perm else value.axes[::-1])

    def Squeeze(self, value: Flow | Stored, given: Value | None = None, *, axes: Any = None) -> Any:
        axes = constant(given).tolist() if given else axes
        return value.array.squeeze(axes and tuple(axes)) if isinstance(value, Stored) else layout.squeeze(value, axes)

    def Unsqueeze(self, value: Flow | Stored, given: Value | None = None, *, axes: Any = None) -> Any:
        axes = constant(given).ravel().tolist() if given else axes
        return np.expand_dims(value.array, axes) if isinstance(value, Stored) else layout.unsqueeze(value, axes)

    def Reshape(self, value: Flow | Stored, shape: Value, *, allowzero: int = 0) -> Any:
        if isinstance(value, Stored):
            return value.array.reshape(constant(shape).tolist())
        return layout.reshape(value, constant(shape).tolist(), self.fixed_sizes)

    def Concat(self, *values: Value, axis: int) -> Any:
        if all(isinstance(value, Stored) for value in values):
            return np.concatenate(list(map(constant, values)), axis)
        return layout.concat(values, axis)

    def Slice(
        self, value: Any, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
    ) -> Any:
        count = len(constant(starts))
        strides = constant(steps) if steps else [1] * count
        spans = map(slice, constant(starts), constant(ends), strides)
        for axis, span in zip(constant(axes) if axes else range(count), spans, strict=True):
            if isinstance(value, Flow):
                value = layout.part(value, axis, span)
            else:
                array = getattr(value, "array", value)
                value = array.take(np.arange(array.shape[axis])[span], axis)
        return value

    def Gather(self, value: Flow | Stored, indices: Value, *, axis: int = 0) -> Any:
        if isinstance(indices, Flow):
            expect(indices.node.type.integer and WIDTH not in indices.axes and not axis, "one id for each step")
            table = self._parameter(value)
            self.vocabulary = table.shape[0]
            return Flow(ops.gather(table, indices.node, indices.column), (*indices.axes, WIDTH))
        if isinstance(value, Stored):
            return np.asarray(value.array.take(constant(indices), axis), value.array.dtype)
        expect(not constant(indices).ndim, "a single index")
        index = int(constant(indices))
        if value.node.type.integer and isinstance(value.shape[axis], int):
            return value._replace(column=index).without(axis)
        if value.axes[axis] == self.time and index in (0, -1):
            # With lengths, the last step is padding for some sequences, and a network has no value there.
            expect(not (index and self.padded), "the final state and not the last step, which sequence_lens may pad")
            return self._at_end(value, FORWARD if index else BACKWARD)
        return layout.part(value, axis, slice(index, index + 1 or None)).without(axis)

    def _at_end(self, value: Flow, direction: int) -> Flow:
        return value._replace(node=_last(value.node, direction)).without(value.axes.index(self.time))

    def MatMul(self, value: Value, matrix: Value) -> Flow:
        return self.Gemm(value, matrix)

    def Gemm(self, value: Value, matrix: Value, bias: Value | None = None, *, transB: int = 0, **rest: Any) -> Flow:
        expect(rest.items() <= {"alpha": 1, "beta": 1, "transA": 0}.items(), f"a plain product, got {rest}")
        expect(constant(matrix).ndim == 2, "a matrix")
        flow = vectors(value)
        flow = flow._replace(node=ops.product(self._parameter(matrix, transpose=not transB), flow.node))
        return self._elementwise(Op.ADD, flow, bias) if bias else flow

    def Softmax(self, value: Flow, *, axis: int | None = None) -> Flow:
        default = -1 if self.opset >= 13 else 1
        expect(value.axes[default if axis is None else axis] == WIDTH, "a softmax over the features")
        return self._apply(softmax, value)


def _last(value: Node, direction: int) -> Node:
    return ops.fold(lambda _: value, value.shape, Delay(direction))


def _is_fresh(value: Value | None) -> bool:
    """Whether an initial state is zeros, or the caller's to give."""
    if isinstance(value, Flow):
        return value.node.op == Op.CONSTANT and value.node.attr == 0
    return not value.array.any() if isinstance(value, Stored) else value in (None, Extra.STATE)


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, list):
        return list(map(_plain, attribute))
    if isinstance(attribute, TensorProto):
        return numpy_helper.to_array(attribute)
    return attribute.decode() if isinstance(attribute, bytes) else attribute
