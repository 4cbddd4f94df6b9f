from gatework.graph import Axes, Graph, ops
from gatework.passes.modes import runs_backward


def test_steps_that_read_the_end_of_their_sequence_cannot_be_given_in_pieces():
    x, before = ops.data("x", Axes.STEP, 3), ops.open_delay((3,))
    ops.close(before, before + x)
    total = ops.final(before)
    assert not runs_backward(Graph({"y": total * 2.0}, {}))
    assert runs_backward(Graph({"y": x - ops.broadcast(total, x.type)}, {}))
