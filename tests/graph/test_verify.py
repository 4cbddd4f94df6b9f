import json

import pytest

import gatework as gw
from gatework.graph import Axes, Graph, GraphError, Node, Op, ops, verify
from gatework.graph.primitives import BACKWARD, Delay, Slice
from gatework.graph.serial import from_json, to_json

x = ops.data("x", Axes.STEP, 4)


def loop_both_ways():
    forward, backward = ops.open_delay((4,)), ops.open_delay((4,), Delay(BACKWARD))
    return ops.close(forward, ops.close(backward, forward + x))


def loop_through_its_end():
    delay = ops.open_delay((4,))
    return ops.close(delay, ops.hold(ops.final(delay)))


def cycle_without_delay():
    node = x + x
    node.args = (x, node * 2)
    return node


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (x + ops.data("other", Axes.STEP, 5), "cannot be computed"),
        (x + ops.data("x", Axes.STEP, 4), "2 nodes are the input"),
        (ops.part(x, 2, 3), "cannot be computed"),
        (ops.product(ops.parameter("W", (3, 5)), x), "cannot be computed"),
        (ops.product(ops.parameter("W", (3, 4)), x), "to have the shape"),
        (ops.gather(ops.parameter("W", (3, 5)), x), "cannot be computed"),
        (ops.open_delay((4,)), "cannot be computed"),
        (ops.reshape(x, (5,)), "cannot be computed"),
        (ops.reshape(x, (2, 2)), "to be a vector"),
        (Node(Op.SLICE, (x,), x.type, Slice(0, 2, -1)), "cannot be computed"),
        (Node(Op.SLICE, (x,), x.type, Slice(0, 0.0)), "cannot be computed"),
        (Node(Op.TRANSPOSE, (x,), x.type, (1,)), "cannot be computed"),
        (ops.broadcast(x, x.type.with_shape(8)), "cannot be computed"),
        (ops.broadcast(ops.array([1, 2], (4,)), x.type), "cannot be computed"),
        (ops.close(ops.open_delay((4,), Delay(steps=0)), x), "sizes from 1"),
        (Node(Op.VIEW, (x,), x.type), "unknown op"),
        (Node("system", (x,), x.type), "unknown op"),
        (ops.data("x", Axes.STEP, 0), "sizes from 1"),
        (loop_both_ways(), "own future"),
        (loop_through_its_end(), "own future"),
        (cycle_without_delay(), "within one step"),
    ],
)
def test_a_malformed_graph_is_refused(output, message):
    with pytest.raises(GraphError, match=message):
        verify(Graph({"y": output}, {"W": (3, 5)}))


def test_json_round_trip():
    graph = gw.Sequential(3, [gw.Bidirectional(gw.LSTM(2)), gw.Dropout(0.5), gw.Max()]).model.graph
    assert str(from_json(json.loads(json.dumps(to_json(graph))))) == str(graph)


def test_depth_is_no_obstacle():
    @gw.cell
    def Deep(x: gw.Input) -> gw.Vec:
        v = x[gw.t]
        for _ in range(1500):
            v = v + 1
        return v

    assert gw.Sequential(1, [Deep(1)])([[[0.0]]])[0].item() == 1500
